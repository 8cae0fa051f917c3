"""A dense problem under a cost with a kink at a zero residual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import dense_model
from morgen.runtime.compact.penalized import LassoProblem
from morgen.runtime.convergence.degeneracy import has_blown_up
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.linearize.hinges import HingeRows, Programme
from morgen.runtime.linearize.losses import hinge_slopes
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.solvers.interior_point import interior_point


@dataclass(kw_only=True)
class AbsoluteProblem(LassoProblem):
    declared: Any  # from each entry's residual to its cost

    def rows_at(self, x: Array) -> HingeRows:
        (y, weights, sigma, _, _), table = self.entries, self.evaluate(x)
        low, high = (
            weights / 2 * slope
            for slope in hinge_slopes(Observed(y, 0.0, weights, sigma), self.declared)
        )
        residual, low, high, y, jacobian = (
            a[high > low] for a in (table[:, 0] - y, low, high, y, table[:, 1:])
        )

        def model(weights: Array) -> Any:
            rows, zero = np.sqrt(weights)[:, None] * jacobian, np.float64(0)
            return self.penalized(dense_model(zero, zero, 0 * x, rows), x)

        return HingeRows(
            residual, low, high, (high - low) @ abs(y), jacobian.dot, jacobian.T.dot, model
        )

    def is_degenerate(self, x: Array) -> Any:
        return super().is_degenerate(x) | has_blown_up(self, x)

    def errors(self, x: Array, free: Array) -> Any:
        return self.beside_kinks(*super().errors(x, free), np.ones(len(x), bool))


def solve_absolute(problem: AbsoluteProblem, x: Array) -> Solution:
    l1, smooth = problem.l1 * problem.count / 2 + 0 * x, problem.penalty is not None
    return interior_point(
        Programme(
            problem.rows_at,
            problem.nonlinear,
            problem.lower,
            problem.upper,
            l1,
            smooth,
            problem.report,
        ),
        x,
    )
