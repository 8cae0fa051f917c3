"""Iteratively reweighted least squares, for robust and Poisson costs."""

import numpy as np

from morgen.runtime.iteration import iterate
from morgen.runtime.job import Job
from morgen.runtime.least_squares import converge
from morgen.runtime.losses import central_loss
from morgen.runtime.plan import CONVERGED, STOPPED
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution, Watch

SHARP = 1e5  # residuals so many times wider than the bend of a cost feel it as a kink


def solve_by_reweighting(job: Job, x: Array, watch: Watch | None) -> Solution:
    """Safe weights lead downhill from afar, and the true curvature then finishes quickly."""
    if job.task.plan.loss == "poisson":
        x = with_positive_rates(job, x)
    x = iterate(job, x, False, 100, 1e-5, watch=watch).x
    if job.task.plan.loss == "robust":
        return past_sharp_bends(job, finished(job, x, watch))
    return finished(job, x, watch)


def finished(job: Job, x: Array, watch: Watch | None = None) -> Solution:
    return converge(job.variant(caution=1e-4), x, False, watch, 1e-6)


def with_positive_rates(job: Job, x: Array) -> Array:
    """A start at which the Poisson cost is finite."""
    for softness in (1e-2, 1e-5, 1e-8):
        which = np.flatnonzero(np.isinf(job.linearise(x).cost))
        if not len(which):
            break
        x = x.copy()
        x[which] = iterate(job.take(which).variant(softness=softness), x[which], False, 100, 1e-8).x
    return x


def past_sharp_bends(job: Job, solution: Solution) -> Solution:
    """A fit can stick to a sharp bend, and seem to have converged. So widen it, and narrow it."""
    sharpness = job.variant(loss=central_loss).linearise(solution.x).cost / solution.cost
    which = np.flatnonzero((sharpness > SHARP) & (sharpness < np.inf) & (solution.status < STOPPED))
    if not len(which):
        return solution
    job, sharpness = job.take(which).variant(sharp=True), sharpness[which]
    new = old = finished(job, solution.x[which])
    least = np.zeros(len(which))
    for widening in 10.0 ** np.arange(np.log10(sharpness.max()) // 1, 0, -1):
        # Beyond 1e12, a narrower bend changes the cost by no more than its rounding error.
        at = np.flatnonzero((sharpness > 10 * widening) & (sharpness < 1e12 * widening))
        if len(at):
            wider = finished(job.take(at).variant(widening=widening), new.x[at])
            new = new.improved(at, wider)
            least[at] = np.where(wider.status == CONVERGED, wider.cost, least[at])
    new = finished(job, new.x)
    # A wider bend only lowers a convex cost. So its minimum vouches for a cost that is as low.
    new.status[abs(new.cost - least) < 1e-9 * new.cost] = CONVERGED
    better = np.flatnonzero(
        new.cost < old.cost * np.where(new.status < old.status, 1 + 1e-9, 1 - 1e-12)
    )
    return solution.improved(which, old.improved(better, new.take(better)))
