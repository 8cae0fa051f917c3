"""Costs other than plain squares, entry by entry, and the noise that each implies.

`entries` gives the cost, then half of each of: its slope by the prediction, its curvature, and a
safe curvature, which is positive and does not lead a step to overshoot. `declared` evaluates the
declared cost and two derivatives.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.statistics.noise import Noise, residual_noise


@dataclass(frozen=True)
class Loss:
    """A cost that is quadratic in the prediction."""

    of_residual: bool = True  # whether `declared` takes (hat - y) / sigma, or else the prediction
    caution: float = 1.0  # the share of the safe curvature to use where the true one is less
    widening: float = 1.0  # how many times wider to make the bend of a robust cost
    sharp: bool = False  # whether the residuals are so wide that they feel that bend as a kink

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        sigma = observed.sigma * self.widening
        residual = (hat - observed.y) / sigma
        cost, slope, curvature = declared(residual if self.of_residual else hat)
        safe = slope / residual if self.of_residual else curvature
        half = 0.5 * self.widening / sigma  # far from the bend, the slope stays as it is
        return [cost * self.widening, slope * half, curvature * half / sigma, safe * half / sigma]

    def weighted(self, observed: Observed, hat: Array, declared: Any) -> tuple[Any, Any, Any]:
        """Each entry's cost, half of its slope, and its weight in the quadratic model."""
        terms = self.entries(observed, hat, declared)
        if observed.scale is not None:
            terms = [observed.times(observed.weights, each) for each in terms]
        cost, slope, curvature, safe = terms
        weight = np.fmax(np.fmax(curvature, self.caution * safe), 0)
        return cost, slope, np.nan_to_num(weight, posinf=0)

    def information(self, observed: Observed, terms: list[Any]) -> Any:
        """An entry's weight in the covariance."""
        return terms[2]

    def moments(self, observed: Observed, hat: Array, declared: Any) -> tuple[Any, list[Any]]:
        """That weight; and the terms whose sums over a channel's entries tell its noise."""
        terms, weights = self.entries(observed, hat, declared), observed.weights
        weight = np.nan_to_num(self.information(observed, terms), posinf=0, neginf=0)
        square = weights * np.where(weight > 0, terms[1] ** 2 / weight, 0.0)
        base, bend = (observed.sigma**2 * a for a in (weight, np.nan_to_num(terms[2], posinf=0)))
        sums = [1.0, square, weights * base, weights * base**2, weights * bend]
        sums += [bend, bend**2, bend * square, square**2]
        counted = [np.where(weights > 0, each + 0 * observed.y, 0.0) for each in sums]
        return observed.times(weights, weight), counted

    def bend(self, sums: Any) -> Any:
        """The mean curvature of the cost, compared with the information."""
        return 1.0 + 0 * sums[0]

    def noise(self, sums: Any, leverage: Array, known: Array) -> Noise:
        return residual_noise(sums[0], sums[1], leverage, known, stated=sums[3] / sums[2])


class Robust(Loss):
    """A smooth cost of the residual. Its errors are those of Huber (1973)."""

    def information(self, observed: Observed, terms: list[Any]) -> Any:
        return 1 / observed.sigma**2

    def bend(self, sums: Any) -> Any:
        return np.maximum(np.nan_to_num(sums[4] / sums[2]), 0)

    def noise(self, sums: Any, leverage: Array, known: Array) -> Noise:
        """The fit draws some residuals to where the cost curves most, for which a factor makes up.

        The mean curvature is itself an estimate, which costs degrees of freedom.
        """
        count, squares, _, _, _, bend, bend_bend, bend_square, square_square = sums
        used = self.bend(sums) * leverage
        plain, left = residual_noise(count, squares, used, False).variance, count - used
        unevenness = np.nan_to_num(count * bend_bend / bend**2 - 1, posinf=0)
        # The variance of one entry's influence on log(squares / bend^2); 2 for a Gaussian square.
        influence = count * (square_square / squares - 4 * bend_square / bend) / squares
        freedom = np.fmin(left, np.fmax(2 * left / np.fmax(influence + 4 * unevenness + 3, 2), 1))
        variance = plain * (1 + used / count * unevenness) ** 2
        return Noise(variance, freedom, left, plain / self.bend(sums) ** 2)


class Central(Loss):
    """The square that a robust cost is like near a residual of 0."""

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        bend, residual = declared(0 * observed.y)[2] / 2 / observed.sigma**2, hat - observed.y
        return [bend * residual**2, bend * residual, bend, bend]


def hinge_slopes(y: Array, sigma: Any, declared: Any) -> tuple[Any, Any]:
    """The slope of a cost with a kink, below and above a zero residual."""
    below, above = (declared(0 * y + side)[0] for side in (-1.0, 1.0))
    if (below + above < 0).any():
        raise ValueError("The cost falls as the residual grows, so it has no minimum.")
    return -below / sigma, above / sigma


class Absolute(Loss):
    """A smooth stand-in for a cost with a kink, which brings a fit near the true optimum."""

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        y, (below, above) = observed.y, hinge_slopes(observed.y, observed.sigma, declared)
        kink, tilt, residual = (above - below) / 2, (above + below) / 2, hat - y
        rounding = 0.003 * y.std(axis=-1, keepdims=True) + 1e-9 * abs(y).max() + 1e-150
        size = np.hypot(residual, rounding)
        safe = kink / size / 2
        cost, slope = kink * size + tilt * residual, safe * residual + tilt / 2
        return [cost, slope, safe * (rounding / size) ** 2, safe]
