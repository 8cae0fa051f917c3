"""The one way in which the benchmarks measure time."""

import time
import timeit
from collections.abc import Callable

ROUNDS = 3


def best_time(function: Callable[[], object], budget: float = 0.5) -> float:
    """The seconds that a warm call takes: the best of batches that fill about `budget` seconds."""
    function()
    timer = timeit.Timer(function)
    calls = max(1, int(min(0.01, budget / 4) / timer.timeit(1)))
    deadline = time.perf_counter() + budget
    batches = [timer.timeit(calls)]
    while time.perf_counter() < deadline:
        batches.append(timer.timeit(calls))
    return min(batches) / calls


def best_times(functions: list[Callable[[], object]], budget: float = 0.5) -> list[float]:
    """The same for each. They take turns, so that a slow spell of the machine hits all alike."""

    def turn(function: Callable[[], object]) -> float:
        time.sleep(budget / 3)  # the threads of BLAS spin for a while after the last one's turn
        return best_time(function, budget / ROUNDS)

    rounds = [list(map(turn, functions)) for _ in range(ROUNDS)]
    return list(map(min, zip(*rounds, strict=True)))
