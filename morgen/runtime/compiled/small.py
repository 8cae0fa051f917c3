"""Small fits as machine code. The solver calls a kernel by its address, so it compiles only once."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.compiler import cached_if_possible, compile_loops, import_numba
from morgen.runtime.compiled.problem import (
    FREE,
    LINEAR,
    LOWER,
    MATRIX,
    POINTS,
    UPPER,
    LoopProblem,
    call_address,
    inflation_loops,
)
from morgen.runtime.compiled.tiles import piece_of, uncounted
from morgen.runtime.linearize.small import SmallKernel, result_places
from morgen.runtime.solvers.levenberg_marquardt import (
    Settings,
    finds_nothing_to_do,
    levenberg_marquardt,
)
from morgen.runtime.spec import ROWS, Key


class InPlaceKernel(SmallKernel):
    """It takes flat arrays of parameters, data and results, and a table of where each lies."""

    compiled = True

    def wired(self, problem: Any) -> tuple[Array, Array]:
        """The wiring; and by fit its output, the kernel's data, and any factor for each row."""
        (block,), layout = problem.blocks, problem.layout
        values, (y, _, _, _, scale, _) = problem.values | block.values, block.observed[0]
        given = {
            key: a
            for key in (layout.outputs[0].name, *self.keys)
            if type(a := values.get(key)) is np.ndarray
        }
        wiring = wiring_for(
            self, layout, y.shape[2], tuple([(key, a.shape[1:]) for key, a in given.items()])
        )
        arrays = [array.reshape(len(array), -1) for array in given.values()]
        arrays += [] if scale is None else [scale[:, 0] + np.zeros(y.shape[2])]
        if (fits := max(map(len, arrays))) > 1:
            arrays = [np.broadcast_to(array, (fits, array.shape[1])) for array in arrays]
        return wiring, np.ascontiguousarray(np.concatenate(arrays, axis=1))

    def bound(self, problem: Any, memory: Array, views: list[Array]) -> Any:
        (wiring, (given,)), call = self.wired(problem), compile_loops(call_wired, "n1 c1 c1 c2")
        order, results = np.concatenate([*problem.layout.places.values()], axis=None), memory[None]

        def run(theta: Array) -> Any:
            call(wiring, theta.take(order), given, results)
            return views[0]

        return run


class CompiledCurve(InPlaceKernel):
    """For one channel, the whole iteration is compiled, and takes any number of fits."""

    takes_batches = True

    def iterate(self, problem: Any, x: Array, settings: Settings) -> Any:
        run, size = compile_loops(iterate_each, "n1 c2 f1 f1 f2 f2 f2 i0 i0 f0 f0"), x.shape[1]
        limits = (
            problem.blocks[0].observed[0].size,
            1.0 * problem.linear,
            problem.lower,
            problem.upper,
        )
        found, history = run(*self.wired(problem), *limits, x, *settings)
        cost, optimal, rested = found[:, -3], found[:, -2] > 0, found[:, -1] > 0
        return (
            found[:, :size],
            cost,
            optimal,
            rested,
            found[:, size : 2 * size],
            found[:, 2 * size : -3],
            history.tolist(),
        )


def iterate_each(
    wiring: Array, given: Array, sizes: Array, linear: Array, lower: Array, upper: Array, starts: Array,
    project: int, iterations: int, rough: float, damping: float,
) -> tuple[Array, Array]:  # fmt: skip
    """A record for each fit, with inflations of NaN if a bound was in its way; and the last history."""
    points, size = wiring[1], starts.shape[1]
    grams_at = (size + 1) * points
    table_at = grams_at + 2 * (size + 1) ** 2
    history_at = table_at + (MATRIX + size) * size
    memory = np.empty(history_at + iterations + 2)  # the history, which is returned, keeps it alive
    work = uncounted(memory)
    rows, history = piece_of(work, np.intp(0), (size + 1, points)), work[history_at:]
    grams = work[grams_at:table_at].reshape(2, size + 1, size + 1)
    table, records = (
        piece_of(work, table_at, (MATRIX + size, size)),
        np.empty((len(starts), 3 * size + 3)),
    )
    for fit in range(len(starts)):
        history[0], has_linear = 0, False
        for i in range(size):
            table[LOWER, i], table[UPPER, i] = (
                lower[fit % len(lower), i],
                upper[fit % len(upper), i],
            )
            table[POINTS, i], table[FREE, i] = starts[fit, i], table[LOWER, i] < table[UPPER, i]
            table[LINEAR, i] = table[FREE, i] * linear[i]
            has_linear |= table[LINEAR, i] > 0
        data, at = uncounted(given[fit % len(given)]), uncounted(wiring[3:])
        problem = LoopProblem(
            wiring[0], data, wiring[2], at, rows, grams, table, sizes[fit % len(sizes)], history
        )
        settings = Settings(has_linear and project > 0, iterations, rough, damping)
        step = levenberg_marquardt(problem, np.intp(0), settings)
        blocked = math.isnan(step.after.gain)
        for i in range(size):
            records[fit, i], records[fit, size + i] = (
                table[POINTS + step.end[0], i],
                grams[step.after.x, i, i],
            )
        optimal = rough == 0 and not blocked and finds_nothing_to_do(problem, step, settings)
        for i in range(size):
            records[fit, 2 * size + i] = np.nan if blocked else inflation_loops(problem, i)
        records[fit, -3], records[fit, -2], records[fit, -1] = step.end[1], optimal, step.done
    return records, memory[history_at + 1 : history_at + 1 + int(history[0])]


def call_wired(wiring: Array, params: Array, given: Array, results: Array) -> None:
    call_address(wiring[0], (params, given, results, wiring[3:]))


@functools.cache
def compile_in_place(function: Callable[..., Any]) -> Any:
    numba = import_numba()
    vector = numba.float64[::1]
    signature = numba.intp(vector, vector, numba.float64[:, ::1], numba.intp[::1])
    return cached_if_possible(functools.partial(numba.cfunc, signature), function)


@functools.lru_cache(maxsize=16)
def wiring_for(kernel: InPlaceKernel, layout: Any, rows: int, shapes: tuple[Any, ...]) -> Array:
    """The kernel's address, the number of rows, the length of its data, and then its table."""
    known: Any = {Key("length", axis): size for axis, size in (layout.sizes | {ROWS: rows}).items()}
    for named in (layout.shapes.items(), shapes):
        start = 0
        for name, shape in named:
            known[name], start = start, start + math.prod(shape)
    at = [piece.start for piece, _ in result_places(layout, rows)] + [
        known[key] for key in kernel.keys
    ]
    return np.array([compile_in_place(kernel.function).address, rows, start, *at])
