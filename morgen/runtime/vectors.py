"""Parameters as one vector, for `scipy.optimize` and its like."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import numeric, read_params, require_sizes
from morgen.runtime.data import Data
from morgen.runtime.predict import fill_by_rows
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
    require_sizes(data.sizes, [axis for axes in spec.outputs.values() for axis in axes])
    outputs = {
        y: (data.rows, *map(data.sizes.__getitem__, axes)) for y, axes in spec.outputs.items()
    }
    shapes = {name: value.shape for name, value in params.items()}
    whole = np.empty([sum(map(math.prod, each.values())) for each in (outputs, shapes)])
    # A view for each output and parameter, so that each block is copied once.
    views = [
        view
        for rows in unflatten(whole.T, outputs).values()
        for view in unflatten(np.moveaxis(rows, 0, -1), shapes).values()
    ]
    fill_by_rows(data, "jacobian", params, views, [True] * len(views))
    return whole
