"""Work through rows in blocks that fit the cache, on several threads where that pays."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.algebra import UNTHREADED_PRODUCT
from morgen.runtime.spec import Spec
from morgen.runtime.threads import map_on_threads

CACHED_ELEMENTS = 160_000  # in a block's widest array
HELD_ELEMENTS = 1_000_000  # in all of a block's arrays
MOST_ROWS_IN_BLOCK = 32_768


def element_counts(shapes: Iterable[tuple[str, ...]], sizes: dict[str, int]) -> list[int]:
    return [math.prod([sizes.get(axis, 1) for axis in axes]) for axes in shapes]


def row_widths(spec: Spec, sizes: dict[str, int]) -> list[int]:
    return element_counts(spec.temporaries, sizes)


def unthreaded_rows(spec: Spec, sizes: dict[str, int]) -> int:
    """The most rows whose product with any parameter BLAS keeps to one thread; or 0, if too few.

    Its threads and ours would spin and wait for each other.
    """
    largest = max([1, *element_counts(spec.parameters.values(), sizes)])
    rows = UNTHREADED_PRODUCT // largest // 256 * 256
    return rows if rows >= 1024 else 0


def rows_per_block(spec: Spec, sizes: dict[str, int]) -> int:
    widths = row_widths(spec, sizes)
    held = sum(map(operator.mul, widths, spec.temporaries.values()))
    # Matrix products need a few hundred rows to run at full speed.
    cached = min(max(CACHED_ELEMENTS // max(widths), 256), MOST_ROWS_IN_BLOCK)
    if spec.costly:
        cached = min(cached, unthreaded_rows(spec, sizes) or cached)
    return max(1, min(cached, HELD_ELEMENTS // held))


def threads_pay(spec: Spec, sizes: dict[str, int], rows: int) -> bool:
    """For NumPy kernels of the model and its cost. Short calls would queue for Python's lock."""
    if spec.costly:
        return rows * max(row_widths(spec, sizes)) >= 100_000 and unthreaded_rows(spec, sizes) > 0
    return False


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
    spec: Spec,
    work: Callable[[Any], Any],
    combine: Callable[[Any, Any], Any],
    items: Sequence[Any],
    threaded: bool,
) -> Any:
    """Combine `work(item)` over `items`: on threads if compiled, or else if `threaded`."""
    if len(items) > 1:
        # Once glibc has freed so large an array, it reuses the memory of smaller ones.
        np.empty(HELD_ELEMENTS)
    threaded = len(items) > 5 if spec.compiled else threaded and len(items) > 1
    if spec.tuned and threaded:
        return fold_on_threads(work, combine, items)
    return fold_serially(work, combine, items)


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]
