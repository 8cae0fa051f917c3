"""Solve with an arrowhead matrix: eliminate each channel's own parameters, then the shared ones.

Both ways first scale every parameter to a diagonal of 1, which makes them blind to units.
"""

from typing import Any

import numpy as np

from morgen.runtime.layout import Layout
from morgen.runtime.spec import Array

GRAM_FLOOR = 1e-12  # added to the scaled diagonal, so that no block is singular
RANK_FLOOR = 1e-13  # a scaled singular value below this is rounding error


def alike_by_channel(array: Array) -> Array:
    """Just the first channel if all are the same, so that one factorisation serves them all."""
    return array if np.count_nonzero(array != array[:, :1]) else array[:, :1]


def unit_diagonal(matrix: Array, scale: Array) -> Array:
    scaled: Array = np.multiply(matrix, scale[..., None] @ scale[..., None, :], order="C")
    scaled.reshape(*scaled.shape[:-2], -1)[..., :: scaled.shape[-1] + 1] = 1 + GRAM_FLOOR
    return scaled


class GramFactor:
    """From the blocks of H. Fast, but it cannot see directions weaker than GRAM_FLOOR."""

    def __init__(self, layout: Layout, blocks: list[Array], diagonal: Array, free: Array | None):
        self.layout, self.blocks = layout, blocks
        self.scale = 1 / np.sqrt(diagonal + 1e-300)
        if free is not None:
            self.scale = self.scale * free

    def solve(self, right: Array) -> Any:
        layout, solve = self.layout, self.layout.algebra.solve
        right = right * self.scale
        if not layout.width:
            self.shared = unit_diagonal(self.blocks[0], self.scale)
            return solve(self.shared, right[..., None])[..., 0] * self.scale
        (own_scale, shared_scale), (own, shared) = layout.halves(self.scale), layout.halves(right)
        self.own = unit_diagonal(self.blocks[1], alike_by_channel(own_scale))
        coupling = self.blocks[2] * own_scale[..., None] * shared_scale[:, None, None]
        border = np.concatenate([coupling, own[..., None]], axis=3)
        response = self._solve_own(border).reshape(len(right), layout.owned, -1)
        absorbed = border.reshape(response.shape)[..., :-1].swapaxes(1, 2) @ response
        self.response, own = response[..., :-1], response[..., -1]
        self.shared = absorbed[..., :-1]
        if layout.shared:
            self.shared = unit_diagonal(self.blocks[0], shared_scale) - self.shared
            solved = solve(self.shared, shared[..., None] - absorbed[..., -1:])
            own, shared = own - (self.response @ solved)[..., 0], solved[..., 0]
        return np.concatenate([own, shared], axis=1) * self.scale

    def _solve_own(self, right: Array) -> Array:
        if self.own.shape[1] > 1:
            return self.layout.algebra.solve(self.own, right)
        fits, channels, size, count = right.shape
        together = right.swapaxes(1, 2).reshape(fits, size, channels * count)
        solved = self.layout.algebra.solve(self.own[:, 0], together)
        return solved.reshape(fits, size, channels, count).swapaxes(1, 2)

    def inflation(self) -> Array:
        """About the square of the condition number, for each fit. Call `solve` first."""
        worst = inverse_diagonal(self.layout, self.shared).max(axis=1, initial=1.0)
        if self.layout.width:
            worst = worst * (1 + np.abs(self.response).max(axis=(1, 2), initial=0.0)) ** 2
            worst = np.maximum(worst, inverse_diagonal(self.layout, self.own).max(axis=(1, 2)))
        return np.asarray(worst)


def inverse_diagonal(layout: Layout, matrices: Array) -> Array:
    return layout.algebra.invert(matrices).diagonal(axis1=-2, axis2=-1)


class RootFactor:
    """From rows whose squares add up to H, by singular values. It sees all that float64 can.

    With W = `own`, Y = `coupling` and V = `shared`, a row [a, b] of the Jacobian has the
    uncorrelated, unit-sized coordinates [a W, (b - a W Y) V].
    """

    def __init__(
        self, layout: Layout, blocks: list[Array], diagonal: Array, damping: Array, free: Any
    ) -> None:
        self.layout = layout
        total = diagonal + damping
        self.active = (total > 0) & (True if free is None else free)
        self.scale = np.where(self.active, total, np.inf) ** -0.5
        own_scale, shared_scale = layout.halves(self.scale)
        own_damping, shared_damping = layout.halves(np.sqrt(damping))
        rows, extra = blocks
        rest = rows[..., layout.width :]
        if layout.width:
            own = with_damping(rows[..., : layout.width], alike_by_channel(own_damping))
            basis, self.own, self.own_null = whitened(own, alike_by_channel(own_scale))
            padding = np.zeros((*rest.shape[:2], own.shape[2] - rest.shape[2], layout.shared))
            rest = np.concatenate([rest, padding], axis=2)
            self.coupling = basis.swapaxes(2, 3) @ rest
            rest = rest - basis @ self.coupling
        else:
            self.own = self.own_null = np.zeros((len(rows), 1, 0, 0))
            self.coupling = np.zeros((len(rows), 1, 0, layout.shared))
        rest = rest.reshape(len(rest), rest.shape[1] * rest.shape[2], layout.shared)
        rest = with_damping(np.concatenate([rest, extra], axis=1), shared_damping)
        _, self.shared, self.shared_null = whitened(rest, shared_scale)

    def solve(self, right: Array) -> Array:
        own, shared = self.layout.halves(right)
        own = self.own.swapaxes(2, 3) @ own[..., None]
        shared = shared[..., None] - (self.coupling.swapaxes(2, 3) @ own).sum(axis=1)
        shared = self.shared @ (self.shared.swapaxes(1, 2) @ shared)
        own = self.own @ (own - self.coupling @ shared[:, None])
        return self.layout.joined(own[..., 0], shared[..., 0])

    def inflation(self) -> Array:
        """As for `GramFactor`. A direction that was left out counts as the weakest possible."""
        own, shared = self.layout.halves(np.where(self.active, self.scale, np.inf))
        worst = np.ones(len(shared))
        for seen, missed, scale in (
            (self.own, self.own_null, own),
            (self.shared, self.shared_null, shared),
        ):
            sizes = (np.abs(seen) + np.abs(missed) / RANK_FLOOR) / scale[..., None]
            worst = np.maximum(worst, sizes.reshape(len(worst), -1).max(axis=1, initial=1.0))
        return worst**2


def with_damping(rows: Array, damping: Array) -> Array:
    width = rows.shape[-1]
    if rows.shape[-2] >= width and not damping.any():
        return rows
    lead = np.broadcast_shapes(rows.shape[:-2], damping.shape[:-1])
    below = np.broadcast_to(damping[..., None] * np.eye(width), (*lead, width, width))
    return np.concatenate([np.broadcast_to(rows, (*lead, *rows.shape[-2:])), below], axis=-2)


def whitened(rows: Array, scale: Array) -> tuple[Array, Array, Array]:
    """An orthonormal basis U of the columns, W with rows W = U, and the directions they miss."""
    # A damping that overflowed has a scale of 0. Their product is NaN, which `svd` refuses.
    scaled = np.nan_to_num(rows * scale[..., None, :], copy=False)
    basis, values, directions = np.linalg.svd(scaled, full_matrices=False)
    seen = values[..., None, :] > RANK_FLOOR
    directions = directions.swapaxes(-1, -2) * scale[..., None]
    return (
        basis * seen,
        directions / np.where(seen, values[..., None, :], np.inf),
        directions * ~seen,
    )
