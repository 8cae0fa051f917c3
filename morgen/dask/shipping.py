"""Send a generated module's objects to workers that cannot import it.

Its source goes once. After that, whatever it or its runtime defines travels as a name.
"""

import inspect
import io
import pickle
import sys
from typing import Any

from morgen.emit.loader import require_current
from morgen.emit.module import on_installed_runtime
from morgen.runtime.aliases import Values


def source_text(module: Any) -> str:
    """The source of a module that was loaded, or imported from a generated file."""
    if not hasattr(module, "fit_many"):
        raise TypeError(
            'The first argument must be a generated module with include="fit", such as '
            f"problem.load(), not {type(module).__name__} {getattr(module, '__name__', '')}".strip()
        )
    require_current(module.SPEC, "morgen.dask")
    if hasattr(module, "__source__"):
        return str(module.__source__)
    text = inspect.getsource(module)
    written = compile(text, module.__file__, "exec", dont_inherit=True).co_consts
    if any(kernel.function.__code__ not in written for kernel in module.SPEC.kernels.values()):
        raise ValueError(f"{module.__file__} has changed since it was imported. Import it again.")
    return on_installed_runtime(text) if hasattr(module, "require_version") else text


def _by_name(spec: Any) -> Values:
    """No top-level name repeats in a runtime, so the copies on both sides agree on them."""
    scope = spec.kernels["model"].function.__globals__
    package = type(spec).__module__.removesuffix("spec")
    files = [vars(file) for name, file in [*sys.modules.items()] if name.startswith(package)]
    defined = {name: value for each in (*files, scope) for name, value in each.items()}
    kernels = {f"kernel {name}": kernel for name, kernel in scope["SPEC"].kernels.items()}
    named = {name: value for name, value in defined.items() if callable(value)}
    return named | kernels | {"SPEC": scope["SPEC"], "STRUCTURE": scope["STRUCTURE"]}


class Courier:
    """Packs and unpacks objects for the copy of a module that has this `spec`."""

    def __init__(self, spec: Any) -> None:
        self.objects = _by_name(spec)
        own = self.objects.items()
        self.names = {id(v): name for name, v in own if getattr(v, "__name__", name) == name}

    def pack(self, value: Any) -> bytes:
        names = self.names

        class Packer(pickle.Pickler):
            def persistent_id(self, each: Any) -> str | None:
                return names.get(id(each))

        parcel = io.BytesIO()
        Packer(parcel).dump(value)
        return parcel.getvalue()

    def unpack(self, parcel: bytes) -> Any:
        objects = self.objects

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return objects[name]

        return Unpacker(io.BytesIO(parcel)).load()
