"""Where the solvers get their rows. A subclass may keep the rows on other machines."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.blocks import fold, slices
from morgen.runtime.data import Data
from morgen.runtime.spec import Array

SMALL_DATA = 1_000_000  # elements, up to which data are copied and what follows from them is kept


class Source:
    """The rows of `fits` fits. With `lead` = 1, each array has a first axis for them."""

    is_local = True
    is_own = False  # whether the rows are a copy that the caller cannot change

    def __init__(self, data: Data, lead: int = 0, fits: int = 1) -> None:
        self.data = data
        self.lead = lead
        self.fits = fits

    def fold(
        self,
        work: Callable[[Data, slice], Any],
        combine: Callable[[Any, Any], Any],
        step: int,
        threaded: bool = False,
    ) -> Any:
        """Combine `work(data, rows)` over blocks of at most `step` rows."""
        data, blocks = self.data, slices(self.data.rows, step)
        return fold(data.spec, lambda rows: work(data, rows), combine, blocks, threaded)

    def pick(self, rows: Array) -> "Source":
        """Some of the rows, in memory."""
        at = (slice(None),) * self.lead + (rows,)
        return Source(
            with_arrays(self.data, lambda array: array[at], len(rows)), self.lead, self.fits
        )


def with_arrays(data: Data, change: Callable[[Array], Array], rows: int) -> Data:
    changed = copy.copy(data)
    changed.arrays = {key: change(array) for key, array in data.arrays.items()}
    changed.axes = dict(data.axes)
    changed.rows, changed.count = rows, data.count * rows / data.rows
    return changed


def unrepeated(array: Array) -> Array:
    """A view with length 1 along the axes over which `array` is only broadcast."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def own_if_small(data: Data) -> bool:
    """Copy small data, so that the caller may reuse its arrays before asking for errors."""
    if sum(unrepeated(array).size for array in data.arrays.values()) > SMALL_DATA:
        return False
    for key, array in data.arrays.items():
        kept = unrepeated(array).copy()
        data.arrays[key] = kept if kept.shape == array.shape else np.broadcast_to(kept, array.shape)
    return True
