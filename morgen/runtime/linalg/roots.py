"""The quadratic model in square-root form, solved by singular values.

It sees all that float64 can (Golub and Van Loan, Matrix Computations, section 5.5).
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array

RANK_FLOOR = 1e-13  # a scaled singular value below this is rounding error


def matvec(matrix: Array, vector: Array) -> Any:
    return (matrix @ vector[..., None])[..., 0]


class RootFactor:
    """The inverse of H + diag(damping) among the `free` parameters, as `whitening` squared."""

    def __init__(self, rows: Array, diagonal: Array, damping: Any, free: Any) -> None:
        self.active = free & (diagonal + damping > 0)
        self.scale = np.where(self.active, diagonal + damping, np.inf) ** -0.5  # removes the units
        below = np.sqrt(damping + 0 * diagonal)[..., None] * np.eye(rows.shape[-1])
        scaled = np.nan_to_num(np.concatenate([rows, below], axis=-2) * self.scale[..., None, :])
        self.basis, values, directions = np.linalg.svd(scaled, full_matrices=False)
        self.seen = values[..., None, :] > RANK_FLOOR
        self.directions = directions.swapaxes(-1, -2) * self.active[..., None]
        stretched = self.directions / np.maximum(values[..., None, :], RANK_FLOOR)
        self.inflations = (stretched**2).sum(axis=-1)  # each parameter's variance inflation
        self.whitening = stretched * self.seen * self.scale[..., None]

    def solve(self, right: Array) -> Any:
        return (self.whitening @ (self.whitening.swapaxes(-1, -2) @ right[..., None]))[..., 0]


class RootModel(NamedTuple):
    """cost + 2 gradient . d + d . H d after a step d, where the squares of `rows` add up to H."""

    cost: Any
    size: Any  # the squares of the data, which set the rounding error
    gradient: Array
    diagonal: Array  # of H
    rows: Any

    def times(self, vector: Array) -> Any:
        return (self.rows.swapaxes(-1, -2) @ (self.rows @ vector[..., None]))[..., 0]

    def factor(self, damping: Any, free: Any) -> RootFactor:
        return RootFactor(self.rows, self.diagonal, damping, free)


def triangle(rows: Array) -> Any:
    """A square R with R^T R = rows^T rows."""
    *lead, count, width = rows.shape
    if count < width:
        rows = np.concatenate([rows, np.zeros((*lead, width - count, width))], axis=-2)
    return np.linalg.qr(rows, mode="r") if width else np.zeros((*lead, 0, 0))


def gram_root(gram: Array, least: float = 0.0) -> Any:
    """Rows whose squares add up to `gram`, less its directions of relative size under `least`."""
    gram = np.where(np.isfinite(gram), gram, 0.0)
    scale = np.sqrt(abs(gram.diagonal(axis1=-2, axis2=-1)))[..., None, :]
    divisor = np.where(scale > 0, scale, 1.0)
    gram = gram / divisor / divisor.swapaxes(-1, -2)
    if not least:  # the usual case is ten times faster so
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(gram).swapaxes(-1, -2) * scale
    values, vectors = np.linalg.eigh(gram)
    roots = np.sqrt(np.where(values > least, values, 0))
    return roots[..., None] * vectors.swapaxes(-1, -2) * scale
