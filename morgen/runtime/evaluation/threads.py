"""Helper threads that are kept, since starting one takes as long as many a kernel."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any


def thread_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(available or 1, int(allowed) if allowed.isdigit() else 4))


@functools.cache
def helper_queue(process: int, helper: int) -> Any:
    """A fork gets its own. An executor's futures would add a quarter to the time of a gradient."""
    tasks: Any = queue.SimpleQueue()

    def serve() -> None:
        while True:
            tasks.get()()

    threading.Thread(target=serve, daemon=True).start()
    return tasks


def map_on_threads(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The caller works too, and does not wait for a helper that has not begun."""
    results: list[Any] = [None] * len(items)
    waiting, errors = iter(range(len(items))), {}

    def take_items(busy: threading.Lock) -> None:
        with busy:
            for at in waiting:
                try:
                    results[at] = work(items[at])
                except BaseException as error:
                    errors[at] = error
                    list(waiting)

    locks = [threading.Lock() for _ in range(thread_count())]
    for helper, busy in enumerate(locks[1:]):
        with contextlib.suppress(RuntimeError):  # no thread may start, so the caller does it all
            helper_queue(os.getpid(), helper).put(functools.partial(take_items, busy))
    for busy in locks:
        take_items(busy)
    if errors:
        raise errors[min(errors)]
    return results
