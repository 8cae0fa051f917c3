"""L-BFGS (Liu and Nocedal, 1989), projected onto the bounds, in units taken from the data.

Without any memory it is steepest descent.
"""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import EPSILON
from morgen.runtime.convergence.scores import scatter_at_rest, scores_cancel
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linalg.box import unblocked
from morgen.runtime.linearize.objective import Objective

MOST_CORNERS = 100


def lbfgs(problem: Any, x: Array, seed: Any = None, memory: int = 30, most: int = 10_000) -> Any:
    """Parameters of the cost alone, such as a width, set the units of the rest. They go first."""
    if not problem.in_model.all():
        lower, upper = np.where(problem.in_model, x, [problem.lower, problem.upper])
        x = minimize(replace(problem, lower=lower, upper=upper, report=silence), x, memory, most).x
    return minimize(problem, x, memory, most)


def steepest_descent(problem: Objective, x: Array, seed: Any = None) -> Any:
    return lbfgs(problem, x, memory=0)


def minimize(problem: Objective, x: Array, memory: int, most: int) -> Solution:
    cost, gradient = problem(x)
    if not np.isfinite(cost + gradient.sum()):
        return Solution(x, np.inf, check_termination(False, False, np.inf), np.inf)
    pairs: deque[tuple[Array, Array]] = deque(maxlen=memory)  # of steps and changes of gradient
    scatter, idle, corners = problem.scatter(x), 0, 0
    optimal, rested, stopped = False, False, problem.report(x, cost)
    for iteration in range(1, most + 1):
        if iteration % (10 if iteration < 100 else 100) == 0 and not stopped:
            scatter = problem.scatter(x)
            strictness = 1 / max(0.01 if iteration < most else 1, problem.slack)
            optimal = scores_cancel(problem, x, gradient, scatter, strictness)
        if optimal or stopped or iteration == most:
            break
        slope, lower, upper = problem.constraints(x, gradient)
        scale = unblocked(x, slope, lower, upper) * scatter.scale
        found = line_search(problem, x, cost, gradient, -quasi_newton(slope, pairs, scale))
        idle = 0 if found and cost - found[1] > 4 * EPSILON * abs(cost) else idle + 1
        if idle > 10 or not (found or pairs):
            scatter, idle = scatter_at_rest(problem, x, gradient), 0
            corners, found = corners + 1, None
            optimal = scores_cancel(problem, x, gradient, scatter)
            if problem.leave_corner and not optimal:
                optimal, found = problem.leave_corner(problem, x, cost, gradient, scatter)
            if rested := not found or corners > MOST_CORNERS:
                break
        if found:
            pairs.append((found[0] - x, found[2] - gradient))
            x, cost, gradient = found
            stopped = problem.report(x, cost)
        else:
            pairs.clear()
    return Solution(x, cost, check_termination(optimal, rested, cost, stopped), np.inf)


def quasi_newton(slope: Array, pairs: Any, scale: Array) -> Any:
    """The two-loop recursion, among the parameters whose `scale` is not 0."""
    pairs = pairs if (free := scale > 0).all() else [(s * free, y * free) for s, y in pairs]
    pairs, shares = [(s, y, curvature) for s, y in pairs if (curvature := s @ y) > 0], []
    for s, y, curvature in reversed(pairs):
        shares.append(s @ slope / curvature)
        slope = slope - shares[-1] * y
    stretch = 1 / max(float(np.linalg.norm(scale * slope)), 1e-300)  # for a step of one unit
    if pairs:
        stretch = pairs[-1][2] / np.sum((scale * pairs[-1][1]) ** 2)
    step = stretch * scale * (scale * slope)
    for (s, y, curvature), share in zip(pairs, reversed(shares), strict=True):
        step = step + (share - y @ step / curvature) * s
    return step


def line_search(problem: Any, x: Array, cost: float, gradient: Array, direction: Array) -> Any:
    """A point along `direction`, bent at the bounds, that meets Wolfe's conditions if any does."""
    slope, lower, upper = problem.constraints(x, gradient)
    short, length, long, found = 0.0, 1.0, np.inf, None
    for _ in range(60):
        if not ((trial := np.clip(x + length * direction, lower, upper)) != x).any():
            break
        expected, (reached, new_gradient) = float(slope @ (trial - x)), problem(trial)
        still = expected + float((new_gradient - gradient) @ (trial - x))
        # Where the cost is too coarse to show the fall, the slope still shows it.
        level = reached <= cost + 4 * EPSILON * abs(cost) and abs(still) < -0.9 * expected
        if expected < 0 and np.isfinite(still) and (reached <= cost + 1e-4 * expected or level):
            short, found = length, (trial, reached, new_gradient)
            if still >= 0.9 * expected or (trial != x + length * direction).any():
                break
        else:
            long = length
        length = 4 * length if np.isinf(long) else short + (long - short) * (0.5 if short else 0.25)
    return found
