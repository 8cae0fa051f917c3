"""Confidence and prediction bands."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import slices
from morgen.runtime.data import Data, kernel_rows
from morgen.runtime.estimate import Estimate, effective_dof
from morgen.runtime.layout import shapes_of
from morgen.runtime.source import Source, unrepeated
from morgen.runtime.spec import Array
from morgen.runtime.student import half_width
from morgen.runtime.weights import attach_weights


def bands(
    estimate: Estimate, inputs: Sequence[Any], kind: str, level: float, weights: Any, sigma: Any
) -> list[Array]:
    """The lower and then the upper limit, for each output of one fit."""
    if kind not in ("confidence", "prediction"):
        raise ValueError(f"kind must be 'confidence' or 'prediction', not {kind!r}.")
    task, fitted = estimate.task, estimate.task.source.data
    data = Data(task.spec, inputs, task.params(estimate.theta[0]), fitted.constants, fitted.levels)
    data.sizes = task.sizes | data.sizes
    found = curves(estimate, data)
    scales = noise_scales(estimate, data, weights, sigma) if kind == "prediction" else {}
    are_counts, limits = task.plan.loss == "poisson", []
    for y, (hat, variance, dof) in found.items():
        if scales:
            noise, freedom = (each.reshape(hat.shape[1:]) for each in noise_of(estimate, y))
            noise = scales[y] * (hat if are_counts else noise)
            # The noise and the curve's error rest on the same residuals, so their doubts add up.
            doubt = variance / np.sqrt(dof) + noise / np.sqrt(freedom)
            variance, dof = variance + noise, effective_dof(variance + noise, doubt)
        width = half_width(level, dof) * np.sqrt(variance)
        limits += [np.maximum(hat - width, 0 if are_counts else -np.inf), hat + width]
    return limits


def curves(estimate: Estimate, data: Data) -> dict[str, Array]:
    """For each output at new rows: the prediction, its variance, and that variance's freedom."""
    task, spec = estimate.task, data.spec
    params, shapes = task.params(estimate.theta[0]), shapes_of(spec.outputs, data.sizes)
    found = {y: np.empty((3, data.rows, *shape)) for y, shape in shapes.items()}
    values = data.shared("jacobian") | data.shared("model") | params
    per_row = estimate.theta.size * sum(map(math.prod, shapes.values()))
    for rows in slices(data.rows, max(1, 500_000 // per_row)) if data.rows else ():
        count = len(range(data.rows)[rows])
        block = values | kernel_rows(spec, data.block(rows), count)
        derivatives = iter(spec.kernels["jacobian"](block))
        for (y, shape), hat in zip(shapes.items(), spec.kernels["model"](block), strict=True):
            slopes = task.joined([next(derivatives) for _ in params], (count, *shape))
            spread = estimate.spread(slopes.reshape(1, hat.size, -1), estimate.on_bound)
            found[y][:, rows] = hat, *(each.reshape(hat.shape) for each in spread)
    return found


def noise_of(estimate: Estimate, y: str) -> tuple[Array, Array]:
    """By channel, the variance of a new entry of weight 1 and sigma 1, and its freedom."""
    for piece in estimate.pieces if estimate.task.plan.loss != "quadratic" else ():
        for output in piece.layout.outputs:
            if output.name == y:
                at = np.s_[:, output.channels]
                return piece.scatter[at], piece.uncertainty.freedom[at]
    # The cost is no guide to the noise of the data, so take the residuals as they are.
    goodness = estimate.goodness[y]
    if y in estimate.known:
        return np.ones(goodness.misfit.shape), np.full(goodness.misfit.shape, np.inf)
    freedom = goodness.entries * estimate.dof() / estimate.entries()
    return goodness.misfit / freedom, freedom


def noise_scales(estimate: Estimate, data: Data, weights: Any, sigma: Any) -> dict[str, Array]:
    """sigma^2 / weight at the new rows."""
    if sigma is None and estimate.known:
        sigma = {y: inherited_sigma(estimate.task.source, data, y) for y in estimate.known}
    attach_weights(data, weights, sigma)
    arrays = data.arrays
    return {y: arrays[f"sigma.{y}"] ** 2 / arrays[f"weights.{y}"] for y in data.spec.outputs}


def inherited_sigma(fitted: Source, new: Data, y: str) -> Array:
    """The sigma of the fit, if the new rows are the same or it was alike for all rows."""

    def old(key: str) -> Array:
        return np.asarray(fitted.data.arrays[key][(0,) * fitted.lead])

    sigma, inputs = old(f"sigma.{y}"), new.spec.inputs
    shape = (new.rows, *(new.sizes[axis] for axis in new.spec.outputs[y]))
    if (unrepeated(sigma) == sigma[0]).all():
        return np.broadcast_to(sigma[0], shape)
    if new.rows == fitted.data.rows and all(np.array_equal(new.arrays[x], old(x)) for x in inputs):
        return np.broadcast_to(sigma, shape)
    raise ValueError(f"{y} had a sigma for each row. Pass sigma for the new rows too.")
