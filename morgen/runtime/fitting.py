"""`fit` and `initial_params`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import require_sizes
from morgen.runtime.descent import ConvergenceWarning
from morgen.runtime.estimate import Estimate
from morgen.runtime.objective import observed
from morgen.runtime.options import Options
from morgen.runtime.plan import CONVERGED, MESSAGES, Plan
from morgen.runtime.result import Fit
from morgen.runtime.settings import read_settings
from morgen.runtime.smooth import FULL_MATRIX, Smooth
from morgen.runtime.solve import job_for, solve, starting_point
from morgen.runtime.source import Source, own_if_small
from morgen.runtime.spec import Array, Spec, Values
from morgen.runtime.task import Task, Watch
from morgen.runtime.weights import scan


def local_source(
    spec: Spec,
    shaped: Values,
    given: Sequence[Any],
    weights: Any,
    sigma: Any,
    missing: str,
    *rest: Any,
) -> Source:
    data = observed(spec, shaped, given, weights, sigma, missing, *rest)
    if not data.scanned:
        scan(data, missing)
    source = Source(data)
    source.is_own = own_if_small(data)
    return source


def task_of(plan: Plan, source: Source, options: Options) -> Task:
    data = source.data
    require_sizes(data.sizes, [axis for axes in data.spec.parameters.values() for axis in axes])
    return Task(plan, source, options.limits(data), np.array([float(data.count)]))


def message_for(task: Task, status: int, flat: Array) -> str:
    if status == CONVERGED:
        return MESSAGES[status]
    names = [name for name, part in task.params(flat).items() if part.any()]
    return MESSAGES[status].format(names=", ".join(names))


def fit_one(
    spec: Spec,
    plan: Plan,
    limits: tuple[Any, Any, Any],
    method: str,
    restarts: int | None,
    seed: Any,
    callback: Any,
    *arguments: Any,
    source_of: Callable[..., Source] = local_source,
) -> Fit:
    """`limits` are the start, bounds and fixed values, and `arguments` those of `observed`."""
    with np.errstate(all="ignore"):
        options = Options(spec, plan, *limits)
        source = source_of(spec, options.shaped(), *arguments)
        task = task_of(plan, source, options)
        settings, watch = read_settings(task, method, restarts, seed), Watch(callback)
        watch.stage = settings.method
        solved = solve(task, settings, watch)
    status = int(solved.status[0])
    message = message_for(task, status, solved.flat[0])
    # The best so far: the last steps differ by rounding, and a search may have seen only a sample.
    history = np.fmax(np.fmin.accumulate([*solved.history[:-1], solved.cost[0]]), solved.cost[0])
    params = task.params(solved.theta[0].copy())
    fit = Fit(source.data, params, history, status == CONVERGED, message, settings.method)
    fit.reason, fit.restarts = settings.reason, tuple(solved.votes[0].tolist())
    fit._estimate = Estimate(task, solved.theta, solved.inflation, solved.solutions)
    if not source.is_own and (solved.solutions or solved.theta.shape[1] <= FULL_MATRIX):
        with np.errstate(all="ignore"):
            _ = fit._estimate.pieces  # measured now, since the caller may change the data
    if status != CONVERGED:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fit


def draw_start(spec: Spec, plan: Plan, seed: Any, *arguments: Any) -> Values:
    """Standard normal values, unless the cost is not finite there: then the best of some draws."""
    with np.errstate(all="ignore"):
        options = Options(spec, plan, None, None, None)
        task = task_of(plan, local_source(spec, options.shaped(), *arguments), options)
        settings = read_settings(task, "lbfgs", 0, seed)
        normal: Any = np.random.default_rng(settings.seed).normal(size=task.start.shape)
        normal = np.where((normal < task.lower) | (normal > task.upper), -normal, normal)
        theta = np.where(np.isnan(task.start), np.clip(normal, task.lower, task.upper), task.start)
        cost, gradient = Smooth(task)(theta[0, :-1])
        if not np.isfinite(cost + gradient.sum()):
            for part in plan.parts:
                job = job_for(task, part, settings.method)
                job.scatter(starting_point(job, settings, None)[0], theta)
    return task.params(theta[0])
