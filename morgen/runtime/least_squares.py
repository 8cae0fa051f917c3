"""The methods that are built on Levenberg-Marquardt."""

import itertools

import numpy as np

from morgen.runtime.iteration import iterate
from morgen.runtime.job import Job
from morgen.runtime.optimality import ILL_CONDITIONED
from morgen.runtime.plan import CONVERGED, EXHAUSTED, FLEXIBLE_MODEL, STALLED, STOPPED
from morgen.runtime.spec import Array
from morgen.runtime.steps import rounding, solve_linear
from morgen.runtime.task import Solution, Watch


def solve_by_marquardt(job: Job, x: Array, watch: Watch | None) -> Solution:
    return converge(job, x, False, watch, 1e-3 if job.layout.nonlinear_count else 1e-9)


def solve_by_projection(job: Job, x: Array, watch: Watch | None) -> Solution:
    return converge(job, x, bool(np.count_nonzero(job.layout.linear)), watch)


def converge(
    job: Job, x: Array, project: bool, watch: Watch | None, damping: float = 1e-3
) -> Solution:
    """Iterate on the blocks of H, and go on with their roots where those were not enough."""
    solution = iterate(job, x, project, damping=damping, watch=watch)
    unsure = (solution.status != CONVERGED) | (solution.inflation > ILL_CONDITIONED)
    which = (unsure & (solution.status < STOPPED)).nonzero()[0]
    if not len(which):
        return solution
    careful = job.take(which).variant(root=True)
    watch = watch if len(which) == len(x) else None
    # No damping at first: a little would magnify rounding along directions that no row feels.
    finished = iterate(careful, solution.x[which], project, 200, damping=0.0, watch=watch)
    if job.task.plan.kinked:
        finished = rest_on_kinks(careful, finished, project)
    if job.task.plan.search:
        finished.status[is_running_off(careful, finished)] = STALLED
    return solution.improved(which, finished._replace(system=None))


def is_running_off(job: Job, solution: Solution) -> Array:
    """The fits that seem to have converged, but gain if one parameter grows or shrinks.

    On the way to an optimum at infinity, the valley bends too much for any straight step.
    """
    which = np.flatnonzero((solution.status == CONVERGED) & (solution.inflation > 1e11))
    if not len(which) or job.layout.nonlinear_count > FLEXIBLE_MODEL:
        return which[:0]
    job, x, gains = job.take(which), solution.x[which], np.zeros(len(which), bool)
    here = job.linearise(x)
    enough = here.cost - 1e-9 * abs(here.cost) - 10 * rounding(here, x)[0]
    for at, factor in itertools.product(
        np.flatnonzero(job.layout.nonlinear), (2.0, 0.5, 1.05, 0.95)
    ):
        moved = job.clip(x * np.where(np.arange(x.shape[1]) == at, factor, 1.0))
        gains |= solve_linear(job, moved, job.linearise(moved))[1].cost < enough
    return which[gains]


def rest_on_kinks(job: Job, solution: Solution, project: bool) -> Solution:
    """A parameter from which the cost rises both ways is at its best. Hold it, and fit the rest."""
    for _ in range(4):
        which = np.flatnonzero(np.isin(solution.status, (STALLED, EXHAUSTED)))
        if not len(which) or job.layout.nonlinear.sum() > 100:
            break
        some, x = job.take(which), solution.x[which]
        pinned = in_a_notch(some, x)
        held = some.variant()
        lower, upper = (-np.inf, np.inf) if some.lower is None else (some.lower, some.upper)
        held.lower, held.upper = np.where(pinned, x, lower), np.where(pinned, x, upper)
        rest = iterate(held, x, project, 100)
        moved_off = (pinned & ~in_a_notch(some, rest.x)).any(axis=1)
        rest.status[moved_off] = STALLED
        solution = solution.improved(which, rest)
    return solution


def in_a_notch(job: Job, x: Array) -> Array:
    system = job.linearise(x)
    reach = 1e-7 * np.sqrt(np.abs(system.cost)[:, None] / system.diagonal)
    reach = np.nan_to_num(reach, posinf=0) + 1e-14 * np.abs(x)
    notched = np.zeros(x.shape, bool)
    for at in np.flatnonzero(job.layout.nonlinear):
        shift = reach * (np.arange(x.shape[1]) == at)
        below, above = job.linearise(x - shift), job.linearise(x + shift)
        # A smooth minimum changes its slope far less over so short a way.
        jump = 100 * system.diagonal[:, at] * reach[:, at]
        left, right = below.gradient[:, at], above.gradient[:, at]
        notched[:, at] = (left <= 0) & (right >= 0) & (right - left > jump)
    return notched
