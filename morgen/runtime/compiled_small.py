"""`descend_alone` as machine code, for any number of small fits of one channel.

It calls the kernel by its address, so one compilation serves every model.
"""

import functools
import math
from typing import Any

import numpy as np

from morgen.runtime.alone import descend_alone, rebound
from morgen.runtime.compiled import compile_in_place, compile_loops
from morgen.runtime.dense import Dense
from morgen.runtime.dense_loops import (
    MATRIX,
    POINTS,
    Loops,
    damped_step_loops,
    fall_loops,
    first_extremes_loops,
    is_near_loops,
    linearised_loops,
    magnitude_loops,
    solve_linear_loops,
)
from morgen.runtime.intrinsics import uncounted
from morgen.runtime.spec import Array, Kernel, Values
from morgen.runtime.tiles import piece_of
from morgen.runtime.workspace import Ended, Workspace


def descend_each(
    wiring: Array,
    given: Array,
    sizes: Array,
    limits: Array,
    starts: Array,
    project: int,
    iterations: int,
    rough: float,
    strength: float,
) -> tuple[Array, Array]:
    """For each fit its products, with two more rows for where it is and ends; and a history."""
    address, points, weighted, size = wiring[0], wiring[1], wiring[2], starts.shape[1]
    width = size + 1
    ends = (
        width * points,
        width * (points + 2 * width),
        width * (points + 2 * width + MATRIX + size),
    )
    memory = np.empty(ends[2] + iterations + 1)  # the history, which is returned, keeps it alive
    work, history = uncounted(memory), memory[ends[2] :]
    rows, grams = (
        piece_of(work, 0, (size + 1, points)),
        piece_of(work, ends[0], (2, size + 1, size + 1)),
    )
    table, given, at = (
        piece_of(work, ends[1], (MATRIX + size, size)),
        uncounted(given),
        uncounted(wiring)[3:],
    )
    found, count = np.empty((len(starts), size + 3, size + 1)), 0
    for fit in range(len(starts)):
        own = limits[fit % len(limits)]
        for i in range(size):
            table[0, i], table[1, i], table[POINTS, i] = own[0, i], own[1, i], starts[fit, i]
            table[2, i], table[3, i] = (own[2, i], own[3, i]) if len(own) > 2 else (-np.inf, np.inf)
        data, total = given[fit % len(given)], sizes[fit % len(sizes)]
        job = Loops(address, data, weighted, at, rows, grams, table, total)
        settings = project > 0, iterations, rough, strength
        going, step, count = descend_alone(job, np.intp(0), project > 0, settings, history)
        for i in range(size):
            for j in range(size + 1):
                found[fit, j, i] = grams[going.x, j, i]
            found[fit, -2, i] = table[POINTS + going.x, i]
            found[fit, -1, i] = table[POINTS + step.final, i]
        found[fit, -2, size], found[fit, -1, size] = going.system.cost, step.gain
    return found, history[:count]


@functools.cache
def compiled_descent() -> Any:
    scope = rebound(
        descend_each,
        linearised=linearised_loops,
        first_extremes=first_extremes_loops,
        damped_step=damped_step_loops,
        solve_linear=solve_linear_loops,
        projected_where=solve_linear_loops,
        is_near=is_near_loops,
        fall_by_slopes=fall_loops,
        magnitude=magnitude_loops,
    )
    return compile_loops(scope["descend_each"], "n1 c2 f1 f3 f2 i0 i0 f0 f0")


@functools.lru_cache(maxsize=16)
def wiring_for(kernel: Kernel, space: Workspace, shapes: tuple[Any, ...]) -> Array:
    """Three numbers for `descend_each`, and the kernel's table. `shapes` are those of its data."""
    known = {f"#{axis}": size for axis, size in space.layout.sizes.items()}
    known |= {name: int(place.min()) for name, place in space.layout.places.items()}
    known["#points"], start = space.points, 0
    for name, shape in shapes:
        known[name], start = start, start + math.prod(shape)
    at = [first for first, _ in space.results] + [known[key] for key in kernel.keys]
    return np.array([compile_in_place(kernel.function).address, space.points, start, *at])


def descend_compiled(
    kernel: Kernel, space: Workspace, values: Values, limits: Array, x: Array, settings: Any
) -> Ended:
    name = space.output.name
    given = {key: values[key] for key in (name, *kernel.keys) if key in values and key[0] != "#"}
    wiring = wiring_for(kernel, space, tuple([(key, a.shape[1:]) for key, a in given.items()]))
    arrays = [array.reshape(len(array), -1) for array in given.values()]
    if (scale := values.get(f"scale.{name}")) is not None:
        arrays.append(scale[:, 0] + np.zeros(space.points))
    if (fits := max(map(len, arrays))) > 1:
        arrays = [np.broadcast_to(array, (fits, array.shape[1])) for array in arrays]
    data, size = np.ascontiguousarray(np.concatenate(arrays, axis=1)), values[f"size.{name}"]
    found, history = compiled_descent()(wiring, data, size, limits, x, *settings)
    matrix, (gradient, x, final) = found[:, :-3, :-1], found[:, -3:, :-1].swapaxes(0, 1)
    diagonal = matrix.diagonal(axis1=1, axis2=2)
    system = Dense(found[:, -2, -1], size, gradient, diagonal, matrix, diagonal)
    return Ended(x, system, final, found[:, -1, -1], history)
