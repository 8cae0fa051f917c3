"""Turn what callers pass into arrays, or say exactly what is wrong with it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from morgen.runtime.spec import Array, Spec, Values


def numeric(name: str, given: Any) -> Array:
    """`given` as an array of real numbers, with no copy if it is one. What is masked is NaN."""
    try:
        array = np.asarray(given)
        if array.dtype.kind == "O" and not any(isinstance(item, str) for item in array.flat):
            array = given.to_numpy(float, na_value=np.nan) if hasattr(given, "iloc") else array
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "O": "text"}.get(
            array.dtype.kind, array.dtype
        )
        raise ValueError(f"{name} must hold real numbers, but it holds {found}.")
    if array is not given and isinstance(given, np.ndarray) and np.ma.is_masked(given):
        return np.where(np.ma.getmask(given), np.nan, array)
    return array


def all_finite(array: Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def first_place(name: str, array: Array, wrong: Array, offset: int = 0) -> tuple[str, int]:
    """Words for the first entry that is `wrong`, and its row."""
    place = np.argwhere(wrong)[0].tolist()
    value = array[tuple(place)]
    if not place:
        return f"{name} is {value}", 0
    place[0] += offset
    return f"{name}{place} is {value}", place[0]


def finite_floats(name: str, given: Any) -> Any:
    if isinstance(given, float) and math.isfinite(given):
        return np.float64(given)
    array = numeric(name, given).astype(float, copy=False)
    if not all_finite(array):
        raise ValueError(f"{first_place(name, array, ~np.isfinite(array))[0]}; it must be finite.")
    return array[()]


def require_dict(argument: str, given: Any) -> None:
    if not isinstance(given, Mapping):
        raise ValueError(f"{argument} must be a dict by name, not {type(given).__name__}.")


def require_known(argument: str, given: Any, known: Iterable[str]) -> None:
    require_dict(argument, given)
    for name in given:
        if name not in known:
            expected = ", ".join(known) or "none"
            raise ValueError(f"Unknown name {name!r} in {argument}. Expected: {expected}.")


def read_params(spec: Spec, params: Any, read: Any = finite_floats) -> Values:
    if type(params) is not dict or params.keys() != spec.parameters.keys():
        require_known("params", params, spec.parameters)
        for name in spec.parameters:
            if name not in params:
                raise ValueError(f"params lacks {name!r}. Expected: {', '.join(spec.parameters)}.")
    return {name: read(name, params[name]) for name in spec.parameters}


def read_constants(spec: Spec, constants: Any) -> Values:
    if constants is not None:
        require_known("constants", constants, spec.constants)
    given = {**spec.constant_values, **(constants or {})}
    values = {name: finite_floats(name, value) for name, value in given.items()}
    for name, (low, high) in spec.constant_ranges.items():
        if not np.all((low < values[name]) & (values[name] < high)):
            raise ValueError(
                f"{name} must lie between {low:g} and {high:g}, not at {values[name]}."
            )
    return values


class Shapes:
    """The length of each axis, learnt from one array after another."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.sizes = dict(spec.exact_sizes)
        self.sources = dict.fromkeys(spec.exact_sizes, "a list in the model")

    def add(self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> None:
        if len(shape) != len(axes):
            raise self.mismatch(name, shape, axes)
        for axis, size in zip(axes, shape, strict=True):
            if axis not in self.sizes:
                self.sizes[axis], self.sources[axis] = size, name
            elif self.sizes[axis] != size:
                raise self.mismatch(name, shape, axes)

    def mismatch(self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> ValueError:
        earlier = [axis for axis in axes if self.sources.get(axis, name) != name]
        symbols = {axis: "P" if axis == "#points" else axis.upper() for axis in axes}
        wanted = [str(self.sizes[axis]) if axis in earlier else symbols[axis] for axis in axes]
        expected = f"have shape ({', '.join(wanted)}{',' * (len(axes) == 1)})"
        text = f"{name} should {expected if axes else 'be one number'}, but has shape {shape}."
        for axis in dict.fromkeys(earlier):
            text += f" {symbols[axis]} = {self.sizes[axis]} comes from {self.sources[axis]}."
        swapped = zip(axes, reversed(shape), strict=False)
        if len(shape) == len(axes) == 2 and all(
            self.sizes[a] == n for a, n in swapped if a in earlier
        ):
            text += f" Did you mean its transpose, {name}.T?"
        if axes == ("#points",) and not shape:
            text += f" For one point, pass [{name}]."
        return ValueError(text + " Rows are points." * ("#points" in axes))

    def complete(self) -> dict[str, int]:
        """Every length that is known, with the defaults for those that no array gave."""
        for axis, size in self.sizes.items():
            least = self.spec.least_sizes.get(axis, 0 if axis == "#points" else 1)
            unlabelled = axis in self.spec.labels.values() and not self.sizes.get("#points")
            if size < least and not unlabelled:
                raise ValueError(
                    f"{self.sources[axis]} has {size} entries along {axis}, "
                    f"but the model needs at least {least}."
                )
        by_subscript = {axis: size for axis, size in self.spec.least_sizes.items() if "." in axis}
        return by_subscript | self.spec.sizes | self.sizes


def require_sizes(sizes: dict[str, int], axes: Iterable[str]) -> None:
    for axis in axes:
        if axis not in sizes:
            raise ValueError(
                f"Nothing gives the length of the axis {axis!r}. Declare sizes={{{axis!r}: ...}}, "
                "or give a start for a parameter that has this axis."
            )
