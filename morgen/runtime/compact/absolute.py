"""A dense problem under a cost with a kink at a zero residual."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import dense_model
from morgen.runtime.compact.loss_problem import LossProblem
from morgen.runtime.convergence.degeneracy import degeneracy
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.linearize.hinges import HingeRows, Programme
from morgen.runtime.linearize.losses import hinge_slopes
from morgen.runtime.solvers.interior_point import interior_point


class AbsoluteProblem(LossProblem):
    def rows_at(self, x: Array) -> HingeRows:
        (y, weights, sigma, _, _), table = self.entries, self.table(x)
        low, high = (weights / 2 * slope for slope in hinge_slopes(y, sigma, self.declared))
        counted = (array[high > low] for array in (table[0] - y, low, high, y, table[1:].T))
        residual, low, high, y, jacobian = counted

        def model(weights: Array) -> Any:
            rows, zero = np.sqrt(weights)[:, None] * jacobian, np.float64(0)
            return self.penalized(dense_model(zero, zero, 0 * x, rows), x)

        size = (high - low) @ abs(y)
        return HingeRows(residual, low, high, size, jacobian.dot, jacobian.T.dot, model)


def solve_absolute(problem: AbsoluteProblem, x: Array) -> Solution:
    l1 = getattr(problem, "l1", 0 * x) * getattr(problem, "count", 0) / 2
    rest = problem.lower, problem.upper, l1, bool(getattr(problem, "penalty", 0)), problem.report
    found = interior_point(Programme(problem.rows_at, ~problem.linear, *rest), x)
    return found.faulted(True, degeneracy(problem, found.x))
