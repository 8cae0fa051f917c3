"""Least absolute deviations and quantiles, by an interior-point method.

A linear model takes one linear programme. Any other takes a sequence of damped ones, each for the
model as linearised at the last point. This method holds the Jacobian columns of every row.
"""

import functools
from typing import Any

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.losses import hinge_slopes
from morgen.runtime.marquardt import iterate
from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED, STOPPED
from morgen.runtime.reader import scaled
from morgen.runtime.spec import Array, Values
from morgen.runtime.steps import EPSILON
from morgen.runtime.sums import Sums, projected, squared
from morgen.runtime.system import System, from_parameters, gradient_from
from morgen.runtime.task import Solution, Watch


class Hinges:
    """Half of P * g near `x`: a smooth penalty, and the sum of max(low * e, high * e).

    The e are linear in the step. First come the residuals. Then come single parameters, less 0
    for an abs penalty or less a bound, beyond which the slope is too steep ever to pay.
    """

    def __init__(self, job: Job, rows: Values, x: Array) -> None:
        self.job, self.x, self.layout = job, x, job.layout
        values = rows | job.layout.params(x)
        self.columns, self.sums, self.counted = [], [], []
        pieces, self.size = [], 0.0
        for output, (hat, columns, mix) in zip(
            job.layout.outputs, job.reader.columns(values, 1), strict=True
        ):
            y, weights = values[f"flat.{output.name}"], values.get(f"weights.{output.name}", 1.0)
            low, high = (
                np.broadcast_to(slope * weights / 2, y.shape)
                for slope in hinge_slopes(job.reader, output, values)
            )
            counted, columns = high > low, columns[:, :, :-1]
            pieces.append([array[counted] for array in (hat - y, low, high)])
            self.size += float(((high - low) * np.abs(y)).sum())
            self.columns.append(scaled(columns, counted, values) if values["#holes"] else columns)
            self.counted.append(counted)
            nothing = np.zeros((1, y.shape[1], output.width))
            self.sums.append(Sums(nothing, nothing, nothing.sum(axis=2), np.zeros(1), mix))
        self.e, self.low, self.high = map(np.concatenate, zip(*pieces, strict=True))
        self.entries = len(self.e)
        self.smooth = self.system(np.zeros(self.entries))  # the penalty alone
        self.cost = float(self.smooth.cost[0]) + 2 * self.hinged(self.e)
        squares = self.system((self.high - self.low) ** 2).diagonal
        self.metric = np.maximum(squares - self.smooth.diagonal, 0)
        self.is_finite = np.isfinite(self.cost) and all(np.isfinite(c).all() for c in self.columns)
        self._add_parameters()

    def _add_parameters(self) -> None:
        job, x = self.job, self.x[0]
        nothing, everywhere = np.zeros_like(x), np.ones(len(x), bool)
        kinds = [(~everywhere, nothing, nothing, nothing)]
        curvature = self.smooth.diagonal + (0.0 if self.smooth.ridge is None else self.smooth.ridge)
        # The most that the cost changes with each parameter.
        self.steepness = np.sqrt(self.entries * self.metric[0]) + np.abs(self.smooth.gradient[0])
        self.steepness += np.sqrt(curvature[0] * abs(self.cost))
        if job.kinks is not None:
            slope = job.kinks[0] * job.count[0] / 2
            kinds.append((slope > 0, nothing, -slope, slope))
            self.steepness += slope
        if job.lower is not None:
            usable, wall = job.movable()[0] & (self.steepness > 0), 1e3 * self.steepness
            kinds.append((usable & np.isfinite(job.lower[0]), job.lower[0], -wall, nothing))
            kinds.append((usable & np.isfinite(job.upper[0]), job.upper[0], nothing, wall))
        self.places = np.concatenate([np.flatnonzero(kind[0]) for kind in kinds])
        self.corners, low, high = (np.concatenate([k[at][k[0]] for k in kinds]) for at in (1, 2, 3))
        self.e = np.concatenate([self.e, x[self.places] - self.corners])
        self.low, self.high = np.concatenate([self.low, low]), np.concatenate([self.high, high])

    def hinged(self, e: Array) -> float:
        return float(np.maximum(self.low * e, self.high * e).sum())

    def snapped(self, x: Array, noise: float) -> Array:
        """An interior point only nears a corner. Put on it what is within the gap of one."""
        distance = np.abs(x[0, self.places] - self.corners) * self.steepness[self.places]
        near = distance <= 1e-9 * abs(self.cost) + noise
        x[0, self.places[near]] = self.corners[near]
        return x

    def _by_output(self, flat: Array) -> list[Array]:
        arrays, start = [], 0
        for counted in self.counted:
            arrays.append(np.zeros(counted.shape))
            stop = start + int(np.count_nonzero(counted))
            arrays[-1][counted], start = flat[start:stop], stop
        return arrays

    def _by_parameter(self, flat: Array) -> Array:
        return np.bincount(self.places, flat[self.entries :], self.layout.size)[None]

    def system(self, weights: Array) -> System:
        """The penalty's model, plus the weighted squares of the residuals' rows."""
        triples = zip(self.sums, self.columns, self._by_output(weights), strict=True)
        sums = [s._replace(matrix=squared(u * np.sqrt(w)[:, :, None], True)) for s, u, w in triples]
        return self.job.system(self.x, sums)

    def factor(self, weights: Array, damping: Array) -> Any:
        free = None if self.job.lower is None else self.job.movable()
        return self.system(weights).factor(damping + self._by_parameter(weights), free)

    def change(self, step: Array) -> Array:
        """How a step changes the e."""
        changes = []
        for output, sums, columns, counted in zip(
            self.layout.outputs, self.sums, self.columns, self.counted, strict=True
        ):
            factors = from_parameters(self.layout, output, sums.mix, step)
            changes.append((factors[:, :, None] @ columns)[:, :, 0][counted])
        return np.concatenate([*changes, step[0, self.places]])

    def pull(self, slopes: Array) -> Array:
        """The gradient of slopes . e, which is the transpose of `change`."""
        by_column = list(map(projected, self.columns, self._by_output(slopes)))
        return np.asarray(
            gradient_from(self.layout, self.sums, by_column) + self._by_parameter(slopes)
        )

    def bend(self, step: Array) -> Array:
        """How a step changes the gradient of the smooth penalty."""
        if not self.job.penalty:
            return 0 * step
        ridge = 0.0 if self.smooth.ridge is None else self.smooth.ridge
        return np.asarray(self.smooth.times(step) + ridge * step)


