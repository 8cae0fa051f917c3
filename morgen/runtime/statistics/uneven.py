"""The curvature and the scatter of a robust cost, for entries that differ in their noise."""

import statistics
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.statistics.bandwidth import bandwidth, smoothed

QUARTILE = 0.6745  # the median size of Gaussian noise, in standard deviations
UNEVEN = 1.25  # the weights' mean square over their squared mean, at which errors are off by 10%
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


def middle(values: Array, skipped: Any = 0) -> Any:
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


def typical_slopes(weights: Any, residual: Array, declared: Any) -> tuple[Array, list[Array]]:
    """Each entry's noise if it goes as 1 / sqrt(weight), and the slopes at its normal scores."""
    sizes = np.where(weights > 0, abs(residual) * np.sqrt(weights), np.nan)
    noise = middle(sizes) / QUARTILE / np.sqrt(weights)
    return noise, [declared(z * noise)[1] for z in NORMAL_SCORES]


def curvature_by_weight(weights: Any, residual: Array, declared: Any) -> Any:
    """By Stein's lemma, which holds across a kink too."""
    noise, slopes = typical_slopes(weights, residual, declared)
    return relative(sum(map(np.multiply, NORMAL_SCORES, slopes)) / noise, weights)


def scatter_by_weight(weights: Any, residual: Array, declared: Any) -> Any:
    slopes = typical_slopes(weights, residual, declared)[1]
    return relative(weights * sum(map(np.square, slopes)), 1.0 * (weights > 0))


def robust_moments(loss: Any, observed: Any, hat: Array, declared: Any) -> list[Any]:
    """The sums of `Loss.moments`, with the curvature smoothed; then whether weights are uneven."""
    weights, residual = observed.weights + 0 * observed.y, (hat - observed.y) / observed.sigma
    total, squares, count = (each.sum(axis=2) for each in (weights, weights**2, weights > 0))
    is_uneven = bool((count * squares > UNEVEN * total**2).any())
    root = np.sqrt(weights) if is_uneven else 1.0  # so that the band follows each entry's noise
    width = bandwidth(root * residual, weights > 0) / root
    cost, slope, bend = smoothed(declared, width, residual)
    if is_uneven:  # every entry gets an equal say, although its weight sets it apart
        factors = (f(weights, residual, declared) for f in (scatter_by_weight, curvature_by_weight))
        scatter, curvature = (np.nan_to_num(each, nan=1) for each in factors)
        slope, bend = slope / np.sqrt(scatter), bend / curvature
    sums = loss.moments(observed, hat, lambda _: (cost, slope, bend))[1]
    sums[4] = sums[5] * (total / count.clip(1))[..., None] if is_uneven else sums[4]
    return [*sums, is_uneven + 0 * sums[0]]
