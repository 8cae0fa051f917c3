"""`descend_alone` as machine code, for any number of small fits of one channel.

It calls the kernel by its address, so one compilation serves every model.
"""

import functools
from typing import Any

import numpy as np

from morgen.runtime.alone import descend_alone, rebound
from morgen.runtime.compiled import compile_loops
from morgen.runtime.dense import LOWER, UPPER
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
    variance_loops,
)
from morgen.runtime.in_place import InPlaceKernel
from morgen.runtime.spec import Array, Values
from morgen.runtime.tiles import piece_of, uncounted
from morgen.runtime.workspace import Workspace


class CompiledCurve(InPlaceKernel):
    takes_batches = True

    def descend(
        self, space: Workspace, values: Values, limits: Array, x: Array, settings: Any
    ) -> Any:
        size = values[f"size.{space.output.name}"]
        return compiled_descent()(*self.wired(space, values), size, limits, x, *settings)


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
    """As `SmallKernel.descend`."""
    points, size = wiring[1], starts.shape[1]
    grams_at = (size + 1) * points
    table_at = grams_at + 2 * (size + 1) ** 2
    history_at = table_at + (MATRIX + size) * size
    memory = np.empty(history_at + iterations + 1)  # the history, which is returned, keeps it alive
    work, history = uncounted(memory), memory[history_at:]
    rows = piece_of(work, np.intp(0), (size + 1, points))
    grams = work[grams_at:table_at].reshape(2, size + 1, size + 1)
    table = piece_of(work, table_at, (MATRIX + size, size))
    records, count = np.empty((len(starts), 3 * size + 2)), 0
    for fit in range(len(starts)):
        own, data = limits[fit % len(limits)], uncounted(given[fit % len(given)])
        for i in range(size):
            table[POINTS, i], table[LOWER, i], table[UPPER, i] = starts[fit, i], -np.inf, np.inf
            for row in range(len(own)):
                table[row, i] = own[row, i]
        at, total = uncounted(wiring[3:]), sizes[fit % len(sizes)]
        job = Loops(wiring[0], data, wiring[2], at, rows, grams, table, total)
        settings = project > 0, iterations, rough, strength
        going, step, status, count = descend_alone(job, np.intp(0), project > 0, settings, history)
        for i in range(size):
            records[fit, i] = table[POINTS + step.final, i]
            records[fit, size + i] = grams[going.x, i, i]
            records[fit, 2 * size + i] = variance_loops(job, i)
        records[fit, -2], records[fit, -1] = step.cost, status
    return records, history[:count]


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
