"""Place a step or a threshold, which has no gradient, by trying it at every distance."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.search.polish import screened

DISTANCES = 2.0 ** np.arange(-24, 8, 1 / 3)  # relative to the parameter
MOST_SCANS = 12  # of each parameter
MOST_SCANNED = 40  # parameters


def scan_flat(problem: Any, x: Array, flat: Array) -> tuple[Array, Array]:
    """The best values of the `flat` parameters, and those that the cost does not hem in."""
    x, flat = x.copy(), flat.copy()
    for fit in np.flatnonzero(flat.any(axis=1) & (flat.sum(axis=1) <= MOST_SCANNED))[:, None]:
        one, places = problem.take(fit), np.flatnonzero(flat[fit])
        for _ in range(MOST_SCANS):
            before = x[fit][:, places]
            for at in places:
                x[fit], is_hemmed_in = scanned(one, x[fit], at)
                flat[fit, at] = not is_hemmed_in
            if (x[fit][:, places] == before).all():
                break
    return x, flat


def scanned(problem: Any, x: Array, at: Any) -> tuple[Array, bool]:
    def tried(offsets: Array) -> tuple[Array, Array]:
        points = x[:, None].repeat(len(offsets), axis=1)
        points[0, :, at] = (x[0, at] + offsets).clip(problem.lower[0, at], problem.upper[0, at])
        return points[0], screened(problem, points)[0]

    offsets = (abs(x[0, at]) or 1.0) * np.r_[0, DISTANCES, -DISTANCES]
    points, costs = tried(offsets)
    if not (changed := abs(costs - costs[0]) > 1e-10 * abs(costs[0])).any():
        return x, False
    # Noise makes many small minima near the best, so try each gap between the nearest rows.
    gap = max(abs(offsets[changed & (offsets * side > 0)]).min(initial=np.inf) for side in (-1, 1))
    near, near_costs = tried(np.nan_to_num(gap, posinf=0) * np.linspace(-20, 20, 121))
    points, costs = np.concatenate([points, near]), np.concatenate([costs, near_costs])
    is_better = costs.min() < costs[0] - 1e-10 * abs(costs[0])
    return points[[costs.argmin()]] if is_better else x, bool(np.isfinite(gap))
