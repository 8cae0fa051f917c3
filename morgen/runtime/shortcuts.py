"""Spare a call the checks of names and shapes, if an earlier call just like it passed them.

A small call spends most of its time here, so the loops are left to `map` where they can be.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import all_finite, read_params
from morgen.runtime.data import Data
from morgen.runtime.spec import NUMPY_ONE, Kernel, Spec, Values

PLAIN_TYPES = {float, np.float64, np.ndarray}
SHAPE_AND_TYPE = operator.attrgetter("shape", "dtype")


class Shortcut:
    """What is left to do for arguments of known names, types and shapes."""

    def __init__(self, data: Data, kernel: str, params: Values) -> None:
        named = params | data.arrays
        data.arrays = {}  # they are the caller's, and must not be kept alive
        self.data, self.kernel = data, data.spec.kernels[kernel]
        self.names_and_types = [*params, *map(type, named.values())]
        self.is_array = [type(value) is np.ndarray for value in named.values()]
        self.forms = [*map(SHAPE_AND_TYPE, itertools.compress(named.values(), self.is_array))]
        self.is_one_block = data.rows > 0 and len(data.blocks()) == 1

        shared = data.shared(kernel) | {"#points": data.rows}
        self.shared = list(shared.values())
        self.places = [[*named, *shared].index(key) for key in self.kernel.keys]
        self.casts: list[tuple[int, Any]] = []
        self.tests: list[tuple[int, Any]] = []
        for at, (name, value) in enumerate(named.items()):
            if type(value) is float and not self.kernel.compiled:
                # Python's own floats raise where NumPy's overflow.
                self.casts.append((at, NUMPY_ONE.__mul__))
            elif self.is_array[at] and (value.dtype != float or not value.ndim):
                self.casts.append((at, lambda array: array.astype(float)[()]))
            if name not in self.kernel.exposes:
                self.tests.append((at, all_finite if np.ndim(value) else math.isfinite))

    def results(self, params: Values, given: Sequence[Any]) -> Any:
        """Those of the kernel; or None, if the call has to take the long way after all."""
        if not self.is_one_block:
            return None
        arguments = [*params.values(), *given, *self.shared]
        for at, cast in self.casts:
            arguments[at] = cast(arguments[at])
        for at, is_finite in self.tests:
            if not is_finite(arguments[at]):
                return None
        return self.kernel.quietly(map(arguments.__getitem__, self.places))


RECENT_SHORTCUTS: dict[Kernel, list[Shortcut]] = {}


def find_shortcut(spec: Spec, kernel: str, params: Any, given: Sequence[Any]) -> Shortcut | None:
    """There is one for floats and plain arrays. The first such call gets all the checks."""
    if type(params) is not dict or spec.labels:
        return None
    arguments = [*params.values(), *given]
    names_and_types = [*params, *map(type, arguments)]
    recent = RECENT_SHORTCUTS.get(spec.kernels[kernel], ())
    for known in recent:
        if known.names_and_types == names_and_types:
            forms = [*map(SHAPE_AND_TYPE, itertools.compress(arguments, known.is_array))]
            if known.forms == forms:
                return known
    if not PLAIN_TYPES.issuperset(map(type, arguments)):
        return None
    data = Data(spec, given, read_params(spec, params), None, None)
    if any(np.asarray(each).dtype == object for each in arguments):
        return None
    shortcut = Shortcut(data, kernel, params)
    RECENT_SHORTCUTS[shortcut.kernel] = [shortcut, *recent[:3]]
    return shortcut
