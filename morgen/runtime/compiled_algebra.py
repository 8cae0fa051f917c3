"""The solvers' `Algebra` as loops, for matrices so small that a call to LAPACK outweighs them."""

from typing import Any

import numpy as np

from morgen.runtime.algebra import row_products
from morgen.runtime.compiled import compile_loops
from morgen.runtime.spec import Array
from morgen.runtime.tiles import accumulate

SMALL_MATRIX = 16


def product_loops(rows: Array) -> Array:
    count, height, length = rows.shape
    products = np.empty((count, height, height))
    for at in range(count):
        for i in range(height):
            for j in range(i + 1):
                total = 0.0
                for p in range(length):
                    total = accumulate(total, rows[at, i, p] * rows[at, j, p])
                products[at, i, j] = products[at, j, i] = total
    return products


def elimination_loops(matrices: Array, right: Array) -> Array:
    """Gaussian elimination. A positive definite matrix needs no pivoting."""
    solved, reduced, size = right.copy(), matrices.copy(), matrices.shape[1]
    for at in range(len(matrices)):
        for k in range(size):
            for i in range(k + 1, size):
                share = reduced[at, i, k] / reduced[at, k, k]
                for j in range(k + 1, size):
                    reduced[at, i, j] -= share * reduced[at, k, j]
                for c in range(right.shape[2]):
                    solved[at, i, c] -= share * solved[at, k, c]
        for k in range(size - 1, -1, -1):
            for c in range(right.shape[2]):
                solved[at, k, c] /= reduced[at, k, k]
                for i in range(k):
                    solved[at, i, c] -= reduced[at, i, k] * solved[at, k, c]
    return solved


def as_stack(array: Array) -> Array:
    return np.ascontiguousarray(array.reshape(-1, *array.shape[-2:]))


def compiled_products(rows: Array) -> Any:
    height = rows.shape[-2]
    if height > SMALL_MATRIX or not rows.size:
        return row_products(rows)
    products = compile_loops(product_loops, "c3")(as_stack(rows))
    return products.reshape(*rows.shape[:-1], height)


def compiled_solve(matrices: Array, right: Array) -> Any:
    if matrices.shape[-1] > SMALL_MATRIX or not right.size:
        return np.linalg.solve(matrices, right)
    solved = compile_loops(elimination_loops, "c3 c3")(as_stack(matrices), as_stack(right))
    return solved.reshape(right.shape)
