"""A dense problem under a cost other than plain squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import dense_model
from morgen.runtime.compact.penalized import PenalizedProblem
from morgen.runtime.convergence.degeneracy import degeneracy
from morgen.runtime.convergence.optimality import is_optimal
from morgen.runtime.convergence.verdict import RUNAWAY, STALLED, Solution, check_termination
from morgen.runtime.linalg.covariance import sandwich
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.solvers.irls import solve_likelihood
from morgen.runtime.solvers.levenberg_marquardt import levenberg_marquardt
from morgen.runtime.solvers.newton import solve_by_newton


@dataclass(kw_only=True)
class ReweightedProblem(PenalizedProblem):
    declared: Any = None  # from each entry's residual to its cost and two derivatives
    roots: bool = True
    refinements = ()

    def observed(self, x: Array) -> tuple[Observed, Array, Array]:
        """The data, the prediction and the Jacobian."""
        (y, weights, sigma, _, _), table = self.entries, self.table(x)
        observed = Observed(y, 0.0, weights, sigma, np.sqrt(weights) / sigma, True)
        return observed, table[0], np.where(weights > 0, table[1:], 0.0).T

    def linearize(self, x: Array) -> Any:
        if not self.loss:
            return super().linearize(x)
        observed, hat, jacobian = self.observed(x)
        cost, slope, weight = self.loss.weighted(observed, hat, self.declared)
        rows, size = np.sqrt(weight)[:, None] * jacobian, weight @ observed.y**2
        return self.penalized(dense_model(cost.sum(), size, slope @ jacobian, rows), x)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        (observed, hat, jacobian), channel = self.observed(x), self.entries[4].astype(int)
        weight, terms = self.loss.moments(observed, hat, self.declared)
        *sums, known = (np.bincount(channel, each) for each in (*terms, self.entries[3]))
        rows, bend = np.sqrt(weight)[:, None] * jacobian, np.sqrt(self.loss.bend(sums))[channel]
        factor = self.penalized(dense_model(0, 0, 0 * x, bend[:, None] * rows), x).factor(0.0, free)
        leverage = ((whitened := rows @ factor.whitening) ** 2).sum(axis=1)
        noise = self.loss.noise(sums, np.bincount(channel, leverage), known)
        moves, variance = whitened @ factor.whitening.T, noise.variance[channel]
        return factor, sandwich(moves, np.where(leverage > 0, variance, 0), moves), noise.dof.sum()

    def iterate(self, x: Array, settings: Any) -> Solution:
        step = levenberg_marquardt(self, x, *settings)
        (x, cost), (optimal, inflation) = step.end, is_optimal(self, *step[:2], step.done)
        status = max(
            check_termination(optimal, step.done, cost), degeneracy(replace(self, loss=None), x)
        )
        return Solution(x, cost, status, inflation)

    def retry(self, chosen: Any, solution: Solution, again: Any) -> Any:
        return again(self, solution) if chosen else solution


def solve_counts(problem: ReweightedProblem, x: Array, solve: Any = solve_likelihood) -> Any:
    y, weights = problem.entries[:2]
    if ((weights > 0) & ((y < 0) | (y > problem.loss.most))).any():
        raise ValueError(f"The data must not be negative, nor above {problem.loss.most}.")
    offset = problem.loss.offset(problem.observed(x)[0]).sum()
    shifted = replace(problem, report=lambda x, cost: problem.report(x, cost + offset))
    x, cost, status = solve(shifted, x)[:3]
    return x, cost + offset, STALLED if status == RUNAWAY else status


def solve_log_odds(problem: ReweightedProblem, x: Array) -> Any:
    return solve_counts(problem, x, solve_by_newton)
