"""The rows that a call works on."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import fold, rows_per_block, threads_pay
from morgen.runtime.inputs.arrays import all_finite, first_entry, numeric, require_known
from morgen.runtime.inputs.shapes import Lengths, shape_of
from morgen.runtime.inputs.weights import fill_holes, per_entry
from morgen.runtime.spec import ROWS, Key, Spec

SMALL_DATA = 1_000_000  # elements, up to which data are copied and what follows from them is kept


class Data:
    """Arrays whose shapes agree, still in the caller's memory and type.

    `given` are the inputs, then perhaps the outputs. `params` are whichever are known.
    With `batched`, axes in front of an array's declared ones are left for the caller.
    """

    is_local = True  # a subclass may keep the rows on other machines
    first_row = 0  # among all, if these are a chunk of them
    lead, fits = 0, 1  # with `lead` = 1, each array has a first axis for so many fits
    weighted = False  # whether `arrays` holds weights and sigma too
    known_sigma: Sequence[str] = ()  # the outputs for which the caller gave one
    holes = False  # whether some entries are missing or have no weight
    scanned = False  # whether the values have been checked

    def __init__(
        self, spec: Spec, given: Any, params: Values, constants: Any, levels: Any, batched: Any = 0
    ) -> None:
        self.spec, lengths = spec, Lengths(spec)
        self.axes: Values = spec.inputs | spec.outputs
        named = dict(zip(self.axes, given, strict=False))
        self.levels: Values = {}
        self.constants = spec.read_constants(constants or {}) if spec.constants else {}
        self.stated = [*(constants or ())]  # the constants that the call gave
        self.by_output = self.constants.pop("by output", {})  # those that differ between outputs
        if spec.labels:
            codes, self.levels = spec.read_labels(spec, named, levels or {})
            named |= codes
        if levels or constants:
            require_known("levels", levels or {}, spec.labels)
            require_known("constants", constants or {}, spec.constants)
        self.arrays: Values = {name: numeric(name, array) for name, array in named.items()}
        for name, axis in spec.labels.items():
            source = f"the labels in {name} (pass `levels` if some are absent)"
            lengths.add(source, (len(self.levels[name]),), (axis,))
        for name, value in self.constants.items():
            lengths.add(name, value.shape, spec.constants[name])
        # Flat arrays and outputs are the likeliest to be the right way round, so they come first.
        outputs_first = reversed(self.arrays)
        for name in sorted(outputs_first, key=lambda name: bool(self.axes[name])):
            shape, axes = self.arrays[name].shape, (ROWS, *self.axes[name])
            lengths.add(name, shape[-len(axes) :] if batched else shape, axes)
        for name, value in params.items():
            lengths.add(name, value.shape, spec.parameters[name])
        self.sizes = lengths.complete()
        if spec.locate_labels:
            self.sizes |= spec.locate_labels(self.levels)
        self.rows = self.sizes.pop(ROWS, 1)
        self.count: Any = self.rows  # P: the rows that remain

    def attach_weights(self, weights: Any, sigma: Any, read: Any = per_entry) -> None:
        """Add both to the arrays. `read` brings one to the shape of an output."""
        spec = self.spec
        if sigma is not None and not spec.takes_sigma:
            raise ValueError("sigma needs a cost of the residual hat(y) - y alone. Use weights.")
        for y, axes in spec.outputs.items():
            shape = (self.rows, *shape_of(axes, self.sizes))
            for key, given in ((Key("weights", y), weights), (Key("sigma", y), sigma)):
                array, self.axes[key] = read(key.role, given, spec.outputs, y, shape), axes
                self.arrays[key] = array[None] if self.lead else array
        if weights is not None and spec.by_row:
            arrays = [(self.arrays[Key("weights", y)], len(a)) for y, a in spec.outputs.items()]
            spec.by_row(*arrays)
        by_output = sigma if isinstance(sigma, Mapping) else dict.fromkeys(spec.outputs, sigma)
        self.known_sigma = [y for y in spec.outputs if by_output.get(y) is not None]
        self.weighted = True

    def shared(self, *kernels: Any) -> Values:
        """What kernels take besides parameters and rows."""
        keys = [key for each in kernels for key in each.lengths if key.name != ROWS]
        lengths = zip(keys, shape_of([axis for _, axis in keys], self.sizes), strict=True)
        return self.constants | dict(lengths) | {Key("count"): np.float64(self.count)}

    def fold(self, work: Any, combine: Any, step: int = 0, threaded: bool = False) -> Any:
        """Combine `work(self, rows)` over blocks of `step` rows; by default, as suits a kernel."""
        if not step:
            step = rows_per_block(self.spec, self.sizes, self.rows)
            threaded = threads_pay(self.spec, self.sizes, self.rows)
        starts = range(0, self.rows or 1, step)
        spec = self.spec
        return fold(lambda at: work(self, slice(at, at + step)), combine, starts, spec, threaded)

    def block(self, rows: slice, unchecked: Sequence[str] = (), counted: bool = False) -> Values:
        """Some rows as kernels take them; with `counted`, only those that have any weight."""
        block = {key: array[rows].astype(float, copy=False) for key, array in self.arrays.items()}
        for key, array in () if self.scanned else block.items():
            if key not in unchecked and not all_finite(array):
                raise ValueError(complaint(key, array, ~np.isfinite(array), rows.start))
        count = len(range(self.rows)[rows])
        if counted and self.holes:
            block, kept = self.filled(block)
            block, count = {key: array[kept] for key, array in block.items()}, int(kept.sum())
        labels = {name: block[name].astype(np.intp) for name in self.spec.labels}
        return block | labels | {Key("length", ROWS): count}

    def filled(self, block: Values, axis: int = 0) -> tuple[Values, Array]:
        keys = [(y, Key("weights", y), Key("sigma", y)) for y in self.spec.outputs]
        return fill_holes(block, block if self.spec.by_row else self.spec.inputs, keys, axis)

    def changed(self, change: Callable[[Array], Array]) -> "Data":
        """A copy with `change` applied to each array."""
        other = copy.copy(self)
        other.arrays, other.axes = {k: change(a) for k, a in self.arrays.items()}, dict(self.axes)
        return other

    def weighted_copy(self) -> "Data":
        """A copy that has weights and sigma, which may be replaced in it."""
        other = self.changed(lambda array: array)
        if not other.weighted:
            other.attach_weights(None, None)
        return other

    def pick(self, rows: Array) -> "Data":
        """Some of the rows, in memory."""
        other = self.changed(lambda array: array[(slice(None),) * self.lead + (rows,)])
        other.rows, other.count = len(rows), self.count * len(rows) / self.rows
        return other

    def own_if_small(self) -> bool:
        """Copy small data, so that the caller may reuse its arrays before asking for errors."""
        if not self.is_local or sum(unrepeated(a).size for a in self.arrays.values()) > SMALL_DATA:
            return False
        for key, array in self.arrays.items():
            kept = unrepeated(array).copy()
            self.arrays[key] = np.broadcast_to(kept, array.shape) if 0 in array.strides else kept
        return True


def unrepeated(array: Array) -> Array:
    """A view with length 1 along the axes over which `array` is only broadcast."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def complaint(key: Any, array: Array, wrong: Array, first_row: int) -> str:
    """Words for the first value that can never be right."""
    name = key if isinstance(key, str) else f"{key.role}[{key.name!r}]"
    words, value = first_entry(name, array, wrong, first_row), array[wrong][0]
    if np.isfinite(value):
        rules = {"weights": "weights must not be negative", "sigma": "sigma must be positive"}
        return f"{words}, but {rules[key.role]}."
    remedy = " A fit or cost leaves out what is missing if you pass missing='omit'."
    row = first_row + np.argwhere(wrong)[0, 0]
    return f"Data must be finite, but in row {row}, {words}." + remedy * bool(np.isnan(value))
