"""The tests of optimality for a sum of squares."""

import itertools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import CONVERGED, STALLED, Solution
from morgen.runtime.linalg.box import unblocked

EPSILON = float(np.finfo(float).eps)
ILL_CONDITIONED = 1e8  # a variance inflation that costs the normal equations half of their digits
NEARLY_SINGULAR = 1e11  # a variance inflation that hides a direction from normal equations
SINGULAR = 1e20  # one beyond which the Jacobian has lost rank
FAINT = 1e-290  # a derivative whose square is less has no curvature to be judged by
EXACT = 1e-24  # a sum of squares so small beside that of the data is rounding error
FLEXIBLE_MODEL = 30  # nonlinear parameters, beyond which minima are too many to search for long


def rounding_error(problem: Any, x: Any, model: Any) -> tuple[Any, Any]:
    """That of the cost, and the part of it that stays at a zero residual."""
    floor, cost = 64 * EPSILON**2 * problem.magnitude(x, model), abs(model.cost)
    return cost**0.5 * floor**0.5 + 16 * EPSILON * cost + floor, floor


def is_optimal(problem: Any, x: Array, model: Any, rested: Any) -> tuple[Any, Any]:
    """Whether an undamped step would gain no more than rounding; and the variance inflation.

    Where the Jacobian loses rank, that step is meaningless. There it suffices that the fit has
    `rested`, as no step of any length helped, and that no single parameter can gain more.
    """
    gradient, lower, upper = problem.constraints(x, model.gradient)
    factor = model.factor(0.0, free := unblocked(x, gradient, lower, upper))
    gain, inflation = problem.dot(gradient, factor.solve(gradient)), factor.inflations.max(axis=-1)
    noise, cost = rounding_error(problem, x, model)[0], abs(model.cost)
    alone = np.where(factor.active, gradient**2 / model.diagonal, 0.0).max(axis=-1)
    # Steps also fail at the edge of overflow, and along a bend of the cost. A loss of rank
    # cannot explain a promise of more than the whole cost; beside a sharp bend, of any.
    explicable = (1e-6 if problem.loss and problem.loss.sharp else 1.01) * cost
    hemmed_in = (model.diagonal.max(axis=-1) > 1 / FAINT) | (gain > explicable)
    optimal = (gain <= noise) | (rested & ~hemmed_in & (alone <= 10 * noise))
    # Where parameters have run off and cancel each other, rounding hides everything.
    hidden = (noise > 1e-5 * cost) & (cost > 1e-9 * model.size) & (model.size > 0)
    optimal &= ~(hidden & ((gain > noise) | (inflation > SINGULAR)))
    return optimal & ~(free & (model.diagonal < FAINT) & (gradient != 0)).any(axis=-1), inflation


def check_runaway(problem: Any, solution: Solution, settings: Any) -> Any:
    """Towards an optimum at infinity, no straight step helps, but scaling a parameter does."""

    def scaled(some: Any, found: Solution) -> Solution:
        here, places = some.linearize(found.x), np.arange(len(some.linear))
        enough = here.cost - 1e-9 * abs(here.cost) - 10 * rounding_error(some, found.x, here)[0]
        for at, factor in itertools.product(places[some.nonlinear], (2.0, 0.5, 1.05, 0.95)):
            x = np.clip(found.x * factor ** (places == at), some.lower, some.upper)
            found = found.faulted(some.solve_linear(x, some.linearize(x))[1].cost < enough, STALLED)
        return found

    suspect = (solution.status == CONVERGED) & (solution.variance_inflation > NEARLY_SINGULAR)
    return problem.retry(suspect & (problem.nonlinear.sum() <= FLEXIBLE_MODEL), solution, scaled)
