"""Spare a call the checks of names and shapes, if an earlier call just like it passed them.

A small call spends most of its time here, so the loops are left to `map` where they can be.
"""

import itertools
import math
import operator
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.blocks import slices
from morgen.runtime.checks import all_finite, read_params
from morgen.runtime.data import Data
from morgen.runtime.spec import NUMPY_ONE, Kernel, Spec, Values
from morgen.runtime.threads import map_on_threads

WORTH_A_THREAD = 2e-4  # seconds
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

        self.split: Any = None
        if data.spec.compiled and self.kernel.compiled and len(data.blocks()) > 1:
            # Compiled sums need no blocks, unless the data must first be converted or tested.
            untouched = all(at < len(params) for at, _ in self.casts + self.tests)
            if untouched and kernel != "model" and "#points" not in self.kernel.keys:
                self.split = Split(self.kernel, [*data.axes], data.rows, len(data.blocks()))

    def results(self, params: Values, given: Sequence[Any]) -> Any:
        """Those of the kernel; or None, if the call has to take the long way after all."""
        if not (self.is_one_block or self.split):
            return None
        arguments = [*params.values(), *given, *self.shared]
        for at, cast in self.casts:
            arguments[at] = cast(arguments[at])
        for at, is_finite in self.tests:
            if not is_finite(arguments[at]):
                return None
        return (self.split or self.kernel).quietly(map(arguments.__getitem__, self.places))


class Split:
    """A compiled kernel of sums, on a few large parts of the rows.

    The parts are the same with threads or without, so the last call's time may decide on threads.
    """

    def __init__(self, kernel: Kernel, data_names: list[str], rows: int, blocks: int) -> None:
        self.kernel, self.has_rows = kernel, [key in data_names for key in kernel.keys]
        count = min(2 ** (blocks.bit_length() - 1), 16)
        self.parts, self.seconds = slices(rows, -(-rows // count)), 0.0

    def quietly(self, arguments: Iterable[Any]) -> Any:
        pairs = list(zip(arguments, self.has_rows, strict=True))

        def work(rows: slice) -> Any:
            began = time.perf_counter()
            sums = self.kernel.quietly([each[rows] if cut else each for each, cut in pairs])
            self.seconds = (time.perf_counter() - began) * len(self.parts)
            return sums

        threaded = self.seconds > WORTH_A_THREAD
        shares = map_on_threads(work, self.parts) if threaded else list(map(work, self.parts))
        with np.errstate(all="ignore"):
            return [sum(each[1:], each[0]) for each in zip(*shares, strict=True)]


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
