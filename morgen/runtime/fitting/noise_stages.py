"""Fit a model with its declared noise, by Fisher scoring from a start by least squares."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import BLOWN_UP, FLAT, RUNAWAY, STOPPED, Solution, either
from morgen.runtime.fitting.solve import restarted, solve_once
from morgen.runtime.fitting.strategy import FIRST_ORDER, read_strategy
from morgen.runtime.linearize.rows import side_by_side
from morgen.runtime.linearize.subproblem import Subproblem, holding, subproblem
from morgen.runtime.solvers.careful import Settings, converge
from morgen.runtime.spec import Key

SAME = 1e-8  # in g, which as a log-likelihood has no units
ROUNDED_UP = 1 + 1e-13
DEGENERATE = (FLAT, RUNAWAY, BLOWN_UP)
IDLE = 1e-2  # a parameter whose square is under this share of its variance may belong at 0


class NoiseStages(NamedTuple):
    squares: Any  # the structure of least squares on the model alone
    own: list[str]  # the parameters that only the noise has
    scales: list[str]  # those of them that stand in no exponent

    def __call__(self, regression: Any, strategy: Any, monitor: Any) -> Any:
        """Least squares may miss what is small, so it is tried again with the noise as sigma."""
        first = self.from_squares(regression, regression.data, strategy, monitor)
        is_final = not (self.squares.search and regression.data.is_local)
        if is_final or strategy.method in FIRST_ORDER or (first.solution.status == STOPPED).any():
            return first
        data = with_sigma(first.parts[0][0], first.solution.x)
        second = self.from_squares(regression, data, strategy, monitor)
        problem, costs = first.parts[0][0], (first.solution.cost, second.solution.cost)
        if (is_better := ~(costs[0] < costs[1] - SAME)).all() or not is_better.any():
            return second if is_better.all() else first
        old, new = ([*each.solution[:4], each.flat, each.votes] for each in (first, second))
        *solution, flat, votes = map(functools.partial(problem.where, is_better), new, old)
        return first._replace(solution=Solution(*solution), flat=flat, votes=votes, parts=[])

    def from_squares(self, regression: Any, data: Any, strategy: Any, monitor: Any) -> Any:
        plain = restarted(regression, regression.start, structure=self.squares, data=data, l1=None)
        method = read_strategy(plain, "auto", strategy.restarts, strategy.seed)
        start = solve_once(plain, method, monitor) if self.squares.parts[0].parameters else None
        theta = np.nan_to_num(regression.start) + np.zeros((data.fits, 1))
        is_given = data is regression.data and not np.isnan(regression.start).any()
        theta = theta if is_given or not start else start.solution.x
        theta = self.with_noise(regression, theta)
        solved = solve_once(restarted(regression, theta), strategy, monitor)
        if not start:
            return solved
        # Only least squares is tested for terms that run off or vanish.
        fails = np.isin(start.solution.status, DEGENERATE) & (not is_given)
        solution = solved.solution.faulted(fails, start.solution.status)
        return solved._replace(solution=solution, flat=start.flat, votes=start.votes)

    def with_noise(self, regression: Any, theta: Array) -> Array:
        """Each scale that has no start is set to where it alone would explain the residuals."""
        problem = subproblem(regression, regression.structure.parts[0])
        layout, rough = problem.layout, replace(problem, loss=replace(problem.loss, rough=True))
        x, unknown = layout.gather(theta), np.isnan(layout.gather(regression.start))
        faint = np.where(layout.mask(self.scales) & unknown, 1e-100, x)
        for mask in (layout.mask([name]) & unknown for name in self.scales):
            model = layout.model(rough.sums(np.where(mask, 1.0, faint)), False)
            x = np.where(mask, np.nan_to_num(np.exp(-model.gradient / model.diagonal), posinf=0), x)
        x = x.clip(problem.lower, problem.upper)
        if not self.scales:  # then an exponent sets the level
            held = ~(layout.mask(self.own) & unknown)
            x = holding(rough, held, x).iterate(x, Settings(damping=1e-9, rough=1e-6)).x
        layout.scatter(x, theta := theta.copy())
        return theta


class InProportion(Subproblem):
    """It steps in the logarithm of the noise's scale, along which its valley is straight."""

    def damped_step(self, x: Array, model: Any, damping: Any, moving: Any = True) -> Any:
        trial, gain = super().damped_step(x, model, damping, moving)
        is_scale = self.layout.mask(self.regression.structure.stages.scales) & (x != 0)
        trial = np.where(is_scale, x * np.exp(trial / x - 1), trial)
        return trial.clip(self.lower, self.upper), gain


def noise_by_row(jacobian: Any) -> Any:
    return np.broadcast_to(jacobian.hat, (len(jacobian.columns), *jacobian.observed.y.shape[1:]))


def with_sigma(problem: Any, theta: Array) -> Any:
    """The data, with the noise at `theta` as their sigma."""
    layout, data = problem.layout, problem.data.weighted_copy()
    found = problem.reduce(noise_by_row, side_by_side, layout.gather(theta))
    for output, noise in zip(layout.outputs, found, strict=True):
        sigma = np.where(np.isfinite(noise) & (noise != 0), abs(noise), 1.0).swapaxes(1, 2)
        shape = (data.fits,) * data.lead + (data.rows, *output.shape)
        data.arrays[Key("sigma", output.name)] = sigma.reshape(shape)  # the noise comes last
    return data


def solve_by_scoring(problem: Any, x: Array) -> Any:
    """A term of the noise that is not needed nears 0, where its information vanishes too."""
    scales = problem.layout.mask(names := problem.regression.structure.stages.scales)

    def without_idle(some: Any, old: Solution) -> Solution:
        is_idle = scales & (some.linearize(old.x).diagonal * old.x**2 < IDLE)
        zeroed = np.where(is_idle, 0.0, old.x).clip(some.lower, some.upper)
        new = converge(holding(some, is_idle, zeroed), zeroed, Settings())
        return either(some, new.cost <= old.cost * ROUNDED_UP, new, old)

    if len(names) == 1:
        x = InProportion(**vars(problem)).iterate(x, Settings(iterations=100, rough=1e-10)).x
    found = converge(problem, x, Settings(iterations=100))
    is_idle = (scales & (problem.linearize(found.x).diagonal * found.x**2 < IDLE)).any(axis=1)
    found = problem.retry(is_idle & (found.status < STOPPED), found, without_idle)
    positive = np.where(scales, abs(found.x), found.x).clip(problem.lower, problem.upper)
    is_same = problem.linearize(positive).cost <= found.cost * ROUNDED_UP
    return found._replace(x=problem.where(is_same, positive, found.x), model=None)
