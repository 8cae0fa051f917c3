"""From a block of rows to a quadratic model, with the groups as the blocks of its arrowhead.

A row has one column for each of its own group's parameters, so work and memory grow linearly with
the groups. Rows may come in any order, and groups in any sizes.
"""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.arrowhead import Arrowhead, joined
from morgen.runtime.linalg.roots import matvec, triangle
from morgen.runtime.linearize.channels import Channels, Jacobian, Sums, add_all, root_arrowhead


class Totals:
    """Sums over the rows of each group, for arrays by fit, channel and row."""

    def __init__(self, labels: Array, groups: int, shape: tuple[int, ...]) -> None:
        self.shape = (*shape[:2], groups)
        self.bins = groups * np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1) + labels[:, None]

    def __call__(self, array: Array) -> Array:
        flat = np.broadcast_to(array, self.bins.shape).ravel()
        return np.bincount(self.bins.ravel(), flat, np.prod(self.shape)).reshape(self.shape)

    def by_row(self, by_group: Array) -> Any:
        return by_group.take(self.bins)


class Groups(Channels):
    """Every output has a column for every parameter. The `matrix` of its sums is a pair: each
    group's own rows of it, by fit, channel and group; and the shared parameters' corner.
    """

    def block_ranges(self, channels: dict[str, slice]) -> dict[str, range]:
        groups = self.sizes[self.spec.labels[self.form.labels]]
        self.least_rows = 2 * groups  # since the sums of a block of rows cover all groups
        return {next(iter(channels)): range(groups)}

    def _totals(self, jacobian: Jacobian, columns: Array) -> Totals:
        shape = len(columns), jacobian.observed.y.shape[1]
        return Totals(jacobian.values[self.form.labels], self.blocks, shape)

    def squared(self, jacobian: Jacobian, columns: Array, roots: bool, products: Any) -> Any:
        totals = self._totals(jacobian, columns)
        columns = np.broadcast_to(columns, (*totals.shape[:2], *columns.shape[2:]))
        if roots:
            return self._eliminated(columns.copy(), totals)
        own = np.empty((*totals.shape, self.width, columns.shape[2]))
        by_column = np.moveaxis(columns, 2, 0)
        for i, j in np.ndindex(own.shape[3:]):
            own[..., i, j] = own[..., j, i] if j < i else totals(by_column[i] * by_column[j])
        return own, products(columns[:, :, self.width :])

    def _eliminated(self, columns: Array, totals: Totals) -> tuple[Array, Array]:
        """Modified Gram-Schmidt in all groups at once. Its R is as good as Householder's."""
        own = np.zeros((*totals.shape, self.width, columns.shape[2]))
        for i in range(self.width):
            own[..., i, i] = length = np.sqrt(totals(columns[:, :, i] ** 2))
            unit = columns[:, :, i] / totals.by_row(np.where(length > 0, length, np.inf))
            for j in range(i + 1, columns.shape[2]):
                own[..., i, j] = along = totals(unit * columns[:, :, j])
                columns[:, :, j] -= unit * totals.by_row(along)
        return own, triangle(columns[:, :, self.width :].swapaxes(2, 3))

    def stacked_roots(self, a: Any, b: Any) -> Any:
        rows = np.concatenate([a[0], b[0]], axis=3)
        labels = np.arange(self.blocks).repeat(rows.shape[3])[None]
        columns = rows.reshape(*rows.shape[:2], -1, rows.shape[4]).swapaxes(2, 3).copy()
        own, left = self._eliminated(columns, Totals(labels, self.blocks, rows.shape))
        return own, triangle(np.concatenate([a[1], b[1], left], axis=2))

    def projected(self, jacobian: Jacobian, columns: Array, residual: Any, products: Any) -> Any:
        totals = self._totals(jacobian, columns)
        own = [totals(columns[:, :, i] * residual).sum(axis=1) for i in range(self.width)]
        shared = matvec(columns[:, :, self.width :], residual).sum(axis=1)
        return joined(np.stack(own, axis=2), shared)

    def gradient(self, sums: list[Sums]) -> Any:
        return add_all([each.slope for each in sums])

    def model(self, sums: list[Sums], roots: bool) -> Any:
        rows, corner = (np.concatenate([each.matrix[at] for each in sums], axis=1) for at in (0, 1))
        cost = add_all([each.cost.sum(axis=1) for each in sums])
        head, fits = (cost, add_all([each.size for each in sums]), self.gradient(sums)), len(cost)
        if roots:
            rows = rows.swapaxes(1, 2).reshape(fits, self.blocks, -1, rows.shape[4])
            corner = corner.reshape(fits, self.channels * self.shared, self.shared)
            return root_arrowhead(head, rows[..., : self.width], rows[..., self.width :], corner)
        rows, corner = rows.sum(axis=1), corner.sum(axis=1)
        diagonal = joined(rows.diagonal(axis1=2, axis2=3), corner.diagonal(axis1=1, axis2=2))
        return Arrowhead(*head, diagonal, rows[..., : self.width], rows[..., self.width :], corner)

    def of_rows(self, by_channel: Array) -> tuple[Array, Array]:
        return by_channel.repeat(self.width, 1)[:, None], by_channel.repeat(self.shared, 1)

    def of_channels(self, inner: Array, outer: Array) -> Any:
        lead, rest = (len(inner), self.channels), inner.shape[3:]
        own = inner.sum(axis=1).reshape(*lead, self.width, *rest).sum(axis=2)
        return own + outer.reshape(*lead, self.shared, *rest).sum(axis=2)
