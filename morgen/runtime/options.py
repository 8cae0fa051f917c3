"""Read the start, bounds and fixed values of a fit."""

import functools
import math
import re
from typing import Any

import numpy as np

from morgen.runtime.checks import numeric, require_dict, require_known
from morgen.runtime.data import Data
from morgen.runtime.layout import shapes_of
from morgen.runtime.plan import Plan
from morgen.runtime.spec import Array, Spec, Values
from morgen.runtime.task import Limits
from morgen.runtime.vectors import unflatten


def merged(spec: Spec, argument: str, declared: Values, given: Any) -> Values:
    """The declared defaults under what the call gives. None removes a default."""
    if given is None:
        return declared
    require_dict(argument, given)
    if not given.keys() <= spec.parameters.keys():
        given = {str(key): value for key, value in given.items()}
        require_known(argument, {key.partition("[")[0]: 0 for key in given}, spec.parameters)
    kept = {key: value for key, value in declared.items() if key.partition("[")[0] not in given}
    return {key: value for key, value in {**kept, **given}.items() if value is not None}


def as_arrays(argument: str, given: Values) -> Values:
    arrays = {}
    for key, value in given.items():
        if isinstance(value, bool):
            raise ValueError(f"{argument}[{key!r}] must be the value itself, not {value}.")
        is_float = type(value) is float
        arrays[key] = np.float64(value) if is_float else numeric(f"{argument}[{key!r}]", value)
    return arrays


class Options:
    """A key is a parameter's name, or an element such as "W[0, 1]"."""

    def __init__(self, spec: Spec, plan: Plan, start: Any, bounds: Any, fixed: Any) -> None:
        self.spec = spec
        self.start = as_arrays("start", merged(spec, "start", plan.start, start))
        self.fixed = as_arrays("fixed", merged(spec, "fixed", plan.fixed, fixed))
        # A declared start just moves inside the bounds of a call. These must lie inside.
        self.asked = {str(key) for key in start or ()}
        self.lower: Values = {}
        self.upper: Values = {}
        for key, pair in merged(spec, "bounds", plan.bounds, bounds).items():
            ends = list(pair) if np.iterable(pair) and not isinstance(pair, set | dict) else []
            if len(ends) != 2:
                raise ValueError(f"bounds[{key!r}] must be a pair (lower, upper), not {pair!r}.")
            self.lower[key] = numeric(f"bounds[{key!r}]", -np.inf if ends[0] is None else ends[0])
            self.upper[key] = numeric(f"bounds[{key!r}]", np.inf if ends[1] is None else ends[1])

    def rank(self, key: str) -> int:
        return len(self.spec.parameters.get(key, ()))

    def shaped(self) -> Values:
        """Stand-ins for the parameters whose shapes a start or a fixed value gives."""
        stated = {key: v for key, v in self.fixed.items() if 1 not in v.shape} | self.start
        return {
            key: value[(0,) * (value.ndim - self.rank(key))]
            for key, value in stated.items()
            if 0 < self.rank(key) <= value.ndim
        }

    def batch_shapes(self) -> list[tuple[int, ...]]:
        every = (*self.start.items(), *self.fixed.items(), *self.lower.items(), *self.upper.items())
        return [value.shape[: max(value.ndim - self.rank(key), 0)] for key, value in every]

    def limits(self, data: Data, some: Any = None) -> Limits:
        """`some(array, rank)` picks a batch of `fit_many` out of an array."""
        start = self._vector("start", self.start, np.nan, data, some)
        if not some:
            self._require_finite()
        if not (self.lower or self.fixed):
            return Limits(start, *no_bounds(start.shape[1]), False)
        lower = self._vector("bounds", self.lower, -np.inf, data, some)
        upper = self._vector("bounds", self.upper, np.inf, data, some)
        self._require(has_room(lower, upper), data, "The bounds of {} leave no room.")
        fixed = self._vector("fixed", self.fixed, np.nan, data, some)
        held = ~np.isnan(fixed)
        if not some:
            asked = {key: value for key, value in self.start.items() if key in self.asked}
            stated = np.where(held, fixed, self._vector("start", asked, np.nan, data, None))
            outside = (stated < lower) | (stated > upper)
            self._require(~outside, data, "The start or fixed value of {} is outside its bounds.")
        lower, upper = np.where(held, fixed, lower), np.where(held, fixed, upper)
        start = np.where(lower == upper, lower, np.clip(start, lower, upper))
        return Limits(start, lower, upper, True)

    def _require_finite(self) -> None:
        for argument, given in (("start", self.start), ("fixed", self.fixed)):
            for key, value in given.items():
                if not (np.isfinite(value).all() if value.ndim else math.isfinite(value)):
                    raise ValueError(f"{argument}[{key!r}] must be finite, but it is {value}.")

    def sound(self, data: Data, some: Any) -> Array:
        """Which fits of a batch have limits that make sense. A start of NaN is no start."""
        lower = self._vector("bounds", self.lower, -np.inf, data, some)
        upper = self._vector("bounds", self.upper, np.inf, data, some)
        fixed = self._vector("fixed", self.fixed, np.nan, data, some)
        sound = has_room(lower, upper) & ~((fixed < lower) | (fixed > upper))
        sound = sound & np.isfinite(self._vector("fixed", self.fixed, 0.0, data, some))
        sound = sound & ~np.isinf(self._vector("start", self.start, 0.0, data, some))
        return np.asarray(sound.all(axis=1))

    def _require(self, holds: Array, data: Data, complaint: str) -> None:
        if not holds.all():
            raise ValueError(complaint.format(element_names(data)[np.argwhere(~holds)[0, 1]]))

    def _vector(self, argument: str, given: Values, default: float, data: Data, some: Any) -> Array:
        shapes = shapes_of(self.spec.parameters, data.sizes)
        fits = 1
        if some:
            given = {key: some(value, self.rank(key)) for key, value in given.items()}
            fits = max(map(len, given.values()), default=1)
        vector = np.full((fits, sum(map(math.prod, shapes.values())) + 1), default)
        vector[:, -1] = 0
        views = unflatten(vector, shapes) if given else {}
        for key in sorted(given, key=lambda key: "[" in key):
            name, value = key.partition("[")[0], given[key]
            target = views[name] if key == name else views[name][(slice(None), *element(data, key))]
            try:
                if not some and value.ndim >= target.ndim:
                    raise ValueError
                target[...] = value
            except ValueError:
                raise ValueError(
                    f"{argument}[{key!r}] should broadcast to {target.shape[1:]}, "
                    f"but has shape {value.shape[bool(some) :]}."
                ) from None
        return vector


