"""Compile headers with the machine's C compiler and call them, in order to check them."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from morgen.emit.c.header import Header


def compiler() -> list[str]:
    """The command in the variable CC, or else cc."""
    command = shlex.split(os.environ.get("CC") or "cc")
    if not command or not shutil.which(command[0]):
        raise ValueError(
            f"Checking C needs a compiler, but {shlex.join(command)!r} was not found. "
            "Install one, or name it in the variable CC."
        )
    return command


def compiled(headers: Sequence[Header], flags: Sequence[str] = ("-O1",)) -> list["Library"]:
    """In one call of the compiler, so their prefixes must differ."""
    code = [header.source() for header in headers]
    for header in headers:
        names = (header.interface.prefix + name for name in header.stack)
        code += [f"void (*{name}_address)(void) = (void (*)(void)){name};" for name in names]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source, binary = Path(folder, "headers.c"), Path(folder, "headers.so")
        source.write_text("\n".join([*code, ""]), "utf-8")
        command = [*compiler(), "-std=c99", *flags, "-shared", "-fPIC", str(source)]
        run = subprocess.run([*command, "-o", binary, "-lm"], capture_output=True, errors="replace")
        if run.returncode:
            raise ValueError(f"The C compiler failed:\n{run.stderr}")
        loaded = ctypes.CDLL(str(binary))
    return [Library(loaded, header) for header in headers]


class Library:
    """A header's functions, with the signatures that they have in a Python module."""

    def __init__(self, loaded: ctypes.CDLL, header: Header) -> None:
        self.loaded, self.interface, self.dtype = loaded, header.interface, np.dtype(header.dtype)
        self.real = np.ctypeslib.as_ctypes_type(self.dtype)

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        """Arrays are passed by their address, and whole numbers as size_t."""
        address = ctypes.c_void_p.in_dll(self.loaded, f"{self.interface.prefix}{name}_address")
        given = [
            ctypes.c_size_t(a) if isinstance(a, int) else getattr(a, "ctypes", a) for a in arguments
        ]
        return ctypes.CFUNCTYPE(returns)(address.value or 0)(*given)

    def pack(self, params: Mapping[str, Any]) -> Any:
        values = [params[name] for name in self.interface.declaration.parameters]
        return np.concatenate(values, axis=None).astype(self.dtype)

    def arrays(self, data: Sequence[Any], levels: Any = None) -> list[Any]:
        """Labels become their positions among any `levels`."""
        return [
            np.array([*map(levels[each.name].index, array)] if levels else array, np.intc)
            if each.role == "labels"
            else np.ascontiguousarray(array, self.dtype)
            for each, array in zip(self.interface.data, data, strict=False)
        ]

    def _empty(self, rows: int, *more: int) -> list[Any]:
        shapes = (self.interface.shape(y.indices) for y in self.interface.objective.outputs)
        return [np.full((rows, *shape, *more), np.nan, self.dtype) for shape in shapes]

    def model(self, params: Any, *inputs: Any, levels: Any = None) -> Any:
        outputs = self._empty(rows := len(inputs[0]) if inputs else 1)
        self.call("model", None, self.pack(params), rows, *self.arrays(inputs, levels), *outputs)
        return tuple(outputs) if outputs[1:] else outputs[0]

    def jacobian(self, params: Any, *inputs: Any, levels: Any = None) -> Any:
        rows, vector = len(inputs[0]) if inputs else 1, self.pack(params)
        results = *self._empty(rows), *(slopes := self._empty(rows, len(vector)))
        self.call("jacobian", None, vector, rows, *self.arrays(inputs, levels), *results)
        return np.concatenate([each.reshape(-1, len(vector)) for each in slopes])

    def cost_and_gradient(
        self, params: Any, *data: Any, weights: Any = None, levels: Any = None
    ) -> tuple[float, dict[str, Any]]:
        vector, arrays = self.pack(params), self.arrays(data, levels)
        weights = None if weights is None else np.array(weights, self.dtype)
        slopes = np.full_like(vector, np.nan)
        g = self.call(
            "cost_and_gradient", self.real, vector, len(data[0]), *arrays, weights, slopes
        )
        return g, self.interface.unpack(slopes)

    def cost(self, params: Any, *data: Any, **options: Any) -> float:
        return self.cost_and_gradient(params, *data, **options)[0]

    def gradient(self, params: Any, *data: Any, **options: Any) -> dict[str, Any]:
        return self.cost_and_gradient(params, *data, **options)[1]
