"""A dense problem under a cost other than plain squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import dense_model
from morgen.runtime.compact.loss_problem import LossProblem
from morgen.runtime.convergence.degeneracy import degeneracy
from morgen.runtime.convergence.optimality import is_optimal
from morgen.runtime.convergence.verdict import RUNAWAY, STALLED, Solution, check_termination
from morgen.runtime.solvers.irls import solve_likelihood
from morgen.runtime.solvers.levenberg_marquardt import levenberg_marquardt
from morgen.runtime.solvers.newton import solve_by_newton


@dataclass(kw_only=True)
class ReweightedProblem(LossProblem):
    roots: bool = True
    refinements = ()

    def linearize(self, x: Array) -> Any:
        if not self.loss:
            return super().linearize(x)
        observed, hat, jacobian = self.observed(x)
        cost, slope, weight = self.loss.weighted(observed, hat, self.declared)
        rows, size = np.sqrt(weight)[:, None] * jacobian, weight @ observed.y**2
        return dense_model(cost.sum(), size, slope @ jacobian, rows)

    def iterate(self, x: Array, settings: Any) -> Solution:
        step = levenberg_marquardt(self, x, *settings)
        (x, cost), (optimal, inflation) = step.end, is_optimal(self, *step[:2], step.done)
        found = Solution(x, cost, check_termination(optimal, step.done, cost), inflation)
        return found.faulted(True, degeneracy(replace(self, loss=None), x))

    def retry(self, chosen: Any, solution: Solution, again: Any) -> Any:
        return again(self, solution) if chosen else solution


def with_offset(solve: Any, problem: ReweightedProblem, x: Array) -> Any:
    y, weights = problem.entries[:2]
    if ((weights > 0) & ((y < 0) | (y > problem.loss.most))).any():
        raise ValueError(f"The data must not be negative, nor above {problem.loss.most}.")
    offset = problem.loss.offset(problem.observed(x)[0]).sum()
    shifted = replace(problem, report=lambda x, cost: problem.report(x, cost + offset))
    x, cost, status = solve(shifted, x)[:3]
    return x, cost + offset, STALLED if status == RUNAWAY else status


def solve_counts(problem: ReweightedProblem, x: Array) -> Any:
    return with_offset(solve_likelihood, problem, x)


def solve_log_odds(problem: ReweightedProblem, x: Array) -> Any:
    return with_offset(solve_by_newton, problem, x)
