"""Solve a task: find a start for each part, and run the method on it."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.counts import poisson_offset
from morgen.runtime.flat import flat_by_scores, has_blown_up, without_idle_terms
from morgen.runtime.job import Job
from morgen.runtime.plan import BLOWN_UP, CONVERGED, FLAT, Part
from morgen.runtime.second_look import second_look
from morgen.runtime.settings import GRADIENT_METHODS, Settings
from morgen.runtime.smooth import FULL_MATRIX, Smooth
from morgen.runtime.spec import Array, Values
from morgen.runtime.steps import propose
from morgen.runtime.task import Solution, Task, Watch


class Solved(NamedTuple):
    """The outcome of a task, for each of its fits."""

    theta: Array
    cost: Array  # g
    status: Array
    inflation: Array
    flat: Array  # the parameters on which the cost does not depend
    votes: Array  # how many restarts agreed, and how many there were
    history: list[float]
    solutions: list[tuple[Job, Solution]]  # of each part, from a method that has them


def job_for(task: Task, part: Part, method: str) -> Job:
    """Independent channels become separate fits, unless one factorisation can serve them all."""
    split = bool(part.independent) and (method != "direct" or part.dense_penalty)
    return Job(task, part, split)


def solve(task: Task, settings: Settings, watch: Watch | None) -> Solved:
    theta = np.zeros((task.fits, task.start.shape[1]))
    np.copyto(theta, task.start, where=task.start == task.start)  # NaN is no start
    flat, votes = np.zeros(theta.shape, bool), np.zeros((task.fits, 2), int)
    by_gradient = settings.method in GRADIENT_METHODS
    totals, histories, solutions = [], [], []
    for part in task.plan.parts:
        job = job_for(task, part, settings.method)
        offset = poisson_offset(job) if task.plan.loss == "poisson" else 0.0
        if watch:
            follow(watch, job, theta, offset)
        x, part_votes = starting_point(job, settings, watch)
        if not by_gradient:
            solution, dead = solve_part(job, x, part_votes, settings, watch)
            x = solution.x
            totals.append((solution.cost + offset, solution.status, solution.inflation))
            if np.count_nonzero(dead):
                job.scatter(dead, flat)
            solutions.append((job, solution))
            histories.append(watch.history if watch else [])
        job.scatter(x, theta)
        if np.count_nonzero(part_votes):
            votes = fewest_votes(votes, part_votes.reshape(task.fits, -1, 2))
    if by_gradient:
        return solved_by_gradient(task, settings, watch or Watch(), theta, votes)
    cost, status, inflation = totals[0]
    if totals[1:] or len(cost) > task.fits:
        cost, status, inflation = (
            np.hstack([array.reshape(task.fits, -1) for array in arrays])
            for arrays in zip(*totals, strict=True)
        )
        cost, status, inflation = cost.sum(axis=1), status.max(axis=1), inflation.max(axis=1)
    if task.plan.loss == "absolute":
        inflation = np.full(task.fits, np.inf)
    history = added_histories(histories) if histories[1:] else histories[0]
    return Solved(theta, cost / task.count, status, inflation, flat, votes, history, solutions)


def added_histories(histories: list[list[float]]) -> list[float]:
    length = max(map(len, histories))
    padded = (history + history[-1:] * (length - len(history)) for history in histories if history)
    return list(map(sum, zip(*padded, strict=True)))


def solved_by_gradient(
    task: Task, settings: Settings, watch: Watch, theta: Array, votes: Array
) -> Solved:
    """From the start `theta`, for all parts of one fit at once."""
    watch.history, watch.params_of = [], lambda x: task.params(x[0].copy())
    watch.offset, watch.count = 0.0, float(task.count[0])
    problem, method = Smooth(task, settings.seed), task.plan.methods[settings.method]
    theta[0, :-1], total, status = method.solve(problem, theta[0, :-1].copy(), watch)
    if task.plan.search and theta.shape[1] <= FULL_MATRIX:
        for job in (job_for(task, part, settings.method) for part in task.plan.parts):
            x = job.gather(theta)
            job.scatter(without_idle_terms(job, x, job.variant(loss=None).linearise(x))[0], theta)
            if status == CONVERGED and has_blown_up(job, x).any():
                status = BLOWN_UP
    flat = np.zeros(theta.shape, bool)
    if status == CONVERGED and (task.plan.search or task.plan.loss == "general"):
        flat[0, :-1] = flat_by_scores(problem, theta[0, :-1])
        status = FLAT if flat.any() else CONVERGED
    outcome = total / task.count, np.array([status]), np.array([np.inf])
    return Solved(theta, *outcome, flat, votes, watch.history, [])


def follow(watch: Watch, job: Job, theta: Array, offset: Any) -> None:
    """Point the watch at one part."""

    def params_of(x: Array) -> Values:
        whole = theta.copy()
        job.scatter(x, whole)
        return job.task.params(whole[0])

    watch.history, watch.params_of, watch.count = [], params_of, float(job.task.count[0])
    watch.offset = offset if isinstance(offset, float) else float(offset.sum())


def starting_point(job: Job, settings: Settings, watch: Watch | None) -> tuple[Array, Array]:
    """Complete the given start: search for nonlinear parameters, and solve for linear ones."""
    task, layout = job.task, job.layout
    start = job.gather(task.start)
    fits = task.fits * layout.copies
    start = start if len(start) == fits else start.repeat(fits, axis=0)
    unknown, votes = np.isnan(start), np.zeros((fits, 2), int)
    if not np.count_nonzero(unknown):
        return start, votes
    x = job.clip(np.where(unknown, 0.0, start))
    lost: Any = (unknown & layout.nonlinear).any(axis=1)
    if lost.any():
        which = np.flatnonzero(lost)
        found = task.plan.search(
            job.take(which), start[which], settings.restarts, settings.seed, watch
        )
        x[which], votes[which] = found
    if not lost.all() and settings.method not in ("direct", "variable_projection"):
        squares = job.variant(loss=None)
        solved = propose(squares, x, squares.linearise(x), 0.0, unknown & layout.linear)[0]
        x = np.where(lost[:, None], x, solved)
    return x, votes


def solve_part(
    job: Job, x: Array, votes: Array, settings: Settings, watch: Watch | None
) -> tuple[Solution, Array]:
    """Run the method. It also returns the parameters that the fit could not locate."""
    solution = job.task.plan.methods[settings.method].solve(job, x, watch)
    if job.task.plan.search:
        return second_look(job, x, solution, votes, settings, watch)
    return solution, np.zeros(x.shape, bool)


def fewest_votes(votes: Array, more: Array) -> Array:
    """Of the searches for one fit, that with the least agreement."""
    every = np.concatenate([votes[:, None], more], axis=1)
    share = np.where(every[..., 1] > 0, every[..., 0] / np.maximum(every[..., 1], 1), np.inf)
    return np.asarray(every[np.arange(len(every)), share.argmin(axis=1)])