def best_step(hinges: Hinges, damping: Array, noise: float) -> tuple[Array, float, float]:
    """Mehrotra's predictor and corrector. Returns the step, its gain, and the most it may miss.

    Each e is `up` - `down`, and its slope lies `below` under `high` and `above` over `low`.
    All four stay positive while up * below and down * above go to 0 together.
    """
    e, span, smooth = hinges.e, hinges.high - hinges.low, hinges.smooth.gradient
    centre = max(float(np.mean(np.abs(e * span)[: hinges.entries])), noise / len(e), 1e-300)
    z = e * span / (2 * centre)
    near = span / (1 + np.abs(z) + np.hypot(1, z))
    below, above = np.where(z > 0, near, span - near), np.where(z > 0, span - near, near)
    up, down = centre / below, centre / above
    step, unbalanced = np.zeros_like(hinges.x), 1.0
    best = (np.inf, step, np.inf)
    for _ in range(100):
        gap = float(up @ below + down @ above)
        bend = hinges.bend(step)
        value = hinges.hinged(hinges.e + hinges.change(step)) + float(
            np.vdot(smooth + bend / 2, step)
        )
        doubt = gap + unbalanced * abs(hinges.cost)
        if value + doubt < best[0] + best[2]:
            best = (value, step, doubt)
        if not doubt > 1e-14 * abs(hinges.cost) + noise / 8:
            break
        weights = 1 / (up / below + down / above)
        if not np.isfinite(weights).all():
            break
        factor = hinges.factor(weights, damping)
        slopes = np.where(below < above, hinges.high - below, hinges.low + above)
        state = (up, down, below, above)
        solve = functools.partial(
            newton, hinges, factor, weights, slopes, smooth + bend + damping * step, state
        )
        _, guess, length = solve(-up * below, -down * above)
        ahead = [now + length * change for now, change in zip(state, guess, strict=True)]
        target = gap / (2 * len(e)) * ((ahead[0] @ ahead[2] + ahead[1] @ ahead[3]) / gap) ** 3
        more, changes, length = solve(
            target - up * below - guess[0] * guess[2], target - down * above - guess[1] * guess[3]
        )
        length = min(1.0, 0.9995 * length) if length < 1 else 0.9995
        up, down, below, above = (now + length * by for now, by in zip(state, changes, strict=True))
        step, unbalanced = step + length * more, unbalanced * (1 - length)
    return best[1], 2 * (hinges.hinged(hinges.e) - best[0]), 2 * best[2]


def newton(
    hinges: Hinges,
    factor: Any,
    weights: Array,
    slopes: Array,
    smooth: Array,
    state: tuple[Array, ...],
    up_change: Array,
    down_change: Array,
) -> tuple[Array, tuple[Array, ...], float]:
    """The direction that changes the two products as asked, and how far it can be followed."""
    up, down, below, above = state
    shift = up_change / below - down_change / above
    step = factor.solve(hinges.pull(weights * shift - slopes) - smooth)
    turn = weights * (hinges.change(step) - shift)
    changes = ((up_change + up * turn) / below, (down_change - down * turn) / above, -turn, turn)
    fastest = max(float((-by / now).max()) for now, by in zip(state, changes, strict=True))
    return step, changes, 1 / max(fastest, 1.0)


def descend_hinges(job: Job, x: Array, report: Any) -> tuple[Array, float, int]:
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
        exact = (
            is_linear and not job.penalty and doubt + gain - fall <= 1e-11 * abs(there.cost) + noise
        )
        settled = (gain + doubt) * max(1.0, strength) <= tolerance
        here = there if fall > -tolerance * (exact or settled) else here
        if exact or settled:
            report(here.x, here.cost)
            return here.x, here.cost, CONVERGED
        if gain <= tolerance and (strength > 1e6 or is_linear):
            near = (gain + doubt) * max(1.0, strength) <= 1e3 * tolerance
            return here.x, here.cost, CONVERGED if near else STALLED
        lacking = min(gain - fall, 4 * gain) / (float(np.vdot(metric * step, step)) + 1e-300)
        strength = max(lacking, strength * (0.1 if fall > 0 else 3.0), 1e-12 * (fall <= 0))
    return here.x, here.cost, EXHAUSTED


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
    if watch and fits > 1:
        watch.report(x, costs)
    return Solution(x, costs, status, np.ones(fits))
