"""The exact second derivatives of the cost."""

import functools
import operator
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import read_params
from morgen.runtime.inputs.census import observed
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.vectors import size_of_all, unflatten
from morgen.runtime.spec import Key, Spec


def matrix_of(kernel: Any, values: Values, params: Values) -> Array:
    """From the kernel's products with each unit vector."""
    shapes: Values = {Key("prepared", f"along_{name}"): np.shape(a) for name, a in params.items()}
    size = size_of_all(shapes)
    units = (np.eye(1, size, at)[0] for at in range(size))
    with np.errstate(all="ignore"):
        rows = [kernel(values | params | unflatten(unit, shapes)) for unit in units]
    return np.array([np.concatenate(row, axis=None) for row in rows]).reshape(size, size)


def weighted_block(data: Data, rows: slice) -> Values:
    """The rows that count, with weights and sigma of 1 unless the data have any."""
    block = data.block(rows, counted=True)
    for y in () if data.weighted else data.spec.outputs:
        block[Key("weights", y)] = block[Key("sigma", y)] = np.ones(block[y].shape)
    return block


def block_hessian(params: Values, shared: Values, data: Data, rows: slice) -> Array:
    return matrix_of(data.spec.kernels["hessian"], shared | weighted_block(data, rows), params)


def exact_hessian(data: Data, params: Values) -> Any:
    kernel = data.spec.kernels["hessian"]
    found = data.fold(functools.partial(block_hessian, params, data.shared(kernel)), operator.add)
    found = found / data.count
    if penalty := data.spec.kernels.get("penalty_hessian"):
        found = found + matrix_of(penalty, data.shared(penalty), params)
    return (found + found.T) / 2


def evaluate_hessian(spec: Spec, params: Any, given: Any, options: Values) -> Any:
    params = read_params(spec.parameters, params)
    return exact_hessian(observed(spec, params, given, **options), params)
