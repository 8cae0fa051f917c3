"""Linear algebra on many small arrays at once. A target may bring its own `Algebra`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.spec import Array

UNTHREADED_PRODUCT = 430_000  # multiplications, beyond which OpenBLAS starts threads of its own


@functools.lru_cache(maxsize=32)
def ones(count: int) -> Array:
    return np.ones(count)


@functools.lru_cache(maxsize=16)
def identity(size: int) -> Array:
    return np.eye(size)


def dot(a: Array, b: Array) -> Any:
    """Of two vectors for each fit. A product with ones is several times faster than `sum`."""
    return (a * b).dot(ones(a.shape[1]))


def row_products(rows: Array) -> Any:
    """The dot product of each pair of rows, for a stack of matrices."""
    height, length = rows.shape[-2:]
    if height <= 10 and length > 800:  # BLAS is slow at a product of a few long rows
        return (rows[..., None, :, None, :] @ rows[..., :, None, :, None])[..., 0, 0]
    return rows @ rows.swapaxes(-1, -2)


def products_in_pieces(left: Array, right: Array) -> Any:
    """The dot product of each row of `left` with each of `right`, without the threads of BLAS."""
    length = left.shape[-1]
    piece = 2 ** max((UNTHREADED_PRODUCT // left.shape[-2] // right.shape[-2]).bit_length() - 1, 4)
    whole = length - length % piece
    a, b = (
        each[..., :whole].reshape(*each.shape[:-1], whole // piece, piece).swapaxes(-2, -3)
        for each in (left, right)
    )
    total = (a @ b.swapaxes(-1, -2)).sum(axis=-3)
    if whole < length:
        total += left[..., whole:] @ right[..., whole:].swapaxes(-1, -2)
    return total


def regular(matrices: Array) -> Array:
    """With NaN for each singular one, which would make NumPy give up on them all."""
    return np.where(np.linalg.slogdet(matrices)[0][..., None, None] == 0, np.nan, matrices)


def solve_each(matrices: Array, right: Array) -> Any:
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        return np.linalg.solve(regular(matrices), right)


def invert_each(matrices: Array) -> Any:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return np.linalg.inv(regular(matrices))


class Algebra(NamedTuple):
    products: Callable[[Array], Array] = row_products
    solve: Callable[[Array, Array], Array] = solve_each  # for positive definite matrices
    invert: Callable[[Array], Array] = invert_each  # likewise
