"""A cost with kinks as a linear programme, for the model as linearised at one point."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array


class Programme(NamedTuple):
    """One fit, as the interior-point method sees it."""

    rows_at: Any  # from x to `HingeRows`
    nonlinear: Array
    lower: Array
    upper: Array
    l1: Array  # P / 2 times the factor of each abs(parameter)
    smooth: bool  # whether there is a smooth penalty
    report: Any


class HingeRows(NamedTuple):
    """The entries that count: their residuals, and half of their cost's slopes on each side."""

    residual: Array
    low: Array
    high: Array
    size: float  # the cost's scale for the data themselves
    change: Any  # J . step
    pull: Any  # J^T . slopes
    model: Any  # from weights to the model of the weighted J and the penalty


class Hinges:
    """Half of P * g near `x`: a smooth penalty, and the sum of max(low * e, high * e).

    The e are linear in the step. First come the residuals. Then come single parameters, less 0
    for an abs penalty or less a bound, beyond which the slope is too steep ever to pay.
    """

    def __init__(self, problem: Programme, x: Array) -> None:
        self.problem, self.x, self.rows = problem, x, problem.rows_at(x)
        self.e, self.low, self.high = self.rows[:3]
        self.entries, lower, upper = len(self.e), problem.lower, problem.upper
        self.smooth = self.rows.model(np.zeros(self.entries))  # the penalty alone
        squares = self.rows.model((self.high - self.low) ** 2)
        self.metric = np.maximum(squares.diagonal - self.smooth.diagonal, 0)
        cost = float(self.smooth.cost) + 2 * self.hinged(self.e)
        self.cost = cost if np.isfinite(cost + squares.cost) else np.inf
        # The most that the cost changes with each parameter.
        self.steepness = np.sqrt(self.entries * self.metric) + abs(self.smooth.gradient)
        self.steepness += problem.l1
        self.steepness += np.sqrt(self.smooth.diagonal * abs(cost))
        usable, wall = (lower < upper) & (self.steepness > 0), 1e3 * self.steepness
        # Of each kind of hinge: which parameters have one, its corner, and its two slopes.
        kinds = [
            (problem.l1 > 0, 0 * x, -problem.l1, problem.l1),
            (usable & np.isfinite(lower), lower, -wall, 0 * x),
            (usable & np.isfinite(upper), upper, 0 * x, wall),
        ]
        self.places = np.concatenate([np.flatnonzero(kind[0]) for kind in kinds])
        self.corners, low, high = (np.concatenate([k[at][k[0]] for k in kinds]) for at in (1, 2, 3))
        self.e = np.concatenate([self.e, x[self.places] - self.corners])
        self.low, self.high = np.concatenate([self.low, low]), np.concatenate([self.high, high])

    def hinged(self, e: Array) -> float:
        return float(np.maximum(self.low * e, self.high * e).sum())

    def snapped(self, x: Array, noise: float) -> Array:
        """An interior point only nears a corner. Put on it what is within the gap of one."""
        distance = abs(x[self.places] - self.corners) * self.steepness[self.places]
        near = distance <= 1e-9 * abs(self.cost) + noise
        x[self.places[near]] = self.corners[near]
        return x

    def _by_parameter(self, flat: Array) -> Array:
        return np.bincount(self.places, flat[self.entries :], len(self.x))

    def factor(self, weights: Array, damping: Array) -> Any:
        model = self.rows.model(weights[: self.entries])
        free = self.problem.lower < self.problem.upper
        return model.factor(damping + self._by_parameter(weights), free)

    def change(self, step: Array) -> Array:
        """How a step changes the e."""
        return np.concatenate([self.rows.change(step), step[self.places]])

    def pull(self, slopes: Array) -> Any:
        """The gradient of slopes . e, which is the transpose of `change`."""
        return self.rows.pull(slopes[: self.entries]) + self._by_parameter(slopes)

    def bend(self, step: Array) -> Any:
        """How a step changes the gradient of the smooth penalty."""
        return self.smooth.times(step) if self.problem.smooth else 0 * step
