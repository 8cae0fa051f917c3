"""Quantiles of Student's t distribution, which NumPy does not have."""

import functools
import math
import statistics
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array

legendre_rule = functools.cache(lambda count: np.polynomial.legendre.leggauss(count))


def half_width(level: float, dof: Any) -> Array:
    """The t such that a share `level` lies between -t and t, for each number of degrees."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, but it is {level}.")
    # Whole numbers stay exact. Others are themselves approximations, and three digits will do.
    whole, rounded = np.rint(dof), np.exp(np.round(np.log(dof), 3))
    dof = np.where(np.abs(dof - whole) < 1e-5, whole, rounded)
    distinct, places = np.unique(dof, return_inverse=True)
    widths = np.array([student_quantile(level, each) for each in distinct.tolist()])
    return np.asarray(widths[places].reshape(dof.shape))


def student_quantile(level: float, dof: float) -> float:
    """By Newton's method on u, where t = sqrt(dof) * sinh(u) and the density is cosh(u)^-dof."""
    normal = statistics.NormalDist().inv_cdf((1 + level) / 2)
    if dof > 1e4:  # Fisher's series in 1 / dof
        first, second = (normal**2 + 1) / 4, (5 * normal**4 + 16 * normal**2 + 3) / 96
        return normal * (1 + (first + second / dof) / dof)
    if not dof >= 0.5:
        return math.nan
    beta = math.sqrt(math.pi) * math.exp(math.lgamma(dof / 2) - math.lgamma((dof + 1) / 2))
    area = level * beta / 2
    (nodes, weights), u = legendre_rule(64), math.asinh(normal / math.sqrt(dof))
    nodes, weights = (nodes + 1) / 2, weights / 2
    for _ in range(100):
        step = (area - u * float(weights @ np.cosh(u * nodes) ** -dof)) * math.cosh(u) ** dof
        u += step
        if abs(step) < 1e-11 * u:
            break
    return math.sqrt(dof) * math.sinh(u)
