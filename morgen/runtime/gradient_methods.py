"""Methods that need only the gradient: L-BFGS, steepest descent and Adam."""

from collections import deque
from typing import Any

import numpy as np

from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED, STOPPED
from morgen.runtime.smooth import Smooth
from morgen.runtime.spec import Array
from morgen.runtime.steps import EPSILON, unblocked
from morgen.runtime.task import Watch


def lbfgs(problem: Smooth, x: Array, watch: Watch, memory: int = 30) -> tuple[Array, float, int]:
    """Projected L-BFGS. It takes its units from the data, and takes them anew now and then."""
    cost, gradient = problem(x)
    if not np.isfinite(cost + gradient.sum()):
        return x, np.inf, NOT_FINITE
    watch.report(x[None], np.array([cost]))
    for _ in range(10):
        scale, earlier = problem.spread(x).scale, cost
        pairs: deque[tuple[Array, Array]] = deque(maxlen=memory)
        stretch, idle = 1.0, 0
        for iteration in range(1, 1001):
            slope, lower, upper = problem.constraints(x, gradient)
            free = unblocked(x, slope, lower, upper) * scale
            direction = -free * quasi_newton(slope * free, pairs, free > 0, stretch)
            found = line_search(problem, x, cost, gradient, direction)
            if found is None and not pairs:
                break
            if found is None:
                pairs.clear()
                continue
            moved, turned = (found[0] - x) / scale, (found[2] - gradient) * scale
            if moved @ turned > EPSILON * np.linalg.norm(moved) * np.linalg.norm(turned):
                pairs.append((moved, turned))
                stretch = float(moved @ turned / (turned @ turned))
            idle = idle + 1 if cost - found[1] <= 4 * EPSILON * abs(cost) else 0
            x, cost, gradient = found
            watch.report(x[None], np.array([cost]))
            if watch.stopped:
                return x, cost, STOPPED
            if idle > 10 or (iteration % 100 == 0 and problem.is_optimal(x, gradient, 0.01)):
                break
        if problem.is_optimal(x, gradient):
            return x, cost, CONVERGED
        if earlier - cost <= 4 * EPSILON * abs(cost):
            return x, cost, STALLED
    return x, cost, EXHAUSTED


def steepest_descent(problem: Smooth, x: Array, watch: Watch) -> tuple[Array, float, int]:
    return lbfgs(problem, x, watch, memory=0)


def quasi_newton(vector: Array, pairs: Any, free: Array, stretch: float) -> Array:
    """The two-loop recursion, among the free parameters."""
    pairs = pairs if free.all() else [(s * free, y * free) for s, y in pairs]
    pairs = [(s, y, curvature) for s, y in pairs if (curvature := s @ y) > 0]
    shares = []
    for s, y, curvature in reversed(pairs):
        shares.append(s @ vector / curvature)
        vector = vector - shares[-1] * y
    vector = vector * stretch
    for (s, y, curvature), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - y @ vector / curvature) * s
    return vector


def line_search(
    problem: Smooth, x: Array, cost: float, gradient: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    """A point along `direction`, bent at the bounds, that meets Wolfe's conditions if any does."""
    slope, lower, upper = problem.constraints(x, gradient)
    short, length, long, found = 0.0, 1.0, np.inf, None
    for _ in range(60):
        trial = np.clip(x + length * direction, lower, upper)
        expected = float(slope @ (trial - x))
        if not (trial != x).any():
            break
        reached, new_gradient = problem(trial)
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


def adam(problem: Smooth, x: Array, watch: Watch) -> tuple[Array, float, int]:
    """Adam on mini-batches. When the cost stops falling the batches grow, and then steps shrink."""
    cost, gradient = problem(x)
    if not np.isfinite(cost + gradient.sum()):
        return x, np.inf, NOT_FINITE
    rng, rows = np.random.default_rng(problem.seed), problem.task.source.data.rows
    rate, batch = 0.05 * problem.spread(x).scale, min(32, rows)
    best, mean, square, steps = x, 0 * x, 0 * x, 0
    watch.report(x[None], np.array([cost]))
    for _ in range(300):
        for _ in range(50):
            chosen = np.sort(rng.choice(rows, batch, replace=False)) if batch < rows else None
            slope, lower, upper = problem.constraints(x, np.nan_to_num(problem(x, chosen)[1]))
            steps += 1
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            size = np.sqrt(square / (1 - 0.999**steps)) + 1e-300
            x = np.clip(x - rate * mean / (1 - 0.9**steps) / size, lower, upper)
        reached, new_gradient = problem(x)
        if reached < cost:
            best, cost, gradient = x, reached, new_gradient
            rate = rate * 1.1
        else:
            x, rate, batch = best, rate * 0.7, min(2 * batch, rows)
        watch.report(best[None], np.array([cost]))
        if watch.stopped:
            return best, cost, STOPPED
        if batch == rows and problem.is_optimal(best, gradient):
            return best, cost, CONVERGED
    return best, cost, EXHAUSTED
