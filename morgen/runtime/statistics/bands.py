"""Confidence and prediction bands."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.inputs.data import Data, unrepeated
from morgen.runtime.inputs.shapes import shapes_of
from morgen.runtime.inputs.vectors import size_of_all
from morgen.runtime.spec import Key
from morgen.runtime.statistics.estimate import Estimate, effective_dof
from morgen.runtime.statistics.student import half_width


def bands(kind: str, level: float, estimate: Any, inputs: Any, weights: Any, sigma: Any) -> Any:
    """The lower and then the upper limit, for each output of one fit."""
    if kind not in ("confidence", "prediction"):
        raise ValueError(f"kind must be 'confidence' or 'prediction', not {kind!r}.")
    fitted, params = estimate.regression.data, estimate.regression.params(estimate.theta[0])
    spec = fitted.spec._replace(sizes=fitted.sizes)
    data = Data(spec, inputs, params, fitted.constants, fitted.levels)
    found, likelihood, limits = curves(estimate, data, params), estimate.structure.likelihood, []
    if kind == "confidence":
        widths = ((hat, half_width(level, dof) * np.sqrt(v)) for hat, v, dof in found.values())
        return [limit for pair in widths for limit in likelihood.band(*pair)]
    known = {y: inherited_sigma(estimate, data, y) for y in estimate.known if sigma is None}
    data.attach_weights(weights, known or sigma)
    values = (
        data.shared(*filter(None, [spec.kernels.get("noise")]))
        | params
        | data.block(slice(0, None))
    )
    for y, (noise, freedom) in noises(estimate, values, [v[0] for v in found.values()]).items():
        hat, variance, dof = found[y]
        # The noise and the curve's error rest on the same residuals, so their doubts add up.
        doubt = variance / np.sqrt(dof) + noise / np.sqrt(freedom)
        width = half_width(level, effective_dof(variance + noise, doubt)) * np.sqrt(
            variance + noise
        )
        limits += [(hat + side * width).clip(*likelihood.support) for side in (-1, 1)]
    return limits


def noises(estimate: Estimate, values: Any, hats: Any) -> dict[str, tuple[Array, Array]]:
    """For each output at the rows in `values`: the variance of an entry, and its freedom."""
    spec, likelihood, found = estimate.regression.data.spec, estimate.structure.likelihood, {}
    declared = spec.kernels["noise"](values) if "noise" in spec.kernels else [None] * len(hats)
    for y, hat, deviation in zip(spec.outputs, hats, declared, strict=True):
        level, freedom = (each.reshape(hat.shape[1:]) for each in noise_of(estimate, y))
        scale = values.get(Key("sigma", y), 1) ** 2 / values.get(Key("weights", y), 1)
        found[y] = level * scale * likelihood.variance(hat, deviation), freedom
    return found


def curves(estimate: Estimate, data: Data, params: Any) -> dict[str, Array]:
    """For each output at new rows: the prediction, its variance, and that variance's freedom."""
    model, jacobian = (data.spec.kernels[name] for name in ("model", "jacobian"))
    values, shapes = data.shared(model, jacobian) | params, shapes_of(data.spec.outputs, data.sizes)
    found = {y: np.empty((3, data.rows, *shape)) for y, shape in shapes.items()}
    for rows in slices(data.rows, max(1, 500_000 // (estimate.theta.size * size_of_all(shapes)))):
        derivatives = iter(jacobian(block := values | data.block(rows)))
        for y, hat in zip(shapes, model(block), strict=True):
            slopes = estimate.regression.joined([next(derivatives) for _ in params], hat.shape)
            spread = estimate.spread(slopes.reshape(1, hat.size, -1), estimate.on_bound)
            found[y][:, rows] = hat, *(each.reshape(hat.shape) for each in spread)
    return found


def noise_of(estimate: Estimate, y: str) -> tuple[Array, Array]:
    """By channel, the variance of a new entry of weight 1 and sigma 1, and its freedom."""
    likelihood = estimate.structure.likelihood
    for part in estimate.parts if likelihood.scatters or likelihood.is_stated else ():
        for output in (each for each in part.layout.outputs if each.name == y):
            scatter = part.noise.scatter[:, output.channels] ** likelihood.scatters
            return scatter, part.freedom[:, output.channels]
    # The cost is no guide to the noise of the data, so take the residuals as they are.
    goodness = estimate.goodness[y]
    freedom = goodness.entries * estimate.dof() / estimate.total("entries")
    if y in estimate.known:
        return 1 + 0 * freedom, np.inf + freedom
    return goodness.misfit / freedom, freedom


def inherited_sigma(estimate: Estimate, new: Data, y: str) -> Array:
    """The sigma of the fit, if the new rows are the same or it was alike for all rows."""
    estimate.seal()
    fitted = estimate.regression.data
    sigma = np.asarray(fitted.arrays[Key("sigma", y)])
    shape = (new.rows, *(new.sizes[axis] for axis in new.spec.outputs[y]))
    if (unrepeated(sigma) == sigma[0]).all():
        return np.broadcast_to(sigma[0], shape)
    is_same = all(np.array_equal(new.arrays[x], fitted.arrays[x]) for x in new.spec.inputs)
    if is_same and new.rows == fitted.rows:
        return np.broadcast_to(sigma, shape)
    raise ValueError(f"{y} had a sigma for each row. Pass sigma for the new rows too.")
