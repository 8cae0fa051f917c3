"""The interface of `LeastSquares` as loops that allocate nothing, for a fit of one channel.

A vector is a number, 0 or 1: one of the table's two rows from `POINTS` on, which hold where the
fit is and where it tries to go. A step that would cross a bound is not taken, and its gain is NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.algebra import factorise, fill_products, substitute
from morgen.runtime.compiled.compiler import UNCOMPILED
from morgen.runtime.linalg.gram import GRAM_FLOOR
from morgen.runtime.linearize.problem import damping_metric

# The rows of `LoopProblem.table`. The first four describe the parameters.
LINEAR, FREE, LOWER, UPPER, STEEPEST, LARGEST, METRIC, DAMPING, SCALE, BACK, POINTS = range(11)
MATRIX = POINTS + 2


def call_address(address: int, arrays: tuple[Array, ...]) -> None:
    UNCOMPILED[address](*arrays)


class LoopModel(NamedTuple):
    cost: float
    size: float
    magnitude: float


class LoopProblem(NamedTuple):
    address: int  # of the kernel
    given: Array  # the output, the kernel's data, and from `weighted` on any factor for each row
    weighted: int
    at: Array
    rows: Array
    grams: Array  # the products of the rows, at each of the two points
    table: Array
    data_size: float
    history: Array  # its length so far, and then the costs

    def linearize(self, x: int) -> LoopModel:
        return linearize_loops(self, x)

    def solve_linear(self, x: int, model: LoopModel, among: bool) -> Any:
        step_loops(self, x, x, 0.0, np.intp(LINEAR))
        return x, linearize_loops(self, x)

    def scaled_step(self, x: int, model: Any, extremes: Any, damping: float, project: bool) -> Any:
        table, gram, length = self.table, self.grams[x], 0.0
        for i in range(table.shape[1]):
            known = table[STEEPEST, i], table[LARGEST, i]
            known, metric = damping_metric(known, gram[i, i], table[POINTS + x, i], self.data_size)
            table[STEEPEST, i], table[LARGEST, i] = known
            table[METRIC, i] = metric * (table[FREE, i] - project * table[LINEAR, i])
        gain = step_loops(self, x, 1 - x, damping, np.intp(FREE))
        for i in range(table.shape[1]):
            length += table[METRIC, i] * (table[POINTS, i] - table[POINTS + 1, i]) ** 2
        return 1 - x, gain, length, extremes

    def is_near(self, trial: int, x: int, share: float) -> bool:
        here, there = self.table[POINTS + x], self.table[POINTS + trial]
        near = True
        for i in range(len(here)):
            near &= abs(there[i] - here[i]) <= share * abs(here[i])
        return near

    def fall_by_slopes(self, x: int, model: Any, trial: int, reached: Any) -> float:
        table, size, fall = self.table, self.table.shape[1], 0.0
        for i in range(size):
            slopes = self.grams[x, size, i] + self.grams[trial, size, i]
            fall += slopes * (table[POINTS + x, i] - table[POINTS + trial, i])
        return fall

    def magnitude(self, x: int, model: LoopModel) -> float:
        return model.magnitude

    def where(self, condition: bool, yes: Any, no: Any) -> Any:
        return yes if condition else no

    def any(self, condition: bool) -> bool:
        return condition

    def report(self, x: int, cost: float) -> bool:
        self.history[0] += 1
        self.history[int(self.history[0])] = cost
        return False


def linearize_loops(problem: Any, x: int) -> LoopModel:
    rows, given = problem.rows, problem.given
    gram, point = problem.grams[x], problem.table[POINTS + x]
    call_address(problem.address, (point, given, rows, problem.at))
    size, points, scale = len(point), rows.shape[1], given[problem.weighted :]
    for p in range(points):
        rows[size, p] -= given[p]
    for i in range(len(rows) if len(scale) else 0):
        for p in range(points):
            rows[i, p] = 0.0 if scale[p] == 0 else rows[i, p] * scale[p]
    fill_products(gram, rows)
    total, magnitude = gram[size, size], problem.data_size
    for i in range(size):
        total, magnitude = total + gram[i, i], magnitude + gram[i, i] * point[i] * point[i]
    if math.isfinite(total):
        return LoopModel(gram[size, size], problem.data_size, magnitude)
    gram.fill(0.0)
    return LoopModel(np.inf, problem.data_size, problem.data_size)


def step_loops(problem: Any, x: int, trial: int, damping: float, moving: Any) -> float:
    """Move the point `trial` by solving the scaled normal equations, and return the gain."""
    table, gram, size = problem.table, problem.grams[x], problem.table.shape[1]
    for i in range(size):
        table[DAMPING, i] = damping * table[METRIC, i] if damping else 0.0
        curvature = gram[i, i] + table[DAMPING, i] + 1e-300
        scale = table[SCALE, i] = table[moving, i] / math.sqrt(curvature)
        table[BACK, i], table[MATRIX + i, i] = gram[size, i] * scale, 1 + GRAM_FLOOR
        for j in range(i):
            table[MATRIX + i, j] = gram[i, j] * scale * table[SCALE, j]
    factorise(table[MATRIX:])
    substitute(table[MATRIX:], table[BACK])
    gain = 0.0
    for i in range(size):
        back = table[BACK, i] = table[BACK, i] * table[SCALE, i]
        gain += back * (gram[size, i] + table[DAMPING, i] * back)
        if not table[LOWER, i] <= table[POINTS + x, i] - back <= table[UPPER, i]:
            gain = np.nan
    for i in range(size):
        table[POINTS + trial, i] = table[POINTS + x, i] - (table[BACK, i] if gain == gain else 0.0)
    return gain


def inflation_loops(problem: Any, at: int) -> float:
    """One of `GramFactor.inflations`, from the factors that the last step left."""
    column, squares = problem.table[BACK], 0.0
    column.fill(0.0)
    column[at] = 1.0
    substitute(problem.table[MATRIX:], column)
    for entry in column:
        squares += entry * entry
    return float(abs(column[at] + GRAM_FLOOR * squares))
