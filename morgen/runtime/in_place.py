"""The kernel of a small fit as compiled loops, which other compiled code calls by its address."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.compiled import cached_if_possible, compile_loops, import_numba
from morgen.runtime.small_kernel import SmallKernel
from morgen.runtime.spec import Array, Values
from morgen.runtime.workspace import Workspace


class InPlaceKernel(SmallKernel):
    """It takes flat arrays of parameters, data and results, and a table of where each lies."""

    compiled = True

    def wired(self, space: Workspace, values: Values) -> tuple[Array, Array]:
        """The wiring; and by fit its output, the kernel's data, and any factor for each row."""
        name = space.output.name
        given = {key: values[key] for key in (name, *self.keys) if key in values and key[0] != "#"}
        wiring = wiring_for(self, space, tuple([(key, a.shape[1:]) for key, a in given.items()]))
        arrays = [array.reshape(len(array), -1) for array in given.values()]
        if (scale := values.get(f"scale.{name}")) is not None:
            arrays.append(scale[:, 0] + np.zeros(space.points))
        if (fits := max(map(len, arrays))) > 1:
            arrays = [np.broadcast_to(array, (fits, array.shape[1])) for array in arrays]
        return wiring, np.ascontiguousarray(np.concatenate(arrays, axis=1))

    def bound(self, space: Workspace, values: Values, memory: Array) -> Callable[[Array], Any]:
        wiring, (given,) = self.wired(space, values)
        call, results, hat = (
            compile_loops(call_wired, "n1 c1 c1 c2"),
            memory[None],
            space.residuals(memory),
        )

        def run(theta: Array) -> Any:
            call(wiring, theta.take(space.order), given, results)
            return hat

        return run


def call_address(address: int, arrays: tuple[Array, ...]) -> None:
    raise NotImplementedError("Only compiled code can call an address.")


def call_wired(wiring: Array, params: Array, given: Array, results: Array) -> None:
    call_address(wiring[0], (params, given, results, wiring[3:]))


@functools.cache
def compile_in_place(function: Callable[..., Any]) -> Any:
    numba = import_numba()
    vector = numba.float64[::1]
    signature = numba.intp(vector, vector, numba.float64[:, ::1], numba.intp[::1])
    return cached_if_possible(functools.partial(numba.cfunc, signature), function)


@functools.lru_cache(maxsize=16)
def wiring_for(kernel: InPlaceKernel, space: Workspace, shapes: tuple[Any, ...]) -> Array:
    """The kernel's address, the number of rows, the length of its data, and then its table."""
    known = {f"#{axis}": size for axis, size in space.layout.sizes.items()}
    known["#points"] = space.points
    for named in ([(name, place.shape) for name, place in space.layout.places.items()], shapes):
        start = 0
        for name, shape in named:
            known[name], start = start, start + math.prod(shape)
    at = [piece.start for piece, _ in space.pieces] + [known[key] for key in kernel.keys]
    return np.array([compile_in_place(kernel.function).address, space.points, start, *at])
