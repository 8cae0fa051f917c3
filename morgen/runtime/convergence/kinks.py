"""At a kink of the model the gradient does not vanish. There the cost must rise on both sides."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import EXHAUSTED, STALLED, Solution
from morgen.runtime.linalg.box import unblocked

MOST_KINKED = 100  # nonlinear parameters; each takes two passes over the rows
MOST_SLIDES = 20


def rest_on_kinks(problem: Any, solution: Solution, settings: Any) -> Solution:
    """A parameter from which the cost rises both ways is at its best. Hold it, and fit the rest."""

    def held(some: Any, found: Solution) -> Any:
        for _ in range(MOST_SLIDES):
            if not (moved := ((x := slid(some, found.x)) != found.x).any(axis=1)).any():
                break
            found = some.retry(moved, found._replace(x=x), lambda s, at: s.iterate(at.x, settings))
        pinned = in_a_notch(some, found.x)
        lower, upper = (np.where(pinned, found.x, side) for side in (some.lower, some.upper))
        some_held = replace(some, lower=lower, upper=upper, bounded=True)
        rest = some_held.iterate(found.x, settings._replace(iterations=100, damping=1e-3))
        return rest.faulted((pinned & ~in_a_notch(some, rest.x)).any(axis=-1), STALLED)

    for _ in range(4 if problem.nonlinear.sum() <= MOST_KINKED else 0):
        solution = problem.retry(np.isin(solution.status, (STALLED, EXHAUSTED)), solution, held)
    return solution


def slid(problem: Any, x: Array) -> Any:
    """A lower point along a kink that blocks the step, if there is one.

    The jump of the gradient is normal to the kink, and the step is confined to run beside it.
    """
    here = problem.linearize(x)
    factor = here.factor(0.0, unblocked(x, *problem.constraints(x, here.gradient)))
    downhill, best, least = -factor.solve(here.gradient), x, here.cost - 1e-13 * abs(here.cost)
    jump = problem.linearize(x + 1e-6 * downhill).gradient - here.gradient
    across = factor.solve(jump)
    share = np.nan_to_num(problem.dot(jump, downhill) / problem.dot(jump, across)).clip(0, None)
    for length in 1.0, 0.3, 0.05:
        trial = x + length * (downhill - share[:, None] * across)
        cost = problem.linearize(trial := trial.clip(problem.lower, problem.upper)).cost
        best, least = problem.where(cost < least, trial, best), np.fmin(cost, least)
    return best


def in_a_notch(problem: Any, x: Array) -> Array:
    model, notched = problem.linearize(x), np.zeros(x.shape, bool)
    reach = 1e-7 * np.sqrt(abs(model.cost)[..., None] / model.diagonal)
    reach = np.nan_to_num(reach, posinf=0) + 1e-14 * abs(x)
    for at in np.flatnonzero(problem.nonlinear):
        shift = reach * (np.arange(x.shape[-1]) == at)
        left, right = (problem.linearize(x + side * shift).gradient[..., at] for side in (-1, 1))
        # A smooth minimum changes its slope far less over so short a way.
        jump = 100 * model.diagonal[..., at] * reach[..., at]
        notched[..., at] = (left <= 0) & (right >= 0) & (right - left > jump)
    return notched
