"""A `delta` for each output, under a robust cost whose kernels take one number."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.inputs.arrays import finite_floats, require_known
from morgen.runtime.inputs.constants import Constants, require_between
from morgen.runtime.inputs.data import unrepeated
from morgen.runtime.inputs.shapes import shape_of
from morgen.runtime.spec import Key


class RobustConstants(Constants):
    """`delta` may also be an array for an output with an index, or a dict by output."""

    def __call__(self, given: Any) -> Values:
        delta = given.get("delta", 1.0) if isinstance(given, Mapping) else 1.0
        if not (isinstance(delta, Mapping) or np.ndim(delta)):
            return super().__call__(given)
        return super().__call__({**given, "delta": 1.0}) | {"by output": {"delta": delta}}

    def applied(self, data: Any) -> Any:
        return with_deltas(data, data.by_output["delta"])


def with_deltas(data: Any, deltas: Any) -> Any:
    """The cost at some delta is delta^2 times that of r / delta at 1: a weight and a sigma."""
    outputs, data = data.spec.outputs, data.weighted_copy()
    deltas = deltas if isinstance(deltas, Mapping) else dict.fromkeys(outputs, deltas)
    require_known("delta", deltas, outputs)
    deltas = {y: finite_floats("delta", deltas.get(y, 1.0))[()] for y in outputs}
    for y, delta in deltas.items():
        require_between("delta", delta, 0, np.inf)
        shape = shape_of(outputs[y], data.sizes)
        if delta.ndim and delta.shape[delta.ndim - len(shape) :] != shape:
            raise ValueError(f"delta should be shaped like one row of {y}, {shape}.")
        factor = np.expand_dims(delta, -1 - len(shape)) if delta.ndim else delta
        for key, power in ((Key("sigma", y), 1), (Key("weights", y), 2)) * data.is_local:
            scaled = unrepeated(array := data.arrays[key]) * factor**power
            data.arrays[key] = np.broadcast_arrays(scaled, array)[0]
    data.by_output = {"delta": deltas if len(deltas) > 1 else deltas[y]}
    return data
