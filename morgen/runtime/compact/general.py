"""A dense problem under any cost, for L-BFGS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem, dense_model
from morgen.runtime.convergence.degeneracy import has_blown_up
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.linalg.covariance import sandwich
from morgen.runtime.linearize.objective import Objective, score_sums
from morgen.runtime.solvers.gradient_sampling import leave_corner
from morgen.runtime.solvers.lbfgs import lbfgs
from morgen.runtime.statistics.score_errors import curvature_and_scores, score_noise


@dataclass(kw_only=True)
class GeneralProblem(DenseProblem):
    count: int  # P
    cost: Any  # from x to g and its gradient
    scores: Any  # from x to each row's cost and its gradient
    in_model: Array
    penalty: Any = None  # from x to its gradient
    l1: Any = 0.0

    def objective(self) -> Objective:
        def scores(x: Array, full: bool) -> Any:
            return score_sums(self.scores(x), [(self.evaluate(x)[:, 0], *self.entries[:2])], full)

        l1 = self.count * self.l1 + np.zeros(len(self.lower))
        return Objective(
            evaluate=self.cost,
            scores=scores,
            penalty=self.penalty,
            count=self.count,
            lower=self.lower,
            upper=self.upper,
            l1=l1,
            in_model=self.in_model,
            leave_corner=leave_corner,
            monitor=self.monitor,
        )

    def is_degenerate(self, x: Array) -> Any:
        flat = (self.objective().scatter(x).diagonal() == 0) & (self.lower < self.upper)
        return flat.all() | (flat & self.nonlinear).any() | has_blown_up(self, x)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        free = free & ((self.l1 == 0) | (x != 0))
        curved, scores, kinked = curvature_and_scores(self.objective(), x, free)
        factor, kinked = (
            dense_model(0.0, 0.0, 0 * x, curved).factor(0.0, free),
            kinked | (self.l1 > 0),
        )
        noise = score_noise(self.count, np.count_nonzero(self.entries[1]), factor.seen.sum())
        moves = scores @ factor.whitening @ factor.whitening.T
        covariance = np.where(
            kinked | kinked[:, None], np.nan, sandwich(moves, noise.variance[0], moves)
        )
        return factor, covariance, noise.dof.sum()


def solve_general(problem: GeneralProblem, x: Array) -> Solution:
    return lbfgs(problem.objective(), x)
