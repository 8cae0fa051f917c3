"""One part of a problem, for a batch of fits, as a function from vectors to quadratic models."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.blocks import fold, row_widths, slices
from morgen.runtime.data import Data
from morgen.runtime.layout import layout_of
from morgen.runtime.plan import Part
from morgen.runtime.reader import Reader, some_fits
from morgen.runtime.source import SMALL_DATA, Source
from morgen.runtime.spec import Array, Values
from morgen.runtime.sums import Sums, merge_sums
from morgen.runtime.system import GramSystem, RootSystem, System
from morgen.runtime.task import Task


class Job:
    """Arrays here have a first axis for the fits, of length 1 where they are alike."""

    def __init__(self, task: Task, part: Part, split: bool) -> None:
        self.task = task
        spec, plan = task.spec, task.plan
        self.layout = layout = layout_of(spec, plan, part, task.sizes, split)
        self.penalty = spec.kernels.get(f"smooth_penalty{part.suffix}")
        self.values: Values = {f"#{axis}": size for axis, size in layout.sizes.items()}
        for name, value in task.source.data.constants.items():
            self.values[name] = layout.spread(value[None], spec.constants[name], task.fits)
        self.count = layout.spread(task.count, (), task.fits)
        self.lower: Any = None
        self.upper: Any = None
        self.kinks = None
        if task.bounded or layout.padded:
            self.lower, self.upper = self.gather(task.lower), self.gather(task.upper)
        if task.kinks is not None:
            self.kinks = self.gather(task.kinks)  # the weight of each abs(parameter) in g
        self._read(task.source, None)

    def _read(self, source: Source, which: Array | None) -> None:
        self.source = source
        self.reader = Reader(source, self.layout, self.task.plan.loss_function)
        self.reader.which = which
        self.blocks = None
        data = source.data
        held = sum([array.size for array in data.arrays.values()]) if source.is_local else np.inf
        if prepared := self.layout.part.prepared:
            held += len(prepared) * max(held, data.rows * max(row_widths(data.spec, data.sizes)))
        if held <= 2 * SMALL_DATA:
            steps = slices(data.rows, self.reader.step())
            self.blocks = [self.reader.block(self.values, data, rows, keep=True) for rows in steps]

    def gather(self, theta: Array) -> Array:
        """This part's vectors, out of vectors of all parameters."""
        if self.layout.copies > 1:
            theta = np.broadcast_to(theta, (self.task.fits, theta.shape[1]))
        return theta.take(self.layout.positions, axis=1).reshape(-1, self.layout.size)

    def scatter(self, x: Array, theta: Array) -> None:
        theta[:, self.layout.span] = x.reshape(len(theta), -1)

    def take(self, which: Array) -> "Job":
        """The job of some of the fits. They may repeat, to try several starts."""
        other = self.variant()
        mine = {name: getattr(self, name) for name in ("count", "lower", "upper", "kinks")}
        vars(other).update(some_fits(mine, which))
        other.values = some_fits(self.values, which)
        if self.task.fits * self.layout.copies > 1:
            other.reader.which = which if self.reader.which is None else self.reader.which[which]
            other.blocks = self.blocks and [some_fits(block, which) for block in self.blocks]
        return other

    def variant(self, **settings: Any) -> "Job":
        """A copy, with other settings of the reader."""
        other = copy.copy(self)
        other.reader = copy.copy(self.reader)
        vars(other.reader).update(settings)
        return other

    def on_rows(self, rows: Array) -> "Job":
        other = copy.copy(self)
        other._read(self.source.pick(rows), self.reader.which)
        other.count = self.count * len(rows) / self.source.data.rows
        return other

    def whole(self) -> Values:
        """All rows as one block, with the constants."""
        if self.blocks and len(self.blocks) == 1:
            return self.values | self.blocks[0]
        source = self.source
        source = source if source.is_local else source.pick(np.arange(source.data.rows))
        return self.values | self.reader.block(self.values, source.data, slice(None), keep=True)

    def reduce(self, work: Callable[[Values], Any], combine: Any, x: Array) -> Any:
        """Combine `work(values)` over the blocks, where the values include the parameters `x`."""
        values, reader = self.values | self.layout.params(x), self.reader
        if not self.blocks:
            on_rows = functools.partial(read_and, work, reader, values)
            step = min(reader.step(), max(4_000_000 // len(x) // reader.row_width, 64))
            return self.source.fold(on_rows, combine, step, reader.threaded)
        return fold(
            reader.spec, lambda block: work(values | block), combine, self.blocks, reader.threaded
        )

    def sums(self, x: Array) -> list[Sums]:
        if self.blocks and len(self.blocks) == 1:
            return self.reader.sums(self.values | self.blocks[0] | self.layout.params(x), len(x))
        work = functools.partial(self.reader.sums, fits=len(x))
        sums: list[Sums] = self.reduce(work, functools.partial(merge_sums, self.reader.root), x)
        return sums

    def linearise(self, x: Array) -> System:
        return self.system(x, self.sums(x))

    def system(self, x: Array, sums: list[Sums]) -> System:
        """The model at `x`: the sums over the rows, and the penalty."""
        system = (RootSystem if self.reader.root else GramSystem)(self.layout, sums)
        if self.penalty:
            self._penalise(system, x)
        if self.kinks is not None:
            system.cost = system.cost + self.count * (self.kinks * np.abs(x)).sum(axis=1)
        return system.checked()

    def _penalise(self, system: System, x: Array) -> None:
        layout, half = self.layout, self.count[:, None] / 2
        assert self.penalty
        value, *derivatives = self.penalty(self.values | layout.params(x))
        count = len(layout.places)
        system.cost = system.cost + self.count * value
        system.gradient = system.gradient + half * layout.vector(derivatives[:count], len(x))
        if not layout.part.dense_penalty:
            system.ridge = half * np.maximum(layout.vector(derivatives[count:], len(x)), 0)
            return
        curvature, blocks = np.zeros((len(x), layout.size, layout.size)), iter(derivatives[count:])
        for row in layout.places.values():
            for column in layout.places.values():
                curvature[:, row.reshape(row.shape + (1,) * column.ndim), column] = next(blocks)
        system.add_curvature(half[..., None] * curvature)

    def movable(self) -> Any:
        return True if self.lower is None else self.lower < self.upper

    def clip(self, x: Array) -> Array:
        return x if self.lower is None else np.clip(x, self.lower, self.upper)


def read_and(work: Any, reader: Reader, values: Values, data: Data, rows: slice) -> Any:
    return work(values | reader.block(values, data, rows))
