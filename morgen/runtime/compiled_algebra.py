"""The solvers' `Algebra` as loops, for matrices so small that a call to LAPACK outweighs them."""

from typing import Any

import numpy as np

from morgen.runtime.algebra import identity, row_products, solve_each
from morgen.runtime.compiled import compile_loops
from morgen.runtime.spec import Array
from morgen.runtime.tiles import accumulate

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


def solution_loops(matrices: Array, right: Array) -> Array:
    """`right` holds its vectors in rows: for each matrix, or once for all."""
    factors, solved = matrices.copy(), np.empty((len(matrices), right.shape[1], right.shape[2]))
    for at in range(len(matrices)):
        factorise(factors[at])
        for row in range(right.shape[1]):
            for i in range(right.shape[2]):
                solved[at, row, i] = right[at % len(right), row, i]
            substitute(factors[at], solved[at, row])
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
        return solve_each(matrices, np.broadcast_to(right, (*matrices.shape[:-1], right.shape[-1])))
    vectors = right.reshape(-1, *right.shape[-2:]).swapaxes(1, 2)
    solved = compile_loops(solution_loops, "c3 f3")(as_stack(matrices), vectors)
    return solved.swapaxes(1, 2).reshape(*matrices.shape[:-1], -1)


def compiled_invert(matrices: Array) -> Any:
    size = matrices.shape[-1]
    return compiled_solve(matrices, identity(size)) if size else matrices
