"""Work through rows in blocks that fit the cache, on several threads where that pays."""

import functools
import math
import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from morgen.runtime.spec import Spec

CACHED_ELEMENTS = 10_000  # in a block's widest array; OpenBLAS threads any longer dot product
HELD_ELEMENTS = 600_000  # in all of a block's arrays
SERIAL_PRODUCT = 2**18  # multiplications in the largest matrix product that it leaves on one thread
BLOCKS_FOR_THREADS = 8


def row_widths(spec: Spec, sizes: dict[str, int]) -> list[int]:
    return [math.prod([sizes.get(axis, 1) for axis in axes]) for axes in spec.temporaries]


def rows_per_block(spec: Spec, sizes: dict[str, int]) -> int:
    widths = row_widths(spec, sizes)
    held = sum(map(operator.mul, widths, spec.temporaries.values()))
    # Matrix products need a few hundred rows to run at full speed.
    return max(1, min(max(CACHED_ELEMENTS // max(widths), 256), HELD_ELEMENTS // held))


def blas_threads(spec: Spec, sizes: dict[str, int]) -> bool:
    """Whether a block's matrix products take threads of their own, which ours would fight."""
    product = rows_per_block(spec, sizes) * math.prod(sorted(row_widths(spec, sizes))[-2:])
    return product > SERIAL_PRODUCT and not spec.kernels["model"].compiled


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


def thread_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(available or 1, int(allowed) if allowed.isdigit() else 4))


def fold_serially(
    work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    with np.errstate(all="ignore"):
        return functools.reduce(combine, map(work, items))


def fold(
    work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    """Combine `work(item)` over `items`. The order does not depend on the number of threads."""

    def task(part: slice) -> Any:
        return fold_serially(work, combine, items[part])

    if len(items) < BLOCKS_FOR_THREADS:
        return task(slice(None))
    parts = slices(len(items), max(2, len(items) // 32))
    with ThreadPoolExecutor(thread_count()) as threads, np.errstate(all="ignore"):
        return functools.reduce(combine, threads.map(task, parts))


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]
