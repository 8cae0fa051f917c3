"""Send a generated module's objects to workers that cannot import it.

Its source goes once. After that, whatever it defines travels as a name.
"""

import inspect
import io
import pickle
from typing import Any

from morgen.runtime.spec import Values


def source_text(module: Any) -> str:
    """The source of a module that was loaded, or imported from a generated file."""
    if not hasattr(module, "fit_one"):
        raise TypeError(
            "The first argument must be a generated module that has `fit`, such as "
            f"problem.load(), not {type(module).__name__} {getattr(module, '__name__', '')}".strip()
        )
    if hasattr(module, "__source__"):
        return str(module.__source__)
    text = inspect.getsource(module)
    written = compile(text, module.__file__, "exec", dont_inherit=True).co_consts
    if any(kernel.function.__code__ not in written for kernel in module.SPEC.kernels.values()):
        raise ValueError(f"{module.__file__} has changed since it was imported. Import it again.")
    return text


def _by_name(scope: Values) -> Values:
    defined = {name: value for name, value in scope.items() if callable(value)}
    kernels = {f"kernel {name}": kernel for name, kernel in scope["SPEC"].kernels.items()}
    return defined | kernels | {"SPEC": scope["SPEC"], "PLAN": scope["PLAN"]}


class Courier:
    """Packs and unpacks objects for one copy of a module, whose globals are `scope`."""

    def __init__(self, scope: Values) -> None:
        self.objects = _by_name(scope)
        self.names = {id(value): name for name, value in self.objects.items()}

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
