"""The sums over rows that a linearised problem comes down to. Blocks of rows merge freely."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.algebra import products_in_pieces, row_products
from morgen.runtime.spec import Array


class Sums(NamedTuple):
    """What one output's rows add up to. The axes are fits, channels, then columns."""

    matrix: Array  # U U^T or a triangular root of it, for weighted columns U; channels may share it
    slope: Array  # half the gradient, by column
    cost: Array
    size: Array  # the weighted squares of the data, by fit: it sets the rounding error
    mix: Array | None  # each channel's factor for the columns of shared parameters


def concatenate_sums(pieces: tuple[Sums, ...]) -> Sums:
    *arrays, mixes = zip(*pieces, strict=True)
    matrix, slope, cost, size = map(np.concatenate, arrays)
    return Sums(matrix, slope, cost, size, None if mixes[0] is None else np.concatenate(mixes))


def squared(columns: Array, root: bool, threaded: bool = False) -> Any:
    if threaded:
        return products_in_pieces(columns, columns)
    return triangle(columns.swapaxes(2, 3)) if root else row_products(columns)


def triangle(rows: Array) -> Array:
    """A square R with R^T R = rows^T rows."""
    *lead, count, width = rows.shape
    if count < width:
        rows = np.concatenate([rows, np.zeros((*lead, width - count, width))], axis=-2)
    return np.asarray(np.linalg.qr(rows, mode="r")) if width else np.zeros((*lead, 0, 0))


def projected(columns: Array, residual: Array, threaded: bool = False) -> Any:
    if threaded and columns.shape[1] == 1:
        return products_in_pieces(residual, columns[:, 0])
    if columns.shape[1] == 1:
        return np.asarray(residual @ columns[:, 0].swapaxes(1, 2))
    return np.asarray(columns @ residual[..., None])[..., 0]


def merge_sums(root: bool, left: list[Sums], right: list[Sums]) -> list[Sums]:
    merged = []
    for a, b in zip(left, right, strict=True):
        if root:
            matrix = triangle(np.concatenate(np.broadcast_arrays(a.matrix, b.matrix), axis=2))
        else:
            matrix = a.matrix + b.matrix
        merged.append(Sums(matrix, a.slope + b.slope, a.cost + b.cost, a.size + b.size, a.mix))
    return merged
