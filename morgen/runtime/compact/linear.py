"""Linear least squares on a dense Jacobian: by singular values, with iterative refinement."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import is_optimal
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.linalg.extended import exact_slopes
from morgen.runtime.solvers.direct import refined


def solve_linear_model(problem: Any, x: Array) -> Solution:
    (y, weights, sigma, _, _), first = problem.entries, problem.linearize(x)
    table = problem.evaluate(np.zeros(len(x)))

    def gradient_at(x: Array) -> Any:
        if problem.loss or hasattr(problem, "penalty"):
            return problem.linearize(x).gradient
        return sum(exact_slopes(table[:, 1:].T, x, table[:, 0], y, weights / sigma**2))

    model = problem.linearize(x := refined(problem, x, first, gradient_at))
    optimal, inflation = is_optimal(problem, x, model, False)
    return Solution(x, model.cost, check_termination(optimal, True, model.cost), inflation)
