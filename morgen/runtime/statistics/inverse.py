"""Inverse prediction: the input that gives an observation, by inverting the prediction band."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array

GRID = 200  # points within the range of the data, and again on each side of it
FARTHEST = 1e12  # ranges of the data, up to which the curve is followed


def trial_inputs(known: Array) -> Array:
    """As dense as the data. Outside, it also nears 0, where many curves end."""
    low, high = known.min(), known.max()
    inside = np.r_[np.quantile(known, np.linspace(0, 1, GRID)), np.linspace(low, high, GRID)]
    beyond = (high - low or 1.0) * np.geomspace(1e-3, FARTHEST, GRID)
    small = np.outer([low, high], np.geomspace(1 / FARTHEST, 1, GRID // 4))
    return np.unique(np.r_[low - beyond, inside, high + beyond, small.ravel(), 0.0])


def bisect(is_inside: Any, inside: Array, outside: Array) -> Any:
    for _ in range(60):
        chosen = is_inside(middle := np.nan_to_num((inside + outside) / 2))
        inside, outside = np.where(chosen, middle, inside), np.where(chosen, outside, middle)
    return inside


def root(predict: Any, grid: Array, curve: Array, known: Array, y: float) -> Any:
    """The inputs within the data that give `y`, or else the nearest that no pole cuts off."""
    places = np.flatnonzero(np.diff(np.where(np.isfinite(curve + y), curve > y, np.nan)) ** 2 == 1)
    rises = curve[places + 1] > y
    found = bisect(lambda x: predict(x) <= y, grid[places + ~rises], grid[places + rises])
    is_pole = ~(abs(predict(found) - y) <= abs(curve[places + 1] - curve[places]))
    outside = np.maximum(found - known.max(), 0) + np.minimum(found - known.min(), 0)
    poles = outside[is_pole]
    low, high = poles[poles < 0].max(initial=-np.inf), poles[poles > 0].min(initial=np.inf)
    distance = np.where(~is_pole & (low < outside) & (outside < high), abs(outside), np.nan)
    return found[distance == np.nanmin(distance, initial=np.inf)]


def invert(predict: Any, band: Any, known: Array, y: Array, name: str) -> list[Array]:
    """`band(x, at)` has the limits at `x` for the observations `at`. The data have `known` x."""
    curve, every = predict(grid := trial_inputs(known)), np.arange(len(y))
    found = [np.full(len(y), np.nan)]
    for at, each in enumerate(y):
        if len(roots := root(predict, grid, curve, known, each)) > 1:
            near = ", ".join(f"{x:.3g}" for x in roots[:4])
            raise ValueError(f"The curve gives {each:g} more than once: at {name} = {near}.")
        found[0][at] = next(iter(roots), np.nan)

    def covers(x: Array, at: Any = every) -> Any:
        lower, upper = band(x, at)
        return (lower <= y[at]) & (y[at] <= upper)

    missed = ~covers(np.tile(grid, len(y)), every.repeat(len(grid))).reshape(len(y), -1)
    for side in -1, 1:
        distance = np.where(missed & (side * grid > side * found[0][:, None]), side * grid, np.inf)
        end = side * distance.min(axis=1)
        limit = bisect(covers, np.nan_to_num(found[0]), np.where(np.isinf(end), 0, end))
        found.append(np.where(np.isinf(end), end + 0 * found[0], limit))
    return found
