"""Parameters as one vector, for `scipy.optimize` and its like."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import numeric, read_params
from morgen.runtime.data import Data
from morgen.runtime.predict import by_rows
from morgen.runtime.spec import Array, Spec, Values


def flatten(params: Values) -> Array:
    return np.concatenate([np.ravel(value) for value in params.values()])


def unflatten(vector: Array, shapes: dict[str, tuple[int, ...]]) -> Values:
    """Views of the last axis of `vector`, in the given shapes."""
    params, start = {}, 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        piece = (
            vector[..., start:stop].reshape(vector.shape[:-1] + shape)
            if shape
            else vector[..., start]
        )
        params[name] = piece[()]
        start = stop
    return params


def unpack_like(spec: Spec, vector: Any, like: Any) -> Values:
    shapes = {name: value.shape for name, value in read_params(spec, like).items()}
    vector, size = numeric("vector", vector).astype(float), sum(map(math.prod, shapes.values()))
    if vector.shape != (size,):
        raise ValueError(f"vector should have shape ({size},), but has shape {vector.shape}.")
    return unflatten(vector, shapes)


def evaluate_jacobian(
    spec: Spec, params: Any, inputs: Sequence[Any], constants: Any, levels: Any
) -> Array:
    params = read_params(spec, params)
    data = Data(spec, inputs, params, constants, levels)
    shapes = [
        ("#points", *output, *parameter)
        for output in spec.outputs.values()
        for parameter in spec.parameters.values()
    ]
    parts = iter(by_rows(data, "jacobian", params, shapes))
    rows = [
        [next(parts).reshape(-1, value.size) for value in params.values()] for _ in spec.outputs
    ]
    return np.block(rows)
