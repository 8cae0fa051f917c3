"""A whole call of `fit`, or one batch of `fit_many`: its rows, its start and its bounds."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import is_finite_float, numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.limits import as_vector, merged, read_limits
from morgen.runtime.inputs.shapes import shapes_of
from morgen.runtime.inputs.vectors import size_of_all, unflatten
from morgen.runtime.spec import Key, Spec
from morgen.runtime.structure import Structure


class Options:
    """The start, bounds and fixed values of a call, over the declared ones."""

    def __init__(self, spec: Spec, structure: Structure, start: Any, bounds: Any, fixed: Any):
        self.start, self.bounds, self.fixed = structure.start, structure.bounds, structure.fixed
        for name, given in ("start", start), ("bounds", bounds), ("fixed", fixed):
            if type(given) is dict and given.keys() == spec.parameters.keys():
                setattr(self, name, {key: v for key, v in given.items() if v is not None})
            elif given is not None:
                setattr(self, name, merged(name, getattr(self, name), given, spec.parameters))
        self.asked, self.shaped = start, {}  # stand-ins for the arrays whose shapes they give
        for argument, given in (("fixed", self.fixed), ("start", self.start)):
            for key in filter(spec.parameters.get, given):
                value, rank = numeric(f"{argument}[{key!r}]", given[key]), len(spec.parameters[key])
                if value.ndim >= rank and (argument == "start" or 1 not in value.shape):
                    self.shaped[key] = value[(0,) * (value.ndim - rank)]


def ticks_of(data: Data, axes: Any) -> Values:
    """For each axis of each array, the labels along it or the range of its positions."""
    labels = {axis: data.levels[name] for name, axis in data.spec.labels.items()}
    return {name: [labels.get(a) or range(data.sizes[a]) for a in axes[name]] for name in axes}


@functools.lru_cache(maxsize=16)
def pack_order(*shapes: Any) -> tuple[Values, Array, Array]:
    """Each parameter's places in the vector, and the bounds that leave them all free."""
    upper = np.full((1, size_of_all(dict(shapes))), np.inf)
    return unflatten(np.arange(upper.size), dict(shapes)), -upper, upper


class Regression:
    """Vectors are in `pack` order, for each fit or for all. A start is NaN where none was given."""

    def __init__(self, structure: Structure, data: Data, options: Options | None = None) -> None:
        self.structure, self.data = structure, data
        if options and structure.check_levels:
            structure.check_levels(data.levels)
        self.count = np.array(data.count, float, ndmin=1)
        self.shapes = shapes_of(data.spec.parameters, data.sizes)
        self.places, self.lower, self.upper = pack_order(*self.shapes.items())
        self.bounded = bool(options and (options.bounds or options.fixed))
        start = options.start if options else {}
        if options and self.bounded:
            limits = options.bounds, options.fixed, options.asked
            vectors = read_limits(start, *limits, self.places, ticks_of(data, data.spec.parameters))
            self.start, self.lower, self.upper = (each[None] for each in vectors)
        elif all(k in self.places and is_finite_float(value) for k, value in start.items()):
            self.start = np.full(self.lower.shape, np.nan)  # plain numbers need no more checks
            for name, value in start.items():
                self.start[0][self.places[name]] = value
        else:
            ticks = ticks_of(data, data.spec.parameters)
            self.start = as_vector("start", start, self.places, ticks)[None]
        self.twins: list[str] = []  # words for changes that a search found to keep the cost
        self.l1 = structure.l1 and structure.l1(self)

    def params(self, theta: Array) -> Values:
        return unflatten(theta, self.shapes)

    def evaluate(self, kernel: Any, theta: Array) -> Any:
        """The results of a batched kernel that takes no rows."""
        values = {name: value[None] for name, value in self.data.constants.items()}
        values |= {Key("length", axis): size for axis, size in self.data.sizes.items()}
        return kernel(values | self.params(theta))

    def joined(self, arrays: Any, lead: tuple[int, ...]) -> Array:
        """One array for each parameter, as vectors along a last axis."""
        pairs = zip(arrays, self.shapes.values(), strict=True)
        flat = [np.broadcast_to(array, lead + shape).reshape(*lead, -1) for array, shape in pairs]
        return np.concatenate(flat, axis=-1)
