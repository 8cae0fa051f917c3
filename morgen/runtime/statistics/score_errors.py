"""Errors under any cost: the Hessian by differences, and the noise from each row's gradient."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.roots import gram_root
from morgen.runtime.linearize.channels import Channels, root_arrowhead
from morgen.runtime.linearize.objective import Objective, objective_of
from morgen.runtime.statistics.errors import PartErrors
from morgen.runtime.statistics.noise import Noise
from morgen.runtime.structure import Linearization, Part


def hessian(problem: Objective, x: Array, steps: Array, free: Array) -> Array:
    """Among the `free` parameters, row by row from central differences."""
    rows = np.zeros((len(x), len(x)))
    for at in np.flatnonzero(free):
        shift = steps * (np.arange(len(x)) == at)
        below, above = (np.clip(x + side * shift, problem.lower, problem.upper) for side in (-1, 1))
        rows[at] = (problem(above)[1] - problem(below)[1]) * free / (above - below)[at]
    return np.asarray(np.nan_to_num(rows, posinf=0, neginf=0))


def curvature_and_scores(problem: Objective, x: Array, free: Array) -> tuple[Array, Array, Array]:
    """Roots of half the Hessian and of the squared half gradients; and the parameters on a kink."""
    scatter = problem.scatter(x, full=True)
    steps = np.maximum(1e-5 * scatter.scale, 1e-9 * abs(x))
    coarse, fine = (hessian(problem, x, steps / each, free) for each in (1, 4))
    # Across a kink the slope jumps, so the curvature seems to grow as the step shrinks.
    kinked = abs(fine.diagonal()) > 2 * abs(coarse.diagonal())
    # Differences are good to about 1e-8, so a weaker direction counts as none.
    return gram_root((coarse + coarse.T) / 4, least=1e-8), gram_root(scatter.squares / 4), kinked


def score_noise(rows: float, entries: Any, rank: Any) -> Noise:
    """The squared gradients fall short by the share of the rows that the parameters use up."""
    freedom = np.full((1, 1), max(rows - rank, 1e-6))
    variance = np.where(freedom >= 1, rows / freedom, np.nan)
    return Noise(variance, freedom, entries - rank + 0 * freedom, np.nan * freedom)


def model_with(curved: Any, regression: Any, x: Array) -> Any:
    cost, gradient = objective_of(regression)(x[0])
    return curved._replace(cost=np.array([cost]), gradient=gradient[None] / 2)


def score_errors(estimate: Any) -> Any:
    regression, x, free = estimate.regression, estimate.theta[0], estimate.free
    *roots, kinked = curvature_and_scores(objective := objective_of(regression), x, free[0])
    nothing = np.zeros((1, 1, len(x), 0)), np.zeros((1, 0, len(x)))
    curved, rows = (
        root_arrowhead([None] * 3, nothing[0], root[None, None], nothing[1]) for root in roots
    )
    rank = np.count_nonzero(curved.factor(0.0, free).shared.seen)
    noise = score_noise(objective.count, estimate.total("entries"), rank)
    part, form = Part(list(regression.shapes), []), Linearization(Channels, None, {})
    layout = Channels(regression.data.spec, part, form, regression.data.sizes, False)
    errors = PartErrors(
        layout,
        rows,
        curved,
        free,
        lambda _: noise,
        functools.partial(model_with, curved, regression),
    )
    errors.kinked = kinked
    yield errors
