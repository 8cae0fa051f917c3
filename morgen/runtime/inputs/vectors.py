"""Parameters as one vector."""

import math
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Shapes, Values
from morgen.runtime.inputs.arrays import numeric, require_known


def float_params(names: Any, params: Any) -> Values:
    require_known("params", params, names, every=True)
    return {name: numeric(name, params[name]).astype(float)[()] for name in names}


def flatten(params: Values) -> Array:
    return np.concatenate([np.ravel(value) for value in params.values()])


def size_of_all(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def unflatten(vector: Array, shapes: Shapes) -> Values:
    """Views of the last axis of `vector`, in the given shapes."""
    params, stop = {}, 0
    for name, shape in shapes.items():
        start, stop = stop, stop + math.prod(shape)
        params[name] = vector[..., start:stop].reshape(vector.shape[:-1] + shape)[()]
    return params
