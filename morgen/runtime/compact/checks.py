"""Check whole arrays, one after another. `values` gathers them, and the length of each axis."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.weights import fill_holes, per_entry


def checked(name: str, given: Any, sizes: Values, *axes: str, omit: bool = False) -> Any:
    """`given` in float64, if it is finite and its `axes` agree with the `sizes` so far."""
    array, shape = numeric(name, given).astype(float), tuple(map(sizes.get, axes, axes))
    if array.ndim != len(axes) or tuple(map(sizes.setdefault, axes, array.shape)) != array.shape:
        raise ValueError(f"{name} should have shape {shape}, not {array.shape}.".replace("'", ""))
    for at in np.argwhere(np.isinf(array) if omit else ~np.isfinite(array))[:1].tolist():
        raise ValueError(f"{name}{at or ''} is {array[tuple(at)]}, but it must be finite.")
    return array[()]


def weighted_rows(values: Values, needed: Any, outputs: Any, omit: bool, noise: Values) -> Values:
    """The rows that count. `outputs` has the keys of each y, and for its weights and sigma."""
    arrays = {key: values[key] for key in needed if key in values}
    for name, (y, weights, sigma) in outputs.items():
        for key, kind in (weights, "weights"), (sigma, "sigma"):
            array = per_entry(kind, noise.get(kind), outputs, name, shape := values[y].shape)
            arrays |= {y: values[y], key: checked(kind, array, {}, *map(str, shape), omit=omit)}
        if (arrays[weights] < 0).any() or (arrays[sigma] <= 0).any():
            raise ValueError("weights must not be negative, and sigma must be positive.")
    arrays, kept = fill_holes(arrays, needed, outputs.values())
    return {key: array[kept] for key, array in arrays.items()}


def reflected(value: Any, lower: Any, upper: Any) -> Any:
    """A drawn value within its bounds: with the other sign, or else at the nearer one."""
    return np.where((value < lower) | (value > upper), -value, value).clip(lower, upper)[()]
