"""One part of a regression, for a batch of fits, as a function from vectors to quadratic models."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.evaluation.blocks import (
    element_counts,
    fold,
    rows_per_block,
    slices,
    unthreaded_rows,
)
from morgen.runtime.fitting.progress import silence
from morgen.runtime.inputs.data import SMALL_DATA, Data
from morgen.runtime.linalg.box import one_sided, pivoting_step
from morgen.runtime.linalg.products import ones, products_in_pieces
from morgen.runtime.linearize.channels import Channels, Sums
from morgen.runtime.linearize.problem import LeastSquares
from morgen.runtime.linearize.rows import Block, mapped, read_block, taken
from morgen.runtime.spec import ROWS, Key

COLUMN_ELEMENTS = 120_000  # in the columns of one block, so that they stay in the cache
FEW_COLUMNS = 16  # up to which dense products beat the elimination of groups
LAYOUTS: dict[Any, Any] = {}  # kept, since working one out takes longer than a small fit


@dataclass(kw_only=True)
class Subproblem(LeastSquares):
    """Arrays here have a first axis for the fits, of length 1 where they are alike."""

    regression: Any
    layout: Any
    nonlinear: Array
    refinements: Any  # further looks at a fit that ended in doubt
    roots: bool = False  # whether models are in square-root form, which loses no digits
    values: Values  # the constants and lengths
    count: Array  # P
    l1: Any  # the factor of each abs(parameter) in g
    data: Any = None
    blocks: Any = None  # of the rows, if they are few enough to keep
    which: Any = None  # the fits that are still of interest
    step: int = 0  # the rows in a block
    threaded: bool = False
    any = staticmethod(np.count_nonzero)
    step_in_box = staticmethod(pivoting_step)

    def reading(self, data: Data) -> "Subproblem":
        """Take the rows of `data`, in blocks small enough for the cache if they are narrow."""
        layout, spec, self.data, self.blocks = self.layout, data.spec, data, None
        width = row_width(layout, self.loss or data.weighted)
        self.step = max(COLUMN_ELEMENTS // width, min(1024, 300_000 // width), 1)
        self.step = max(min(self.step, rows_per_block(spec, layout.sizes)), layout.least_rows)
        # With many columns, the products of a block take long enough for threads on any target.
        if data.rows * width > 2 * SMALL_DATA and data.fits == layout.least_rows == 1:
            is_wide = all(16 < each.width < 64 and not each.by_channel for each in layout.outputs)
            self.threaded = is_wide and (most := unthreaded_rows(spec, layout.sizes)) > 0
            if self.threaded:
                self.step = min(self.step // 256 * 256 or self.step, most)
        held = sum([array.size for array in data.arrays.values()]) if data.is_local else np.inf
        if count := len(layout.form.prepared):
            held += count * max(held, data.rows * max(element_counts(spec.temporaries, data.sizes)))
        if held <= 2 * SMALL_DATA:
            read = functools.partial(read_block, layout, self.values, self.which, data, keep=True)
            self.blocks = list(map(read, slices(data.rows, self.step)))
        return self

    def take(self, which: Array) -> "Subproblem":
        """Some of the fits. They may repeat, to try several starts."""
        names = "values", "count", "lower", "upper", "l1"
        other = replace(self, report=silence, **{n: taken(getattr(self, n), which) for n in names})
        if self.data.fits * self.layout.copies > 1:
            other.which = which if self.which is None else self.which[which]
            other.blocks = taken(self.blocks, which)
        return other

    def iterate(self, x: Array, settings: Any) -> Any:
        return self.regression.structure.iterate(self, x, settings)

    def retry(self, chosen: Array, solution: Solution, again: Any) -> Any:
        """`solution`; but for the `chosen` fits, what `again(problem, solution)` finds."""
        if (count := np.count_nonzero(chosen)) in (0, len(chosen)):
            return again(self, solution) if count else solution
        which, arrays = np.flatnonzero(chosen), [array.copy() for array in solution[:4]]
        found = again(self.take(which), Solution(*taken(arrays, which)))
        for array, new in zip(arrays, found[:4], strict=True):
            array[which] = new
        return Solution(*arrays)

    def whole(self) -> Any:
        """All rows as one block."""
        if self.blocks and len(self.blocks) == 1:
            return self.blocks[0]
        data = self.data if self.data.is_local else self.data.pick(np.arange(self.data.rows))
        return read_block(self.layout, self.values, self.which, data, slice(None), keep=True)

    def reduce(self, work: Any, combine: Any, x: Array, together: bool = False) -> Any:
        """Combine `work(jacobian)` over the blocks of rows, at the parameters `x`.

        It sees one output at a time, or with `together` a list of all.
        """
        work = work if together else functools.partial(each_output, work)
        layout, values = self.layout, self.values | self.layout.params(x)
        on_block = functools.partial(run_on_block, work, layout, values, len(x))
        threaded = self.threaded and not self.roots
        # Two roots take as long to merge as twice their width in rows, so a block needs as many.
        step = max(self.step, *(2 * each.width * self.roots for each in layout.outputs), 0)
        if self.blocks and (step == self.step or not self.blocks[1:]):
            return fold(on_block, combine, self.blocks, layout.spec, threaded)
        on_rows = functools.partial(read_and, on_block, layout, values, self.which)
        most = max(4_000_000 // len(x) // row_width(layout, True), layout.least_rows, 64)
        return self.data.fold(on_rows, combine, min(step, most), threaded)

    def sums(self, x: Array) -> Any:
        layout, structure = self.layout, self.regression.structure
        weigh = functools.partial(structure.weigh, layout, self.loss) if self.loss else layout.sums
        products = products_in_pieces if self.threaded and not self.roots else structure.products
        work = functools.partial(weigh, roots=self.roots, products=products)
        return self.reduce(work, functools.partial(merged_sums, layout, self.roots), x)

    def linearize(self, x: Array) -> Any:
        return self.penalized(self.layout.model(self.sums(x), self.roots), x)

    def penalized(self, model: Any, x: Array) -> Any:
        """With the penalty; and with infinite cost and no slope where anything is not finite."""
        if self.layout.part.penalty:
            model = self.layout.part.penalty(self, model, x)
        if self.l1 is not None:
            model = model._replace(cost=model.cost + self.count * (self.l1 * abs(x)).sum(axis=1))
        good = np.isfinite(model.cost + (model.diagonal + model.gradient).dot(ones(x.shape[1])))
        if np.count_nonzero(good) == len(good):
            return model
        model = model._replace(sums=None)
        cleaned = mapped(lambda array: self.where(good, array, np.zeros_like(array)), model)
        return cleaned._replace(cost=np.where(good, model.cost, np.inf))

    def dot(self, a: Array, b: Array) -> Any:
        return (a * b).dot(ones(a.shape[1]))  # several times faster than `sum`

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        if isinstance(yes, tuple):
            if (count := np.count_nonzero(condition)) in (0, len(condition)):
                return yes if count else no
            yes, no = ((x, model._replace(sums=None)) for x, model in (yes, no))
            return mapped(functools.partial(self.where, condition), yes, no)
        return np.where(np.reshape(condition, (-1, *(1,) * (np.ndim(yes) - 1))), yes, no)

    def constraints(self, x: Array, gradient: Array) -> tuple[Any, ...]:
        if self.l1 is None:
            return gradient, self.lower, self.upper
        return one_sided(x, gradient, self.l1 * self.count[:, None] / 2, self.lower, self.upper)

    def solve_linear(self, x: Array, model: Any, among: Any = True) -> tuple[Array, Any]:
        if among is True or among.all():
            return super().solve_linear(x, model)
        which, model = np.flatnonzero(among), model._replace(sums=None)
        found, reached = self.take(which).solve_linear(x[which], taken(model, which))
        spread = taken((found, reached._replace(sums=None)), np.maximum(among.cumsum() - 1, 0))
        return tuple(self.where(among, spread, (x, model)))


def row_width(layout: Channels, by_entry: Any) -> int:
    """The number of values that a row needs for its columns and residuals."""
    widths = ((y.width, math.prod(y.shape), y.by_channel or by_entry) for y in layout.outputs)
    return sum([(width + 1) * count if wide else width + count for width, count, wide in widths])


def each_output(work: Any, jacobians: Any) -> Any:
    return list(map(work, jacobians))


def run_on_block(work: Any, layout: Channels, values: Values, fits: int, block: Block) -> Any:
    """`work` on the outputs, for as many fits at a time as the cache holds."""
    step = max(1, COLUMN_ELEMENTS // (row_width(layout, False) * block.values[Key("length", ROWS)]))
    if fits <= step:
        return work(layout.jacobians(block, values, fits))
    shares = [(taken(values, s), len(range(fits)[s]), taken(block, s)) for s in slices(fits, step)]
    pieces = [run_on_block(work, layout, *share) for share in shares]
    return mapped(lambda *arrays: np.concatenate(arrays), *pieces)


def read_and(work: Any, layout: Any, values: Values, which: Any, data: Data, rows: slice) -> Any:
    return work(read_block(layout, values, which, data, rows))


def merged_sums(layout: Channels, roots: bool, left: list[Sums], right: list[Sums]) -> list[Sums]:
    add = layout.stacked_roots if roots else functools.partial(mapped, np.add)
    return [
        Sums._make([add(a.matrix, b.matrix), *map(np.add, a[1:4], b[1:4]), a.factors])
        for a, b in zip(left, right, strict=True)
    ]


def layout_for(regression: Any, part: Any, split: bool) -> tuple[Any, Array, Array]:
    """The layout with the fewest columns, and its linear and nonlinear parameters."""
    spec, sizes, linear = regression.data.spec, regression.data.sizes, regression.structure.linear

    def columns(form: Any) -> int:
        own = {column.parameter: column.own for each in form.outputs.values() for column in each}
        shapes = [np.delete(regression.shapes[p], [*own.get(p, ())]) for p in part.parameters]
        return int(sum(map(math.prod, shapes))) + FEW_COLUMNS * bool(form.labels)

    if not (found := LAYOUTS.get(key := (id(part), split, *sizes.items()))):
        form = min(part.linearizations, key=columns)
        regression.data.shared(form.columns)  # raises if nothing gives a length that it needs
        layout = form.layout(spec, part, form, sizes, split or bool(form.labels))
        found = layout, layout.mask(linear), layout.mask(spec.parameters.keys() - linear)
        if len(LAYOUTS) > 16:
            LAYOUTS.clear()
        LAYOUTS[key] = found
    return found


def subproblem(regression: Any, part: Any, split: bool = True) -> Subproblem:
    """With `split`, independent channels become separate fits."""
    data, structure = regression.data, regression.structure
    split |= bool(part.penalty and part.penalty.dense)
    layout, linear, nonlinear = layout_for(regression, part, split)
    values: Values = {Key("length", axis): size for axis, size in layout.sizes.items()}
    for name, value in data.constants.items():
        values[name] = layout.spread(value[None], data.spec.constants[name], data.fits)
    limits = regression.lower, regression.upper, regression.l1
    lower, upper, l1 = (None if each is None else layout.gather(each, data.fits) for each in limits)
    return Subproblem(
        regression=regression, layout=layout, values=values, linear=linear, nonlinear=nonlinear,
        lower=lower, upper=upper, bounded=regression.bounded or layout.padded or l1 is not None,
        loss=structure.loss, l1=l1, refinements=structure.refinements, report=silence,
        count=layout.spread(regression.count, (), data.fits),
    ).reading(data)  # fmt: skip


def holding(problem: Subproblem, held: Array, x: Array) -> Subproblem:
    """The problem with the `held` parameters fixed as in `x`. It reports no progress."""
    lower, upper = (np.where(held, x, each) for each in (problem.lower, problem.upper))
    return replace(problem, lower=lower, upper=upper, bounded=True, report=silence)
