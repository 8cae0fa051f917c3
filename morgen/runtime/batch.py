"""The data and options of `fit_many`, cut into tasks."""

import copy
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from morgen.runtime.blocks import add_each, rows_per_block, slices
from morgen.runtime.checks import numeric, require_sizes
from morgen.runtime.data import Data
from morgen.runtime.options import Options
from morgen.runtime.plan import Plan
from morgen.runtime.source import Source, unrepeated, with_arrays
from morgen.runtime.spec import Array
from morgen.runtime.task import Task
from morgen.runtime.weights import attach_weights, check_missing, fill_holes

BATCH_ELEMENTS = 200_000  # of data and Hessians, for the fits that are solved together


class Batch:
    """The data and options of all fits. It makes a task of any that are asked for."""

    def __init__(
        self, plan: Plan, data: Data, options: Options, weights: Any, sigma: Any, missing: str
    ) -> None:
        check_missing(missing)
        require_sizes(data.sizes, [axis for axes in data.spec.parameters.values() for axis in axes])
        if weights is not None or sigma is not None:
            weights, sigma = widened("weights", weights, data), widened("sigma", sigma, data)
            attach_weights(data, weights, sigma, batched=True)
        self.plan, self.data, self.options, self.omit = plan, data, options, missing == "omit"
        leading = [array.shape[: array.ndim - self.rank(key)] for key, array in data.arrays.items()]
        try:
            self.shape = np.broadcast_shapes(*leading, *options.batch_shapes())
        except ValueError:
            found = ", ".join(map(str, filter(None, (*leading, *options.batch_shapes()))))
            raise ValueError(f"The batch axes of the arguments do not agree: {found}.") from None
        self.size = math.prod(self.shape)
        if not self.size or not data.rows:
            raise ValueError(f"There is nothing to fit: {self.size} fits of {data.rows} rows.")
        if not any(options.batch_shapes()):
            options.limits(data)  # a fault that all fits share is an error, as in `fit`

    def rank(self, key: str) -> int:
        return 1 + len(self.data.axes[key])

    def shaped(self, array: Array) -> Any:
        """`array` with the batch axes in the place of its first."""
        return array.reshape(self.shape + array.shape[1:])[()]

    def some(self, fits: Any, array: Any, rank: int) -> Array:
        """The part of `array` that belongs to `fits`, behind one axis for them."""
        array = array.reshape((1,) * (rank - array.ndim) + array.shape)
        lead, rest = array.shape[: array.ndim - rank], array.shape[array.ndim - rank :]
        if math.prod(lead) == 1:
            return np.asarray(array[(0,) * len(lead)][None])
        at = np.unravel_index(fits, self.shape)
        whole = np.broadcast_to(array, self.shape + rest)
        return np.asarray(whole[at] if len(fits) > 1 else whole[tuple(i[0] for i in at)][None])

    def has_sound_limits(self, fits: Array) -> Array:
        sound = self.options.sound(self.data, functools.partial(self.some, fits))
        return np.broadcast_to(sound, fits.shape)

    def task(self, fits: Array) -> tuple[Task | None, Array]:
        """The task of those of `fits` whose data are usable, and which they are."""
        data = copy.copy(self.data)
        data.arrays = {k: self.some(fits, array, self.rank(k)) for k, array in data.arrays.items()}
        data.axes, data.scanned = dict(data.axes), True
        census = functools.partial(take_census, self.omit, self.plan.loss == "poisson")
        step = max(1, rows_per_block(data.spec, data.sizes))
        faults, holes, count = Source(data, 1, len(fits)).fold(census, add_each, step)
        usable = np.broadcast_to((faults == 0) & (count > 0), fits.shape)
        if not usable.all():
            return (self.task(fits[usable])[0] if usable.any() else None), usable
        data.holes, data.count = bool(holes), float(count.max())
        if data.holes and not data.weighted:
            attach_unit_weights(data)
        limits = self.options.limits(data, functools.partial(self.some, fits))
        return Task(self.plan, Source(data, 1, len(fits)), limits, count * 1.0), usable

    def blank(self) -> Task:
        """A task of the right shapes, on one row that stands in for the data."""
        data = copy.copy(self.data)
        data.rows = data.count = 1
        data.arrays = {
            key: np.full((1, 1, *(data.sizes[axis] for axis in data.axes[key])), 0.5)
            for key in data.arrays
        }
        free = self.plan._replace(start={}, bounds={}, fixed={})
        limits = Options(data.spec, free, None, None, None).limits(data)
        return Task(self.plan, Source(data, 1), limits, np.ones(1))

    def blocks(self, together: bool) -> Iterator[Array]:
        """The fits, in groups small enough to solve at once."""
        data, spec = self.data, self.data.spec
        sizes = {
            name: math.prod(data.sizes[axis] for axis in axes)
            for name, axes in (data.axes | spec.parameters).items()
        }
        parameters = sum(sizes[name] for name in spec.parameters)
        own = [key for key, array in data.arrays.items() if array.ndim > self.rank(key)]
        each = data.rows * sum(sizes[key] for key in {*own, *spec.outputs})
        step = BATCH_ELEMENTS // (each + min(parameters, 30) * parameters) if together else 1
        if step < self.size:  # an even number of equal blocks keeps the threads equally busy
            step = math.ceil(self.size / (2 * math.ceil(self.size / (2 * max(step, 1)))))
        return (np.arange(*part.indices(self.size)) for part in slices(self.size, step))


