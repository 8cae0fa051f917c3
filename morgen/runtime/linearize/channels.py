"""From a block of rows to a quadratic model, with the channels as the blocks of its arrowhead.

Where the formula allows, a column of the Jacobian is a function of the row times a factor for each
channel. So the dense Jacobian is never formed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.linalg.arrowhead import Arrowhead, RootArrowhead, joined
from morgen.runtime.linalg.gram import GramModel
from morgen.runtime.linalg.products import ones, products_in_pieces
from morgen.runtime.linalg.roots import matvec, triangle
from morgen.runtime.linearize.layout import Layout, Output
from morgen.runtime.linearize.rows import Block, Observed, by_channel
from morgen.runtime.spec import ROWS, Key


class Jacobian(NamedTuple):
    """One output on a block of rows."""

    output: Output
    observed: Observed
    values: Values
    hat: Array
    columns: Array  # by fit, channel, column and row, with one spare column
    factors: Any  # each channel's, for the columns of shared parameters


class Sums(NamedTuple):
    """What one output's rows add up to, by fit, channel and column. Blocks of rows merge freely."""

    matrix: Any  # U U^T or a triangular root of it, for weighted columns U; channels may share it
    slope: Array  # half the gradient
    cost: Array
    size: Array
    factors: Any


class Channels(Layout):
    """`products` is what squares the columns: it may be compiled, or avoid the threads of BLAS."""

    least_rows = 1  # in a block

    def jacobians(self, block: Block, values: Values, fits: int) -> list[Jacobian]:
        values, found = values | block.values, []
        results, count = iter(self.form.columns(values)), values[Key("length", ROWS)]
        for output, observed in zip(self.outputs, block.observed, strict=True):
            hat, factors = by_channel(next(results), output), None
            channels = output.shape if output.by_channel else (1,) * len(output.shape)
            columns = np.empty((fits, *channels, output.width + 1, count))
            for span, shape, is_factored in output.spans:
                columns[..., span, :].reshape(fits, *channels, *shape, count)[...] = next(results)
                if is_factored:
                    if factors is None:
                        factors = np.ones((fits, *output.shape, output.width))
                    factors[..., span].reshape(fits, *output.shape, *shape)[...] = next(results)
            if factors is not None:
                factors = factors.reshape(fits, -1, output.width)[..., output.own :]
            columns = columns.reshape(fits, -1, output.width + 1, count)
            found.append(Jacobian(output, observed, values, hat, columns, factors))
        return found

    def sums(self, jacobian: Jacobian, roots: bool, products: Any) -> Sums:
        """For plain squares."""
        _, observed, _, hat, columns, factors = jacobian
        fits, y, scale = len(columns), observed.y, observed.scale
        size = observed.size if len(observed.size) == fits else observed.size.repeat(fits)
        if columns.shape[1] == y.shape[1] and not (roots or self.form.labels):
            # With the residual as one more column, a single product gives every sum.
            np.subtract(hat, y, out=columns[:, :, -1])
            columns = columns if scale is None else observed.times(scale[:, :, None], columns)
            gram = products(columns)
            return Sums(gram[..., :-1, :-1], gram[..., -1, :-1], gram[..., -1, -1], size, factors)
        residual, columns = hat - y, columns[:, :, :-1]
        if scale is not None:
            columns = observed.times(scale[:, :, None], columns)
            residual = observed.times(scale, residual)
        cost = np.einsum("fcp,fcp->fc", residual, residual) + np.zeros((fits, 1))
        slope = self.projected(jacobian, columns, residual, products)
        return Sums(self.squared(jacobian, columns, roots, products), slope, cost, size, factors)

    def squared(self, jacobian: Jacobian, columns: Array, roots: bool, products: Any) -> Any:
        return triangle(columns.swapaxes(2, 3)) if roots else products(columns)

    def projected(self, jacobian: Jacobian, columns: Array, residual: Any, products: Any) -> Any:
        if columns.shape[1] > 1:
            return matvec(columns, residual)
        if products is products_in_pieces:
            return products_in_pieces(columns[:, 0], residual).swapaxes(1, 2)
        return residual @ columns[:, 0].swapaxes(1, 2)

    def stacked_roots(self, a: Any, b: Any) -> Any:
        return triangle(np.concatenate(np.broadcast_arrays(a, b), axis=2))

    def model(self, sums: list[Sums], roots: bool) -> Any:
        pairs = list(zip(self.outputs, sums, strict=True))
        cost = add_all([each.cost.dot(ones(each.cost.shape[1])) for each in sums])
        head = cost, add_all([each.size for each in sums]), self.gradient(sums)
        if not roots:
            shared = add_all([shared_gram(*pair) for pair in pairs])
            diagonal = shared.diagonal(axis1=1, axis2=2)
            if not self.width:
                return GramModel(*head, diagonal, shared, sums)
        height = max(output.width for output in self.outputs) if roots else self.width
        rows = [each.matrix[..., : None if roots else output.own, :] for output, each in pairs]
        owned = [m[..., : o.own] for m, o in zip(rows, self.outputs, strict=True)]
        own = self._stacked(owned, height, self.width)
        coupling = [to_shared(o, s, m[..., o.own :]) for m, (o, s) in zip(rows, pairs, strict=True)]
        border = self._stacked(coupling, height, self.shared)
        border = border + np.zeros((len(cost), self.channels, 1, 1))
        if roots:
            return root_arrowhead(head, own, border, np.zeros((len(cost), 0, self.shared)))
        by_block = own.diagonal(axis1=2, axis2=3) + np.zeros((self.channels, 1))
        return Arrowhead(*head, joined(by_block, diagonal), own, border, shared, sums)

    def gradient(self, sums: list[Sums]) -> Any:
        pairs = list(zip(self.outputs, sums, strict=True))
        slopes = [to_shared(output, each, each.slope[..., output.own :]) for output, each in pairs]
        shared = add_all([ones(each.shape[1]) @ each for each in slopes])
        if not self.width:
            return shared
        return joined(self._stacked([s.slope[..., : o.own] for o, s in pairs], self.width), shared)

    def _stacked(self, pieces: list[Array], *lengths: int) -> Array:
        """The outputs' arrays along one axis of channels, padded to the same `lengths`."""
        if len(pieces) == 1:
            return pieces[0]
        whole = np.zeros((len(pieces[0]), self.channels, *lengths))
        for output, piece in zip(self.outputs, pieces, strict=True):
            whole[(slice(None), output.channels, *map(slice, piece.shape[2:]))] = piece
        return whole

    def coefficients(self, output: Output, factors: Any, step: Array) -> Array:
        """What multiplies each column in J . step, by fit and channel."""
        own = step[:, : self.owned].reshape(len(step), self.blocks, self.width)
        own, shared = own[:, output.channels, : output.own], step[:, None, self.owned :]
        shared = shared if output.owners is None else shared @ output.owners.T
        shared = shared * (np.ones((math.prod(output.shape), 1)) if factors is None else factors)
        return np.concatenate([own, shared], axis=2)

    def of_rows(self, by_channel: Array) -> tuple[Array, Array]:
        """A number for each channel, as one for each row of a model in square-root form."""
        return by_channel[..., None], by_channel[:, :0]

    def of_channels(self, inner: Array, outer: Array) -> Any:
        """The sum over each channel's rows of such a model."""
        return inner.sum(axis=2)


