"""The curvature and the scatter of a robust cost, for entries that differ in their noise."""

import statistics
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.statistics.bandwidth import bandwidth, smoothed

QUARTILE = 0.6745  # the median size of Gaussian noise, in standard deviations
NORMAL_SCORES = [statistics.NormalDist().inv_cdf((at + 0.5) / 12) for at in range(12)]


class Uneven(NamedTuple):
    """As a loss: the weights of `information`, each times a factor."""

    information: Any
    factors: Any

    def weighted(self, observed: Any, hat: Any, declared: Any) -> tuple[Any, ...]:
        cost, slope, weight = self.information.weighted(observed, hat, declared)
        residual, counted = (hat - observed.y) / observed.sigma, weight > 0
        factors = np.where(counted, self.factors(observed.weights, residual, declared), 0.0)
        return cost, slope, weight * np.nan_to_num(factors, nan=1.0)


def middle(values: Array, skipped: float = 0) -> Any:
    """The median along the rows, without NaN and without the `skipped` smallest."""
    count = np.isfinite(ordered := np.sort(values)).sum(axis=-1, keepdims=True)
    at = ((count - 1 + np.minimum(skipped, count - 1)) / 2).clip(0)
    return sum(np.take_along_axis(ordered, f(at).astype(int), -1) for f in (np.floor, np.ceil)) / 2


def relative(values: Array, weights: Any) -> Any:
    """As shares of their weighted mean over the rows."""
    weights = np.broadcast_to(weights, values.shape)
    total = np.where(weights > 0, weights * values, 0).sum(axis=2, keepdims=True)
    return values * weights.sum(axis=2, keepdims=True) / total


def own_curvature(weights: Any, residual: Array, declared: Any) -> Any:
    """Whatever the noise of each entry is (Powell, 1991)."""
    bend = smoothed(declared, bandwidth(residual, weights > 0), residual)[2]
    return relative(np.maximum(bend + 0 * residual, 0), weights)


def by_weight(is_curvature: bool, weights: Any, residual: Array, declared: Any) -> Any:
    """The mean curvature or squared slope, for Gaussian noise of 1 / sqrt(weight)."""
    sizes = np.where(weights > 0, abs(residual) * np.sqrt(weights), np.nan)
    noise = middle(sizes) / QUARTILE / np.sqrt(weights)
    slopes = [(z, declared(z * noise)[1]) for z in NORMAL_SCORES]
    if is_curvature:  # by Stein's lemma, which holds across a kink too
        return relative(sum(z * slope for z, slope in slopes) / noise, weights)
    return relative(weights * sum(slope**2 for _, slope in slopes), 1.0 * (weights > 0))
