"""Repeat the steps of Levenberg-Marquardt, until each fit of a batch has ended."""

from typing import Any

import numpy as np

from morgen.runtime.alone import BLOCKED
from morgen.runtime.job import Job
from morgen.runtime.marquardt import Descent, Step, begin_descent, plan_step, take_step
from morgen.runtime.optimality import verdict
from morgen.runtime.plan import CONVERGED, EXHAUSTED, STOPPED
from morgen.runtime.small import can_run_alone, iterate_alone
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution, Watch


def iterate(
    job: Job,
    x: Array,
    project: bool,
    iterations: int = 400,
    rough: float = 0.0,
    damping: float = 1e-3,
    watch: Watch | None = None,
) -> Solution:
    """Descend until nothing is left to gain; or with `rough`, only that share of the cost."""
    settings = project, iterations, rough, damping, watch
    if job.task.plan.small and can_run_alone(job, len(x), project, watch):
        solution = iterate_alone(job, x, *settings)
        if len(blocked := (solution.status == BLOCKED).nonzero()[0]):
            bounded = iterate_together(job.take(blocked), solution.x[blocked], *settings)
            solution = solution.improved(blocked, bounded)
        return solution
    return iterate_together(job, x, *settings)


def iterate_together(
    job: Job,
    x: Array,
    project: bool,
    iterations: int,
    rough: float,
    damping: float,
    watch: Watch | None,
) -> Solution:
    """A fit that has finished leaves the batch."""
    fits, going = len(x), begin_descent(job, x, project, damping)
    ended = Solution(x.copy(), np.zeros(fits), np.full(fits, EXHAUSTED), np.ones(fits))
    which, damped = np.arange(fits), 1.0 * (job.layout.nonlinear | (not project))
    for left in range(iterations, -1, -1):
        if watch:
            ended.x[which], ended.cost[which] = going.x, going.system.cost
            watch.report(ended.x, ended.cost)
        step = plan_step(job, going, damped, rough)
        stopping = not left or bool(watch and watch.stopped)
        leaving = np.arange(len(which)) if stopping else step.done.nonzero()[0]
        if len(leaving):
            everyone, at = len(leaving) == len(which), which[leaving]
            ended.x[at], ended.cost[at] = step.final[leaving], step.cost[leaving]
            if not rough:
                judged = job, going.x, going.system, step.done, step.final
                ended.status[at], ended.inflation[at] = verdict(
                    *(judged if everyone else kept(judged, leaving))
                )
            if everyone:
                break
            staying = np.flatnonzero(~step.done)
            job, which = job.take(staying), which[staying]
            going, step = Descent._make(kept(going, staying)), Step._make(kept(step, staying))
        going = take_step(job, going, step, project)
    if watch and watch.stopped:
        ended.status[ended.status != CONVERGED] = STOPPED
    return ended._replace(system=going.system if len(which) == fits else None)


def kept(by_fit: Any, which: Array) -> Any:
    """The fits `which` of an array, a job or a system, or of each of several."""
    if isinstance(by_fit, tuple | list):
        return [kept(each, which) for each in by_fit]
    return by_fit.take(which, axis=0) if isinstance(by_fit, np.ndarray) else by_fit.take(which)
