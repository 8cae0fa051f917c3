"""Import generated source, so that the module, its functions and its fits can be pickled."""

import contextlib
import copyreg
import functools
import linecache
import sys
import threading
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, cast

from morgen.cache import cache_folder, digest, replace_file
from morgen.emit.module import MARK, RUNTIME_ENDS, RUNTIME_STARTS
from morgen.extras import require

_loading = threading.Lock()


class Module(types.ModuleType):
    """A generated module. It travels between processes as its source."""

    __source__: str

    def __reduce__(self) -> tuple[Any, ...]:
        return load_source, (self.__source__,)


class _Function(functools.partial[Any]):
    """Pickle finds a plain function by importing its module, which another process cannot do."""

    __name__: str

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (sys.modules[self.func.__module__], self.__name__)

    def __repr__(self) -> str:
        return repr(self.func)


def load_source(source: str) -> Module:
    name = f"morgen_model_{digest(source)}"
    with _loading:
        module = sys.modules.get(name)
        if not isinstance(module, Module):
            module = sys.modules[name] = _executed(name, source)
    return module


def _executed(name: str, source: str) -> Module:
    module = Module(name)
    module.__source__, module.__file__ = source, f"{name}.py"
    if "CompiledKernel" in source:
        module.__file__ = _saved(module.__file__, source)
    if "\nfrom scipy import" in source:
        require("scipy", "A special function of this model")
    # The general code is most of a module, and is compiled once for all modules that share it.
    head, mark, rest = source.partition(f"\n{RUNTIME_STARTS}")
    runtime, _, tail = (mark + rest).partition(RUNTIME_ENDS)
    linecache.cache[module.__file__] = (len(source), None, source.splitlines(True), module.__file__)
    exec(compile(head, module.__file__, "exec"), vars(module))
    exec(_compiled_runtime(runtime), vars(module))
    exec(compile("\n" * (head + runtime).count("\n") + tail, module.__file__, "exec"), vars(module))
    for public in module.__all__:
        value = getattr(module, public)
        if isinstance(value, types.FunctionType):
            setattr(module, public, functools.update_wrapper(_Function(value), value))
    for result in filter(None, map(vars(module).get, ("Fit", "Fits"))):
        # The module comes first in the pickle, so that it is there when the fit's parts need it.
        copyreg.pickle(result, lambda fit: (_blank, (module, type(fit).__name__), vars(fit)))
    return module


@functools.lru_cache(maxsize=32)
def _compiled_runtime(runtime: str) -> types.CodeType:
    source = f"{MARK}{runtime}"
    path = _saved(f"morgen_runtime_{digest(source)}.py", source)
    with contextlib.suppress(OSError):
        if Path(path).read_text(encoding="utf-8") == source:
            return cast(types.CodeType, SourceFileLoader(path, path).get_code(path))
    return compile(source, path, "exec")


def _saved(name: str, source: str) -> str:
    """The path of a copy in the user's cache: Python and Numba cache code only for a real file.

    If it cannot be written, each process compiles for itself.
    """
    path = cache_folder() / name
    with contextlib.suppress(OSError):
        if not path.exists():
            replace_file(path, source)
    return str(path)


def _blank(module: Module, class_name: str) -> Any:
    return object.__new__(getattr(module, class_name))
