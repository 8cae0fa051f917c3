"""Methods that need only the gradient: L-BFGS, steepest descent and Adam."""

from collections import deque
from typing import Any

import numpy as np

from morgen.runtime.corners import descend_along, way_out
from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED, STOPPED
from morgen.runtime.smooth import Smooth
from morgen.runtime.spec import Array
from morgen.runtime.steps import EPSILON, unblocked
from morgen.runtime.task import Watch

MOST_ITERATIONS = 10_000
MOST_CORNERS = 100


def lbfgs(problem: Smooth, x: Array, watch: Watch, memory: int = 30) -> tuple[Array, float, int]:
    """Parameters of the cost alone, such as a width, set the units of the rest. They go first."""
    if own := problem.of_the_cost_alone(x):
        x = minimise(own, x, Watch(), memory)[0]
    return minimise(problem, x, watch, memory)


def minimise(problem: Smooth, x: Array, watch: Watch, memory: int) -> tuple[Array, float, int]:
    """Projected L-BFGS. It takes its units from the data, and takes them anew now and then."""
    cost, gradient = problem(x)
    if not np.isfinite(cost + gradient.sum()):
        return x, np.inf, NOT_FINITE
    watch.report(x[None], np.array([cost]))
    pairs: deque[tuple[Array, Array]] = deque(maxlen=memory)  # of steps and changes of gradient
    spread, idle, corners = problem.spread(x), 0, 0
    for iteration in range(1, MOST_ITERATIONS):
        if watch.stopped:
            return x, cost, STOPPED
        if iteration % (10 if iteration < 100 else 100) == 0:
            spread = problem.spread(x)
            if problem.is_optimal(x, gradient, spread, 0.01):
                return x, cost, CONVERGED
        slope, lower, upper = problem.constraints(x, gradient)
        scale = unblocked(x, slope, lower, upper) * spread.scale
        found = line_search(problem, x, cost, gradient, -quasi_newton(slope, pairs, scale))
        fell = found and cost - found[1] > 4 * EPSILON * abs(cost)
        idle = 0 if fell else idle + 1
        if idle > 10 or not (found or pairs):
            spread, idle, corners = problem.spread_at_rest(x, gradient), 0, corners + 1
            if problem.is_optimal(x, gradient, spread):
                return x, cost, CONVERGED
            optimal, step = way_out(problem, x, cost, gradient, spread)
            if step is None or corners > MOST_CORNERS:
                return x, cost, CONVERGED if optimal else STALLED
            found = descend_along(problem, x, cost, step)
        if found:
            pairs.append((found[0] - x, found[2] - gradient))
            x, cost, gradient = found
            watch.report(x[None], np.array([cost]))
        else:
            pairs.clear()
    return x, cost, CONVERGED if problem.is_optimal(x, gradient, problem.spread(x)) else EXHAUSTED


def steepest_descent(problem: Smooth, x: Array, watch: Watch) -> tuple[Array, float, int]:
    return lbfgs(problem, x, watch, memory=0)


def quasi_newton(slope: Array, pairs: Any, scale: Array) -> Array:
    """The two-loop recursion, among the parameters whose `scale` is not 0."""
    free = scale > 0
    pairs = pairs if free.all() else [(s * free, y * free) for s, y in pairs]
    pairs = [(s, y, curvature) for s, y in pairs if (curvature := s @ y) > 0]
    shares = []
    for s, y, curvature in reversed(pairs):
        shares.append(s @ slope / curvature)
        slope = slope - shares[-1] * y
    # Without pairs, try a step of one unit.
    stretch = 1 / max(float(np.linalg.norm(scale * slope)), 1e-300)
    if pairs:
        _, y, curvature = pairs[-1]
        stretch = curvature / np.sum((scale * y) ** 2)
    step = stretch * scale * (scale * slope)
    for (s, y, curvature), share in zip(pairs, reversed(shares), strict=True):
        step = step + (share - y @ step / curvature) * s
    return np.asarray(step)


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
        if batch == rows and problem.is_optimal(best, gradient, problem.spread(best)):
            return best, cost, CONVERGED
    return best, cost, EXHAUSTED
