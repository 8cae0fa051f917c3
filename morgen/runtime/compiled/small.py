"""Small fits as machine code. The solver calls a kernel by its address, so it compiles once."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.compiler import cached_if_possible, compile_loops, import_numba
from morgen.runtime.compiled.problem import (
    FREE,
    LARGEST,
    LINEAR,
    LOWER,
    MATRIX,
    POINTS,
    STEEPEST,
    UPPER,
    LoopProblem,
    call_address,
    inflation_loops,
)
from morgen.runtime.compiled.tiles import piece_of, uncounted
from morgen.runtime.linearize.small import SmallKernel, result_places
from morgen.runtime.solvers.careful import Settings
from morgen.runtime.solvers.levenberg_marquardt import finds_nothing_to_do, levenberg_marquardt
from morgen.runtime.spec import ROWS, Key


class InPlaceKernel(SmallKernel):
    """It takes flat arrays of parameters, data and results, and a table of where each lies."""

    compiled = True

    def wired(self, problem: Any) -> tuple[Array, Array]:
        """The wiring; and by fit its output, the kernel's data, and any factor for each row."""
        (block,), layout = problem.blocks, problem.layout
        values, (y, _, _, _, scale, _) = problem.values | block.values, block.observed[0]
        keys = layout.outputs[0].name, *self.keys
        values[keys[0]] = y.reshape(len(y), *values[keys[0]].shape[1:])  # its left side
        given = {key: values[key] for key in keys if type(values.get(key)) is np.ndarray}
        shapes = tuple([(key, array.shape[1:]) for key, array in given.items()])
        wiring = wiring_for(self, layout, y.shape[2], shapes)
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
        run, size = compile_loops(iterate_each, "n1 c2 f1 f1 f2 f2 f2 i0 f0 i0 f0"), x.shape[1]
        sizes, limits = problem.blocks[0].observed[0].size, (problem.lower, problem.upper)
        arguments = *self.wired(problem), sizes, 1.0 * problem.linear, *limits, x, *settings
        ends, history = run(*arguments)
        outcome = ends[:, -3], ends[:, -2] > 0, ends[:, -1] > 0
        found = ends[:, :size], *outcome, ends[:, size : 2 * size], ends[:, 2 * size : -3]
        return found, history.tolist()


def iterate_each(
    wiring: Array, given: Array, sizes: Array, linear: Array, lower: Array, upper: Array,
    starts: Array, project: int, damping: float, iterations: int, rough: float,
) -> tuple[Array, Array]:  # fmt: skip
    """A record for each fit, with NaN inflations if it met a bound; and the last history."""
    points, size = wiring[1], starts.shape[1]
    grams_at = (size + 1) * points
    table_at = grams_at + 2 * (size + 1) ** 2
    history_at = table_at + (MATRIX + size) * size
    memory = np.empty(history_at + iterations + 2)  # the history, which is returned, keeps it alive
    work = uncounted(memory)
    rows, history = piece_of(work, np.intp(0), (size + 1, points)), work[history_at:]
    grams = work[grams_at:table_at].reshape(2, size + 1, size + 1)
    table = piece_of(work, table_at, (MATRIX + size, size))
    records = np.empty((len(starts), 3 * size + 3))
    for fit in range(len(starts)):
        history[0], projects = 0, np.False_
        for i in range(size):
            table[LOWER, i] = lower[fit % len(lower), i]
            table[UPPER, i] = upper[fit % len(upper), i]
            table[POINTS, i], table[FREE, i] = starts[fit, i], table[LOWER, i] < table[UPPER, i]
            table[LINEAR, i] = table[FREE, i] * linear[i]
            table[STEEPEST, i] = table[LARGEST, i] = 0.0
            projects |= table[LINEAR, i] * project > 0
        data, at = uncounted(given[fit % len(given)]), uncounted(wiring[3:])
        squares = sizes[fit % len(sizes)]
        problem = LoopProblem(wiring[0], data, wiring[2], at, rows, grams, table, squares, history)
        step = levenberg_marquardt(problem, np.intp(0), projects, damping, iterations, rough)
        blocked = math.isnan(step.trial[1])
        for i in range(size):
            records[fit, i] = table[POINTS + step.end[0], i]
            records[fit, size + i] = grams[step.x, i, i]
        optimal = rough == 0 and not blocked and finds_nothing_to_do(problem, step)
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
    at = [piece.start for piece, _ in result_places(layout, rows)]
    at += [known[key] for key in kernel.keys]
    return np.array([compile_in_place(kernel.function).address, rows, start, *at])
