"""Confidence and prediction bands."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import slices
from morgen.runtime.data import Data, kernel_rows
from morgen.runtime.estimate import Estimate, effective_dof
from morgen.runtime.source import unrepeated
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
    spec, params = task.spec, task.params(estimate.theta[0])
    data = Data(spec, inputs, params, fitted.constants, fitted.levels)
    data.sizes = task.sizes | data.sizes
    shapes = {y: tuple(data.sizes[axis] for axis in axes) for y, axes in spec.outputs.items()}
    found = {y: np.empty((3, data.rows, *shape)) for y, shape in shapes.items()}
    values = data.shared("jacobian") | data.shared("model") | params
    per_row = estimate.theta.shape[1] * sum(map(math.prod, shapes.values()))
    for rows in slices(data.rows, max(1, 500_000 // per_row)) if data.rows else ():
        count = len(range(data.rows)[rows])
        block = values | kernel_rows(spec, data.block(rows), count)
        derivatives = iter(spec.kernels["jacobian"](block))
        for (y, shape), hat in zip(shapes.items(), spec.kernels["model"](block), strict=True):
            slopes = task.joined([next(derivatives) for _ in params], (count, *shape))
            spread = estimate.spread(slopes.reshape(1, hat.size, -1), estimate.on_bound)
            found[y][:, rows] = hat, *(each.reshape(hat.shape) for each in spread)
    if kind == "prediction":
        scale = noise_scales(estimate, data, weights, sigma)
    limits = []
    for y, (hat, variance, doubt) in found.items():
        if kind == "prediction":
            noise, freedom = (each.reshape(shapes[y]) for each in noise_of(estimate, y))
            noise = scale[y] * (hat if task.plan.loss == "poisson" else noise)
            # The noise and the curve's error rest on the same residuals, so their doubts add up.
            variance, doubt = variance + noise, (np.sqrt(doubt) + noise / np.sqrt(freedom)) ** 2
        width = half_width(level, effective_dof(variance, doubt)) * np.sqrt(variance)
        limits += [hat - width, hat + width]
    return limits


def noise_of(estimate: Estimate, y: str) -> tuple[Array, Array]:
    """By channel, the variance of a new entry of weight 1 and sigma 1, and its freedom."""
    for piece in estimate.pieces:
        for output in piece.layout.outputs:
            if output.name == y and estimate.task.plan.loss != "quadratic":
                return piece.scatter[:, output.channels], piece.uncertainty.freedom[
                    :, output.channels
                ]
    goodness = estimate.goodness[y]
    if y in estimate.known:
        return np.ones(goodness.misfit.shape), np.full(goodness.misfit.shape, np.inf)
    total = sum(each.entries.sum() for each in estimate.goodness.values())
    freedom = goodness.entries * estimate.dof() / total
    return goodness.misfit / freedom, freedom


def noise_scales(estimate: Estimate, data: Data, weights: Any, sigma: Any) -> dict[str, Array]:
    """sigma^2 / weight at the new rows. A sigma that the fit had serves where it can."""
    fitted, lead = estimate.task.source.data, estimate.task.source.lead
    if sigma is None and estimate.known:
        sigma = {y: np.asarray(fitted.arrays[f"sigma.{y}"][(0,) * lead]) for y in estimate.known}
        same_rows = data.rows == fitted.rows and all(
            np.array_equal(data.arrays[x], np.asarray(fitted.arrays[x][(0,) * lead]))
            for x in data.spec.inputs
        )
        for y, array in sigma.items():
            if not same_rows and (unrepeated(array) != array[0]).any():
                raise ValueError(f"{y} had a sigma for each row. Pass sigma for the new rows too.")
            shape = (data.rows, *(data.sizes[axis] for axis in data.spec.outputs[y]))
            sigma[y] = np.broadcast_to(array if same_rows else array[0], shape)
    attach_weights(data, weights, sigma)
    return {
        y: data.arrays[f"sigma.{y}"] ** 2 / data.arrays[f"weights.{y}"] for y in data.spec.outputs
    }
