"""Search by the declared cost, for which least squares may be no guide, as for a density."""

import copy
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linearize.objective import objective_of
from morgen.runtime.search.draws import Draws
from morgen.runtime.search.sampling import misfit, sampled
from morgen.runtime.solvers.lbfgs import lbfgs

DRAWS, POLISHED = 150, 4


def search_by_own_cost(problem: Any, theta: Array, seed: Any) -> Array:
    """All parameters of one fit: `theta`, or a better point with draws for this part."""
    rng, layout, regression = (
        np.random.default_rng(seed),
        problem.layout,
        copy.copy(problem.regression),
    )
    sample, x = sampled(problem, rng), layout.gather(theta)
    regression.data, regression.count = sample.data, sample.count[:1]
    is_open = np.isnan(layout.gather(regression.start))[:, None] & np.ones((DRAWS, 1), bool)
    drawn, points = (
        Draws(sample, x, misfit(sample, None), rng).draw(is_open),
        theta.repeat(DRAWS, 0),
    )
    layout.scatter(drawn.swapaxes(0, 1).reshape(-1, layout.size), points)
    objective = objective_of(regression)
    costs = np.nan_to_num([objective(point)[0] for point in points], nan=np.inf)
    starts = theta[0], *points[costs.argsort()[:POLISHED]]
    ends = [lbfgs(objective, start, most=150) for start in starts]
    return np.asarray(min(ends, key=lambda end: (not np.isfinite(end.cost), end.cost)).x[None])
