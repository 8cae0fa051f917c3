"""Gaussian noise whose standard deviation is declared, and fitted with the model.

The standard deviation counts as one more output. Its Fisher information is 2 / s^2, that of the
prediction is 1 / s^2, and none links the two. So the usual sums over entries give every step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.likelihoods.likelihood import Likelihood
from morgen.runtime.linearize.losses import Loss
from morgen.runtime.linearize.reweighting import Reweighting
from morgen.runtime.linearize.rows import Observed, by_channel
from morgen.runtime.statistics.loss_errors import loss_errors
from morgen.runtime.statistics.noise import Noise

LOG_OF_NOISE = -0.635  # the mean of log |z|, for Gaussian noise of size 1
LEAST_LOG = -750.0  # of any float. Counted from there, the cost is positive in all units


class NoiseWeighting(Reweighting):
    def declared(self, jacobian: Any) -> Any:
        """The residuals, their standard deviations, and whether those are this output."""
        found = self.kernels[jacobian.output.name](jacobian.values)
        return *(by_channel(each, jacobian.output) for each in found), jacobian.output.is_noise


@dataclass(frozen=True)
class Gaussian(Loss):
    rough: bool = False  # whether to fit the noise alone, by least squares on log |residual|

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        (residual, s, is_noise), zero = declared, 0 * observed.y
        if self.rough:
            miss = np.log(abs(s / residual)) + LOG_OF_NOISE
            counts = np.isfinite(miss) & is_noise
            miss, slope = np.where(counts, miss, zero), np.where(counts, 1 / s, zero)
            return [miss**2, miss * slope, slope**2, slope**2]
        z, information = residual / s, 1 / s**2 + zero
        if is_noise:
            return [zero, (1 - z**2) / s / 2, information, information]
        return [z**2 / 2 + np.log(abs(s)) - LEAST_LOG, z / s / 2, information / 2, information / 2]

    def offset(self, observed: Observed) -> Any:
        return observed.weights * LEAST_LOG / 2 + 0 * observed.y  # half for each of two outputs

    def moments(self, observed: Observed, hat: Array, declared: Any) -> tuple[Any, list[Any]]:
        weight, sums = super().moments(observed, hat, declared)
        return weight, [sums[0] * (not declared[2]), *sums[1:]]

    def noise(self, sums: Any, leverage: Array, known: Array) -> Noise:
        """The fit draws the residuals in, and so the fitted noise. A factor makes up for that.

        Each parameter of the noise rests on its share of the rows. Beyond one for each channel,
        they also make the weights uncertain, which costs precision (Rothenberg, 1984).
        """
        left, channels = sums[0] - leverage, leverage.shape[1] // 2
        count, dof = (a[:, :channels].sum(axis=1, keepdims=True) for a in (sums[0], left))
        own = leverage[:, channels:].sum(axis=1, keepdims=True).clip(1)
        factor = count / dof * (1 + 4 * (own - channels).clip(0) / count)
        factor = np.where(known, 1.0, np.where(dof > 1e-6, factor, np.nan)) + 0 * left
        return Noise(factor / 2, np.where(known, np.inf, dof / own) + 0 * left, left, factor)


def gaussian_errors(estimate: Any) -> Any:
    """The noise is known if no parameter of its own is fitted."""
    own = [estimate.regression.places[name] for name in estimate.structure.stages.own]
    known = estimate.fixed[:, np.concatenate([*own, []], axis=None).astype(int)].all(axis=1)
    return loss_errors(estimate, known[:, None])


class DeclaredNoise(Likelihood):
    source = "errors come from the Fisher information, with the fitted noise"
    scatters = True

    def variance(self, mean: Array, noise: Any) -> Any:
        return noise**2

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        return -weights * ((hat - y) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
