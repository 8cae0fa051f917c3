"""Evaluate the cost and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import add_each
from morgen.runtime.checks import read_params
from morgen.runtime.data import Data, kernel_rows
from morgen.runtime.shortcuts import find_shortcut
from morgen.runtime.spec import Kernel, Spec, Values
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
    require_rows(data)
    return data


def require_rows(data: Data) -> None:
    if not data.count:
        cause = "every row is missing or has weight 0" if data.rows else "the data have no rows"
        raise ValueError(f"There is nothing to fit: {cause}.")


def counted_rows(data: Data, rows: slice, unchecked: Sequence[str] = ()) -> Values:
    """A block as the kernels of the cost take it, without the rows that do not count."""
    spec, block = data.spec, data.block(rows, unchecked)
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
    if data.spec.tuned:
        repeated = repeated_vectors(data, function, params)

    def share(rows: slice) -> Any:
        block = counted_rows(data, rows, function.exposes)
        if data.spec.tuned:
            block |= {name: array[: block["#points"]] for name, array in repeated.items()}
        sums = function(values | block)
        if not math.isfinite(sums[0]):
            data.block(rows)  # raises if the data are to blame
        return sums

    sums: Sequence[Any] = data.fold(share, add_each)
    return sums


def repeated_vectors(data: Data, kernel: Kernel, params: Values) -> Values:
    """Short vectors, copied once for each row of a block.

    To broadcast one, NumPy starts a loop for each row, which costs as much as a matrix product.
    """
    blocks = data.blocks()
    short = [name for name in kernel.by_row if len(blocks) > 2 and len(params[name]) < 16]
    repeats = blocks[0].stop // 128 + 1 if short else 0  # two steps copy far faster than one
    tiled = {name: np.tile(np.tile(params[name], 128), repeats) for name in short}
    return {name: array.reshape(128 * repeats, -1) for name, array in tiled.items()}


def add_penalty(data: Data, params: Values, sums: Sequence[Any]) -> Sequence[Any]:
    if "penalty" not in data.spec.kernels:
        return sums
    with np.errstate(all="ignore"):
        penalty = data.spec.kernels["penalty"](data.shared("penalty") | params)
        return add_each(sums, penalty[: len(sums)])


def cost_and_gradient_at(data: Data, params: Values) -> tuple[float, Values]:
    sums = add_penalty(data, params, cost_sums(data, params, "cost_and_gradient"))
    return named_gradient(data.spec, sums)


def evaluate_sums(
    spec: Spec,
    kernel: str,
    params: Any,
    given: Sequence[Any],
    weights: Any,
    sigma: Any,
    missing: str,
    constants: Any,
    levels: Any,
) -> Any:
    """The results of "cost" or "cost_and_gradient", for the arguments of a public function."""
    if spec.tuned and weights is sigma is constants is levels is None and missing == "raise":
        shortcut = find_shortcut(spec, kernel, params, given)
        if shortcut and (sums := shortcut.results(params, given)) and math.isfinite(sums[0]):
            if "penalty" in spec.kernels:
                sums = add_penalty(shortcut.data, read_params(spec, params), sums)
            return sums
    params = read_params(spec, params)
    data = observed(spec, params, given, weights, sigma, missing, constants, levels)
    return add_penalty(data, params, cost_sums(data, params, kernel))


def named_gradient(spec: Spec, sums: Sequence[Any]) -> tuple[float, Values]:
    return float(sums[0]), dict(zip(spec.parameters, sums[1:], strict=True))
