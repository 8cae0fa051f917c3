"""Evaluate the cost and its gradient."""

import functools
import math
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.evaluation.blocks import add_each, rows_per_block
from morgen.runtime.evaluation.repeats import checked_call
from morgen.runtime.inputs.arrays import read_params
from morgen.runtime.inputs.census import observed
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import ROWS, Key, Spec


def cost_sums(data: Data, params: Values, name: str = "cost_and_gradient") -> Any:
    """The results of "cost" or "cost_and_gradient" over all rows, with the penalty."""
    kernel = data.spec.kernels[f"weighted_{name}" if data.weighted else name]
    # To broadcast a short vector, NumPy starts a loop for each row. Copying it once is faster.
    step, tiled = rows_per_block(data.spec, data.sizes), {}
    for key in kernel.by_row if data.is_local and data.rows > 2 * step else ():
        if (size := len(params[key])) < 16:
            tiled[key] = np.tile(np.tile(params[key], 128), step // 128 + 1).reshape(-1, size)
    work = functools.partial(block_cost, kernel, data.shared(kernel) | params, tiled)
    return add_penalty(data, params, data.fold(work, add_each))


def block_cost(kernel: Any, values: Values, tiled: Values, data: Data, rows: slice) -> Any:
    block = data.block(rows, kernel.exposes, counted=True)
    sums = kernel(values | block | {k: a[: block[Key("length", ROWS)]] for k, a in tiled.items()})
    if not math.isfinite(sums[0]):
        data.block(rows, counted=True)  # raises if the data are to blame
    return sums


def add_penalty(data: Data, params: Values, sums: Any) -> Any:
    if not (penalty := data.spec.kernels.get("penalty")):
        return sums
    with np.errstate(all="ignore"):
        return add_each(sums, penalty(data.shared(penalty) | params)[: len(sums)])


def evaluate_cost(spec: Spec, name: str, params: Any, given: Any, options: Values) -> Any:
    """As `cost_sums`, for the arguments of a public function."""
    call = None if options else checked_call(spec, spec.kernels[name], params, given)
    if call and (sums := call.results(params, given)) and math.isfinite(sums[0]):
        if "penalty" in spec.kernels:
            return add_penalty(call.data, read_params(spec.parameters, params), sums)
        return sums
    params = read_params(spec.parameters, params)
    return cost_sums(observed(spec, params, given, **options), params, name)


def named_gradient(spec: Spec, sums: Any) -> tuple[float, Values]:
    return float(sums[0]), dict(zip(spec.parameters, sums[1:], strict=True))
