"""Import generated source, so that the module, its functions and its fits can be pickled."""

import copyreg
import functools
import linecache
import sys
import threading
import types
from typing import Any

from morgen.cache import digest, kept_copy
from morgen.extras import require
from morgen.runtime.spec import INTERFACE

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
    if "Numba" in source.partition("\nimport ")[0]:  # the header says what the module needs
        # Numba caches code only for a real file. Without one, each process compiles for itself.
        module.__file__ = str(kept_copy(module.__file__, source))
    if "\nfrom scipy import" in source:
        require("scipy", "A special function of this model")
    linecache.cache[module.__file__] = (len(source), None, source.splitlines(True), module.__file__)
    exec(compile(source, module.__file__, "exec"), vars(module))
    for name in vars(module).get("__all__", [*vars(module)]):
        value = getattr(module, name)
        is_function = isinstance(value, types.FunctionType)
        if is_function and value.__module__ == module.__name__ and not name.startswith("_"):
            setattr(module, name, functools.update_wrapper(_Function(value), value))
    for result in filter(None, map(vars(module).get, ("Fit", "Fits"))):
        copyreg.pickle(result, _reduced)
    return module


def _reduced(fit: Any) -> tuple[Any, ...]:
    """The module comes first in the pickle, so that it is there when the fit's parts need it."""
    owner = fit.spec.kernels["model"].function if hasattr(fit, "spec") else type(fit)
    return _blank, (sys.modules[owner.__module__], type(fit).__name__), vars(fit)


def require_current(spec: Any, client: str) -> None:
    if getattr(spec, "interface", None) != INTERFACE:
        raise ValueError(
            f"{client} cannot use a module from another release of morgen. The module still runs "
            f"by itself. To use it with {client}, generate it again."
        )


def _blank(module: Module, kind: str) -> Any:
    return object.__new__(getattr(module, kind))
