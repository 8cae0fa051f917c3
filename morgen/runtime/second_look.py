"""After a nonlinear fit: search if its start led nowhere, and find what it could not locate."""

import numpy as np

from morgen.runtime.flat import has_blown_up, has_collapsed, with_flat_parameters
from morgen.runtime.job import Job
from morgen.runtime.optimality import SINGULAR
from morgen.runtime.plan import BLOWN_UP, COLLAPSED, CONVERGED, FLAT, FLEXIBLE_MODEL, STOPPED
from morgen.runtime.settings import Settings
from morgen.runtime.spec import Array
from morgen.runtime.symmetry import nearest_equivalent
from morgen.runtime.task import Solution, Watch


def second_look(
    job: Job, x: Array, solution: Solution, votes: Array, settings: Settings, watch: Watch | None
) -> tuple[Solution, Array]:
    """`solution` came from the start `x`. A search is also made if restarts are asked for."""
    layout, method = job.layout, job.task.plan.methods[settings.method].solve
    solution, dead = with_flat_parameters(job, solution)
    doubtful = (solution.status != CONVERGED) | (solution.inflation > 1e11)
    if np.count_nonzero(dead):
        doubtful |= dead.any(axis=1)
    if settings.restarts is not None or layout.nonlinear_count > FLEXIBLE_MODEL:
        doubtful[:] = bool(settings.restarts)
    elif job.lower is not None:
        doubtful |= has_collapsed(job, solution)
    if np.count_nonzero(doubtful):
        which = np.flatnonzero(doubtful & (votes[:, 1] == 0) & (solution.status != STOPPED))
        if len(which) and (layout.nonlinear & job.movable()).any():
            better, other, votes[which] = searched_anew(
                job.take(which), x[which], solution.take(which), settings
            )
            if len(better):
                solution, dead = with_flat_parameters(job, solution.improved(which[better], other))
                if watch:
                    watch.report(solution.x, solution.cost)
    solution = nearest_equivalent(job, solution, job.gather(job.task.start), method)
    unlocated = np.zeros(x.shape, bool)
    if np.count_nonzero(dead):
        for place in layout.places.values():
            unlocated[:, place.ravel()] = dead[:, place.ravel()].all(axis=1, keepdims=True)
        solution.status[unlocated.any(axis=1) & (solution.status == CONVERGED)] = FLAT
    if settings.restarts == 0:  # nothing has shown whether such a point is a minimum
        solution.status[has_collapsed(job, solution) & (solution.status == CONVERGED)] = COLLAPSED
    # The interior-point method does not measure the inflation.
    if np.count_nonzero(solution.inflation > SINGULAR) or job.task.plan.loss == "absolute":
        solution.status[has_blown_up(job, solution.x) & (solution.status <= COLLAPSED)] = BLOWN_UP
    return solution, unlocated


def searched_anew(
    job: Job, x: Array, old: Solution, settings: Settings
) -> tuple[Array, Solution, Array]:
    """The fits for which a search does better than `old`, what it found for them, and all votes."""
    plan, start = job.task.plan, np.where(job.movable(), np.nan, x)
    found, votes = plan.search(job, start, settings.restarts, settings.seed, None)
    other = plan.methods[settings.method].solve(job, found, None)
    margin = 1e-9 * np.abs(other.cost) * np.where(other.status < old.status, -1, 1)
    better = np.flatnonzero(other.cost < old.cost - margin)
    return better, other.take(better), votes
