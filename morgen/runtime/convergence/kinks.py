"""At a kink of the model the gradient does not vanish. There the cost must rise on both sides."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import EXHAUSTED, STALLED, Solution

MOST_KINKED = 100  # nonlinear parameters; each takes two passes over the rows


def rest_on_kinks(problem: Any, solution: Solution, settings: Any) -> Solution:
    """A parameter from which the cost rises both ways is at its best. Hold it, and fit the rest."""

    def held(some: Any, found: Solution) -> Any:
        pinned = in_a_notch(some, found.x)
        lower, upper = (np.where(pinned, found.x, side) for side in (some.lower, some.upper))
        some_held = replace(some, lower=lower, upper=upper, bounded=True)
        rest = some_held.iterate(found.x, settings._replace(iterations=100, damping=1e-3))
        return rest.faulted((pinned & ~in_a_notch(some, rest.x)).any(axis=-1), STALLED)

    for _ in range(4 if problem.nonlinear.sum() <= MOST_KINKED else 0):
        solution = problem.retry(np.isin(solution.status, (STALLED, EXHAUSTED)), solution, held)
    return solution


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
