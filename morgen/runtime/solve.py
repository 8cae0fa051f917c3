"""Solve a task: choose the method, find a start, and run the method on each part."""

import functools
import numbers
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.blocks import add_each
from morgen.runtime.job import Job
from morgen.runtime.plan import CONVERGED, FLAT, LARGE_NETWORK, STOPPED, Part
from morgen.runtime.reader import Reader
from morgen.runtime.smooth import FULL_MATRIX, Smooth
from morgen.runtime.spec import Array, Values
from morgen.runtime.steps import propose
from morgen.runtime.symmetry import nearest_equivalent
from morgen.runtime.task import Solution, Task, Watch

GRADIENT_METHODS = ("lbfgs", "gradient_descent", "adam")
METHOD_ALIASES = {
    "lm": "levenberg_marquardt",
    "varpro": "variable_projection",
    "irls": "reweighted",
}


class Settings(NamedTuple):
    method: str
    reason: str
    restarts: int | None
    seed: Any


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


def is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def read_settings(task: Task, method: Any, restarts: Any, seed: Any) -> Settings:
    plan = task.plan
    if restarts is not None and not is_count(restarts):
        raise ValueError(f"restarts must be a whole number from 0, or None, not {restarts!r}.")
    if seed is None or isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(seed).integers(2**62)
    if not is_count(seed):
        raise ValueError(f"seed must be a whole number from 0, not {seed!r}.")
    if method == "auto":
        method = next(iter(plan.methods))
        if task.start.shape[1] > LARGE_NETWORK and plan.loss != "absolute":
            jobs = (Job(task, part, bool(part.independent)) for part in plan.parts)
            if any(job.layout.nonlinear[job.layout.owned :].sum() > LARGE_NETWORK for job in jobs):
                reason = f"more than {LARGE_NETWORK} nonlinear parameters act together"
                return Settings("lbfgs", reason, restarts, seed)
        return Settings(method, plan.methods[method].reason, restarts, seed)
    name = str(method).lower().replace("l-bfgs", "lbfgs").replace("-", "_")
    name = METHOD_ALIASES.get(name, name)
    if name not in plan.methods:
        raise ValueError(
            f"The method {method!r} does not suit this problem. "
            f"Choose from: auto, {', '.join(plan.methods)}."
        )
    return Settings(name, "it was asked for", restarts, seed)


def job_for(task: Task, part: Part, method: str) -> Job:
    """Independent channels become separate fits, unless one factorisation can serve them all."""
    split = bool(part.independent) and (method != "direct" or part.dense_penalty)
    return Job(task, part, split)


def solve(task: Task, settings: Settings, watch: Watch | None) -> Solved:
    theta = np.zeros((task.fits, 1)) + np.where(np.isnan(task.start), 0.0, task.start)
    cost, status = np.zeros(task.fits), np.zeros(task.fits, int)
    flat, votes = np.zeros(theta.shape, bool), np.zeros((task.fits, 2), int)
    by_gradient = settings.method in GRADIENT_METHODS
    inflation = np.full(task.fits, np.inf if by_gradient or task.plan.loss == "absolute" else 1.0)
    histories, solutions = [], []
    for part in task.plan.parts:
        job = job_for(task, part, settings.method)
        offset = poisson_offset(job) if task.plan.loss == "poisson" else 0.0
        if watch:
            follow(watch, job, theta, offset)
        x, part_votes = starting_point(job, settings, watch)
        if not by_gradient:
            solution, dead = solve_part(job, x, part_votes, settings, watch)
            x = solution.x
            cost += (solution.cost + offset).reshape(task.fits, -1).sum(axis=1) / task.count
            status = np.maximum(status, solution.status.reshape(task.fits, -1).max(axis=1))
            inflation = np.maximum(inflation, solution.inflation.reshape(task.fits, -1).max(axis=1))
            job.scatter(dead, flat)
            solutions.append((job, solution))
            histories.append(watch.history if watch else [])
        job.scatter(x, theta)
        if np.count_nonzero(part_votes):
            votes = fewest_votes(votes, part_votes.reshape(task.fits, -1, 2))
    if by_gradient:
        watch = watch or Watch()
        watch.history, watch.params_of = [], lambda x: task.params(x[0].copy())
        watch.cost_of = lambda costs: float(costs[0] / task.count[0])
        problem, method = Smooth(task, settings.seed), task.plan.methods[settings.method]
        theta[0, :-1], total, status[0] = method.solve(problem, theta[0, :-1].copy(), watch)
        cost[0], histories = total / task.count[0], [watch.history]
        if status[0] == CONVERGED and (task.plan.search or task.plan.loss == "general"):
            flat[0, :-1] = flat_by_scores(problem, theta[0, :-1])
            status[0] = FLAT if flat.any() else CONVERGED
    length = max(map(len, histories))
    padded = (history + history[-1:] * (length - len(history)) for history in histories if history)
    return Solved(
        theta,
        cost,
        status,
        inflation,
        flat,
        votes,
        list(map(sum, zip(*padded, strict=True))),
        solutions,
    )


