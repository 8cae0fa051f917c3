"""Work through rows in blocks that fit the cache, on several threads where that pays."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from morgen.runtime.spec import Spec

CACHED_ELEMENTS = 16_000  # in a block's widest array
HELD_ELEMENTS = 600_000  # in all of a block's arrays
BLOCKS_PER_TASK = 4


def rows_per_block(spec: Spec, sizes: dict[str, int]) -> int:
    widths = [math.prod([sizes.get(axis, 1) for axis in axes]) for axes in spec.temporaries]
    held = sum(
        width * count for width, count in zip(widths, spec.temporaries.values(), strict=True)
    )
    # Matrix products need a few hundred rows to run at full speed.
    return max(1, min(max(CACHED_ELEMENTS // max(widths), 256), HELD_ELEMENTS // held))


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]


def thread_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(available or 1, int(allowed) if allowed.isdigit() else 4))


def fold(
    work: Callable[[Any], Any], combine: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Any:
    """Combine `work(item)` over `items`. The order does not depend on the number of threads."""

    def task(part: slice) -> Any:
        with np.errstate(all="ignore"):
            return functools.reduce(combine, map(work, items[part]))

    if len(items) < 2 * BLOCKS_PER_TASK:
        return task(slice(None))
    parts = slices(len(items), max(BLOCKS_PER_TASK, len(items) // 32))
    with ThreadPoolExecutor(thread_count()) as threads, np.errstate(all="ignore"):
        return functools.reduce(combine, threads.map(task, parts))


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]
