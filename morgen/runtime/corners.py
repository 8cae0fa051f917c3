"""Where a cost has a corner, its gradient never vanishes. A mean of the gradients around does."""

from typing import Any

import numpy as np

from morgen.runtime.smooth import SETTLED, Smooth, Spread, Yardstick
from morgen.runtime.spec import Array
from morgen.runtime.steps import EPSILON


def way_out(
    problem: Smooth, x: Array, cost: float, gradient: Array, spread: Spread
) -> tuple[bool, Array | None]:
    """Whether `x` is optimal; and if not, a step in a direction that leads down, if one is found.

    Probe just beside `x`, against the shortest mean of the gradients seen so far. Either the cost
    falls there, or that gradient makes the mean shorter still (Goldstein, 1977).
    """
    reach = 1e-12 * (abs(cost) + problem.count * spread.unit)  # in cost
    gradients, errors, shares = gradient[None], np.zeros(1), np.ones(1)
    for _ in range(min(30 + 5 * len(x), 300)):
        yardstick = Yardstick(problem, x, shares @ gradients, spread)
        slopes = gradients + (yardstick.slope - shares @ gradients)  # with any abs penalties
        shares = shortest_mean(yardstick.whitened(slopes), shares)
        gradient, slope = shares @ gradients, shares @ slopes
        if Yardstick(problem, x, gradient, spread).distance() <= SETTLED:
            return bool(shares @ errors <= 1e3 * reach), None
        step = -reach * yardstick.direction(slope)
        for _ in range(30):
            shortest = 4 * EPSILON / np.abs(step / x)[step != 0].max(initial=1e-300)
            probe = np.clip(x + max(shortest, 1.0) * step, yardstick.lower, yardstick.upper)
            reached, beside = problem(probe)
            if abs(reached - cost) <= 1e3 * reach or shortest > 1:
                break
            step = step / 100
        if not np.isfinite(reached + beside.sum()):
            break
        expected, turn = slope @ (probe - x), (beside - gradient) @ (probe - x)
        if turn < -expected / 2:
            return False, probe - x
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


def descend_along(
    problem: Smooth, x: Array, cost: float, step: Array
) -> tuple[Array, float, Array]:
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
