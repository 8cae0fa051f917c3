"""Levenberg-Marquardt on a batch. A fit that has finished leaves it."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FAINT, is_optimal
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.linalg.box import unblocked
from morgen.runtime.linearize.rows import taken
from morgen.runtime.solvers.careful import Settings
from morgen.runtime.solvers.levenberg_marquardt import (
    Step,
    finds_nothing_to_do,
    levenberg_marquardt,
    take_step,
)


def iterate_batch(problem: Any, x: Array, settings: Settings) -> Solution:
    step = levenberg_marquardt(problem, x, *settings._replace(iterations=0))
    end, cost, inflation = x.copy(), np.zeros(len(x)), np.ones(len(x))
    (optimal, rested) = np.zeros((2, len(x)), bool)
    which, report = np.arange(len(x)), problem.report
    for left in range(settings.iterations, -1, -1):
        end[which], cost[which] = step.x, step.model.cost
        stopped = bool(report(end, cost))
        if len(leaving := np.flatnonzero(step.done | (stopped or not left))):
            at, some, last = which[leaving], problem, step
            if len(leaving) < len(which):
                step = step._replace(model=step.model._replace(sums=None))
                some, last = problem.take(leaving), taken(step, leaving)
            (end[at], cost[at]), rested[at] = last.end, last.done
            if not settings.rough:
                optimal[at], inflation[at] = judged(some, last)
            if some is problem:
                break
            staying = np.flatnonzero(~step.done)
            problem, which, step = problem.take(staying), which[staying], taken(step, staying)
        step = take_step(problem, step, settings.project, settings.rough)
    status = check_termination(optimal, rested, cost, stopped)
    return Solution(end, cost, status, inflation, step.model if len(which) == len(x) else None)


def judged(problem: Any, step: Step) -> tuple[Any, Any]:
    """Whether the fits are optimal, and their variance inflation."""
    x, model = step[:2]
    if problem.roots:
        return is_optimal(problem, x, model, step.done)
    free = unblocked(x, *problem.constraints(x, model.gradient))
    is_seen = ~(free & (model.diagonal < FAINT) & (model.gradient != 0)).any(axis=1)
    inflation = model.factor(0.0, free).variance_inflation()
    return finds_nothing_to_do(problem, step) & is_seen, inflation
