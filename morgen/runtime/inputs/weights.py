"""Weights, known errors and missing values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric, require_known


def require_missing(missing: str) -> None:
    if missing not in ("raise", "omit"):
        raise ValueError(f"missing must be 'raise' or 'omit', not {missing!r}.")


def per_entry(kind: str, given: Any, outputs: Any, name: str, shape: Any) -> Array:
    """Weights or sigma in the `shape` of the output `name`."""
    if isinstance(given, Mapping):
        require_known(kind, given, outputs)
        given = given.get(name)
    array = numeric(kind, 1.0 if given is None else given)
    if array.shape not in ((), shape[:1], shape):
        forms = f"one number, one for each row {shape[:1]}, or shaped like {name} {shape}"
        raise ValueError(f"{kind} should be {forms}, but has shape {array.shape}.")
    return np.broadcast_to(array.T, shape[::-1]).T


def require_weights_by_row(*outputs: tuple[Array, int]) -> None:
    """For a cost that is no sum over entries. Each output has its weights, and so many indices."""
    rows = [array.reshape(*array.shape[: array.ndim - count], -1) for array, count in outputs]
    if any((abs(each - rows[0][..., :1]) > 0).any() for each in rows):
        raise ValueError("This cost is not a sum over entries, so weights must be by row.")


def fill_holes(arrays: Values, needed: Any, outputs: Any, axis: int = 0) -> tuple[Values, Any]:
    """With no weight on a NaN, or on a row that lacks what is `needed`; and the rows that count."""
    inner = {key: tuple(range(axis + 1, array.ndim)) for key, array in arrays.items()}
    lost = np.asarray(sum(np.isnan(arrays[key]).any(inner[key]) for key in needed)) > 0
    # What fills a hole has no weight. A half is inside the domain of log(y), log(1 - y) and 1/y.
    filled = {key: np.where(np.isnan(array), 0.5, array) for key, array in arrays.items()}
    for y, weights, sigma in outputs:
        absent = np.isnan(arrays[y]) | np.isnan(arrays[weights]) | np.isnan(arrays[sigma])
        filled[weights] = np.where((absent.T | lost.T).T, 0.0, arrays[weights])
    return filled, sum((filled[weights] > 0).any(inner[y]) for y, weights, _ in outputs) > 0
