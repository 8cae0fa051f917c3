"""What a nonlinear model needs around its method: a search for a start, and again after a doubt."""

from functools import partial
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
from morgen.runtime.convergence.runaway import running_off
from morgen.runtime.convergence.verdict import (
    CONVERGED,
    EXHAUSTED,
    RUNAWAY,
    STALLED,
    STOPPED,
    Solution,
)
from morgen.runtime.fitting.strategy import LARGE_NETWORK
from morgen.runtime.linearize.subproblem import holding, layout_for
from morgen.runtime.search.components import jumping
from morgen.runtime.search.multistart import AGREEMENT, is_large_network, multistart
from morgen.runtime.search.symmetry import nearest_equivalent, preferring
from morgen.runtime.solvers.careful import Settings

AGAIN = 36  # restarts in a second search


class Search(NamedTuple):
    moves: tuple[Any, ...] = ()  # further ways to a better point, tried in each round
    symmetries: tuple[Any, ...] = ()  # changes that may lead to an equally good point
    scan: Any = None  # if the model has kinks or steps that parameters can move
    crossover: Any = None  # if groups or channels have nonlinear parameters of their own
    faint: Any = None  # if it has several channels: how to balance them, and to refine faint ones
    by_own_cost: Any = None  # if least squares may be no guide to the cost

    def start(self, problem: Any, start: Array, strategy: Any, monitor: Any) -> Any:
        return multistart(problem, start, strategy.restarts, strategy.seed, monitor)

    def is_too_wide(self, regression: Any) -> bool:
        """Whether L-BFGS would be faster than any method that factors a matrix."""
        structure, is_large = regression.structure, regression.start.size > LARGE_NETWORK
        parts = structure.parts if is_large and structure.kind != "absolute" else ()
        return any(is_large_network(layout_for(regression, part, True)[0]) for part in parts)

    def approach(self, problem: Any, x: Array) -> Any:
        """A point near the optimum of a cost with kinks, found on its smooth stand-in."""
        return problem.take(np.arange(len(x))).iterate(x, Settings(iterations=100, rough=1e-6)).x

    def review(self, problem: Any, x: Array, solution: Any, votes: Array, strategy: Any) -> Any:
        """`solution` came from the start `x`. Returns it improved, and the parameters at fault."""
        solution, model = without_idle_terms(problem, solution)
        dead = flat_parameters(problem, solution.x, model)
        doubtful = in_doubt(problem, solution, dead, strategy.restarts)
        # A search that ended in a fault gets one more try.
        doubtful &= (votes[:, 1] == 0) | (strategy.restarts is None and dead is None)
        better = problem.retry(
            doubtful, solution, partial(self.searched, x, doubtful, votes, strategy)
        )
        if self.faint and not problem.loss:
            better = self.faint[1](problem, better)
        if better is not solution:
            solution, model = without_idle_terms(problem, better)
            dead = flat_parameters(problem, solution.x, model)
            problem.report(solution.x, solution.cost)
        if self.scan and strategy.restarts != 0:
            solution, dead = self.scanned(problem, solution, dead, votes[:, 1] > 0, strategy)
        start = problem.layout.gather(problem.regression.start, problem.data.fits)
        solution = nearest_equivalent(problem, solution, start, strategy.solve)
        solution, dead = diagnosed(problem, solution, dead, strategy.restarts != 0)
        if (astray := running_off(problem, solution, model)) is None:
            return solution, dead
        fails = astray.any(axis=1)
        return solution.faulted(fails, RUNAWAY), problem.where(
            fails, astray, dead is not None and dead
        )

    def scanned(
        self, problem: Any, solution: Any, dead: Any, was_searched: Array, strategy: Any
    ) -> Any:
        """With its steps placed on all rows; and the parameters that are flat even so."""
        is_flat = np.zeros(solution.x.shape, bool) if dead is None else dead
        chosen = is_flat | (jumping(problem) & was_searched[:, None])
        x, is_open = self.scan(problem, solution.x, chosen & (solution.status < STOPPED)[:, None])
        is_placed, placed = chosen > is_open, solution._replace(x=x)
        moved = (x != solution.x).any(axis=1)
        solution = problem.retry(moved, placed, lambda some, at: strategy.solve(some, at.x))
        if is_placed.any():
            # A descent that runs into a jump stalls, or trips over it. There the scan decides.
            before, after = (problem.linearize(each).cost for each in (x, solution.x))
            blocked = np.isin(solution.status, (STALLED, EXHAUSTED))
            blocked = (blocked | (after > before + AGREEMENT * abs(before))) & is_placed.any(axis=1)
            held = holding(problem, is_placed, x)
            found = held.retry(blocked, placed, lambda some, at: strategy.solve(some, at.x))
            found = found._replace(variance_inflation=solution.variance_inflation)
            solution = preferring(problem, blocked, found, solution)
        return solution, None if dead is None else dead & is_open

    def searched(
        self, x: Array, which: Array, votes: Array, strategy: Any, some: Any, old: Any
    ) -> Any:
        """The better of `old` and a search, for the fits `which`."""
        some, is_again = some.take(np.arange(len(old.x))), votes[which, 1] > 0
        given = some.layout.gather(some.regression.start, some.data.fits)
        given = np.broadcast_to(given, x.shape)[which]
        start = np.where(
            some.lower < some.upper, np.where(is_again[:, None], given, np.nan), x[which]
        )
        again = (
            strategy._replace(seed=strategy.seed + 1, restarts=AGAIN)
            if is_again.any()
            else strategy
        )
        found, agreed = self.start(some, start, again, None)
        new = strategy.solve(some, found)
        margin = 1e-9 * abs(new.cost) * np.where(new.status < old.status, -1, 1)
        is_better = new.cost < old.cost - margin
        votes[which] = np.where((is_better | ~is_again)[:, None], agreed, votes[which])
        return preferring(some, is_better, new, old)


def in_doubt(problem: Any, solution: Solution, dead: Any, restarts: int | None) -> Any:
    """The fits that call for a search. All do if restarts were asked for."""
    inflation = solution.variance_inflation
    doubtful = (inflation > NEARLY_SINGULAR) & (inflation < np.inf)
    doubtful |= solution.status != CONVERGED
    doubtful |= dead is not None and dead.any(axis=1)
    if restarts is not None or np.count_nonzero(problem.nonlinear) > FLEXIBLE_MODEL:
        doubtful[:] = bool(restarts)
    elif problem.bounded:
        doubtful |= has_collapsed(problem, solution)
    if np.count_nonzero(doubtful):
        doubtful &= (problem.nonlinear & (problem.lower < problem.upper)).any()
        doubtful &= solution.status != STOPPED
    return doubtful