def add_all(arrays: list[Any]) -> Any:
    return sum(arrays[1:], arrays[0])


def root_arrowhead(head: Any, own: Array, coupling: Array, shared: Array) -> RootArrowhead:
    by_block = (own**2).sum(axis=2) + np.zeros((coupling.shape[1], 1))
    diagonal = joined(by_block, (coupling**2).sum(axis=(1, 2)) + (shared**2).sum(axis=1))
    return RootArrowhead(head[0], head[1], head[2], diagonal, own, coupling, shared)


def to_shared(output: Output, sums: Sums, array: Array) -> Array:
    """Go from columns to shared parameters, along the last axis of an array by fit and channel."""
    if sums.factors is not None:
        array = array * (sums.factors if array.ndim == 3 else sums.factors[:, :, None])
    return array if output.owners is None else array @ output.owners


def shared_gram(output: Output, sums: Sums) -> Any:
    gram, factors = sums.matrix[..., output.own :, output.own :], sums.factors
    if gram.shape[1] > 1:
        gram = (gram if factors is None else gram * factors[..., None] * factors[:, :, None]).sum(1)
    elif factors is not None or output.shape:
        channels = sums.cost.shape[1]
        gram = gram * (channels if factors is None else (factors.swapaxes(1, 2) @ factors)[:, None])
    gram = gram if gram.ndim == 3 else gram[:, 0]
    return gram if output.owners is None else output.owners.T @ gram @ output.owners