def widened(kind: str, given: Any, data: Data, output: str = "") -> Any:
    """Weights or sigma, which behind batch axes may have length 1 where they do not vary."""
    if isinstance(given, Mapping):
        return {y: widened(kind, each, data, y) for y, each in given.items()}
    if given is None:
        return None
    outputs, array = data.spec.outputs, numeric(kind, given)
    axes = outputs.get(output, max(outputs.values(), key=len))
    shape = (data.rows, *(data.sizes[axis] for axis in axes))
    pairs = zip(array.shape[::-1], shape[::-1], strict=False)
    if array.ndim > len(shape) and all(own in (1, whole) for own, whole in pairs):
        return np.broadcast_to(array, array.shape[: -len(shape)] + shape)
    return array


def attach_unit_weights(data: Data) -> None:
    for y, axes in data.spec.outputs.items():
        for key in (f"weights.{y}", f"sigma.{y}"):
            data.arrays[key], data.axes[key] = np.broadcast_to(1.0, data.arrays[y].shape), axes
    data.weighted = True


def take_census(omit: bool, counts: bool, data: Data, rows: slice) -> list[Any]:
    """By fit, the values that can never be right; any holes at all; by fit, the rows that count."""
    faults: Any = np.zeros(1, int)
    holes = False
    block = {key: array[:, rows] for key, array in data.arrays.items()}
    for key, array in block.items():
        array = unrepeated(array)
        wrong = np.isinf(array) if omit else ~np.isfinite(array)
        holes |= omit and bool(np.isnan(array).any())
        if key.startswith("sigma."):
            wrong |= array <= 0
        elif key.startswith("weights.") or (counts and key in data.spec.outputs):
            wrong |= array < 0
            holes |= "." in key and not array.all()
        faults = faults + wrong.reshape(len(wrong), -1).any(axis=1) if wrong.any() else faults
    if not holes:
        return [faults, 0, np.array([len(range(data.rows)[rows])])]
    for y in data.spec.outputs:
        for kind in ("weights", "sigma"):
            block.setdefault(f"{kind}.{y}", np.ones(block[y].shape))
    return [faults, 1, fill_holes(data.spec, block, lead=1)[1].sum(axis=1)]


def single(task: Task) -> Task:
    """The task of one fit, with data as the functions of a single fit take them."""
    data = with_arrays(task.source.data, lambda array: array[0], task.source.data.rows)
    task = copy.copy(task)
    task.source = Source(data)
    return task
