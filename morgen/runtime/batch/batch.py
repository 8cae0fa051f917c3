"""The data and options of `fit_many`, cut into regressions."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import element_counts, evened, slices
from morgen.runtime.fitting.regression import Options, Regression, ticks_of
from morgen.runtime.inputs.arrays import numeric, require_known
from morgen.runtime.inputs.census import scan
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.limits import as_vector, places_of
from morgen.runtime.inputs.weights import per_entry, require_missing
from morgen.runtime.structure import Structure

BATCH_ELEMENTS = 200_000  # of data and Hessians, for the fits that are solved together
BAD_LIMITS = (
    "The bounds of this fit leave no room, a fixed value is outside them or is not finite, "
    "or the start is infinite."
)
BAD_DATA = (
    "The data of this fit hold NaN, infinity, a value that the cost cannot take, a negative weight "
    "or a sigma that is not positive, or have no rows left. "
    "For missing values, pass missing='omit'."
)


class Batch:
    """All fits. It makes a regression of any that are asked for."""

    def __init__(self, structure: Structure, data: Data, options: Options, missing: str) -> None:
        require_missing(missing)
        self.structure, self.data, self.missing = structure, data, missing
        is_limited = structure.check_data and "left" not in data.spec.kernels
        self.support = structure.likelihood.support if is_limited else None
        limits = [("start", options.start, np.nan), ("fixed", options.fixed, np.nan)]
        limits += [("bounds", side_of(options.bounds, at), (-np.inf, np.inf)[at]) for at in (0, 1)]
        self.limits = [
            ({k: numeric(f"{title}[{k!r}]", far if v is None else v) for k, v in each.items()}, far)
            for title, each, far in limits
        ]
        arrays = [item for each, _ in self.limits for item in each.items()]
        by_limits = [array.shape[: max(array.ndim - self.rank(key), 0)] for key, array in arrays]
        leading = [array.shape[: array.ndim - self.rank(key)] for key, array in data.arrays.items()]
        try:
            self.shape = np.broadcast_shapes(*leading, *by_limits)
        except ValueError:
            found = ", ".join(map(str, filter(None, leading + by_limits)))
            raise ValueError(f"The batch axes of the arguments do not agree: {found}.") from None
        self.size = math.prod(self.shape)
        if not self.size or not data.rows:
            raise ValueError(f"There is nothing to fit: {self.size} fits of {data.rows} rows.")
        # It has the right shapes, on one row that stands in for the data.
        row = copy.copy(data)
        row.arrays = {k: np.full((1, *map(data.sizes.get, data.axes[k])), 0.5) for k in data.arrays}
        row.rows = row.count = 1
        self.blank = Regression(structure, row)
        if structure.check_levels:
            structure.check_levels(data.levels)
        ticks = ticks_of(data, data.spec.parameters)
        for (title, *_), (each, _) in zip(limits, self.limits, strict=True):  # checks the shapes
            blanks = {k: np.zeros_like(self.some([0], v, self.rank(k))[0]) for k, v in each.items()}
            as_vector(title, blanks, self.blank.places, ticks)
        if not any(by_limits):
            Regression(structure, row, options)  # a fault that all fits share is an error

    def rank(self, key: Any) -> int:
        axes = self.data.axes
        return 1 + len(axes[key]) if key in axes else len(self.data.spec.parameters.get(key, ()))

    def shaped(self, array: Array) -> Any:
        """`array` with the batch axes in the place of its first."""
        return array.reshape(self.shape + array.shape[1:])[()]

    def some(self, fits: Any, array: Any, rank: int) -> Any:
        """The part of `array` that belongs to `fits`, behind one axis for them."""
        array = array.reshape((1,) * (rank - array.ndim) + array.shape)
        lead, rest = array.shape[: array.ndim - rank], array.shape[array.ndim - rank :]
        if math.prod(lead) == 1:
            return array[(0,) * len(lead)][None]
        at, whole = np.unravel_index(fits, self.shape), np.broadcast_to(array, self.shape + rest)
        return whole[at] if len(fits) > 1 else whole[tuple(i[0] for i in at)][None]

    def vectors(self, fits: Array, given: Values, default: float) -> Array:
        """As `as_vector`, for each of `fits` or for all alike."""
        places, ticks = self.blank.places, ticks_of(self.data, self.data.spec.parameters)
        given = {key: self.some(fits, array, self.rank(key)) for key, array in given.items()}
        vectors = np.full((max([1, *map(len, given.values())]), self.blank.start.size), default)
        for key, place in places_of(given, places, ticks):
            vectors[:, place] = given[key]
        return vectors

    def regression(self, fits: Array) -> tuple[Any, Array]:
        """That of those of `fits` that can be fitted, if any can; and why the others cannot."""
        data = copy.copy(self.data)
        data.arrays = {key: self.some(fits, a, self.rank(key)) for key, a in data.arrays.items()}
        data.axes, data.lead, data.fits = dict(data.axes), 1, len(fits)
        census = scan(data, self.missing, self.support)
        start, fixed, lower, upper = (self.vectors(fits, *each) for each in self.limits)
        is_finite = np.isfinite(self.vectors(fits, self.limits[1][0], 0.0)) & ~np.isinf(start)
        has_room = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        wrong = ~(is_finite & has_room) | (fixed < lower) | (fixed > upper)
        unusable = np.where(census.faulty | (census.counted == 0), BAD_DATA, np.array("", object))
        faults = np.broadcast_to(np.where(wrong.any(axis=1), BAD_LIMITS, unusable), fits.shape)
        if not (usable := faults == "").all():
            return self.regression(fits[usable])[0] if usable.any() else None, faults
        found = Regression(self.structure, data)
        found.lower, found.upper = (np.where(np.isnan(fixed), at, fixed) for at in (lower, upper))
        found.start = np.where(found.lower == found.upper, found.lower, start.clip(lower, upper))
        found.bounded, data.count = any(each for each, _ in self.limits[1:]), found.count.max()
        return found, faults

    def blocks(self, together: bool) -> Iterator[Array]:
        """The fits, in groups small enough to solve at once."""
        data, size = self.data, self.blank.start.size
        own = {key for key, array in data.arrays.items() if array.ndim > self.rank(key)}
        axes = [data.axes[key] for key in own | {*data.spec.outputs}]
        each = data.rows * sum(element_counts(axes, data.sizes))
        step = BATCH_ELEMENTS // (each + min(size, 30) * size) if together else 1
        step = evened(self.size, max(step, 1)) if step < self.size else step
        return (np.arange(*part.indices(self.size)) for part in slices(self.size, step))


def side_of(bounds: Values, at: int) -> Values:
    if odd := [k for k, pair in bounds.items() if not (np.iterable(pair) and len([*pair]) == 2)]:
        raise ValueError(f"bounds[{odd[0]!r}] must be a pair (lower, upper).")
    return {key: [*pair][at] for key, pair in bounds.items()}


def batched_per_entry(kind: str, given: Any, outputs: Any, name: str, shape: Any) -> Array:
    """As `per_entry`. Behind batch axes, an axis may have length 1 if nothing varies along it."""
    if isinstance(given, Mapping):
        require_known(kind, given, outputs)
        given = given.get(name)
    array = numeric(kind, 1.0 if given is None else given)
    pairs = zip(array.shape[::-1], shape[::-1], strict=False)
    if array.ndim > len(shape) and all(own in (1, whole) for own, whole in pairs):
        return np.broadcast_to(array, array.shape[: -len(shape)] + shape)
    return per_entry(kind, array, outputs, name, shape)


def single(regression: Regression, at: int = 0) -> Regression:
    """That of one fit, with data as the functions of a single fit take them."""
    regression = copy.copy(regression)
    regression.data = regression.data.changed(lambda array: array[at % len(array)])
    regression.data.lead = 0
    return regression
