"""The data and options of `fit_many`, cut into tasks."""

import copy
import functools
import math
from typing import Any

import numpy as np

from morgen.runtime.blocks import add_each, rows_per_block, slices
from morgen.runtime.data import Data
from morgen.runtime.options import Options
from morgen.runtime.plan import Plan
from morgen.runtime.source import Source, unrepeated, with_arrays
from morgen.runtime.spec import Array
from morgen.runtime.task import Task
from morgen.runtime.weights import fill_holes

BATCH_ELEMENTS = 160_000  # of data and Hessians, for the fits that are solved together


class Batch:
    """The data and options of all fits. It makes a task of any that are asked for."""

    def __init__(self, plan: Plan, data: Data, options: Options, missing: str) -> None:
        if missing not in ("raise", "omit"):
            raise ValueError(f"missing must be 'raise' or 'omit', not {missing!r}.")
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

    def rank(self, key: str) -> int:
        return 1 + len(self.data.axes[key])

    def some(self, fits: Array, array: Any, rank: int) -> Array:
        """The part of `array` that belongs to `fits`, behind one axis for them."""
        array = array.reshape((1,) * (rank - array.ndim) + array.shape)
        lead, rest = array.shape[: array.ndim - rank], array.shape[array.ndim - rank :]
        if math.prod(lead) == 1:
            return np.asarray(array[(0,) * len(lead)][None])
        at = np.unravel_index(fits, self.shape)
        whole = np.broadcast_to(array, self.shape + rest)
        return np.asarray(whole[at] if len(fits) > 1 else whole[tuple(i[0] for i in at)][None])

    def task(self, fits: Array) -> tuple[Task | None, Array]:
        """The task of those of `fits` whose data are usable, and which they are."""
        data = copy.copy(self.data)
        data.arrays = {k: self.some(fits, array, self.rank(k)) for k, array in data.arrays.items()}
        data.axes, data.scanned = dict(data.axes), True
        census = functools.partial(take_census, self.omit, self.plan.loss == "poisson")
        step = max(1, 4 * rows_per_block(data.spec, data.sizes))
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
        limits = self.options.limits(data, functools.partial(self.some, np.arange(1)))
        return Task(self.plan, Source(data, 1), limits, np.ones(1))

    def blocks(self, together: bool) -> list[range]:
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
        return [range(self.size)[part] for part in slices(self.size, max(step, 1))]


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
