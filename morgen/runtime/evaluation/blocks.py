"""Work through rows in blocks that fit the cache, on several threads where that pays."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.evaluation.threads import map_on_threads
from morgen.runtime.linalg.products import UNTHREADED_PRODUCT
from morgen.runtime.spec import Spec

CACHED_ELEMENTS = 160_000  # in a block's widest array: about the size of a second-level cache
HELD_ELEMENTS = 1_000_000  # in all of a block's arrays
MOST_ROWS_IN_BLOCK = 32_768
MOST_PARTS = 16  # into which threads share the blocks


def element_counts(shapes: Iterable[tuple[str, ...]], sizes: dict[str, int]) -> list[int]:
    return [math.prod([sizes.get(axis, 1) for axis in axes]) for axes in shapes]


def unthreaded_rows(spec: Spec, sizes: dict[str, int]) -> int:
    """The most rows whose product with any parameter BLAS keeps to one thread; or 0, if too few.

    Its threads and ours would spin and wait for each other.
    """
    rows = UNTHREADED_PRODUCT // max([1, *element_counts(spec.parameters.values(), sizes)])
    return rows // 256 * 256 if rows >= 1024 else 0


def rows_per_block(spec: Spec, sizes: dict[str, int], rows: int = 0) -> int:
    """Given the number of `rows`, costly kernels get blocks that two threads share evenly."""
    widths = element_counts(spec.temporaries, sizes)
    held = sum(map(operator.mul, widths, spec.temporaries.values()))
    # Matrix products need a few hundred rows to run at full speed.
    step = min(max(CACHED_ELEMENTS // max(widths), 256), MOST_ROWS_IN_BLOCK)
    step = max(1, min(step, HELD_ELEMENTS // held))
    step = min(step, unthreaded_rows(spec, sizes) or step) if spec.costly else step
    return evened(rows, step) if spec.costly and rows > step else step


def evened(count: int, step: int) -> int:
    """A step no longer, that gives an even number of equal blocks. Threads then finish together."""
    return math.ceil(count / (2 * math.ceil(count / (2 * step))))


def threads_pay(spec: Spec, sizes: dict[str, int], rows: int) -> bool:
    """For NumPy kernels of the model and its cost. Short calls would queue for Python's lock."""
    is_long = spec.costly and rows * max(element_counts(spec.temporaries, sizes)) >= 100_000
    return is_long and unthreaded_rows(spec, sizes) > 0


def slices(length: int, step: int) -> Iterable[slice]:
    return (slice(start, start + step) for start in range(0, length, step))


def fold_serially(work: Any, combine: Any, items: Iterable[Any]) -> Any:
    with np.errstate(all="ignore"):
        return functools.reduce(combine, map(work, items))


def fold(work: Any, combine: Any, items: Sequence[Any], spec: Spec, threaded: bool) -> Any:
    """Combine `work(item)` over `items`, in an order that does not depend on the threads."""
    if not (len(items) > 5 if spec.compiled else threaded and len(items) > 1):
        return fold_serially(work, combine, items)
    parts = [items[some] for some in slices(len(items), math.ceil(len(items) / MOST_PARTS))]
    results = map_on_threads(lambda part: fold_serially(work, combine, part), parts)
    return fold_serially(results.__getitem__, combine, range(len(parts)))


def first_words(first: str, later: str) -> str:
    return first or later


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]
