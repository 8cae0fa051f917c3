"""Newton's method for a logistic or softmax regression, whose cost is convex.

If the classes can be separated, the optimum lies at infinity (Albert and Anderson, 1984).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import ILL_CONDITIONED
from morgen.runtime.convergence.verdict import RUNAWAY, STOPPED, Solution, check_termination
from morgen.runtime.solvers.careful import Settings, converge

NEARLY = 1e-9  # the share of the cost that is left to gain when the way ahead is probed
PROBE = 16.0  # steps. On the way to infinity, each changes the cost by a factor of about e
RIDGE = 1e-11  # of each curvature, so that rounding moves nothing that the cost does not feel


def solve_by_newton(problem: Any, x: Array) -> Any:
    """It starts at 0, since far out the cost is too flat to show whether it still falls."""
    model = problem.linearize(x := np.zeros(x.shape).clip(problem.lower, problem.upper))
    length = 1.0 + 0 * np.isfinite(model.cost)
    for _ in range(50):
        trial, gain = problem.damped_step(x, model, RIDGE * model.diagonal)
        goes_on, stopped = gain > NEARLY * model.cost, bool(problem.report(x, model.cost))
        if stopped or not problem.any(goes_on):
            break
        trial = problem.where(length < 1, x + ((trial - x).T * length).T, trial)
        is_lower = goes_on & ((reached := problem.linearize(trial)).cost < model.cost)
        x, model = problem.where(is_lower, (trial, reached), (x, model))
        length = np.where(is_lower, 1.0, length / 4)
    factor = model.factor(0.0, problem.lower < problem.upper)
    inflation = factor.variance_inflation() if not problem.roots else np.inf
    near = Solution(x, model.cost, check_termination(False, True, model.cost, stopped), inflation)
    runs_off = separating(problem, x, model).any(axis=-1)

    def finished(some: Any, found: Solution) -> Any:
        roots = not np.all(found.variance_inflation < ILL_CONDITIONED)
        return converge(replace(some, roots=roots), found.x, Settings(damping=0.0))

    return problem.retry(
        ~runs_off & (near.status < STOPPED), near.faulted(runs_off, RUNAWAY), finished
    )


def separating(problem: Any, x: Array, model: Any = None) -> Any:
    """The parameters of a step along which the cost never rises, though against it, it soars."""
    model = model or problem.linearize(x)
    trial, gain = problem.damped_step(x, model, RIDGE * model.diagonal)
    step, slack = trial - x, 1e-12 * model.cost
    far = [(x + side * PROBE * step).clip(problem.lower, problem.upper) for side in (1, -1)]
    ahead, behind = (problem.linearize(each).cost - model.cost for each in far)
    is_open = (far[0] == x + PROBE * step).all(axis=-1)
    runs_off = is_open & (ahead <= slack) & (behind > 10 * PROBE**2 * (gain + slack))
    return (runs_off & (abs(step) > 1e-3 * abs(x)).T).T
