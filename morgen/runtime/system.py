"""The quadratic model of P * g around a point: cost + 2 gradient . d + d . H d."""

import contextlib
import copy
from typing import Any

import numpy as np

from morgen.runtime.algebra import ones
from morgen.runtime.factors import GramFactor, RootFactor, inverse_diagonal
from morgen.runtime.layout import Layout, Output
from morgen.runtime.spec import Array
from morgen.runtime.sums import Sums


class System:
    """A model for each of several fits. Subclasses say how `blocks` hold H."""

    def __init__(self, layout: Layout, sums: list[Sums]) -> None:
        self.layout = layout
        self.sums: list[Sums] | None = sums  # None once fits have been picked or mixed
        self.ridge: Any = None  # what the penalty adds to the diagonal of H
        self.blocks: list[Array] = []
        self.diagonal: Any = None
        self.cost: Any
        self.size: Any
        first = sums[0]
        if layout.channels == 1 and first.mix is None and layout.outputs[0].owners is None:
            self.cost, self.size, self.gradient = first.cost[:, 0], first.size, first.slope[:, 0]
        else:
            self.cost = add_all([each.cost.dot(ones(each.cost.shape[1])) for each in sums])
            self.size = add_all([each.size for each in sums])
            self.gradient = gradient_from(layout, sums, [each.slope for each in sums])

    def _arrays(self) -> list[Array]:
        ridge = [] if self.ridge is None else [self.ridge]
        return [self.cost, self.size, self.gradient, self.diagonal, *ridge, *self.blocks]

    def _rebuilt(self, arrays: list[Array]) -> "System":
        other = copy.copy(self)
        other.cost, other.size, other.gradient, other.diagonal, *other.blocks = arrays
        other.ridge = None if self.ridge is None else other.blocks.pop(0)
        other.sums = None
        return other

    def take(self, which: Array) -> "System":
        return self._rebuilt([array.take(which, axis=0) for array in self._arrays()])

    def unless(self, mask: Array, other: "System") -> "System":
        """These fits, but those of `other` where `mask` holds."""
        pairs = zip(other._arrays(), self._arrays(), strict=True)
        return self._rebuilt([np.where(along_fits(mask, new), new, old) for new, old in pairs])

    def checked(self) -> "System":
        """With infinite cost and no slope for each fit in which anything is not finite."""
        good = np.isfinite(self.cost + (self.diagonal + self.gradient).dot(ones(self.layout.size)))
        if np.count_nonzero(good) == len(good):
            return self
        cleaned = self._rebuilt([np.where(along_fits(good, a), a, 0.0) for a in self._arrays()])
        cleaned.cost = np.where(good, self.cost, np.inf)
        return cleaned

    def add_curvature(self, matrix: Array) -> None:
        """Add a full matrix to H. Only a system without own parameters can take one."""
        raise NotImplementedError

    def times(self, vector: Array) -> Array:
        """H . vector, without the ridge."""
        raise NotImplementedError

    def factor(self, damping: Any, free: Array | None) -> Any:
        """Ready to solve with H + diag(damping), for the `free` parameters."""
        raise NotImplementedError

    def _damped(self, damping: Any) -> Any:
        return damping if self.ridge is None else damping + self.ridge


class GramSystem(System):
    """`blocks` are those of H: own by own and own by shared for each channel, shared by shared."""

    def __init__(self, layout: Layout, sums: list[Sums]) -> None:
        super().__init__(layout, sums)
        shared = add_all(list(map(shared_gram, layout.outputs, sums)))
        self.blocks, self.diagonal = [shared], shared.diagonal(axis1=1, axis2=2)
        if layout.width:
            pairs = list(zip(layout.outputs, sums, strict=True))
            own = stacked(layout, [s.matrix[..., : o.own, : o.own] for o, s in pairs], (-1, -2))
            coupling = [to_shared(o, s, s.matrix[..., : o.own, o.own :]) for o, s in pairs]
            self.blocks += [own, stacked(layout, coupling, (-2,))]
            self.diagonal = layout.joined(own.diagonal(axis1=2, axis2=3), self.diagonal)

    def add_curvature(self, matrix: Array) -> None:
        self.blocks[0] = self.blocks[0] + matrix
        self.diagonal = self.diagonal + matrix.diagonal(axis1=1, axis2=2)

    def times(self, vector: Array) -> Array:
        own, shared = self.layout.halves(vector)
        result = (self.blocks[0] @ shared[..., None])[..., 0]
        if not self.layout.width:
            return np.asarray(result)
        _, blocks, coupling = self.blocks
        result = result + (own[:, :, None] @ coupling).sum(axis=(1, 2))
        own = blocks @ own[..., None] + coupling @ shared[:, None, :, None]
        return self.layout.joined(own[..., 0], result)

    def variances(self) -> Any:
        """The diagonal of the inverse of a well-conditioned H that has no own parameters."""
        scale = 1 / np.sqrt(self.diagonal)
        scaled = self.blocks[0] * scale[..., None] * scale[:, None]
        return inverse_diagonal(self.layout, scaled) / self.diagonal

    def factor(self, damping: Any, free: Array | None) -> GramFactor:
        return GramFactor(self.layout, self.blocks, self.diagonal + self._damped(damping), free)


