"""Solve a regression: find a start for each part, and run the method on it."""

import copy
import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.verdict import MESSAGES, RUNAWAY, STOPPED, Solution
from morgen.runtime.fitting.progress import silence
from morgen.runtime.fitting.regression import Regression
from morgen.runtime.fitting.strategy import FIRST_ORDER, Strategy
from morgen.runtime.linearize.objective import objective_of
from morgen.runtime.linearize.subproblem import Subproblem, subproblem

LIMIT_MESSAGE = "The fit stopped at its best point after max_iterations. Allow more to go on."


class Solved(NamedTuple):
    """The outcome for each fit."""

    solution: Solution  # in all parameters, with g as its cost
    flat: Any  # the parameters at fault: they are flat, or they run off
    votes: Array  # how many restarts agreed, and how many there were
    history: list[float]
    parts: list[tuple[Subproblem, Any]]  # each with its last model, from a method that has one

    def message(self, regression: Regression, at: Any) -> str:
        if (status := int(self.solution.status[at])) in MESSAGES or status == STOPPED:
            return MESSAGES.get(status, LIMIT_MESSAGE)
        return str(regression.structure.explain(regression, status, self.flat[at]))


def solve(regression: Regression, strategy: Strategy, monitor: Any = None) -> Any:
    return (regression.structure.stages or solve_once)(regression, strategy, monitor)


def restarted(regression: Regression, theta: Array, **fields: Any) -> Regression:
    """A copy that starts from `theta`, and has these other fields."""
    vars(other := copy.copy(regression)).update(fields, start=theta)
    return other


def solve_once(regression: Regression, strategy: Strategy, monitor: Any = None) -> Solved:
    structure, fits, count = regression.structure, regression.data.fits, regression.count
    theta = np.zeros((fits, regression.start.shape[1]))
    flat, votes = np.zeros(theta.shape, bool), np.zeros((fits, 2), int)
    np.copyto(theta, regression.start, where=regression.start == regression.start)
    totals, histories, parts = [], [], []
    for part in structure.parts:
        # Independent channels become separate fits, unless one factorisation serves them all.
        layout = (problem := subproblem(regression, part, strategy.method != "direct")).layout
        offset = structure.weigh.offset(problem) if structure.weigh else 0.0
        if monitor:
            problem.report = monitor
            params_of = functools.partial(with_part, regression, layout, theta)
            monitor.follow(params_of, np.add.reduce(offset, axis=None), count[0])
        x, found = starting_point(problem, strategy, monitor)
        if strategy.method not in FIRST_ORDER:
            if problem.loss and structure.search and structure.search.crossover:
                x = structure.search.crossover.projected(problem, x)
            solution, dead = strategy.solve(problem, x), None
            if structure.search:
                solution, dead = structure.search.review(problem, x, solution, found, strategy)
            elif structure.at_fault and (solution.status == RUNAWAY).any():
                dead = structure.at_fault(problem, solution.x)
            if structure.rescale and (
                wider := structure.rescale(problem, solution, strategy.solve)
            ):
                problem.report, (problem, solution, dead) = silence, wider
            if dead is not None:
                layout.scatter(dead, flat)
            totals.append((solution.cost + offset, solution.status, solution.variance_inflation))
            histories.append(monitor.history if monitor else [])
            parts.append((problem, solution.model))
            x, problem.report = solution.x, silence
        layout.scatter(x, theta)
        if structure.search and structure.search.by_own_cost and found.any():
            theta[:] = structure.search.by_own_cost(problem, theta, strategy.seed)
        if np.count_nonzero(found):  # keep the search that had the least agreement
            every = np.concatenate([votes[:, None], found.reshape(fits, -1, 2)], axis=1)
            share = np.where(every[..., 1] > 0, every[..., 0] / every[..., 1], np.inf)
            votes = every[np.arange(fits), share.argmin(axis=1)]
    if not totals:
        return solved_by_gradient(regression, strategy, monitor, theta[0], votes)
    cost, status, inflation = totals[0]
    if totals[1:] or len(cost) > fits:
        by_fit = [np.hstack([part[at].reshape(fits, -1) for part in totals]) for at in range(3)]
        cost, status, inflation = by_fit[0].sum(1), by_fit[1].max(1), by_fit[2].max(1)
    longest = max(map(len, histories))
    padded = [each + each[-1:] * (longest - len(each)) for each in histories if each]
    history: list[float] = list(map(sum, zip(*padded, strict=True)))
    return Solved(Solution(theta, cost / count, status, inflation), flat, votes, history, parts)


def with_part(regression: Regression, layout: Any, theta: Array, x: Array) -> Values:
    layout.scatter(x, theta := theta.copy())
    return regression.params(theta[0])


def solved_by_gradient(
    regression: Regression, strategy: Strategy, monitor: Any, x: Array, votes: Array
) -> Solved:
    """For all parts of one fit at once."""
    objective, review = objective_of(regression), regression.structure.review
    if monitor:
        monitor.follow(lambda x: regression.params(x.copy()), 0.0, objective.count)
        objective.report = monitor
    solution, flat = strategy.solve(objective, x, strategy.seed), None
    if review:
        solution, flat = review(regression, objective, solution)
    x, cost, status, inflation = (np.asarray(each)[None] for each in solution[:4])
    history = monitor.history if monitor else []
    return Solved(Solution(x, cost / objective.count, status, inflation), flat, votes, history, [])


def starting_point(problem: Subproblem, strategy: Strategy, monitor: Any = None) -> Any:
    """Complete the given start: search for nonlinear parameters, and solve for linear ones."""
    regression, fits = problem.regression, problem.data.fits * problem.layout.copies
    start = problem.layout.gather(regression.start, problem.data.fits)
    start = start if len(start) == fits else start.repeat(fits, axis=0)
    unknown, votes = np.isnan(start), np.zeros((fits, 2), int)
    if not np.count_nonzero(unknown):
        return start, votes
    x = np.where(unknown, 0.0, start).clip(problem.lower, problem.upper)
    if len(lost := np.flatnonzero(searched := (unknown & problem.nonlinear).any(axis=1))):
        search = regression.structure.search
        x[lost], votes[lost] = search.start(problem.take(lost), start[lost], strategy, monitor)
    if len(lost) < fits and strategy.method not in ("direct", "variable_projection", "newton"):
        squares = replace(problem, loss=None)
        solved = squares.damped_step(x, squares.linearize(x), 0.0, unknown & problem.linear)[0]
        x = problem.where(searched, x, solved)
    return x, votes