@functools.lru_cache(maxsize=16)
def no_bounds(length: int) -> tuple[Array, Array]:
    upper = np.append(np.full(length - 1, np.inf), 0.0)
    return np.broadcast_to(-upper, (1, length)), np.broadcast_to(upper, (1, length))


def has_room(lower: Array, upper: Array) -> Array:
    return np.asarray((lower <= upper) & (lower < np.inf) & (upper > -np.inf))


def level_names(data: Data) -> dict[str, list[str]]:
    """By axis, the labels along it."""
    return {axis: list(map(str, data.levels[name])) for name, axis in data.spec.labels.items()}


def element(data: Data, key: str) -> tuple[int, ...]:
    """The subscripts in a key such as "W[0, 1]" or "Vm[treated]"."""
    match = re.fullmatch(r"([^\[]+)\[(.*)\]", key, re.DOTALL)
    axes, labels = data.spec.parameters[key.partition("[")[0]], level_names(data)
    written = match[2].split(",", max(len(axes) - 1, 0)) if match else []
    subscripts = []
    for axis, text in zip(axes, (each.strip().strip("'\"") for each in written), strict=False):
        if text in labels.get(axis, ()):
            subscripts.append(labels[axis].index(text))
        elif text.isdecimal() and int(text) < data.sizes[axis]:
            subscripts.append(int(text))
    if not axes or len(subscripts) != len(axes):
        ranges = [labels.get(axis) or f"0 to {data.sizes[axis] - 1}" for axis in axes]
        raise ValueError(f"{key!r} is not an element. The subscripts can be: {ranges or 'none'}.")
    return tuple(subscripts)


def element_names(data: Data, axes: dict[str, tuple[str, ...]] | None = None) -> list[str]:
    """A name for each element of the parameters, or of other arrays, in `pack` order."""
    labels, names = level_names(data), []
    for name, along in (data.spec.parameters if axes is None else axes).items():
        for place in np.ndindex(*(data.sizes[axis] for axis in along)):
            subscripts = [
                labels[a][at] if a in labels else str(at)
                for a, at in zip(along, place, strict=True)
            ]
            names.append(f"{name}[{', '.join(subscripts)}]" if along else name)
    return names
