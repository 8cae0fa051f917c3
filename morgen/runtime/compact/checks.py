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
    if (wrong := np.isinf(array) if omit else ~np.isfinite(array)).any():
        place = np.argwhere(wrong)[0].tolist() or ""
        raise ValueError(f"{name}{place} is {array[wrong][0]}, but it must be finite.")
    return array[()]


def weighted_rows(
    values: Values, needed: Any, outputs: Any, weights: Any, sigma: Any, omit: bool
) -> Values:
    """The rows that count. `outputs` has the keys of each y, and for its weights and sigma."""
    arrays = {key: values[key] for key in needed if key in values}
    for name, (y, *keys) in outputs.items():
        arrays[y], shape = values[y], values[y].shape
        for key, (kind, given) in zip(keys, [("weights", weights), ("sigma", sigma)], strict=True):
            array = per_entry(kind, given, outputs, name, shape)
            arrays[key] = checked(kind, array, {}, *map(str, shape), omit=omit)
        if (arrays[keys[0]] < 0).any() or (arrays[keys[1]] <= 0).any():
            raise ValueError("weights must not be negative, and sigma must be positive.")
    arrays, kept = fill_holes(arrays, needed, outputs.values())
    return {key: array[kept] for key, array in arrays.items()}


def axis_length(axis: str, default: Any, start: Any = None, slots: Any = None) -> Any:
    """A start for an array sets its size. `slots` gives the place of the axis, and the rank."""
    for name, (slot, rank) in (slots or {}).items():
        if np.ndim(start.get(name)) == rank:
            return np.shape(start[name])[slot]
    if default is None:
        raise ValueError(f"Nothing gives the length of the axis {axis!r}. Declare its `sizes`.")
    return default


def reflected(value: Any, lower: Any, upper: Any) -> Any:
    """A drawn value within its bounds: with the other sign, or else at the nearer one."""
    lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return np.where((value < lower) | (value > upper), -value, value).clip(lower, upper)[()]
