"""Linear algebra as loops, for matrices so small that a call to BLAS or LAPACK outweighs them."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.compiler import compile_loops
from morgen.runtime.compiled.tiles import accumulate
from morgen.runtime.linalg.products import row_products

SMALL_MATRIX = 16


def fill_products(products: Array, rows: Array) -> None:
    for i in range(len(rows)):
        for j in range(i + 1):
            total = 0.0
            for p in range(rows.shape[1]):
                total = accumulate(total, rows[i, p] * rows[j, p])
            products[i, j] = products[j, i] = total


def product_loops(rows: Array) -> Array:
    products = np.empty((len(rows), rows.shape[1], rows.shape[1]))
    for at in range(len(rows)):
        fill_products(products[at], rows[at])
    return products


def factorise(matrix: Array) -> None:
    """L D L^T in place: L below the diagonal, 1 / D on it. A definite matrix needs no pivoting."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[k, i] * matrix[j, k]
            matrix[j, i] = total  # above the diagonal is D L^T
            matrix[i, j] = total * matrix[j, j] if j < i else 1 / total


def substitute(factors: Array, vector: Array) -> None:
    """Solve in place, with what `factorise` left."""
    size = len(vector)
    for i in range(size):
        total = vector[i]
        for k in range(i):
            total -= factors[i, k] * vector[k]
        vector[i] = total
    for i in range(size - 1, -1, -1):
        total = vector[i] * factors[i, i]
        for k in range(i + 1, size):
            total -= factors[k, i] * vector[k]
        vector[i] = total


def compiled_products(rows: Array) -> Any:
    height = rows.shape[-2]
    if height > SMALL_MATRIX or not rows.size:
        return row_products(rows)
    stack = np.ascontiguousarray(rows.reshape(-1, *rows.shape[-2:]))
    return compile_loops(product_loops, "c3")(stack).reshape(*rows.shape[:-1], height)
