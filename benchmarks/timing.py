"""The one way in which the benchmarks measure time."""

import time
import timeit
from collections.abc import Callable


def best_time(function: Callable[[], object], budget: float = 0.5) -> float:
    """The seconds that a warm call takes: the best of batches that fill about `budget` seconds."""
    function()
    timer = timeit.Timer(function)
    calls = max(1, int(0.01 / timer.timeit(1)))
    deadline = time.perf_counter() + budget
    batches = timer.repeat(3, calls)
    while time.perf_counter() < deadline:
        batches.append(timer.timeit(calls))
    return min(batches) / calls
