"""Evaluate the cost and its gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import add_each, fold
from morgen.runtime.checks import read_params
from morgen.runtime.data import Data, kernel_rows
from morgen.runtime.spec import Spec, Values
from morgen.runtime.weights import attach_weights, fill_holes, scan


def observed(
    spec: Spec,
    params: Values,
    given: Sequence[Any],
    weights: Any,
    sigma: Any,
    missing: str,
    constants: Any,
    levels: Any,
) -> Data:
    """The data of a call that involves the cost."""
    data = Data(spec, given, params, constants, levels)
    if weights is not None or sigma is not None:
        attach_weights(data, weights, sigma)
    if data.weighted or missing != "raise":
        scan(data, missing)
    if not data.count:
        cause = "every row is missing or has weight 0" if data.rows else "the data have no rows"
        raise ValueError(f"There is nothing to fit: {cause}.")
    return data


def counted_rows(data: Data, rows: slice) -> Values:
    """A block as the kernels of the cost take it, without the rows that do not count."""
    spec, block = data.spec, data.block(rows)
    if data.holes:
        block, counted = fill_holes(spec, block)
        block = {key: array[counted] for key, array in block.items()}
    first = next(iter(spec.outputs))
    if data.weighted and not spec.separable:
        weights = block[f"weights.{first}"]
        block["weights."] = weights[(slice(None), *(0,) * (weights.ndim - 1))]
    return kernel_rows(spec, block, len(block[first]))


def cost_sums(data: Data, params: Values, kernel: str) -> Sequence[Any]:
    """The results of "cost" or "cost_and_gradient", summed over the rows, without the penalty."""
    kernel = f"weighted_{kernel}" if data.weighted else kernel
    function, values = data.spec.kernels[kernel], data.shared(kernel) | params
    sums: Sequence[Any] = fold(
        lambda rows: function(values | counted_rows(data, rows)), add_each, data.blocks()
    )
    return sums


def add_penalty(data: Data, params: Values, sums: Sequence[Any]) -> Sequence[Any]:
    if "penalty" not in data.spec.kernels:
        return sums
    with np.errstate(all="ignore"):
        penalty = data.spec.kernels["penalty"](data.shared("penalty") | params)
        return add_each(sums, penalty[: len(sums)])


def cost_and_gradient_at(data: Data, params: Values) -> tuple[float, Values]:
    g, *slopes = add_penalty(data, params, cost_sums(data, params, "cost_and_gradient"))
    return float(g), dict(zip(params, slopes, strict=True))


def evaluate_cost(spec: Spec, params: Any, *arguments: Any) -> float:
    params = read_params(spec, params)
    data = observed(spec, params, *arguments)
    return float(add_penalty(data, params, cost_sums(data, params, "cost"))[0])


def evaluate_gradient(spec: Spec, params: Any, *arguments: Any) -> tuple[float, Values]:
    params = read_params(spec, params)
    return cost_and_gradient_at(observed(spec, params, *arguments), params)
