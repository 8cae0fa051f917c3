"""Iteratively reweighted least squares, for robust costs and likelihoods (Green, 1984).

Safe weights lead downhill from afar, and the cost's true curvature then finishes quickly.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import (
    CONVERGED,
    STOPPED,
    Solution,
    check_termination,
    either,
)
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.losses import Central
from morgen.runtime.solvers.careful import Settings, converge

SHARP = 1e5  # residuals so many times wider than the bend of a cost feel it as a kink


def with_loss(problem: Any, **changes: Any) -> Any:
    return replace(problem, loss=replace(problem.loss, **changes))


def finished(problem: Any, x: Array) -> Any:
    return converge(with_loss(problem, caution=1e-4), x, Settings(damping=1e-6))


def reweighted(problem: Any, x: Array) -> Any:
    return finished(problem, problem.iterate(x, Settings(iterations=100, rough=1e-5)).x)


def solve_likelihood(problem: Any, x: Array) -> Any:
    """From a start at which the cost is not finite, a softer cost leads to positive rates."""
    for softness in (1e-2, 1e-5, 1e-8):
        if not (lost := np.isinf(problem.linearize(x).cost)).any():
            break
        soft = with_loss(replace(problem, report=silence), softness=softness)
        x = problem.where(lost, soft.iterate(x, Settings(iterations=100, rough=1e-8)).x, x)
    solution = reweighted(problem, x)
    # The last step is taken unseen, and may end just below a rate of 0.
    stuck = (solution.status != CONVERGED) & (solution.status != STOPPED)
    return replace(problem, report=silence).retry(stuck, solution, along_barrier)


def along_barrier(problem: Any, old: Solution) -> Any:
    """Where a count is 0 its best rate may be too. A logarithmic barrier nears it from above."""
    x = with_loss(problem, softness=1e-2).iterate(old.x, Settings(iterations=100, rough=1e-8)).x
    for barrier in 10.0 ** np.arange(-3, -13, -1):  # the cost misses its least by so much a row
        new = reweighted(with_loss(problem, barrier=barrier), x)
        x, new = new.x, new._replace(cost=problem.linearize(new.x).cost)
        if barrier < 5e-9:  # nearer than this, rounding can carry a rate below 0
            better = new.cost <= np.fmin(old.cost + 1e-8 * (1 + abs(old.cost)), 1e300)
            better &= (new.status <= old.status) | (new.cost < old.cost - 1e-6)
            old = either(problem, better, new, old)
    return old


def solve_robustly(problem: Any, x: Array) -> Any:
    solution = reweighted(problem, x)
    sharpness = sharpness_at(problem, solution)
    stuck = (sharpness > SHARP) & (sharpness < np.inf) & (solution.status < STOPPED)
    return replace(problem, report=silence).retry(stuck, solution, past_sharp_bend)


def sharpness_at(problem: Any, solution: Solution) -> Any:
    return replace(problem, loss=Central()).linearize(solution.x).cost / solution.cost


def past_sharp_bend(problem: Any, solution: Solution) -> Any:
    """A fit can stick to a sharp bend, and seem to have converged. So widen it, and narrow it."""
    sharpness, problem = sharpness_at(problem, solution), with_loss(problem, sharp=True)
    new = old = finished(problem, solution.x)
    least, last = 0 * sharpness, np.nan * new.x
    for widening in 10.0 ** np.arange(np.log10(sharpness.max()) // 1, 0, -1):
        # Beyond 1e12, a narrower bend changes the cost by no more than its rounding error.
        felt = (sharpness > 10 * widening) & (sharpness < 1e12 * widening)
        # The optimum moves in proportion to the width, so the last two foretell the next.
        guess = np.clip(new.x + np.nan_to_num(new.x - last) / 10, problem.lower, problem.upper)
        last, wider = problem.where(least > 0, new.x, last), with_loss(problem, widening=widening)
        new = wider.retry(felt, new._replace(x=guess), lambda some, found: finished(some, found.x))
        least = np.where(felt & (new.status == CONVERGED), new.cost, least)
    new = finished(problem, new.x)
    # A wider bend only lowers a convex cost. So its minimum vouches for a cost that is as low.
    optimal = (new.status == CONVERGED) | (abs(new.cost - least) < 1e-9 * new.cost)
    new = new._replace(status=np.minimum(new.status, check_termination(optimal, False, new.cost)))
    better = new.cost < old.cost * np.where(new.status < old.status, 1 + 1e-9, 1 - 1e-12)
    return either(problem, better, new, old)
