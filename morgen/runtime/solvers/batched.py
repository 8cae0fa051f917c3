"""Levenberg-Marquardt on a batch. A fit that has finished leaves it."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FAINT, is_optimal
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.linalg.box import unblocked
from morgen.runtime.linearize.rows import taken
from morgen.runtime.solvers.levenberg_marquardt import (
    Settings,
    Step,
    finds_nothing_to_do,
    first_state,
    plan_step,
    take_step,
)


def iterate_batch(problem: Any, x: Array, settings: Settings) -> Solution:
    state, which, report = first_state(problem, x, settings), np.arange(len(x)), problem.report
    end, cost, inflation = x.copy(), np.zeros(len(x)), np.ones(len(x))
    optimal, rested = np.zeros((2, len(x)), bool)
    for left in range(settings.iterations, -1, -1):
        end[which], cost[which] = state.x, state.model.cost
        stopped, step = bool(report(end, cost)), plan_step(problem, state, settings)
        leaving = np.flatnonzero(step.done | (stopped or not left))
        if len(leaving) == len(which):
            some, last = problem, step
        elif len(leaving):
            step = step._replace(after=step.after._replace(model=state.model._replace(sums=None)))
            some, last = problem.take(leaving), taken(step, leaving)
        if len(at := which[leaving]):
            (end[at], cost[at]), rested[at] = last.end, last.done
            if not settings.rough:
                optimal[at], inflation[at] = judged(some, last, settings)
            if not len(staying := np.flatnonzero(~step.done)) or some is problem:
                break
            problem, which, step = problem.take(staying), which[staying], taken(step, staying)
        state = take_step(problem, step, settings)
    status = check_termination(optimal, rested, cost, stopped)
    return Solution(end, cost, status, inflation, state.model if len(which) == len(x) else None)


def judged(problem: Any, step: Step, settings: Settings) -> tuple[Any, Any]:
    """Whether the fits are optimal, and their variance inflation."""
    x, model = step.after[:2]
    if problem.roots:
        return is_optimal(problem, x, model, step.done)
    free = unblocked(x, *problem.constraints(x, model.gradient))
    is_seen = ~(free & (model.diagonal < FAINT) & (model.gradient != 0)).any(axis=1)
    return finds_nothing_to_do(problem, step, settings) & is_seen, model.factor(
        0.0, free
    ).variance_inflation()
