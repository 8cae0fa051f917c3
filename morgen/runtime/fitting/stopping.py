"""An earlier stop than the methods' own."""

import itertools
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import ILL_CONDITIONED
from morgen.runtime.convergence.scores import SETTLED
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED, Solution
from morgen.runtime.solvers.careful import Settings

DAMPED = ("variable_projection", "levenberg_marquardt", "reweighted")  # which heed a tolerance


class Limited:
    """A report that stops a method after so many iterations."""

    callback = True  # so that it hears of each one

    def __init__(self, report: Any, most: int) -> None:
        self.report, self.most, self.calls = report, most, itertools.count()

    def __call__(self, x: Array, cost: Any) -> bool:
        return bool(self.report(x, cost)) or next(self.calls) >= self.most


def with_stops(strategy: Any, max_iterations: Any, tolerance: Any) -> Any:
    """`strategy` with a method that stops by these, where they are given."""
    if max_iterations is None and tolerance is None:
        return strategy
    if not isinstance(most := max_iterations, numbers.Integral | None) or (most or 0) < 0:
        raise ValueError(f"max_iterations must be a whole number from 0, not {most!r}.")
    if not isinstance(tolerance, numbers.Real | None) or not 0 <= float(tolerance or 0) < 1:
        raise ValueError(f"tolerance must be a share of the cost, under 1, not {tolerance!r}.")
    share = float(tolerance or 0)

    def solve(problem: Any, x: Array, *seed: Any) -> Any:
        if most is not None:
            problem = replace(problem, report=Limited(problem.report, int(most)))
        if seed:  # a first-order method
            distance = np.sqrt(share * problem.count)  # in standard errors
            return strategy.solve(replace(problem, slack=distance / SETTLED), x, *seed)
        if not share or strategy.method not in DAMPED:
            return strategy.solve(problem, x)
        near = problem.iterate(x, Settings(strategy.method == DAMPED[0], rough=share / 10))
        model = problem.linearize(near.x)
        is_near = problem.damped_step(near.x, model, 0.0)[1] <= share * abs(model.cost)
        inflation = model.factor(0.0, problem.lower < problem.upper).variance_inflation()
        is_near &= (inflation < ILL_CONDITIONED) & np.isfinite(model.cost)
        near = Solution(near.x, near.cost, np.where(is_near, CONVERGED, near.status), inflation)
        goes_on = ~is_near & (near.status != STOPPED)
        return problem.retry(goes_on, near, lambda some, at: strategy.solve(some, at.x))

    success = f"Converged: no step can lower the cost by more than {share:g} of it."
    return strategy._replace(solve=solve, success=success if share else strategy.success)
