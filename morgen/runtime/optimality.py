"""The test that a fit must pass to count as converged."""

from typing import Any

import numpy as np

from morgen.runtime.algebra import dot, ones
from morgen.runtime.job import Job
from morgen.runtime.per_fit import no
from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED
from morgen.runtime.spec import Array
from morgen.runtime.steps import constraints, rounding, unblocked
from morgen.runtime.system import System

STEP_TOLERANCE = 1e-10  # relative to each parameter
GAIN_TOLERANCE = 1e-21  # relative to the cost: a step of about 1e-10 standard errors
ILL_CONDITIONED = 1e8  # an inflation beyond which the blocks of H have lost too many digits
SINGULAR = 1e20  # one beyond which the Jacobian has lost rank
FAINT = 1e-290  # a derivative whose square is less has no curvature to be judged by


def is_small(step: Array, x: Array, share: float) -> Any:
    return (abs(step) > share * abs(x)).dot(ones(x.shape[1])) == 0


def is_negligible(gain: Any, cost: Any, floor: Any) -> Any:
    """Whether a step gains too little to be worth taking, even for the last digits."""
    return no(gain > GAIN_TOLERANCE * abs(cost) + floor / 16)


def verdict(job: Job, x: Array, system: System, rested: Array, final: Array) -> tuple[Array, Array]:
    """The optimality test, and the inflation. `rested` marks fits that no step could improve.

    `system` is the model at `x`, and `final` is at most a last small step from there.

    A fit has converged if the undamped step would gain no more than rounding. Where the Jacobian
    loses rank at the optimum, that step is meaningless. There it suffices that no step of any
    length helped, and that no single parameter can gain more than rounding.
    """
    gradient, lower, upper = constraints(job, x, system.gradient)
    free = unblocked(x, gradient, lower, upper)
    factor = system.factor(0.0, free)
    back = factor.solve(gradient)
    gain, (noise, floor) = dot(gradient, back), rounding(system, x)
    inflation = factor.inflation()
    if job.reader.root:
        curvature = system.diagonal if system.ridge is None else system.diagonal + system.ridge
        alone = np.where(factor.active, gradient**2 / curvature, 0.0).max(axis=1)
        # Steps also fail at the edge of overflow, and along a bend of the cost. A loss of rank
        # cannot explain a promise of more than the whole cost; beside a sharp bend, of any.
        explicable = (1e-6 if job.reader.sharp else 1.01) * abs(system.cost)
        hemmed_in = (system.diagonal.max(axis=1) > 1 / FAINT) | (gain > explicable)
        optimal = (gain <= noise) | (rested & ~hemmed_in & (alone <= 10 * noise))
        # Where parameters have run off and cancel each other, rounding hides everything.
        hidden = (noise > 1e-5 * abs(system.cost)) & (abs(system.cost) > 1e-9 * system.size)
        optimal &= ~(hidden & (system.size > 0) & ((gain > noise) | (inflation > SINGULAR)))
    else:
        left = (back - (x - final)) / 4
        settled = is_negligible(abs(dot(gradient, left)) / 4, system.cost, floor)
        optimal = (gain <= noise) & (settled | is_small(left, x, STEP_TOLERANCE))
    if np.count_nonzero(faint := system.diagonal < FAINT):
        unseen = faint & (gradient != 0) & (job.penalty is None)
        optimal &= ~(unseen if free is None else unseen & free).any(axis=1)
    status = np.where(optimal, CONVERGED, np.where(rested, STALLED, EXHAUSTED))
    return np.where(np.isfinite(system.cost), status, NOT_FINITE), inflation
