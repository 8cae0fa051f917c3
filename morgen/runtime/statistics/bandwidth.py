"""The mean curvature of a cost that bends more sharply than the residuals can show."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array


def bandwidth(residual: Array, counted: Any) -> Any:
    """It holds a share of the residuals that falls as n^(-1/3) (Hall and Sheather, 1988)."""
    count = np.sum(counted := counted & np.isfinite(residual), axis=-1, keepdims=True)
    at = np.minimum(1.9 * count ** (2 / 3), count - 1).astype(int)
    return np.take_along_axis(np.sort(np.where(counted, abs(residual), np.inf)), at, -1)


def smoothed(declared: Any, width: Any, residual: Array) -> Any:
    """`declared`; but if its bend is narrower than `width`, with the curvature over that."""
    (cost, slope, bend), zero = declared(residual), 0 * residual
    sharp = (4 * declared(zero + width)[2] <= declared(zero)[2]) & (width > 0)
    mean = (declared(residual - width)[0] - 2 * cost + declared(residual + width)[0]) / width**2
    on_kink = sharp & (abs(residual) < 1e-6 * width)  # where rounding would pick a side
    return cost, np.where(on_kink, 0.0, slope), np.where(sharp, mean, bend)
