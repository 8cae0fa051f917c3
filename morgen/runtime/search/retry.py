"""What a nonlinear model needs around its method: a search for a start, and again after a doubt."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.degeneracy import (
    diagnosed,
    flat_parameters,
    has_collapsed,
    without_idle_terms,
)
from morgen.runtime.convergence.optimality import FLEXIBLE_MODEL, NEARLY_SINGULAR
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED, Solution
from morgen.runtime.search.multistart import multistart
from morgen.runtime.search.symmetry import nearest_equivalent, preferring
from morgen.runtime.solvers.careful import Settings


def as_it_is(problem: Any) -> Any:
    return problem


class Search(NamedTuple):
    kinked: bool = False  # whether the model has kinks that parameters can move
    crossover: Any = None  # if groups or channels have nonlinear parameters of their own
    moves: tuple[Any, ...] = ()  # further ways to a better point, tried in each round
    balanced: Any = as_it_is  # gives faint outputs their say in a sample

    def canonical(self, rounds: Any) -> Any:
        return rounds.best

    def start(self, problem: Any, start: Array, strategy: Any, monitor: Any) -> Any:
        return multistart(problem, start, strategy.restarts, strategy.seed, monitor)

    def approach(self, problem: Any, x: Array) -> Any:
        """A point near the optimum of a cost with kinks, found on its smooth stand-in."""
        return problem.take(np.arange(len(x))).iterate(x, Settings(iterations=100, rough=1e-6)).x

    def review(self, problem: Any, x: Array, solution: Any, votes: Array, strategy: Any) -> Any:
        """`solution` came from the start `x`. A search is also made if restarts are asked for."""
        solution, model = without_idle_terms(problem, solution)
        dead, inflation = flat_parameters(problem, solution.x, model), solution.variance_inflation
        doubtful = (inflation > NEARLY_SINGULAR) & (inflation < np.inf)
        doubtful |= solution.status != CONVERGED
        doubtful |= dead is not None and dead.any(axis=1)
        if strategy.restarts is not None or np.count_nonzero(problem.nonlinear) > FLEXIBLE_MODEL:
            doubtful[:] = bool(strategy.restarts)
        elif problem.bounded:
            doubtful |= has_collapsed(problem, solution)
        if doubtful.any() and (problem.nonlinear & (problem.lower < problem.upper)).any():
            doubtful &= (votes[:, 1] == 0) & (solution.status != STOPPED)
            which = np.flatnonzero(doubtful)

            def searched(some: Any, old: Solution) -> Solution:
                some = some.take(np.arange(len(which)))
                start = np.where(some.lower < some.upper, np.nan, x[which])
                found, votes[which] = self.start(some, start, strategy, None)
                new = strategy.solve(some, found)
                margin = 1e-9 * abs(new.cost) * np.where(new.status < old.status, -1, 1)
                return preferring(some, new.cost < old.cost - margin, new, old)

            if (better := problem.retry(doubtful, solution, searched)) is not solution:
                solution, model = without_idle_terms(problem, better)
                dead = flat_parameters(problem, solution.x, model)
                problem.report(solution.x, solution.cost)
        start = problem.layout.gather(problem.regression.start, problem.data.fits)
        solution = nearest_equivalent(problem, solution, start, strategy.solve)
        return diagnosed(problem, solution, dead, strategy.restarts != 0)