def follow(watch: Watch, job: Job, theta: Array, offset: Any) -> None:
    """Point the watch at one part."""

    def params_of(x: Array) -> Values:
        whole = theta.copy()
        job.scatter(x, whole)
        return job.task.params(whole[0])

    constant, count = float(np.add.reduce(offset, None)), float(job.task.count[0])
    watch.history, watch.params_of = [], params_of
    watch.cost_of = lambda costs: (sum(costs.tolist()) + constant) / count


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
    """Run the method. If a given start leads nowhere, or restarts are asked for, search too."""
    plan, layout = job.task.plan, job.layout
    method = plan.methods[settings.method].solve
    solution = method(job, x, watch)
    if not plan.search:
        return solution, np.zeros(x.shape, bool)
    dead = flat_parameters(job, solution)
    doubtful = (solution.status != CONVERGED) | (solution.inflation > 1e11) | dead.any(axis=1)
    if settings.restarts is not None or np.count_nonzero(layout.nonlinear) > 30:
        doubtful[:] = bool(settings.restarts)
    which = np.flatnonzero(doubtful & (votes[:, 1] == 0) & (solution.status != STOPPED))
    if len(which) and (layout.nonlinear & job.movable()).any():
        some = job.take(which)
        start = np.where(some.movable(), np.nan, x[which])
        found, found_votes = plan.search(some, start, settings.restarts, settings.seed, None)
        other, old = method(some, found, None), solution.take(which)
        margin = 1e-9 * np.abs(other.cost) * np.where(other.status < old.status, -1, 1)
        better = np.flatnonzero(other.cost < old.cost - margin)
        if len(better):
            solution = solution.improved(which[better], other.take(better))
            dead = flat_parameters(job, solution)
            if watch:
                watch.report(solution.x, solution.cost)
        votes[which] = found_votes
    solution = nearest_equivalent(job, solution, job.gather(job.task.start), method)
    unlocated = np.zeros(x.shape, bool)
    if np.count_nonzero(dead):
        for place in layout.places.values():
            unlocated[:, place.ravel()] = dead[:, place.ravel()].all(axis=1, keepdims=True)
        solution.status[unlocated.any(axis=1) & (solution.status == CONVERGED)] = FLAT
    return solution, unlocated


def flat_parameters(job: Job, solution: Solution) -> Array:
    """Nonlinear parameters that no row feels, although the fit could be better.

    That is no fault where an amplitude is exactly 0, on its bound for instance.
    """
    system = None if job.reader.loss else solution.system
    system = system or job.variant(loss=None).linearise(solution.x)
    if np.count_nonzero(system.diagonal) == system.diagonal.size:
        return np.zeros(solution.x.shape, bool)
    dead = (system.diagonal == 0) & job.layout.nonlinear & job.movable()
    dead &= True if system.ridge is None else system.ridge == 0
    switched_off = ((solution.x == 0) & job.layout.linear & (system.diagonal > 0)).any(axis=1)
    excused = switched_off | np.isinf(system.cost)
    exact = np.abs(system.cost) <= 1e-24 * system.size
    return np.asarray(dead & ~(excused | (exact & (not job.task.plan.kinked)))[:, None])


def flat_by_scores(problem: Smooth, x: Array) -> Array:
    task, squares = problem.task, problem.spread(x).squares
    dead = (squares.diagonal() if len(x) <= FULL_MATRIX else squares) == 0
    dead &= (problem.lower < problem.upper) & (problem(x + 1e-6 * (1 + np.abs(x)))[1] == 0)
    linear = () if dead.all() else task.plan.linear
    for name, view in task.params(dead[None]).items():
        view[...] = view.all() and name not in linear
    return np.asarray(dead)


def fewest_votes(votes: Array, more: Array) -> Array:
    """Of the searches for one fit, that with the least agreement."""
    every = np.concatenate([votes[:, None], more], axis=1)
    share = np.where(every[..., 1] > 0, every[..., 0] / np.maximum(every[..., 1], 1), np.inf)
    return np.asarray(every[np.arange(len(every)), share.argmin(axis=1)])


def poisson_offset(job: Job) -> Any:
    """What `poisson_loss` leaves out of the cost."""
    origin = np.zeros((job.task.fits * job.layout.copies, job.layout.size))
    offset, negative = job.reduce(functools.partial(count_sums, job.reader), add_each, origin)
    if negative.any() and not job.source.lead:
        raise ValueError("The Poisson cost is for counts, but the data have negative values.")
    return offset


def count_sums(reader: Reader, values: Values) -> list[Any]:
    offset: Any = 0.0
    negative: Any = 0
    for output in reader.layout.outputs:
        y, weights = values[f"flat.{output.name}"], values.get(f"weights.{output.name}", 1.0)
        offset = offset + (weights * (y - y * np.log(np.where(y > 0, y, 1.0)))).sum(axis=(1, 2))
        negative = negative + (weights * y < 0).sum(axis=(1, 2))
    return [offset, negative]
