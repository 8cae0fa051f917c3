"""Quadratic models whose H is an arrowhead: many small blocks, and one border that couples them.

Each block's own parameters are eliminated, which leaves the Schur complement for the shared ones
(Triggs and others, Bundle Adjustment, 2000, section 6.1). Work grows linearly with the blocks.
An axis for the blocks has length 1 where all are alike, so that one factorisation serves them.
"""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.gram import GramFactor, on_each
from morgen.runtime.linalg.roots import RootFactor, matvec


class Arrowhead(NamedTuple):
    """As `GramModel`. A vector holds each block's own parameters in turn, then the shared ones."""

    cost: Any
    size: Any
    gradient: Array
    diagonal: Array
    own: Array  # by block, own parameter and own parameter
    coupling: Array  # by block, own parameter and shared parameter
    shared: Array
    sums: Any = None

    def halves(self, vector: Array) -> tuple[Array, Array]:
        blocks, width = self.coupling.shape[-3], self.own.shape[-1]
        own = vector[..., : blocks * width].reshape(*vector.shape[:-1], blocks, width)
        return own, vector[..., blocks * width :]

    def times(self, vector: Array) -> Any:
        own, shared = self.halves(vector)
        border = matvec(self.shared, shared) + (own[..., None] * self.coupling).sum(axis=(-3, -2))
        return joined(matvec(self.own, own) + matvec(self.coupling, shared[..., None, :]), border)

    def factor(self, damping: Any, free: Any) -> Any:
        return SchurFactor(self, *self.halves(self.diagonal + damping), free)


def joined(own: Array, shared: Array) -> Array:
    return np.concatenate([own.reshape(*shared.shape[:-1], -1), shared], axis=-1)


def alike(*arrays: Array) -> list[Array]:
    """Just the first block of each, if all blocks are the same."""
    differ = any(np.count_nonzero(array != array[..., :1, :]) for array in arrays)
    return [array if differ else array[..., :1, :] for array in arrays]


class SchurFactor:
    def __init__(self, model: Arrowhead, own: Array, shared: Array, free: Any) -> None:
        own_free, shared_free = model.halves(free & np.ones(model.diagonal.shape, bool))
        self.halves, self.own = model.halves, GramFactor(model.own, *alike(own, own_free))
        self.shared = GramFactor(model.shared, shared, shared_free)
        self.inverse = on_each(np.linalg.inv, self.own.matrix)
        coupling = model.coupling * self.own.scale[..., None]
        coupling *= self.shared.scale[..., None, None, :]
        self.response = self.inverse @ coupling  # of the own parameters to the shared ones
        flat = (*shared.shape[:-1], own.shape[-2] * own.shape[-1], shared.shape[-1])
        self.shared.matrix -= coupling.reshape(flat).swapaxes(-1, -2) @ self.response.reshape(flat)

    def solve(self, right: Array) -> Any:
        own, shared = self.halves(right)
        own, scale = own * self.own.scale, self.shared.scale
        shared = shared * scale - (own[..., None] * self.response).sum(axis=(-3, -2))
        shared = on_each(np.linalg.solve, self.shared.matrix, shared[..., None])[..., 0]
        own = matvec(self.inverse, own) - matvec(self.response, shared[..., None, :])
        return joined(own * self.own.scale, shared * scale)

    def variance_inflation(self) -> Any:
        leverage = (1 + abs(self.response).max(axis=(-3, -2, -1), initial=0.0)) ** 2
        own = abs(self.inverse).max(axis=(-3, -2, -1))
        return np.maximum(self.shared.variance_inflation() * leverage, own)


class RootArrowhead(Arrowhead):
    """As `RootModel`. Each block has rows [own, coupling], and `shared` holds all further rows."""

    def times(self, vector: Array) -> Any:
        own, shared = self.halves(vector)
        image = matvec(self.own, own) + matvec(self.coupling, shared[..., None, :])
        border = matvec(self.shared.swapaxes(-1, -2), matvec(self.shared, shared))
        border = border + (image[..., None] * self.coupling).sum(axis=(-3, -2))
        return joined(matvec(self.own.swapaxes(-1, -2), image), border)

    def factor(self, damping: Any, free: Any) -> Any:
        return RootSchurFactor(self, damping + 0 * self.diagonal, free)


class RootSchurFactor:
    """With W and V the whitenings of `own` and `shared`, a row [a, b] of the Jacobian has the
    uncorrelated, unit-sized coordinates [a W, (b - a W coupling) V].
    """

    def __init__(self, model: Arrowhead, damping: Array, free: Any) -> None:
        vectors = model.diagonal, damping, free & np.ones(damping.shape, bool)
        own, shared = zip(*map(model.halves, vectors), strict=True)
        own_rows, by_block = model.own, alike(*own) if model.own.shape[-3] == 1 else own
        own_rows = np.broadcast_to(own_rows, (*by_block[0].shape[:-1], *own_rows.shape[-2:]))
        self.halves, self.own = model.halves, RootFactor(own_rows, *by_block)
        basis, height = self.own.basis * self.own.seen, own_rows.shape[-2]
        self.coupling = basis[..., :height, :].swapaxes(-1, -2) @ model.coupling
        left = -basis @ self.coupling
        left[..., :height, :] += model.coupling
        left = left.reshape(*left.shape[:-3], left.shape[-3] * left.shape[-2], left.shape[-1])
        self.shared = RootFactor(np.concatenate([left, model.shared], axis=-2), *shared)
        self.inflations = joined(self.own.inflations + 0 * own[0], self.shared.inflations)
        self.active = joined(self.own.active | np.zeros(own[0].shape, bool), self.shared.active)

    def solve(self, right: Array) -> Any:
        own, shared = self.halves(right)
        own = matvec(self.own.whitening.swapaxes(-1, -2), own)
        shared = self.shared.solve(shared - (own[..., None] * self.coupling).sum(axis=(-3, -2)))
        own = matvec(self.own.whitening, own - matvec(self.coupling, shared[..., None, :]))
        return joined(own, shared)

    def variance_inflation(self) -> Any:
        return self.inflations.max(axis=-1, initial=1.0)
