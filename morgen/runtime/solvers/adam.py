"""Adam (Kingma and Ba, 2015). When the cost stops falling the batches grow, and steps shrink."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.scores import scores_cancel
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.linearize.objective import Objective


def adam(problem: Objective, x: Array, seed: Any) -> Solution:
    cost, gradient = problem(x)
    if not np.isfinite(cost + gradient.sum()):
        return Solution(x, np.inf, check_termination(False, False, np.inf), np.inf)
    rng, rate, batch = np.random.default_rng(seed), 0.05 * problem.scatter(x).scale, 32
    best, mean, square, steps, rows = x, 0 * x, 0 * x, 0, problem.rows
    optimal, stopped = False, problem.report(x, cost)
    while steps < 15_000 and not (optimal or stopped):
        for _ in range(50):
            steps += 1
            chosen = np.sort(rng.choice(rows, batch, replace=False)) if batch < rows else None
            slope, lower, upper = problem.constraints(x, np.nan_to_num(problem(x, chosen)[1]))
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            size = np.sqrt(square / (1 - 0.999**steps)) + 1e-300
            x = np.clip(x - rate * mean / (1 - 0.9**steps) / size, lower, upper)
        reached, new_gradient = problem(x)
        if reached < cost:
            best, cost, gradient, rate = x, reached, new_gradient, rate * 1.1
        else:
            x, rate, batch = best, rate * 0.7, min(2 * batch, rows)
        if not (stopped := problem.report(best, cost)) and batch >= rows:
            optimal = scores_cancel(problem, best, gradient, problem.scatter(best))
    return Solution(best, cost, check_termination(optimal, False, cost, stopped), np.inf)
