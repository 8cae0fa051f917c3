"""The data and options of `fit_many`, cut into regressions."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import element_counts, slices
from morgen.runtime.fitting.regression import Options, Regression, ticks_of
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.census import scan
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.limits import as_vector, limit_faults, sides, with_fixed
from morgen.runtime.inputs.weights import per_entry, require_missing
from morgen.runtime.structure import Structure

BATCH_ELEMENTS = 200_000  # of data and Hessians, for the fits that are solved together
BAD_LIMITS = "The bounds of this fit leave no room, a fixed value is outside them or is not finite, or the start is infinite."
BAD_DATA = (
    "The data of this fit hold NaN, infinity, a negative weight or a sigma that is not positive, "
    "or have no rows left. For missing values, pass missing='omit'."
)


class Batch:
    """All fits. It makes a regression of any that are asked for."""

    def __init__(
        self,
        structure: Structure,
        data: Data,
        options: Options,
        weights: Any,
        sigma: Any,
        missing: str,
    ):
        require_missing(missing)
        if weights is not None or sigma is not None:
            data.attach_weights(weights, sigma, batched_per_entry)
        self.structure, self.data, self.missing = structure, data, missing
        named = zip(
            ("start", "fixed", "bounds", "bounds"),
            (options.start, options.fixed, *sides(options.bounds)),
            strict=True,
        )
        self.limits = [
            (title, {k: numeric(f"{title}[{k!r}]", v) for k, v in given.items()})
            for title, given in named
        ]
        by_limits = [
            v.shape[: max(v.ndim - self.rank(k), 0)]
            for _, each in self.limits
            for k, v in each.items()
        ]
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
        if not any(by_limits):
            Regression(structure, row, options)  # a fault that all fits share is an error

    def rank(self, key: Any) -> int:
        return (
            1 + len(self.data.axes[key])
            if key in self.data.axes
            else len(self.data.spec.parameters.get(key, ()))
        )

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

    def regression(self, fits: Array) -> tuple[Any, Array]:
        """That of those of `fits` that can be fitted, if any can; and why the others cannot."""
        data, ticks = copy.copy(self.data), ticks_of(self.data, self.data.spec.parameters)
        data.arrays = {key: self.some(fits, a, self.rank(key)) for key, a in data.arrays.items()}
        data.axes, data.lead, data.fits = dict(data.axes), 1, len(fits)
        census = scan(data, self.missing, self.structure.kind == "poisson")

        def vector(at: int, default: float) -> Array:
            title, given = (
                self.limits[at][0],
                {k: self.some(fits, v, self.rank(k)) for k, v in self.limits[at][1].items()},
            )
            return as_vector(
                title,
                given,
                default,
                self.blank.places,
                ticks,
                (max(map(len, given.values()), default=1),),
            )

        start, fixed, lower, upper = map(vector, range(4), (np.nan, np.nan, -np.inf, np.inf))
        wrong = (
            sum(limit_faults(lower, upper, fixed).values())
            + np.isinf(start)
            + ~np.isfinite(vector(1, 0.0))
        )
        unusable = np.where(census.faulty | (census.counted == 0), BAD_DATA, np.array("", object))
        faults = np.broadcast_to(np.where(wrong.any(axis=1), BAD_LIMITS, unusable), fits.shape)
        if not (usable := faults == "").all():
            return self.regression(fits[usable])[0] if usable.any() else None, faults
        regression = Regression(self.structure, data)
        regression.start, regression.lower, regression.upper = with_fixed(
            start, lower, upper, fixed
        )
        regression.bounded, data.count = (
            any(given for _, given in self.limits[1:]),
            regression.count.max(),
        )
        return regression, faults

    def blocks(self, together: bool) -> Iterator[Array]:
        """The fits, in groups small enough to solve at once."""
        data, size = self.data, self.blank.start.size
        own = {key for key, array in data.arrays.items() if array.ndim > self.rank(key)}
        each = data.rows * sum(
            element_counts(map(data.axes.__getitem__, own | {*data.spec.outputs}), data.sizes)
        )
        step = BATCH_ELEMENTS // (each + min(size, 30) * size) if together else 1
        if step < self.size:  # an even number of equal blocks keeps the threads equally busy
            step = math.ceil(self.size / (2 * math.ceil(self.size / (2 * max(step, 1)))))
        return (np.arange(*part.indices(self.size)) for part in slices(self.size, step))


def batched_per_entry(kind: str, given: Any, outputs: Any, name: str, shape: Any) -> Array:
    """As `per_entry`. Behind batch axes, an axis may have length 1 if nothing varies along it."""
    array = given.get(name) if isinstance(given, Mapping) else given
    pairs = zip(np.shape(array)[::-1], shape[::-1], strict=False)
    if np.ndim(array) > len(shape) and all(own in (1, whole) for own, whole in pairs):
        return np.broadcast_to(numeric(kind, array), np.shape(array)[: -len(shape)] + shape)
    return per_entry(kind, given, outputs, name, shape)


def single(regression: Regression) -> Regression:
    """That of one fit, with data as the functions of a single fit take them."""
    regression = copy.copy(regression)
    regression.data = regression.data.changed(lambda array: array[0])
    regression.data.lead = 0
    return regression
