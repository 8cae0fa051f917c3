"""A small fit by plain least squares, with its parameters as one vector and H as one matrix."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.algebra import invert_each, row_products, solve_each
from morgen.runtime.alone import rebound
from morgen.runtime.factors import GRAM_FLOOR
from morgen.runtime.layout import Output
from morgen.runtime.moves import damped_step, fall_by_slopes, is_near
from morgen.runtime.spec import Array
from morgen.runtime.steps import magnitude

# The rows of a small fit's `limits`. The last two are there only if it has bounds.
FREE = 0  # 1 or 0, by parameter
LINEAR = 1  # likewise: free and linear
LOWER = 2
UPPER = 3


class Small(NamedTuple):
    """It stands in for a `Job`. Vectors here hold the parameters that the channels share."""

    fill: Callable[[Array], None]  # works out `rows` and `mix`, for a vector of all parameters
    linearise: Any
    rows: Array  # the weighted columns, then each channel's weighted residuals
    mix: Array  # by column and channel
    output: Output
    size: float
    limits: Any


class Dense(NamedTuple):
    """It stands in for a `System`."""

    cost: Any
    size: Any
    gradient: Array
    diagonal: Array
    matrix: Array  # H, less what the channels' own parameters absorb
    left: Array  # the diagonal of that
    own: Any = None  # an `Own`, if there are such parameters


def linearise_curve(job: Small, x: Array) -> Dense:
    """For an output that has one channel."""
    job.fill(x)
    gram = row_products(job.rows)
    squares = gram.diagonal()
    cost, diagonal = squares[-1], squares[:-1]
    if not math.isfinite(cost + sum(diagonal.tolist())):
        cost = np.float64(np.inf)
        gram.fill(0.0)
    return Dense(cost, job.size, gram[-1, :-1], diagonal, gram[:-1, :-1], diagonal)


def balanced(matrix: Array, diagonal: Array, free: Any) -> tuple[Array, Array]:
    """`matrix` with another diagonal, scaled as `GramFactor` does; and the scale."""
    scale = free / np.sqrt(diagonal + 1e-300)
    scaled = scale[:, None].dot(scale[None]) * matrix
    scaled.ravel()[:: len(scale) + 1] = 1 + GRAM_FLOOR
    return scaled, scale


def step_alone(job: Small, x: Array, system: Dense, damping: Any, moving: int = FREE) -> Any:
    """As `propose`. But a step that would cross a bound is not taken, and its gain is NaN."""
    limits, gradient = job.limits, system.gradient
    scaled, scale = balanced(system.matrix, system.left + damping, limits[moving])
    back = solve_each(scaled, gradient * scale) * scale
    trial = x - back
    if len(limits) > LOWER and np.count_nonzero((trial < limits[LOWER]) | (trial > limits[UPPER])):
        return x, np.float64(np.nan)
    return trial, back.dot(gradient + damping * back)


def variances_alone(job: Small, system: Dense) -> Any:
    """The diagonal of the inverse of H. The second term undoes the floor on its diagonal."""
    scaled, scale = balanced(system.matrix, system.left, job.limits[FREE])
    inverse = invert_each(scaled)
    return (inverse.diagonal() + GRAM_FLOOR * inverse.dot(inverse).diagonal()) * scale * scale


def solve_linear_alone(job: Small, x: Array, system: Dense, short: bool = True) -> Any:
    x = step_alone(job, x, system, 0.0, LINEAR)[0]
    return x, job.linearise(job, x)


def is_small_alone(step: Array, x: Array, share: float) -> Any:
    return np.False_ if np.count_nonzero(abs(step) > share * abs(x)) else np.True_


@functools.cache
def python_descent(linearise: Any) -> Any:
    return rebound(
        damped_step,
        fall_by_slopes,
        is_near,
        magnitude,
        dot=np.ndarray.dot,
        is_small=is_small_alone,
        linearised=linearise,
        propose=step_alone,
        slope_at=lambda job, x, system: system.gradient,
        solve_linear=solve_linear_alone,
        projected_where=solve_linear_alone,
    )["descend_alone"]
