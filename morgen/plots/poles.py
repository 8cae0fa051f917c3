"""Where a curve must not be joined."""

from collections.abc import Callable

import numpy as np

from morgen.runtime.aliases import Array

_ZOOMS, _POINTS = 5, 33  # each zoom narrows a window 16 times, so all do a million times
_GROWTH = 100  # of the spread of the values, which is 1 at a jump and tends to 0 at a peak


def poles(curve: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """The places in `x` that follow a pole: a turn of `y` that grows as one looks closer."""
    slopes = np.sign(np.diff(y))
    turns = np.flatnonzero(slopes[:-1] * slopes[1:] < 0) + 1
    if not len(turns):
        return turns
    low, high, each = x[turns - 1], x[turns + 1], np.arange(len(turns))
    for _ in range(_ZOOMS):
        near = np.linspace(low, high, _POINTS)
        heights = slopes[turns - 1] * curve(near.ravel()).reshape(near.shape)
        top = np.nan_to_num(heights, nan=-np.inf).argmax(axis=0).clip(1, _POINTS - 2)
        low, high = near[top - 1, each], near[top + 1, each]
    before = np.ptp([y[turns - 1], y[turns], y[turns + 1]], axis=0)
    is_pole = np.fmax.reduce(heights) - np.fmin.reduce(heights) > _GROWTH * before
    return np.unique(np.searchsorted(x, (low + high)[is_pole] / 2))
