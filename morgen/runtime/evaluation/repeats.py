"""Spare a call the checks of names and shapes, if an earlier call just like it passed them.

A small call spends most of its time here, so the loops are left to `map` where they can be.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.evaluation.blocks import rows_per_block
from morgen.runtime.inputs.arrays import all_finite, read_params
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import ROWS, Key, Spec

NUMPY_ONE = np.float64(1)  # a product with it is the fastest way from float to np.float64
SHAPE_AND_TYPE = operator.attrgetter("shape", "dtype")


class CheckedCall:
    """What is left to do for arguments of known names, types and shapes."""

    def __init__(self, data: Data, kernel: Any, params: Values) -> None:
        named, self.data = params | data.arrays, data
        data.arrays = {}  # they are the caller's, and must not be kept alive
        self.names_and_types = [*params, *map(type, named.values())]
        self.is_array = [type(value) is np.ndarray for value in named.values()]
        self.forms = [*map(SHAPE_AND_TYPE, itertools.compress(named.values(), self.is_array))]
        shared = data.shared(kernel) | {Key("length", ROWS): data.rows}
        self.shared, self.places = [*shared.values()], [*map([*named, *shared].index, kernel.keys)]
        self.casts: list[tuple[int, Any]] = []
        self.tests: list[tuple[int, Any]] = []
        for at, (name, value) in enumerate(named.items()):
            if type(value) is float and not kernel.compiled:  # it raises where NumPy's overflows
                self.casts.append((at, NUMPY_ONE.__mul__))
            elif self.is_array[at] and (value.dtype != float or not value.ndim):
                self.casts.append((at, lambda array: array.astype(float)[()]))
            if name not in kernel.exposes:
                self.tests.append((at, all_finite if np.ndim(value) else math.isfinite))
        step = rows_per_block(data.spec, data.sizes)
        self.run = kernel.quietly if 0 < data.rows <= step else None
        # Compiled sums need no blocks, unless the data must first be converted or tested.
        if kernel.compiled and all(at < len(params) for at, _ in self.casts + self.tests):
            self.run = self.run or kernel.in_parts(data, step)

    def results(self, params: Values, given: Sequence[Any]) -> Any:
        """Those of the kernel; or None, if the call has to take the long way after all."""
        if not self.run:
            return None
        arguments = [*params.values(), *given, *self.shared]
        for at, cast in self.casts:
            arguments[at] = cast(arguments[at])
        for at, is_finite in self.tests:
            if not is_finite(arguments[at]):
                return None
        return self.run(map(arguments.__getitem__, self.places))


RECENT_CALLS: dict[Any, list[CheckedCall]] = {}  # by kernel


def checked_call(spec: Spec, kernel: Any, params: Any, given: Sequence[Any]) -> CheckedCall | None:
    """There is one for floats and plain arrays. The first such call gets all the checks."""
    if type(params) is not dict or spec.labels:
        return None
    arguments, recent = [*params.values(), *given], RECENT_CALLS.get(kernel, ())
    names_and_types = [*params, *map(type, arguments)]
    for known in recent:
        if known.names_and_types == names_and_types:
            forms = [*map(SHAPE_AND_TYPE, itertools.compress(arguments, known.is_array))]
            if known.forms == forms:
                return known
    plain = float, np.float64, np.ndarray
    if any(type(a) not in plain or np.result_type(a).kind == "O" for a in arguments):
        return None
    data = Data(spec, given, read_params(spec.parameters, params), None, None)
    RECENT_CALLS[kernel] = [call := CheckedCall(data, kernel, params), *recent[:3]]
    return call
