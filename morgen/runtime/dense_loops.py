"""`moves` and `dense` as loops that allocate nothing, for a compiled fit of one channel.

A vector is a number, 0 or 1: one of the table's two rows from `POINTS` on, which hold where the
fit is and where it tries to go.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.compiled_algebra import factorise, fill_products, substitute
from morgen.runtime.dense import FREE, LINEAR, LOWER, UPPER
from morgen.runtime.factors import GRAM_FLOOR
from morgen.runtime.in_place import call_address
from morgen.runtime.moves import first_largest, with_extremes
from morgen.runtime.spec import Array

# The rows of `Loops.table`. The `limits` of a `Small` come before them.
STEEPEST = 4
LARGEST = 5
METRIC = 6
DAMPING = 7
SCALE = 8
BACK = 9
POINTS = 10
MATRIX = 12


class Loops(NamedTuple):
    address: int  # of the kernel
    given: Array  # the output, the kernel's data, and from `weighted` on any factor for each row
    weighted: int
    at: Array
    rows: Array
    grams: Array  # the products of the rows, at each of the two points
    table: Array
    size: float


class Costs(NamedTuple):
    cost: float
    size: float
    magnitude: float


def linearised_loops(job: Loops, x: int) -> Costs:
    rows, given, gram, point = job.rows, job.given, job.grams[x], job.table[POINTS + x]
    call_address(job.address, (point, given, rows, job.at))
    size, points = len(point), rows.shape[1]
    for p in range(points):
        rows[size, p] -= given[p]
    scale = given[job.weighted :]
    for i in range(len(rows) if len(scale) else 0):
        for p in range(points):
            rows[i, p] = 0.0 if scale[p] == 0 else rows[i, p] * scale[p]
    fill_products(gram, rows)
    total, magnitude = gram[size, size], job.size
    for i in range(size):
        total, magnitude = total + gram[i, i], magnitude + gram[i, i] * point[i] * point[i]
    if math.isfinite(total):
        return Costs(gram[size, size], job.size, magnitude)
    gram.fill(0.0)
    return Costs(np.inf, job.size, job.size)


def step_loops(job: Loops, x: int, trial: int, strength: float, moving: Any) -> float:
    """As `step_alone`. It moves the point `trial`, and returns the gain."""
    table, gram, size = job.table, job.grams[x], job.table.shape[1]
    for i in range(size):
        table[DAMPING, i] = strength * table[METRIC, i] if strength else 0.0
        scale = table[moving, i] / math.sqrt(gram[i, i] + table[DAMPING, i] + 1e-300)
        table[SCALE, i] = scale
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


def first_extremes_loops(job: Loops, x: int) -> int:
    table = job.table
    for i in range(table.shape[1]):
        table[STEEPEST, i], table[LARGEST, i] = 0.0, first_largest(table[POINTS + x, i])
    return 0


def damped_step_loops(
    job: Loops, x: int, system: Costs, extremes: int, strength: float, project: bool
) -> Any:
    table, length = job.table, 0.0
    for i in range(table.shape[1]):
        table[STEEPEST, i], table[LARGEST, i], metric = with_extremes(
            table[STEEPEST, i],
            table[LARGEST, i],
            job.grams[x, i, i],
            table[POINTS + x, i],
            job.size,
        )
        table[METRIC, i] = metric * (table[FREE, i] - project * table[LINEAR, i])
    gain = step_loops(job, x, 1 - x, strength, np.intp(FREE))
    for i in range(table.shape[1]):
        length += table[METRIC, i] * (table[POINTS, i] - table[POINTS + 1, i]) ** 2
    return 1 - x, gain, length, extremes


def solve_linear_loops(job: Loops, x: int, system: Costs, short: bool = True) -> Any:
    step_loops(job, x, x, 0.0, np.intp(LINEAR))
    return x, linearised_loops(job, x)


def is_near_loops(job: Loops, trial: int, x: int, share: float) -> bool:
    table = job.table
    for i in range(table.shape[1]):
        if abs(table[POINTS + trial, i] - table[POINTS + x, i]) > share * abs(table[POINTS + x, i]):
            return False
    return True


def fall_loops(job: Loops, x: int, system: Costs, trial: int, reached: Costs) -> float:
    table, size, fall = job.table, job.table.shape[1], 0.0
    for i in range(size):
        slopes = job.grams[x, size, i] + job.grams[trial, size, i]
        fall += slopes * (table[POINTS + x, i] - table[POINTS + trial, i])
    return fall


def variance_loops(job: Loops, at: int) -> float:
    """As `variances_alone`, for one parameter, from the factors that the last step left."""
    column = job.table[BACK]
    column.fill(0.0)
    column[at] = 1.0
    substitute(job.table[MATRIX:], column)
    squares = 0.0
    for entry in column:
        squares += entry * entry
    return float((column[at] + GRAM_FLOOR * squares) * job.table[SCALE, at] ** 2)


def magnitude_loops(system: Costs, x: int) -> float:
    return system.magnitude
