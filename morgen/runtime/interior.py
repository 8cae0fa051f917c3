"""Least absolute deviations and quantiles, by an interior-point method.

A linear model takes one linear programme. Any other takes a sequence of damped ones, each for the
model as linearised at the last point. This method holds the Jacobian columns of every row.
"""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.hinges import Hinges
from morgen.runtime.iteration import iterate
from morgen.runtime.job import Job
from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED, STOPPED
from morgen.runtime.spec import Array
from morgen.runtime.steps import EPSILON
from morgen.runtime.task import Solution, Watch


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
        return np.zeros_like(hinges.x), 0.0, 0.0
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


def descend_hinges(job: Job, x: Array, report: Any) -> tuple[Array, float, int]:
    """One fit, until `report` asks to stop: where it ended, its cost and its status."""
    rows = job.whole()
    here = Hinges(job, rows, x)
    if not here.is_finite:
        return x, np.inf, NOT_FINITE
    is_linear = not (job.layout.nonlinear & job.movable()).any()
    strength = 0.0 if is_linear else 1e-4
    for _ in range(300):
        if report(here.x, here.cost):
            return here.x, here.cost, STOPPED
        reach = float(np.sqrt(here.entries * here.metric[0]) @ np.abs(here.x[0]))
        noise = 4 * EPSILON * (here.size + reach) + 1e-140
        metric = here.metric * here.entries / (abs(here.cost) + noise + 1e-300)
        step, gain, doubt = best_step(here, strength * metric, noise)
        there = Hinges(job, rows, here.snapped(job.clip(here.x + step), noise))
        tolerance = 1e-12 * abs(here.cost) + noise
        fall = here.cost - there.cost if there.is_finite else -np.inf
        as_promised = doubt + gain - fall <= 1e-11 * abs(there.cost) + noise
        exact = is_linear and not job.penalty and as_promised
        settled = (gain + doubt) * max(1.0, strength) <= tolerance
        here = there if fall > -tolerance * (exact or settled) else here
        if exact or settled:
            report(here.x, here.cost)
            # Damping hides the slope along a valley in which the parameters offset each other.
            if is_linear or best_step(here, 0 * metric, noise)[1] <= 1e-4 * abs(here.cost) + noise:
                return here.x, here.cost, CONVERGED
            if strength < 1e-12:
                return here.x, here.cost, STALLED
            strength = 1e-13
            continue
        if gain <= tolerance and (strength > 1e6 or is_linear):
            near = (gain + doubt) * max(1.0, strength) <= 1e3 * tolerance
            return here.x, here.cost, CONVERGED if near else STALLED
        missed = min(gain - fall - noise, 4 * gain)
        lacking = missed / (float(np.vdot(metric * step, step)) + 1e-300)
        strength = max(lacking, strength * (0.1 if fall > 0 else 3.0), 1e-12 * (fall <= 0))
    return here.x, here.cost, EXHAUSTED


def judged_from_both_sides(job: Job, x: Array, cost: float) -> tuple[Array, float, int]:
    """A fit may stall on a kink of the model. Confined to either side of it, it can finish."""
    lower, upper = (-np.inf, np.inf) if job.lower is None else (job.lower, job.upper)
    for at in np.flatnonzero(job.layout.nonlinear & job.movable())[:30]:
        is_it, ends = np.arange(x.shape[1])[None] == at, []
        for side in (-1, 1):
            start, half = job.clip(x + side * 1e-9 * np.abs(x) * is_it), job.variant()
            half.lower = np.where(is_it & (side > 0), start, lower)
            half.upper = np.where(is_it & (side < 0), start, upper)
            ends.append(descend_hinges(half, start, lambda *_: False))
        if all(status == CONVERGED for _, _, status in ends):
            return min([(x, cost, CONVERGED), *ends], key=lambda end: end[1])
    return x, cost, STALLED


def solve_by_interior_point(job: Job, x: Array, watch: Watch | None) -> Solution:
    if job.layout.nonlinear.any():
        x = iterate(job, x, False, 100, 1e-6).x
    x, fits = x.copy(), len(x)
    costs, status = np.zeros(fits), np.zeros(fits, int)
    for at in range(fits):

        def report(point: Array, cost: float, at: int = at) -> bool:
            x[at], costs[at] = point, cost
            if watch and fits == 1:
                watch.report(x, costs)
            return bool(watch and watch.stopped)

        one = job.take(np.array([at])).variant(root=True)
        x[at], costs[at], status[at] = descend_hinges(one, x[at : at + 1].copy(), report)
        if status[at] == STALLED and job.task.plan.kinked:
            x[at], costs[at], status[at] = judged_from_both_sides(one, x[at : at + 1], costs[at])
    if watch and fits > 1:
        watch.report(x, costs)
    return Solution(x, costs, status, np.ones(fits))
