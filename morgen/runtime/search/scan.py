"""Place a step or a threshold, which has no gradient, by trying it at every distance."""

import itertools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.search.polish import screened

DISTANCES = 2.0 ** np.arange(-40, 8, 1 / 3)  # relative to the parameter
RATIOS = 2.0 ** np.arange(-3, 3.5, 0.5)
MOST_SCANS = 12  # of each parameter
MOST_SCANNED = 40  # parameters
MOST_PAIRED = 4  # parameters, among which every two also move together


def scan_flat(problem: Any, x: Array, flat: Array) -> tuple[Array, Array]:
    """The best values of the `flat` parameters, and those that the cost does not hem in."""
    x, flat = x.copy(), flat.copy()
    for fit in np.flatnonzero(flat.any(axis=1) & (flat.sum(axis=1) <= MOST_SCANNED))[:, None]:
        one, places = problem.take(fit), np.flatnonzero(flat[fit])
        axes = 1.0 * (places[:, None] == np.arange(x.shape[1]))
        for _ in range(MOST_SCANS):
            before, steps = x[fit][:, places], []
            for at, axis in zip(places, axes, strict=True):
                x[fit], gap = scanned(one, x[fit], axis)
                flat[fit, at] = not np.isfinite(gap)
                steps += [(axis, gap)] if np.isfinite(gap) else []
            for direction in diagonals(steps) if len(places) <= MOST_PAIRED else ():
                x[fit] = scanned(one, x[fit], direction)[0]
            if (x[fit][:, places] == before).all():
                break
    return x, flat


def diagonals(steps: list[Any]) -> Any:
    """Two parameters may share a step, as a centre and a width do, or a frequency and a phase.

    They move by like amounts, or in about the ratio of the least changes that the rows feel.
    """
    for (first, a), (second, b) in itertools.combinations(steps, 2):
        for ratio, sign in itertools.product((1.0, *(b / a * RATIOS)), (1, -1)):
            yield first + sign * ratio * second


def scanned(problem: Any, x: Array, direction: Array) -> tuple[Array, float]:
    """The best point on a line, and how far along it the cost changes on both sides."""

    def tried(offsets: Array) -> tuple[Array, Array]:
        points = (x + offsets[:, None] * direction).clip(problem.lower, problem.upper)[None]
        return points[0], screened(problem, points)[0]

    size = abs(x[0] / direction)[direction != 0].min() or 1.0
    points, costs = tried(offsets := size * np.r_[0, DISTANCES, -DISTANCES])
    if not (changed := abs(costs - costs[0]) > 1e-10 * abs(costs[0])).any():
        return x, np.inf
    # Noise makes many small minima near the best, so try each gap between the nearest rows.
    gap = max(abs(offsets[changed & (offsets * side > 0)]).min(initial=np.inf) for side in (-1, 1))
    near, near_costs = tried(np.nan_to_num(gap, posinf=0) * np.linspace(-20, 20, 121))
    points, costs = np.concatenate([points, near]), np.concatenate([costs, near_costs])
    is_better = costs.min() < costs[0] - 1e-10 * abs(costs[0])
    return points[[costs.argmin()]] if is_better else x, gap
