"""Turn what callers pass into arrays, or say exactly what is wrong with it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values


def numeric(name: str, given: Any) -> Array:
    """`given` as an array of real numbers, with NaN for what is masked, however it is wrapped."""
    given = getattr(given, "data", given) if hasattr(given, "isel") else given  # from xarray
    given = given.compute() if hasattr(given, "dask") else given
    if hasattr(given, "to_value") or hasattr(type(given), "magnitude"):  # from astropy or pint
        raise ValueError(f"{name} has units. Pass plain numbers: .to_value(unit) or .m_as(unit).")
    if isinstance(given, list | tuple) and {*map(type, given)} - {float, int, np.float64}:
        given = [item if type(item) is float else numeric(name, item) for item in given]
    try:
        array, refused = np.asanyarray(given), {str, np.str_, np.datetime64, np.timedelta64}
        if array.dtype.kind == "O" and refused.isdisjoint(map(type, array.flat)):
            array = np.vectorize(lambda x: None if type(x).__name__ == "NAType" else x, "d")(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        found = {"U": "text", "O": "text or times"}.get(array.dtype.kind, array.dtype)
        raise ValueError(f"{name} must hold real numbers, but it holds {found}.")
    return np.asarray(array.astype(float).filled(np.nan) if hasattr(array, "filled") else array)


def require_known(argument: str, given: Any, known: Any = (), every: bool = False) -> None:
    """`given` must be a dict of `known` names; with `every`, of all of them."""
    faults = [] if isinstance(given, Mapping) else [f"{argument} must be a dict by name"]
    faults = faults or [f"Unknown name {key!r} in {argument}" for key in given if key not in known]
    for fault in faults or [f"{argument} lacks {k!r}" for k in known if every and k not in given]:
        raise ValueError(f"{fault}. Expected: {', '.join(known) or 'none'}.")


def first_entry(name: str, array: Array, wrong: Array, first_row: int = 0) -> str:
    """Words for the first entry that is `wrong`."""
    place = np.argwhere(wrong)[0].tolist()
    shown = [place[0] + first_row, *place[1:]] if place else ""
    return f"{name}{shown} is {array[tuple(place)]}"


def all_finite(array: Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def is_finite_float(given: Any) -> bool:
    return isinstance(given, float) and math.isfinite(given)


def finite_floats(name: str, given: Any) -> Any:
    if is_finite_float(given):
        return np.float64(given)
    array = numeric(name, given).astype(float, copy=False)
    if not all_finite(array):
        raise ValueError(f"{first_entry(name, array, ~np.isfinite(array))}; it must be finite.")
    return array[()]


def read_params(names: Any, params: Any) -> Values:
    require_known("params", params, names, every=True)
    return {name: finite_floats(name, params[name]) for name in names}
