"""Carry the noise of the rows through the estimator: the sandwich H^-1 N H^-1 (Huber, 1967)."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.arrowhead import joined

DRIFT = 1e-14  # the squared share of a quantity, beyond which it lies along an unseen direction


def sandwich(left: Array, noise: Array, right: Array) -> Any:
    """The covariance of two sets of quantities, from how far each row's noise moves them."""
    return (left * noise[..., None]).swapaxes(-1, -2) @ right


class Meat(NamedTuple):
    """The covariance of the noise along each block's own coordinates, and the shared ones."""

    within: Array
    cross: Array
    shared: Array
    between: Any = None  # of all blocks' own coordinates, if different blocks are correlated


def coordinates(whitenings: Any, own: Array, shared: Array) -> tuple[Array, Array]:
    """Rows of the Jacobian in the coordinates that make H the identity, where no digits cancel."""
    own = own @ whitenings[0]
    return own, (shared - own @ whitenings[1]) @ whitenings[2][:, None]


class Sandwich:
    """For an arrowhead, without a matrix of all parameters. Arrays start with the fits.

    `factor` holds H. If the rows of `model` are independent, N is the sum of their squares.
    The covariance is that of each block's own rows, plus what the shared parameters carry.
    """

    def __init__(self, factor: Any, model: Any) -> None:
        self.factor, own, shared = factor, factor.own.whitening, factor.shared.whitening
        self.whitenings = own, factor.coupling, shared
        self.follow = -own @ factor.coupling  # how own parameters follow the shared ones
        # The blocks' rows in their own and in the shared coordinates, and the other rows.
        self.direct, self.inner = coordinates(self.whitenings, model.own, model.coupling)
        self.outer = model.shared @ shared
        by_block = (self.direct**2).sum(axis=3) + (self.inner**2).sum(axis=3)
        self.leverage = by_block, (self.outer**2).sum(axis=2)

    def meat(self, noise: tuple[Array, Array]) -> Meat:
        """For independent rows with these variances: those of the blocks, and the rest."""
        fits, blocks, height, width = self.inner.shape
        inner = self.inner.reshape(fits, blocks * height, width)
        flat = np.broadcast_to(noise[0], (fits, blocks, height)).reshape(fits, -1)
        shared = sandwich(inner, flat, inner) + sandwich(self.outer, noise[1], self.outer)
        within, cross = (sandwich(self.direct, noise[0], a) for a in (self.direct, self.inner))
        return Meat(within, cross, shared)

    def direct_blocks(self, meat: Meat) -> tuple[Array, Array, Array]:
        """The meat in terms of the parameters, before the own ones follow the shared ones."""
        own, _, shared = self.whitenings
        within, back = own @ meat.within @ own.swapaxes(2, 3), shared.swapaxes(1, 2)
        return within, own @ meat.cross @ back[:, None], shared @ meat.shared @ back

    def blocks(self, meat: Meat) -> tuple[Array, Array, Array]:
        """The covariance within each block, between each and the shared, and among the shared."""
        within, direct, shared = self.direct_blocks(meat)
        cross = direct + self.follow @ shared[:, None]
        own = within + self.follow @ direct.swapaxes(2, 3)
        return own + cross @ self.follow.swapaxes(2, 3), cross, shared

    def variance(self, meat: Meat) -> Any:
        own, _, shared = self.blocks(meat)
        return joined(*(np.maximum(a.diagonal(axis1=-2, axis2=-1), 0) for a in (own, shared)))

    def covariance(self, meat: Meat) -> Any:
        own, cross, shared = self.blocks(meat)
        fits, blocks, width, count = cross.shape
        follow, cross = (a.reshape(fits, blocks * width, count) for a in (self.follow, cross))
        between = cross @ follow.swapaxes(1, 2) + follow @ (cross - follow @ shared).swapaxes(1, 2)
        if (direct := meat.between) is not None:
            for _ in "left", "right":
                direct = self.whitenings[0] @ direct.reshape(fits, blocks, width, -1)
                direct = direct.reshape(between.shape).swapaxes(1, 2)
            between += direct
        places = np.arange(blocks * width).reshape(blocks, width)
        between[:, places[..., None], places[:, None]] = own
        whole = np.block([[between, cross], [cross.swapaxes(1, 2), shared]])
        return (whole + whole.swapaxes(1, 2)) / 2

    def spread(self, slopes: Array, meat: Meat) -> Any:
        """The variance of the quantities with these slopes."""
        own, shared = self._whitened(slopes)
        flat = own.swapaxes(1, 2).reshape(*slopes.shape[:2], own.shape[1] * own.shape[3])
        if meat.between is None:
            variance = ((own @ meat.within) * own).sum(axis=(1, 3))
        else:
            variance = ((flat @ meat.between) * flat).sum(axis=2)
        carried = 2 * (own @ meat.cross).sum(axis=1) + shared @ meat.shared
        return np.maximum(variance + (carried * shared).sum(axis=2), 0)

    def _carried(self, slopes: Array) -> tuple[Array, Array]:
        """The slopes by each block's own parameters; and by the shared ones, which those follow."""
        own, shared = self.factor.halves(slopes)
        return own.swapaxes(1, 2), shared + np.einsum("fqbw,fbws->fqs", own, self.follow)

    def _whitened(self, slopes: Array) -> tuple[Array, Array]:
        own, shared = self._carried(slopes)
        return own @ self.whitenings[0], shared @ self.whitenings[2]

    def influence(self, slopes: Array) -> tuple[Array, Array]:
        """How far each row moves the quantities with these slopes; by row and quantity."""
        own, shared = (each.swapaxes(-1, -2) for each in self._whitened(slopes))
        return self.direct @ own + self.inner @ shared[:, None], self.outer @ shared

    def is_undetermined(self, slopes: Array | None = None) -> Any:
        """Whether quantities, or else the parameters, move along a direction that no row feels."""
        factor, halves = self.factor, (self.factor.own, self.factor.shared)
        own, shared = (each.directions * ~each.seen * each.scale[..., None] for each in halves)
        scale = joined(factor.own.scale + np.zeros(self.follow.shape[:3]), factor.shared.scale)
        if slopes is None:
            by_block = (own**2).sum(axis=3) + ((self.follow @ shared[:, None]) ** 2).sum(axis=3)
            return joined(by_block, (shared**2).sum(axis=2)) > DRIFT * scale**2
        by_block, carried = self._carried(slopes)
        drift = ((by_block @ own) ** 2).sum(axis=(1, 3)) + ((carried @ shared) ** 2).sum(axis=2)
        return drift > DRIFT * ((slopes * scale[:, None]) ** 2).sum(axis=2)
