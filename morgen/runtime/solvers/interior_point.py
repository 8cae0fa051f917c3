"""Least absolute deviations and quantiles, by Mehrotra's predictor and corrector (1992).

A linear model takes one linear programme. Any other takes a sequence of damped ones, each for the
model as linearised at the last point (Osborne and Watson, 1971). It holds the whole Jacobian.
"""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import EPSILON
from morgen.runtime.convergence.verdict import CONVERGED, STALLED, Solution, check_termination
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.hinges import Hinges, Programme


class Interior(NamedTuple):
    """Each e is `up` - `down`, and its slope lies `below` under `high` and `above` over `low`.

    All four stay positive while up * below and down * above go to 0 together.
    """

    up: Array
    down: Array
    below: Array
    above: Array

    def gap(self) -> float:
        return float(self.up @ self.below + self.down @ self.above)

    def moved(self, change: "Interior", length: float) -> "Interior":
        return Interior(*(now + length * by for now, by in zip(self, change, strict=True)))

    def room(self, change: "Interior") -> float:
        """How much of `change` can be taken."""
        fastest = max((-by / now).max() for now, by in zip(self, change, strict=True))
        return 1 / max(float(fastest), 1.0)


def centred(hinges: Hinges, noise: float) -> Interior:
    """A start at which all the products are equal."""
    e, span = hinges.e, hinges.high - hinges.low
    product = max(np.abs(e * span)[: hinges.entries].sum(), noise) / hinges.entries
    z = e * span / (2 * product)
    near = span / (1 + np.abs(z) + np.hypot(1, z))
    below, above = np.where(z > 0, near, span - near), np.where(z > 0, span - near, near)
    return Interior(product / below, product / above, below, above)


def mehrotra(
    hinges: Hinges, point: Interior, weights: Array, damping: Array, gradient: Array
) -> tuple[Array, Interior]:
    """A predictor and a corrector: the change of the parameters, and that of `point`."""
    up, down, below, above = point
    factor = hinges.factor(weights, damping)
    slopes = np.where(below < above, hinges.high - below, hinges.low + above)

    def newton(up_product: Any, down_product: Any) -> tuple[Array, Interior]:
        for_up, for_down = up_product - up * below, down_product - down * above
        shift = for_up / below - for_down / above
        step = factor.solve(hinges.pull(weights * shift - slopes) - gradient)
        turn = weights * (hinges.change(step) - shift)
        more_up, more_down = (for_up + up * turn) / below, (for_down - down * turn) / above
        return step, Interior(more_up, more_down, -turn, turn)

    _, guess = newton(0.0, 0.0)
    shrinkage = point.moved(guess, point.room(guess)).gap() / point.gap()
    target = shrinkage**3 * point.gap() / (2 * len(up))
    return newton(target - guess.up * guess.below, target - guess.down * guess.above)


def best_step(hinges: Hinges, damping: Array, noise: float) -> tuple[Array, float, float]:
    """Solve the programme. Returns the step, its gain, and the most that it may miss."""
    if not hinges.entries:  # as for an output of which every value is missing
        return 0 * hinges.x, 0.0, 0.0
    point, smooth = centred(hinges, noise), hinges.smooth.gradient
    step, unbalanced = np.zeros_like(hinges.x), 1.0  # what is left of the start's imbalance
    best, best_value, best_doubt = step, np.inf, np.inf
    for _ in range(100):
        bend = hinges.bend(step)
        value = hinges.hinged(hinges.e + hinges.change(step)) + np.vdot(smooth + bend / 2, step)
        doubt = point.gap() + unbalanced * abs(hinges.cost)
        if value + doubt < best_value + best_doubt:
            best, best_value, best_doubt = step, value, doubt
        weights = 1 / (point.up / point.below + point.down / point.above)
        if not (doubt > 1e-14 * abs(hinges.cost) + noise / 8 and np.isfinite(weights).all()):
            break
        more, change = mehrotra(hinges, point, weights, damping, smooth + bend + damping * step)
        length = 0.9995 * point.room(change)
        point, step = point.moved(change, length), step + length * more
        unbalanced *= 1 - length
    return best, 2 * (hinges.hinged(hinges.e) - best_value), 2 * best_doubt


def interior_point(problem: Programme, x: Array) -> Solution:
    """One fit. It does not measure the variance inflation, which therefore counts as infinite."""
    here = Hinges(problem, x)
    is_linear = not (problem.nonlinear & (problem.lower < problem.upper)).any()
    strength, optimal, rested, stopped = 0.0 if is_linear else 1e-4, False, False, False
    for _ in range(300 if np.isfinite(here.cost) else 0):
        if (stopped := bool(problem.report(here.x, here.cost))) or optimal or rested:
            break
        reach = float(np.sqrt(here.entries * here.metric) @ abs(here.x))
        noise = 4 * EPSILON * (here.rows.size + reach) + 1e-140
        metric = here.metric * here.entries / (abs(here.cost) + noise + 1e-300)
        step, gain, doubt = best_step(here, strength * metric, noise)
        trial = np.clip(here.x + step, problem.lower, problem.upper)
        there = Hinges(problem, here.snapped(trial, noise))
        tolerance, fall = 1e-12 * abs(here.cost) + noise, here.cost - there.cost
        exact = doubt + gain - fall <= 1e-11 * abs(there.cost) + noise
        exact &= is_linear and not problem.smooth
        left = (gain + doubt) * max(1.0, strength)
        here = there if fall > -tolerance * (exact or left <= tolerance) else here
        if exact or left <= tolerance:
            # Damping hides the slope along a valley in which the parameters offset each other.
            slight = 1e-4 * abs(here.cost) + noise
            optimal = is_linear or best_step(here, 0 * metric, noise)[1] <= slight
            rested, strength = strength < 1e-12, 1e-13
        elif gain <= tolerance and (strength > 1e6 or is_linear):
            optimal, rested = left <= 1e3 * tolerance, True
        else:
            lacking = min(gain - fall - noise, 4 * gain) / (float(metric * step @ step) + 1e-300)
            strength = max(lacking, strength * (0.1 if fall > 0 else 3.0), 1e-12 * (fall <= 0))
    status = check_termination(optimal, rested, here.cost, stopped)
    return Solution(here.x, here.cost, status, np.inf)


def interior_point_on_kinks(problem: Programme, x: Array) -> Solution:
    """A fit may stall on a kink of the model. Confined to either side of it, it can finish."""
    solution = interior_point(problem, x)
    x, lower, upper = solution.x, problem.lower, problem.upper
    suspects = np.flatnonzero(problem.nonlinear & (lower < upper) & (solution.status == STALLED))
    for at in suspects[:30]:
        is_it, ends = np.arange(len(x)) == at, []
        for side in (-1, 1):
            start = np.clip(x + side * 1e-9 * abs(x) * is_it, lower, upper)
            low = np.where(is_it & (side > 0), start, lower)
            high = np.where(is_it & (side < 0), start, upper)
            confined = problem._replace(lower=low, upper=high, report=silence)
            ends.append(interior_point(confined, start))
        if all(end.status == CONVERGED for end in ends):
            return min([ends[0]._replace(x=x, cost=solution.cost), *ends], key=lambda end: end.cost)
    return solution
