"""Counts. The cost is the Poisson likelihood of a rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.kernels.elementwise import xlogy
from morgen.runtime.likelihoods.likelihood import Likelihood
from morgen.runtime.linearize.losses import Loss
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.statistics.noise import Noise, residual_noise


def log_factorial(counts: Any) -> Any:
    distinct, places = np.unique(np.maximum(counts, 0), return_inverse=True)
    return np.array([math.lgamma(n + 1) for n in distinct])[places].reshape(np.shape(counts))


@dataclass(frozen=True)
class Poisson(Loss):
    """The cost less its value at hat = y, so that it is small and keeps its digits.

    With `softness`, every count is a little larger and a parabola continues the cost to negative
    rates. That leads from any start to one with positive rates.
    """

    softness: float = 0.0
    barrier: float = 0.0  # added to every count, which keeps each rate above 0
    most = np.inf  # that the data can be

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        y, rate = observed.y + self.barrier, hat
        if self.softness:
            extra = 0.01 * y.mean(axis=-1, keepdims=True) + 1e-100
            y, rate = y + extra, np.maximum(hat, self.softness * extra)
        ratio = np.where(y != 0, y / rate, 0.0)
        # Both terms come from the one ratio, so that its rounding cancels where they do.
        cost = np.where(rate < 0, np.nan, rate * (1 - ratio) + xlogy(y, ratio))
        slope, curvature, below = (1 - ratio) / 2, ratio / rate / 2, hat - rate
        if self.softness:
            cost, slope = cost + (2 * slope + curvature * below) * below, slope + curvature * below
        return [cost, slope, curvature, 0.5 / rate]

    def offset(self, observed: Observed) -> Any:
        """What `entries` leaves out of the cost."""
        return observed.times(observed.weights, observed.y - xlogy(observed.y, observed.y))

    def information(self, observed: Observed, terms: list[Any]) -> Any:
        return terms[3]

    def noise(self, sums: Any, leverage: Array, known: Array) -> Noise:
        return residual_noise(sums[0], sums[1], leverage, True, stated=0.5)  # half a deviance


class Counts(Likelihood):
    source = "errors come from the Fisher information"
    data, support, is_stated = (
        "the Poisson cost is for counts, not negative values",
        (0, np.inf),
        True,
    )

    def variance(self, mean: Array, noise: Any) -> Any:
        return mean

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        return weights * (xlogy(y, hat) - hat - log_factorial(y))
