"""The quadratic model by its normal equations: fast, but blind to very weak directions."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.roots import matvec

GRAM_FLOOR = 1e-12  # added to the scaled diagonal, so that no matrix is singular


def on_each(operation: Any, matrices: Array, *right: Array) -> Any:
    """With NaN for a singular matrix, which would make NumPy give up on them all."""
    try:
        return operation(matrices, *right)
    except np.linalg.LinAlgError:
        is_singular = np.linalg.slogdet(matrices)[0][..., None, None] == 0
        return operation(np.where(is_singular, np.nan, matrices), *right)


class GramFactor:
    """H with another `diagonal`, scaled to 1 so that it is blind to units."""

    def __init__(self, matrix: Array, diagonal: Array, free: Any) -> None:
        self.scale = scale = free / np.sqrt(diagonal + 1e-300)
        self.matrix = np.multiply(matrix, scale[..., None] @ scale[..., None, :], order="C")
        flat = self.matrix.reshape(*self.matrix.shape[:-2], -1)
        flat[..., :: scale.shape[-1] + 1] = 1 + GRAM_FLOOR

    def solve(self, right: Array) -> Any:
        scaled = (right * self.scale)[..., None]
        return on_each(np.linalg.solve, self.matrix, scaled)[..., 0] * self.scale

    def inflations(self) -> Any:
        """Each parameter's variance inflation factor. The second term undoes the floor."""
        inverse = on_each(np.linalg.inv, self.matrix)
        return abs((inverse + GRAM_FLOOR * (inverse @ inverse)).diagonal(axis1=-2, axis2=-1))

    def variance_inflation(self) -> Any:
        return self.inflations().max(axis=-1, initial=1.0)


class GramModel(NamedTuple):
    """As `RootModel`, with H itself."""

    cost: Any
    size: Any
    gradient: Array
    diagonal: Array
    matrix: Array
    sums: Any = None  # over the rows, from which it was made

    def times(self, vector: Array) -> Any:
        return matvec(self.matrix, vector)

    def factor(self, damping: Any, free: Any) -> GramFactor:
        return GramFactor(self.matrix, self.diagonal + damping, free)
