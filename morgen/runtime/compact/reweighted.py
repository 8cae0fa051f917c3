"""A dense problem under a cost other than plain squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import dense_model
from morgen.runtime.compact.penalized import LassoProblem
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.linalg.covariance import sandwich
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.solvers.irls import solve_poisson


@dataclass(kw_only=True)
class ReweightedProblem(LassoProblem):
    declared: Any = None  # from each entry's residual to its cost and two derivatives

    def observed(self, x: Array) -> tuple[Observed, Array, Array]:
        """The data, the prediction and the Jacobian."""
        (y, weights, sigma, _, _), table = self.entries, self.evaluate(x)
        jacobian = np.where(weights[:, None] > 0, table[:, 1:], 0.0)
        return (
            Observed(y, 0.0, weights, sigma, np.sqrt(weights) / sigma, True),
            table[:, 0],
            jacobian,
        )

    def linearize(self, x: Array) -> Any:
        if not self.loss:
            return super().linearize(x)
        observed, hat, jacobian = self.observed(x)
        cost, slope, weight = self.loss.weighted(observed, hat, self.declared)
        rows = np.sqrt(weight)[:, None] * jacobian
        return self.penalized(
            dense_model(cost.sum(), weight @ observed.y**2, slope @ jacobian, rows), x
        )

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        (observed, hat, jacobian), channel = self.observed(x), self.entries[4].astype(int)
        weight, terms = self.loss.moments(observed, hat, self.declared)
        sums, rows = (
            [np.bincount(channel, each) for each in terms],
            np.sqrt(weight)[:, None] * jacobian,
        )
        curved = dense_model(0.0, 0.0, 0 * x, np.sqrt(self.loss.bend(sums))[channel, None] * rows)
        factor = self.penalized(curved, x).factor(0.0, free & ((self.l1 == 0) | (x != 0)))
        leverage = ((whitened := rows @ factor.whitening) ** 2).sum(axis=1)
        noise = self.loss.noise(
            sums, np.bincount(channel, leverage), np.bincount(channel, self.entries[3])
        )
        moves, variance = (
            whitened @ factor.whitening.T,
            np.where(leverage > 0, noise.variance[channel], 0),
        )
        return self.beside_kinks(
            factor, sandwich(moves, variance, moves), noise.dof.sum(), self.l1 > 0 * x
        )


def solve_counts(problem: ReweightedProblem, x: Array) -> Solution:
    if (problem.entries[0] * problem.entries[1] < 0).any():
        raise ValueError("The Poisson cost is for counts, but the data have negative values.")
    offset = problem.loss.offset(problem.observed(x)[0]).sum()
    solution: Solution = solve_poisson(
        replace(problem, monitor=lambda x, cost: problem.report(x, cost + offset)), x
    )
    return solution._replace(cost=solution.cost + offset)
