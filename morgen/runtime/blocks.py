"""Work through rows in blocks that fit the cache, on several threads where that pays."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.spec import Spec
from morgen.runtime.threads import map_on_threads

CACHED_ELEMENTS = 160_000  # in a block's widest array
HELD_ELEMENTS = 1_000_000  # in all of a block's arrays
MOST_ROWS_IN_BLOCK = 32_768


def row_widths(spec: Spec, sizes: dict[str, int]) -> list[int]:
    return [math.prod([sizes.get(axis, 1) for axis in axes]) for axes in spec.temporaries]


def rows_per_block(spec: Spec, sizes: dict[str, int]) -> int:
    widths = row_widths(spec, sizes)
    held = sum(map(operator.mul, widths, spec.temporaries.values()))
    # Matrix products need a few hundred rows to run at full speed.
    cached = min(max(CACHED_ELEMENTS // max(widths), 256), MOST_ROWS_IN_BLOCK)
    return max(1, min(cached, HELD_ELEMENTS // held))


class Slices(Sequence[slice]):
    """Made on demand, since a list of them would grow with the rows."""

    def __init__(self, starts: range) -> None:
        self.starts = starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, at: Any) -> Any:
        start = self.starts[at]
        return Slices(start) if isinstance(at, slice) else slice(start, start + self.starts.step)


def slices(length: int, step: int) -> Sequence[slice]:
    return [slice(0, step)] if length <= step else Slices(range(0, length, step))


def fold_serially(
    work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    with np.errstate(all="ignore"):
        return functools.reduce(combine, map(work, items))


def fold_on_threads(
    work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    """The order of combining does not depend on the number of threads."""
    parts = slices(len(items), -(-len(items) // 16))
    results = map_on_threads(lambda part: fold_serially(work, combine, items[part]), parts)
    return fold_serially(results.__getitem__, combine, range(len(parts)))


def fold(
    spec: Spec, work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    """Combine `work(item)` over `items`.

    Threads pay only for compiled kernels. NumPy's short calls would queue for Python's lock.
    """
    if len(items) > 1:
        # Once glibc has freed so large an array, it reuses the memory of smaller ones.
        np.empty(HELD_ELEMENTS)
    if spec.compiled and len(items) > 5:
        return fold_on_threads(work, combine, items)
    return fold_serially(work, combine, items)


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]
