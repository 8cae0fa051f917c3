"""Carry the noise of each channel through the estimator, without a matrix of all parameters."""

from typing import Any

import numpy as np

from morgen.runtime.factors import RootFactor
from morgen.runtime.spec import Array


class Uncertainty:
    """The sandwich H^-1 N H^-1, where `factor` holds H, and N is the sum over the channels of
    `noise` times the squares of their `rows`. Arrays have a first axis for the fits.
    """

    def __init__(self, factor: RootFactor, rows: Array) -> None:
        self.factor, self.layout = factor, factor.layout
        width = self.layout.width
        own = rows[..., :width] @ factor.own
        # A channel's noise moves its own parameters directly, and the shared ones by `common`.
        self.direct = factor.own @ own.swapaxes(2, 3)
        self.common = (rows[..., width:] - own @ factor.coupling) @ factor.shared[:, None]
        self.follow = -factor.own @ factor.coupling  # how own parameters follow the shared ones
        self.leverage = (own**2).sum(axis=(2, 3)) + (self.common**2).sum(axis=(2, 3))
        self.noise: Any = None  # by fit and channel, once the leverage has told the freedom
        self.freedom: Any = None  # of each noise level; infinite if it is known

    def _carried(self, shared: Array) -> Array:
        """Directions of the shared parameters, with what the own ones do in response."""
        if not self.layout.width:
            return shared
        fits, _, count = shared.shape
        shape = (fits, self.layout.channels, self.layout.width, count)
        own = np.broadcast_to(self.follow @ shared[:, None], shape)
        return np.concatenate([own.reshape(fits, self.layout.owned, count), shared], axis=1)

    def _terms(self) -> tuple[Array, Array]:
        """G and M, such that the covariance is G M^T + M G^T, plus each channel's direct part."""
        carried = self._carried(self.factor.shared)
        noisy = self.noise[..., None, None] * self.common
        mixed = carried @ (self.common.swapaxes(2, 3) @ noisy).sum(axis=1) / 2
        if self.layout.width:
            cross = self.direct @ noisy
            owned = self.layout.owned
            mixed[:, :owned] += cross.reshape(len(cross), owned, cross.shape[3])
        return carried, mixed

    def variance(self) -> Array:
        carried, mixed = self._terms()
        variance = 2 * (carried * mixed).sum(axis=2)
        if self.layout.width:
            direct = self.noise[..., None] * (self.direct**2).sum(axis=3)
            variance[:, : self.layout.owned] += direct.reshape(len(direct), -1)
        return np.asarray(np.maximum(variance, 0))

    def covariance(self) -> Array:
        carried, mixed = self._terms()
        half = carried @ mixed.swapaxes(1, 2)
        covariance = half + half.swapaxes(1, 2)
        places = np.arange(self.layout.owned).reshape(self.layout.channels, self.layout.width)
        direct = self.noise[..., None, None] * (self.direct @ self.direct.swapaxes(2, 3))
        covariance[:, places[..., None], places[:, None]] += direct
        return np.asarray(covariance)

    def contributions(self, slopes: Array) -> Array:
        """For quantities with these slopes by the parameters, the variance from each channel."""
        own = self.layout.halves(slopes)[0].swapaxes(1, 2)
        shared = (slopes @ self._carried(self.factor.shared))[:, None]
        moves = own @ self.direct + shared @ self.common.swapaxes(2, 3)
        return np.asarray(((moves**2).sum(axis=3) * self.noise[..., None]).swapaxes(1, 2))

    def is_undetermined(self, slopes: Array | None = None) -> Array:
        """Whether quantities, or else the parameters, move along a direction that no row feels."""
        factor = self.factor
        if not (factor.shared_null.any() or factor.own_null.any()):
            return np.zeros(factor.scale.shape if slopes is None else slopes.shape[:2], bool)
        carried = self._carried(factor.shared_null)
        if slopes is None:
            no_shared = np.zeros(factor.shared_null.shape[:2])
            own = self.layout.joined((factor.own_null**2).sum(axis=3), no_shared)
            return np.asarray(own + (carried**2).sum(axis=2) > 1e-14 * factor.scale**2)
        own = self.layout.halves(slopes)[0].swapaxes(1, 2) @ factor.own_null
        drift = (own**2).sum(axis=(1, 3)) + ((slopes @ carried) ** 2).sum(axis=2)
        return np.asarray(drift > 1e-14 * ((slopes * factor.scale[:, None]) ** 2).sum(axis=2))
