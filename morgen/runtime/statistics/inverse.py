"""Inverse prediction: the input that gives an observation, by inverting the prediction band."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array

GRID = 200  # points within the range of the data, and again on each side of it
FARTHEST = 1e12  # ranges of the data, up to which the curve is followed


def search_grid(known: Array) -> Array:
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


def crossing(grid: Array, curve: Array, known: Array, y: float, name: str) -> tuple[float, float]:
    """The points below and above `y` that are within the data, or else nearest to them."""
    places = np.flatnonzero(np.diff(np.where(np.isfinite(curve + y), curve > y, np.nan)) ** 2 == 1)
    distance = np.maximum(known.min() - grid[places + 1], grid[places] - known.max())
    if np.count_nonzero(distance < 0) > 1:
        near = ", ".join(f"{x:.3g}" for x in grid[places[distance < 0]][:4])
        raise ValueError(f"The curve gives {y:g} more than once: near {name} = {near}.")
    if not len(places):
        return np.nan, np.nan
    at = places[distance.argmin()]
    return (grid[at], grid[at + 1]) if curve[at + 1] > y else (grid[at + 1], grid[at])


def invert(predict: Any, band: Any, known: Array, y: Array, name: str) -> list[Array]:
    """`band(x, at)` has the limits at `x` for the observations `at`. The data have `known` x."""
    curve, every = predict(grid := search_grid(known)), np.arange(len(y))
    below, above = np.reshape([crossing(grid, curve, known, each, name) for each in y], (-1, 2)).T
    found = [np.where(np.isnan(below), np.nan, bisect(lambda x: predict(x) <= y, below, above))]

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
