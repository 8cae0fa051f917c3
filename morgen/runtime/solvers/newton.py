"""Newton's method for a logistic or softmax regression, whose cost is convex.

If the classes can be separated, the optimum lies at infinity (Albert and Anderson, 1984).
"""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import RUNAWAY, STOPPED, Solution
from morgen.runtime.solvers.careful import Settings, converge

NEARLY = 1e-9  # the share of the cost that is left to gain when the way ahead is probed
PROBE = 16.0  # steps. On the way to infinity, each changes the cost by a factor of about e


def solve_by_newton(problem: Any, x: Array) -> Any:
    """It starts at 0, since far out the cost is too flat to show whether it still falls."""
    x = np.zeros(x.shape).clip(problem.lower, problem.upper)
    near = problem.iterate(x, Settings(damping=1e-9, iterations=40, rough=NEARLY))
    runs_off = separating(problem, near.x, near.model).any(axis=-1)

    def finished(some: Any, found: Solution) -> Any:
        return converge(some, found.x, Settings(damping=1e-12))

    near = near.faulted(runs_off, RUNAWAY)
    return problem.retry(~runs_off & (near.status < STOPPED), near, finished)


def separating(problem: Any, x: Array, model: Any = None) -> Any:
    """The parameters of a step along which the cost never rises, though against it, it soars."""
    model = model or problem.linearize(x)
    trial, gain = problem.damped_step(x, model, 1e-13 * model.diagonal)
    step, slack = trial - x, 1e-12 * model.cost
    far = [(x + side * PROBE * step).clip(problem.lower, problem.upper) for side in (1, -1)]
    ahead, behind = (problem.linearize(each).cost - model.cost for each in far)
    is_open = (far[0] == x + PROBE * step).all(axis=-1)
    runs_off = is_open & (ahead <= slack) & (behind > 10 * PROBE**2 * (gain + slack))
    return (runs_off & (abs(step) > 1e-3 * abs(x)).T).T
