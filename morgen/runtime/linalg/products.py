"""Products of many small arrays at once, in the forms that BLAS is fastest at."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array

UNTHREADED_PRODUCT = 430_000  # multiplications, beyond which OpenBLAS starts threads of its own


@functools.lru_cache(maxsize=32)
def ones(count: int) -> Array:
    return np.ones(count)


def row_products(rows: Array) -> Any:
    """The dot product of each pair of rows, for a stack of matrices."""
    if rows.shape[-2] <= 10 and rows.shape[-1] > 800:  # BLAS is slow on a few long rows
        return (rows[..., None, :, None, :] @ rows[..., :, None, :, None])[..., 0, 0]
    return rows @ rows.swapaxes(-1, -2)


def products_in_pieces(left: Array, right: Any = None) -> Any:
    """The dot product of each row of `left` with each of `right`, without the threads of BLAS."""
    right = left if right is None else right
    piece = 2 ** max((UNTHREADED_PRODUCT // left.shape[-2] // right.shape[-2]).bit_length() - 1, 4)
    count, whole = left.shape[-1] // piece, left.shape[-1] // piece * piece
    a, b = (m[..., :whole].reshape(*m.shape[:-1], count, piece) for m in (left, right))
    a, b = a.swapaxes(-2, -3), b.swapaxes(-2, -3)
    total = (a @ b.swapaxes(-1, -2)).sum(axis=-3)
    if whole < left.shape[-1]:
        total += left[..., whole:] @ right[..., whole:].swapaxes(-1, -2)
    return total
