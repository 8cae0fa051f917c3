"""The noise of each channel, from its residuals."""

from typing import Any, NamedTuple

import numpy as np


class Noise(NamedTuple):
    variance: Any  # of an entry's weighted slope
    freedom: Any  # of that estimate; infinite if it is known
    dof: Any  # the entries that count, less their leverage
    scatter: Any  # the variance of one entry of weight 1


def residual_variance(count: Any, squares: Any, leverage: Any, known: Any, stated: Any = 1) -> Any:
    dof = count - leverage
    return np.where(known, stated, np.where(dof > 1e-6, squares / dof, np.nan)), dof


def residual_noise(count: Any, squares: Any, leverage: Any, known: Any, stated: Any = 1) -> Noise:
    variance, dof = residual_variance(count, squares, leverage, known, stated)
    return Noise(variance, np.where(known, np.inf, dof), dof, variance)
