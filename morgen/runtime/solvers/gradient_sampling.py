"""Where a cost has a corner, its gradient never vanishes. A mean of the gradients around does.

This is the method of Goldstein (1977): probe just beside the point, against the shortest mean of
the gradients seen so far. Either the cost falls there, or that gradient shortens the mean.
"""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import EPSILON
from morgen.runtime.convergence.scores import SETTLED, ScoreTest
from morgen.runtime.linearize.objective import Objective, Scatter


def leave_corner(
    problem: Objective, x: Array, cost: float, gradient: Array, scatter: Scatter
) -> tuple[bool, Any]:
    """Whether `x` is optimal; and a lower point with its cost and gradient, if one is found."""
    reach = 1e-12 * (abs(cost) + problem.count * scatter.unit)  # in cost
    gradients, errors, shares = gradient[None], np.zeros(1), np.ones(1)
    for _ in range(min(30 + 5 * len(x), 300)):
        test = ScoreTest(problem, x, shares @ gradients, scatter)
        slopes = gradients + (test.slope - shares @ gradients)  # with any abs penalties
        shares = shortest_mean(test.whitened(slopes), shares)
        gradient, slope = shares @ gradients, shares @ slopes
        if ScoreTest(problem, x, gradient, scatter).distance() <= SETTLED:
            return bool(shares @ errors <= 1e3 * reach), None
        unit, step = test.whitened(slope) / np.linalg.norm(test.whitened(slope)), 0 * x
        direction = unit if test.whitening is None else test.whitening @ unit
        step[test.free] = -reach * direction / test.size
        for _ in range(30):
            shortest = 4 * EPSILON / abs(step / x)[step != 0].max(initial=1e-300)
            probe = np.clip(x + max(shortest, 1.0) * step, test.lower, test.upper)
            reached, beside = problem(probe)
            if abs(reached - cost) <= 1e3 * reach or shortest > 1:
                break
            step = step / 100
        if not np.isfinite(reached + beside.sum()):
            break
        expected, turn = slope @ (probe - x), (beside - gradient) @ (probe - x)
        if turn < -expected / 2:
            return False, descend_along(problem, x, cost, probe - x)
        # By how much the tangent at the probe misses the cost at x.
        error, kept = abs(cost - reached + expected + turn), shares > 0
        gradients, errors = np.vstack([gradients[kept], beside]), np.append(errors[kept], error)
        shares = np.append(shares[kept], 0.0)
    return False, None


def shortest_mean(vectors: Array, shares: Array) -> Array:
    """From `shares`, to those that give a shorter mean of the `vectors` (Wolfe, 1976)."""
    if not np.isfinite(vectors).all():
        return shares
    matrix = np.vstack([vectors.T, np.ones(len(vectors))])
    lengths, used = np.linalg.norm(matrix, axis=0), np.ones(len(vectors), bool)
    while True:
        target = np.eye(len(matrix))[-1]
        best: Any = np.linalg.lstsq(matrix * used / lengths, target, rcond=None)[0] * used / lengths
        best = best / best.sum()
        room = np.where(best < 0, shares / (shares - best), np.inf)
        if np.isinf(room.min()):
            return np.asarray(best)
        shares = shares + room.min() * (best - shares)
        used[room.argmin()] = False


def descend_along(problem: Objective, x: Array, cost: float, step: Array) -> Any:
    """The lowest point among growing multiples of `step`, with its cost and gradient."""
    _, lower, upper = problem.constraints(x, -step)
    best = (x, *problem(x))
    for length in 3.0 ** np.arange(40):
        trial = np.clip(x + length * step, lower, upper)
        reached, gradient = problem(trial)
        if not reached <= best[1] + 16 * EPSILON * abs(cost) or not np.isfinite(gradient.sum()):
            break
        best = (trial, reached, gradient)
    return best
