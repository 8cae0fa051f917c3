"""The rows that a call works on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import fold, rows_per_block, slices, threads_pay
from morgen.runtime.checks import (
    Shapes,
    all_finite,
    first_place,
    numeric,
    read_constants,
    require_known,
    require_sizes,
)
from morgen.runtime.labels import Levels, encode_labels
from morgen.runtime.spec import Array, Spec, Values


class Data:
    """Arrays whose shapes agree, still in the caller's memory and type.

    `given` are the inputs, then perhaps the outputs. `params` are whichever are known.
    With `batched`, axes in front of an array's declared ones are left for the caller.
    With `coded`, columns of labels already hold positions among the `levels`.
    """

    def __init__(
        self,
        spec: Spec,
        given: Sequence[Any],
        params: Values,
        constants: Any,
        levels: Any,
        batched: bool = False,
        coded: bool = False,
    ) -> None:
        self.spec = spec
        self.axes = spec.inputs | spec.outputs
        named = dict(zip(self.axes, given, strict=False))
        self.levels: Levels = {}
        shapes = Shapes(spec)
        if levels and not spec.labels:
            require_known("levels", levels, spec.labels)
        if spec.labels:
            codes, self.levels = ({}, levels) if coded else encode_labels(spec, named, levels)
            named |= codes
            for name, axis in spec.labels.items():
                source = f"the labels in {name} (pass `levels` if some are absent)"
                shapes.add(source, (len(self.levels[name]),), (axis,))
        self.arrays = {name: numeric(name, array) for name, array in named.items()}
        self.constants: Values = {}
        if constants and not spec.constants:
            require_known("constants", constants, spec.constants)
        if spec.constants:
            self.constants = read_constants(spec, constants)
            for name, value in self.constants.items():
                shapes.add(name, value.shape, spec.constants[name])
        # Flat arrays and outputs are the likeliest to be the right way round, so they come first.
        backwards = reversed(self.arrays)
        for name in sorted(backwards, key=lambda name: bool(self.axes[name])):
            shape, axes = self.arrays[name].shape, ("#points", *self.axes[name])
            shapes.add(name, shape[-len(axes) :] if batched else shape, axes)
        for name, value in params.items():
            shapes.add(name, value.shape, spec.parameters[name])
        self.sizes = shapes.complete()
        self.rows = self.sizes.pop("#points", 1)
        self.count: float = self.rows  # P: the rows that remain
        self.weighted = False  # whether `arrays` holds weights and sigmas too
        self.known_sigma: list[str] = []  # the outputs for which the caller gave one
        self.holes = False  # whether some entries are missing or have no weight
        self.scanned = False  # whether the values have been checked

    def shared(self, kernel: str) -> Values:
        """What a kernel takes besides parameters and rows."""
        values = self.constants | {"#P": np.float64(self.count)}
        for key in self.spec.kernels[kernel].keys:
            if key.startswith("#") and key not in ("#P", "#points"):
                require_sizes(self.sizes, [key[1:]])
                values[key] = self.sizes[key[1:]]
        return values

    def blocks(self) -> Sequence[slice]:
        step = rows_per_block(self.spec, self.sizes)
        if self.spec.costly and self.rows > step:
            count = 2 * -(-self.rows // (2 * step))  # so that two threads finish together
            step = -(-self.rows // count)
        return slices(self.rows, step)

    def fold(self, work: Callable[[slice], Any], combine: Callable[[Any, Any], Any]) -> Any:
        threaded = threads_pay(self.spec, self.sizes, self.rows)
        return fold(self.spec, work, combine, self.blocks(), threaded)

    def block(self, rows: slice, unchecked: Sequence[str] = ()) -> Values:
        """Some rows of each array, in float64."""
        block = {name: array[rows].astype(float, copy=False) for name, array in self.arrays.items()}
        if not self.scanned:
            for name, array in block.items():
                if name not in unchecked and not all_finite(array):
                    raise not_finite(name, array, ~np.isfinite(array), rows.start)
        return block


def not_finite(name: str, array: Array, wrong: Array, offset: int) -> ValueError:
    words, row = first_place(name, array, wrong, offset)
    remedy = " A fit or cost leaves out what is missing if you pass missing='omit'."
    return ValueError(
        f"Data must be finite, but in row {row}, {words}." + remedy * ("nan" in words)
    )


def kernel_rows(spec: Spec, block: Values, count: int) -> Values:
    """A block as kernels take it."""
    return block | {name: block[name].astype(np.intp) for name in spec.labels} | {"#points": count}