class RootSystem(System):
    """`blocks` are rows whose squares add up to H: some for each channel, and the penalty's."""

    def __init__(self, layout: Layout, sums: list[Sums]) -> None:
        super().__init__(layout, sums)
        height = max(output.width for output in layout.outputs)
        pieces = []
        for output, each in zip(layout.outputs, sums, strict=True):
            shared = to_shared(output, each, each.matrix[..., output.own :])
            rows = np.zeros((*shared.shape[:2], height, layout.width + layout.shared))
            rows[:, :, : output.width, : output.own] = each.matrix[..., : output.own]
            rows[:, :, : output.width, layout.width :] = shared
            pieces.append(rows)
        rows = stacked(layout, pieces)
        if layout.shared:
            rows = np.broadcast_to(rows, (len(rows), layout.channels, *rows.shape[2:]))
        self.blocks = [rows, np.zeros((len(rows), 0, layout.shared))]
        self.diagonal = self._gathered(np.einsum("fckj,fckj->fcj", rows, rows))

    def _gathered(self, by_channel: Array) -> Array:
        width = self.layout.width
        return self.layout.joined(by_channel[..., :width], by_channel[..., width:].sum(axis=1))

    def add_curvature(self, matrix: Array) -> None:
        self.blocks[1] = gram_root(matrix)
        self.diagonal = self.diagonal + matrix.diagonal(axis1=1, axis2=2)

    def times(self, vector: Array) -> Array:
        (rows, extra), (own, shared) = self.blocks, self.layout.halves(vector)
        image = rows[..., : self.layout.width] @ own[..., None]
        image = image + rows[..., self.layout.width :] @ shared[:, None, :, None]
        result = self._gathered((rows.swapaxes(2, 3) @ image)[..., 0]).copy()
        result[:, self.layout.owned :] += (extra.swapaxes(1, 2) @ (extra @ shared[..., None]))[
            ..., 0
        ]
        return result

    def factor(self, damping: Any, free: Array | None) -> RootFactor:
        damping = self._damped(damping) + np.zeros_like(self.diagonal)
        return RootFactor(self.layout, self.blocks, self.diagonal, damping, free)


def add_all(arrays: list[Array]) -> Any:
    return sum(arrays[1:], arrays[0])


def along_fits(mask: Array, like: Array) -> Array:
    return mask.reshape(-1, *(1,) * (like.ndim - 1))


def gram_root(gram: Array, least: float = 0.0) -> Array:
    """Rows whose squares add up to `gram`, less its directions of relative size under `least`."""
    gram = np.where(np.isfinite(gram), gram, 0.0)
    scale = np.sqrt(np.abs(gram.diagonal(axis1=-2, axis2=-1)))[..., None, :]
    divisor = np.where(scale > 0, scale, 1.0)
    gram = gram / divisor / divisor.swapaxes(-1, -2)
    if not least:  # the usual case is ten times faster so, and leaves no threads of BLAS spinning
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.asarray(np.linalg.cholesky(gram).swapaxes(-1, -2) * scale)
    values, vectors = np.linalg.eigh(gram)
    sizes = np.sqrt(np.where(values > least, values, 0.0))
    return np.asarray(sizes[..., None] * vectors.swapaxes(-1, -2) * scale)


def to_shared(output: Output, sums: Sums, array: Array) -> Array:
    """Go from columns to shared parameters, along the last axis of an array by fit and channel."""
    if sums.mix is not None:
        array = array * (sums.mix if array.ndim == 3 else sums.mix[:, :, None])
    return array if output.owners is None else array @ output.owners


def from_parameters(layout: Layout, output: Output, mix: Array | None, x: Array) -> Array:
    """The factor of each column in J . x, by fit and channel."""
    own, shared = layout.halves(x)
    shared = (shared if output.owners is None else shared @ output.owners.T)[:, None]
    own = own[:, output.channels, : output.own]
    shared = np.broadcast_to(
        shared if mix is None else shared * mix, (*own.shape[:2], shared.shape[2])
    )
    return np.concatenate([own, shared], axis=2)


def gradient_from(layout: Layout, sums: list[Sums], slopes: list[Array]) -> Array:
    """Slopes by column, as one by parameter."""
    triples = list(zip(layout.outputs, sums, slopes, strict=True))
    by_channel = [
        to_shared(output, each, slope[..., output.own :]) for output, each, slope in triples
    ]
    shared = add_all([ones(slopes.shape[1]) @ slopes for slopes in by_channel])
    own = stacked(layout, [slope[..., : o.own] for o, _, slope in triples], (-1,))
    return layout.joined(own, shared)


def shared_gram(output: Output, sums: Sums) -> Array:
    gram, mix = sums.matrix[..., output.own :, output.own :], sums.mix
    if gram.shape[1] > 1:
        gram = (gram if mix is None else gram * mix[..., None] * mix[:, :, None]).sum(axis=1)
    elif mix is not None:
        gram = gram[:, 0] * (mix.swapaxes(1, 2) @ mix)
    else:
        gram = gram[:, 0] * sums.slope.shape[1] if sums.slope.shape[1] > 1 else gram[:, 0]
    return gram if output.owners is None else output.owners.T @ gram @ output.owners


def stacked(layout: Layout, pieces: list[Array], own_axes: tuple[int, ...] = ()) -> Array:
    """The outputs' arrays along one axis of channels, with `own_axes` padded to one length."""
    if len(pieces) == 1:
        return pieces[0]
    shape = [len(pieces[0]), layout.channels, *pieces[0].shape[2:]]
    for axis in own_axes:
        shape[axis] = layout.width
    whole = np.zeros(shape)
    for output, piece in zip(layout.outputs, pieces, strict=True):
        whole[(slice(None), output.channels, *map(slice, piece.shape[2:]))] = piece
    return whole
