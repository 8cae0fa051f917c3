"""Place a step, a threshold or the edges of a wave, of which no gradient tells.

Each parameter is tried at every distance. Then all move together, by differential evolution (Storn
and Price, 1997), which finds the narrow valley of a centre and a width, or a frequency and a phase.
"""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linearize.subproblem import holding
from morgen.runtime.search.components import of_kind_of_anchor
from morgen.runtime.search.polish import polished, screened

DISTANCES = 2.0 ** np.arange(-40, 8, 1 / 3)  # relative to the parameter
FELT = 0.01  # a change of the cost counts from this share of the mean cost of a row
RIM = 0.2  # a valley ends at this share of the rise that far points have
ABRUPT = 2.5  # from one distance to the next, a smooth cost's rise grows by at most about 1.6
MOST_SCANS = 12  # of each parameter
MOST_SCANNED = 40  # parameters
MOST_EVOLVED = 6  # parameters; the population is too small for more
POPULATION = 40
MOST_GENERATIONS = 100


def scan_flat(problem: Any, x: Array, flat: Array, seed: Any = 0) -> tuple[Array, Array]:
    """The best values of the `flat` parameters, and those that the cost does not hem in."""
    x, flat = x.copy(), flat.copy()
    for fit in np.flatnonzero(flat.any(axis=1) & (flat.sum(axis=1) <= MOST_SCANNED))[:, None]:
        one, places, rng = problem.take(fit), np.flatnonzero(flat[fit]), np.random.default_rng(seed)
        is_scanned, widths, cost = flat[fit], np.zeros(x.shape[1]), one.linearize(x[fit]).cost[0]
        is_abrupt = np.zeros(x.shape[1], bool)
        for _ in range(MOST_SCANS):
            before, felt = cost, FELT * abs(cost) / one.data.rows
            for at in places:
                x[fit], widths[at], is_abrupt[at] = scanned(one, x[fit], at, felt)
            flat[fit] = np.isinf(widths)
            if is_abrupt.any() and len(places) <= MOST_EVOLVED:
                x[fit] = evolved(one, x[fit], np.nan_to_num(widths, posinf=0), felt, rng)
            (x[fit],), ((cost,),) = polished(holding(one, is_scanned, x[fit]), x[fit, None], 10)
            if not cost < before - felt:
                break
    return x, flat


def costs_within_bounds(problem: Any, points: Array) -> tuple[Array, Array]:
    points = points.clip(problem.lower, problem.upper)
    return points, screened(problem, points[None])[0]


def scanned(problem: Any, x: Array, at: Any, felt: float) -> tuple[Array, float, Any]:
    """The best point along one parameter, the width of its valley, and whether the cost jumps.

    The width is infinite if the valley is open.
    """
    axis, offsets = np.arange(x.size) == at, (abs(x[0, at]) or 1) * np.r_[0, DISTANCES, -DISTANCES]
    points, costs = costs_within_bounds(problem, x + np.outer(offsets, axis))
    changes = np.nan_to_num(abs(costs - costs[0]), posinf=0)

    def reach(change: float) -> Any:
        """How far the parameter must go to change the cost by so much, on either side."""
        beyond = np.where((changes > change) | np.isinf(costs), abs(offsets), np.inf)
        return beyond[1:].reshape(2, -1).min(axis=1)

    # Noise makes many small minima near the best, so try each gap between the nearest rows.
    gap, width = reach(felt).max(), reach(RIM * np.quantile(changes, 0.9)).min()
    if of_kind_of_anchor(problem.layout, "frequency").any():
        costs[abs(offsets) > width] = np.inf  # the same valley recurs, ever narrower, cycles away
    offsets = np.nan_to_num(gap, posinf=0) * np.linspace(-20, 20, 121)
    near, near_costs = costs_within_bounds(problem, x + np.outer(offsets, axis))
    points, costs = np.concatenate([points, near]), np.concatenate([costs, near_costs])
    best = points[[costs.argmin()]] if costs.min() < costs[0] - felt else x
    sides = changes[1:].reshape(2, -1)
    is_abrupt = (sides[:, 1:] > ABRUPT * sides[:, :-1] + felt).any()
    return best, width if np.isfinite(gap) else np.inf, is_abrupt


def evolved(problem: Any, x: Array, widths: Array, felt: float, rng: np.random.Generator) -> Array:
    """The best point of a population that starts all over the valley of `x`, and contracts."""
    spread = 0.03 ** rng.random((POPULATION, 1)) * rng.normal(size=(POPULATION, x.size))
    points, costs = costs_within_bounds(problem, x + widths * spread)
    for _ in range(MOST_GENERATIONS):
        # Each is drawn towards a better one, and competes only with its child: that keeps variety.
        leaders = costs.argsort()[: POPULATION // 2]
        if np.ptp(costs[leaders]) <= felt:
            break
        a, b = points[rng.integers(POPULATION, size=(2, POPULATION))]
        pull, push = rng.random((2, POPULATION, 1))
        steps = pull * (points[rng.choice(leaders, POPULATION)] - points) + push * (a - b)
        children, found = costs_within_bounds(problem, points + steps * (widths > 0))
        points, costs = np.where((found <= costs)[:, None], children, points), np.fmin(found, costs)
    # A descent may have left `x` on the very edge of a jump, where rounding decides the side.
    is_as_good = costs.min() <= costs_within_bounds(problem, x)[1][0] + 10 * felt
    return points[[costs.argmin()]] if is_as_good else x
