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
    """The covariance of the rows' direct moves: of each block's own parameters, and the shared."""

    within: Array
    cross: Array
    shared: Array
    between: Any = None  # of all blocks' own parameters, if different blocks are correlated


def row_moves(whitenings: Any, rows: Any) -> tuple[Array, Array, Array]:
    """Each row in orthonormal coordinates; and how it moves the own and the shared parameters."""
    own, coupling, shared = whitenings
    whitened = rows[0] @ own
    inner = (rows[1] - whitened @ coupling) @ shared[:, None]
    both = np.concatenate([whitened + np.zeros((*inner.shape[:3], 1)), inner], axis=3)
    return both, whitened @ own.swapaxes(2, 3), inner @ shared.swapaxes(1, 2)[:, None]


class Sandwich:
    """For an arrowhead, without a matrix of all parameters. Arrays start with the fits.

    `factor` holds H. If the rows of `model` are independent, N is the sum of their squares.
    The covariance is that of each block's own rows, plus what the shared parameters carry.
    """

    def __init__(self, factor: Any, model: Any) -> None:
        self.factor, own, shared = factor, factor.own.whitening, factor.shared.whitening
        self.follow = -own @ factor.coupling  # how own parameters follow the shared ones
        rows, outer = (model.own, model.coupling), model.shared @ shared
        both, self.direct, self.inner = row_moves((own, factor.coupling, shared), rows)
        self.leverage = (both**2).sum(axis=3), (outer**2).sum(axis=2)
        self.outer = outer @ shared.swapaxes(1, 2)

    def meat(self, noise: tuple[Array, Array]) -> Meat:
        """For independent rows with these variances: those of the blocks, and the rest."""
        fits, blocks, height, width = self.inner.shape
        inner = self.inner.reshape(fits, blocks * height, width)
        flat = np.broadcast_to(noise[0], (fits, blocks, height)).reshape(fits, -1)
        shared = sandwich(inner, flat, inner) + sandwich(self.outer, noise[1], self.outer)
        within, cross = (sandwich(self.direct, noise[0], a) for a in (self.direct, self.inner))
        return Meat(within, cross, shared)

    def blocks(self, meat: Meat) -> tuple[Array, Array, Array]:
        """The covariance within each block, between each and the shared, and among the shared."""
        cross = meat.cross + self.follow @ meat.shared[:, None]
        own = meat.within + self.follow @ meat.cross.swapaxes(2, 3)
        return own + cross @ self.follow.swapaxes(2, 3), cross, meat.shared

    def variance(self, meat: Meat) -> Any:
        own, _, shared = self.blocks(meat)
        return joined(*(np.maximum(a.diagonal(axis1=-2, axis2=-1), 0) for a in (own, shared)))

    def covariance(self, meat: Meat) -> Any:
        own, cross, shared = self.blocks(meat)
        fits, blocks, width, count = cross.shape
        follow, cross = (a.reshape(fits, blocks * width, count) for a in (self.follow, cross))
        between = cross @ follow.swapaxes(1, 2) + follow @ (cross - follow @ shared).swapaxes(1, 2)
        between += 0 if meat.between is None else meat.between
        places = np.arange(blocks * width).reshape(blocks, width)
        between[:, places[..., None], places[:, None]] = own
        whole = np.block([[between, cross], [cross.swapaxes(1, 2), shared]])
        return (whole + whole.swapaxes(1, 2)) / 2

    def spread(self, slopes: Array, meat: Meat) -> Any:
        """The variance of the quantities with these slopes."""
        own, shared = self._carried(slopes)
        flat = slopes[..., : own.shape[1] * own.shape[3]]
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

    def influence(self, slopes: Array) -> tuple[Array, Array]:
        """How far each row moves the quantities with these slopes, squared; by row and quantity."""
        own, shared = (each.swapaxes(-1, -2) for each in self._carried(slopes))
        return (self.direct @ own + self.inner @ shared[:, None]) ** 2, (self.outer @ shared) ** 2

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
