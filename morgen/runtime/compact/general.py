"""A dense problem under any cost, for L-BFGS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem, dense_model, values_at
from morgen.runtime.convergence.degeneracy import has_blown_up
from morgen.runtime.convergence.verdict import COLLAPSED, Solution
from morgen.runtime.linalg.covariance import sandwich
from morgen.runtime.linearize.objective import Objective, score_sums
from morgen.runtime.solvers.lbfgs import lbfgs
from morgen.runtime.statistics.score_errors import curvature_and_scores, score_variance


@dataclass(kw_only=True)
class GeneralProblem(DenseProblem):
    count: int  # P
    cost: Any  # the kernel of g and its gradient
    scores: Any  # that of each row's cost and its gradient
    in_model: Array
    penalty: Any = None
    l1: Any = 0.0
    leave_corner: Any = None
    hessians: Any = ()  # the kernels for the rows and the penalty, if the cost is smooth
    along: Any = ()  # their names for a direction
    roots: bool = True

    def objective(self) -> Objective:
        def scores(x: Array, full: bool) -> Any:
            entries = [(self.table(x)[0], *self.entries[:2])]
            return score_sums(self.scores(**values_at(self, x)), entries, full)

        return Objective(
            evaluate=lambda x: self.cost(**values_at(self, x)), scores=scores, count=self.count,
            penalty=self.penalty and (lambda x: self.penalty(**values_at(self, x))[1:]),
            lower=self.lower, upper=self.upper, l1=self.count * self.l1 + np.zeros(len(self.lower)),
            in_model=self.in_model, leave_corner=self.leave_corner, report=self.report,
        )  # fmt: skip

    def exact(self, x: Array) -> Any:
        """The Hessian of g, if it has one everywhere."""
        places, values = [*self.places.values()], values_at(self, x)
        units = [
            dict(zip(self.along, map(unit.take, places), strict=False)) for unit in np.eye(len(x))
        ]
        rows = ([np.concatenate(k(**values | u), axis=None) for u in units] for k in self.hessians)
        found = [np.divide(*each) for each in zip(rows, (self.count, 1), strict=False)]
        return sum(found) if found else None

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        free = free & ((self.l1 == 0) | (x != 0))
        curved, scores, kinked = curvature_and_scores(self.objective(), x, free, self.exact(x))
        factor, kinked = dense_model(0, 0, 0 * x, curved).factor(0.0, free), kinked | (self.l1 > 0)
        moves, rank = scores @ factor.whitening @ factor.whitening.T, factor.seen.sum()
        covariance = sandwich(moves, score_variance(self.count, rank), moves)
        dof = np.count_nonzero(self.entries[1]) - rank
        return factor, np.where(kinked | kinked[:, None], np.nan, covariance), dof


def solve_general(problem: GeneralProblem, x: Array) -> Solution:
    found: Solution = lbfgs(objective := problem.objective(), x)
    flat = (objective.scatter(found.x).diagonal() == 0) & (problem.lower < problem.upper)
    is_flat = flat.all() or (flat & ~problem.linear).any()
    return found.faulted(is_flat or has_blown_up(problem, found.x), COLLAPSED)
