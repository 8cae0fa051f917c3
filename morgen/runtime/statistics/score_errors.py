"""Errors under any cost: its Hessian, and the noise from each row's gradient."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.hessian import exact_hessian
from morgen.runtime.linalg.roots import gram_root
from morgen.runtime.linearize.channels import Channels, root_arrowhead
from morgen.runtime.linearize.objective import Objective, objective_of
from morgen.runtime.statistics.errors import PartErrors
from morgen.runtime.statistics.noise import Noise
from morgen.runtime.structure import Linearization, Part


def secant_hessian(problem: Objective, x: Array, steps: Array, free: Array) -> Array:
    """Among the `free` parameters, row by row from central differences, which feel a kink."""
    rows = np.zeros((len(x), len(x)))
    for at in np.flatnonzero(free):
        shift = steps * (np.arange(len(x)) == at)
        below, above = (np.clip(x + side * shift, problem.lower, problem.upper) for side in (-1, 1))
        rows[at] = (problem(above)[1] - problem(below)[1]) * free / (above - below)[at]
    return np.asarray(np.nan_to_num(rows, posinf=0, neginf=0))


def curvature_and_scores(problem: Objective, x: Array, free: Array, exact: Any) -> Any:
    """Roots of half the Hessian and of the squared half gradients; and the parameters on a kink.

    `exact` is the Hessian of g, unless the cost may have kinks.
    """
    scatter = problem.scatter(x, full=True)
    if exact is not None:
        half = problem.count / 2 * np.where(free & free[:, None], exact, 0.0)
        return gram_root(half, least=1e-13), gram_root(scatter.squares / 4), np.zeros(len(x), bool)
    steps = np.maximum(1e-5 * scatter.scale, 1e-9 * abs(x))
    coarse, fine = (secant_hessian(problem, x, steps / each, free) for each in (1, 4))
    # Across a kink the slope jumps, so the curvature seems to grow as the step shrinks.
    kinked = abs(fine.diagonal()) > 2 * abs(coarse.diagonal())
    # Differences are good to about 1e-8, so a weaker direction counts as none.
    return gram_root((coarse + coarse.T) / 4, least=1e-8), gram_root(scatter.squares / 4), kinked


def score_variance(rows: float, rank: Any) -> Array:
    """The squared gradients fall short by the share of the rows that the parameters use up."""
    return np.array(rows / (rows - rank) if rows - rank >= 1 else np.nan)


def model_with(curved: Any, regression: Any, x: Array) -> Any:
    cost, gradient = objective_of(regression)(x[0])
    return curved._replace(cost=np.array([cost]), gradient=gradient[None] / 2)


def score_errors(estimate: Any) -> Any:
    regression, x, free = estimate.regression, estimate.theta[0], estimate.free
    objective, data = objective_of(regression), regression.data
    exact = None if objective.leave_corner else exact_hessian(data, regression.params(x))
    *roots, kinked = curvature_and_scores(objective, x, free[0], exact)
    own, shared = np.zeros((1, 1, len(x), 0)), np.zeros((1, 0, len(x)))
    curved, rows = (root_arrowhead([None] * 3, own, root[None, None], shared) for root in roots)
    rank, one = np.count_nonzero(curved.factor(0.0, free).shared.seen), np.ones((1, 1))
    freedom, dof = one * max(objective.count - rank, 1e-6), one * estimate.total("entries") - rank
    noise = Noise(one * score_variance(objective.count, rank), freedom, dof, np.nan * one)
    part, form = Part(list(regression.shapes), []), Linearization(Channels, None, {})
    layout = Channels(regression.data.spec, part, form, regression.data.sizes, False)
    model_at = functools.partial(model_with, curved, regression)
    errors = PartErrors(layout, rows, curved, free, lambda _: noise, model_at)
    errors.kinked = kinked
    yield errors
