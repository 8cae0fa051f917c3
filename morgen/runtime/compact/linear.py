"""Linear least squares on a dense Jacobian: by singular values, with iterative refinement."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FAINT, rounding_error
from morgen.runtime.convergence.verdict import check_termination
from morgen.runtime.linalg.extended import exact_slopes
from morgen.runtime.solvers.direct import refined


def solve_linear_model(problem: Any, x: Array) -> tuple[Array, Any, Any]:
    """Plain squares are refined in twice the precision."""
    (y, weights, sigma, _, _), table = problem.entries, problem.table(np.zeros(len(x)))

    def gradient_at(x: Array) -> Any:
        return sum(exact_slopes(table[1:], x, table[0], y, weights / sigma**2))

    return solve_quadratic(problem, x, gradient_at)


def solve_quadratic(problem: Any, x: Array, gradient_at: Any = None) -> tuple[Array, Any, Any]:
    gradient_at = gradient_at or (lambda x: problem.linearize(x).gradient)
    model = problem.linearize(x := refined(problem, x, problem.linearize(x), gradient_at))
    optimal = problem.damped_step(x, model, 0.0)[1] <= rounding_error(problem, x, model)[0]
    optimal &= not ((model.diagonal < FAINT) & (model.gradient != 0)).any()
    return x, model.cost, check_termination(optimal, True, model.cost)
