"""Rank and polish many points for each fit. Arrays of points are by fit and draw."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.solvers.careful import Settings

SQUARES_FIRST = ("squares", "quadratic", "general")  # costs that are searched as least squares
SEARCH_ELEMENTS = 2_000_000  # of copied rows and draws, for the fits that search on all threads


def lowest(costs: Array, count: int) -> Array:
    """The places of the lowest, judged to 7 digits so that rounding does not decide a tie."""
    fraction, exponent = np.frexp(costs)
    return np.argsort(np.ldexp(np.round(fraction, 7), exponent), axis=1, kind="stable")[:, :count]


def in_turns(problem: Any, x: Array) -> Any:
    """Points by fit and draw, in batches that memory holds. Each has its draws and its problem."""
    layout = problem.layout
    step = max(1, SEARCH_ELEMENTS // 2 // (layout.size * (layout.width + layout.shared)))
    for some in slices(x.shape[1], step):
        points = x[:, some]
        many = problem.take(np.arange(len(x)).repeat(points.shape[1]))
        yield some, many, points.reshape(-1, layout.size)


def screened(problem: Any, drawn: Array) -> Array:
    """Solve for the linear parameters of the draws, in place, and return their costs."""
    found = np.empty(drawn.shape[:2])
    is_quadratic = problem.regression.structure.kind == "quadratic"
    for some, many, x in in_turns(problem, drawn):
        squares = many if is_quadratic or not many.loss else replace(many, loss=None)
        costs = (model := squares.linearize(x)).cost
        if problem.linear.any():
            x, gain = squares.damped_step(x, model, 0.0, problem.linear)
            # What is left of a cost that fell by many digits is only rounding.
            costs = np.maximum(costs - gain, 1e-13 * costs)
        if squares is not many:
            model = many.linearize(x)
            x, model = many.solve_linear(x, model) if problem.linear.any() else (x, model)
            costs = model.cost
        drawn[:, some] = x.reshape(len(drawn), -1, x.shape[1])
        found[:, some] = costs.reshape(len(drawn), -1)
    return np.nan_to_num(found, nan=np.inf, posinf=np.inf)


def polished(problem: Any, x: Array, iterations: int) -> tuple[Array, Array]:
    """Where a few steps of Levenberg-Marquardt lead from each point, and the costs there."""
    project = bool(problem.linear.any()) and problem.regression.structure.kind in SQUARES_FIRST
    x, costs = x.copy(), np.empty(x.shape[:2])
    for some, many, at in in_turns(problem, x):
        ended = many.iterate(at, Settings(project, iterations=iterations, rough=1e-7))
        x[:, some] = ended.x.reshape(len(x), -1, x.shape[2])
        costs[:, some] = ended.cost.reshape(len(x), -1)
    return x, np.nan_to_num(costs, nan=np.inf, posinf=np.inf)
