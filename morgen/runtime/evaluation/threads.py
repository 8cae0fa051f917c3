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
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # the outer level
    return max(1, min(available or 1, int(allowed) if allowed.isdigit() else 4))


HELPERS: dict[tuple[int, int], tuple[Any, threading.Thread]] = {}  # by process and number


def helper_queue(helper: int) -> Any:
    """An executor's futures would add a quarter to the time of a gradient."""
    if not (found := HELPERS.get(key := (os.getpid(), helper))):
        tasks: Any = queue.SimpleQueue()
        (thread := threading.Thread(target=run_tasks, args=[tasks], daemon=True)).start()
        if (found := HELPERS.setdefault(key, (tasks, thread)))[1] is not thread:
            tasks.put(None)  # another caller was faster
        stop_helpers_before_forks()
    return found[0]


def run_tasks(tasks: Any) -> None:
    while task := tasks.get():
        task()
        del task  # or it would keep the caller's arrays alive


def stop_helpers() -> None:
    while HELPERS:
        tasks, thread = HELPERS.popitem()[1]
        tasks.put(None)
        thread.join()
        # Python counts the system's threads, and one outlasts its `join` by a moment.
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            threading.Event().wait(1e-4)


@functools.cache
def stop_helpers_before_forks() -> None:
    """Python 3.12 warns of a fork while other threads run. The next large call starts new ones."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=stop_helpers)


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
            helper_queue(helper).put(functools.partial(take_items, busy))
    for busy in locks:
        take_items(busy)
    if errors:
        raise errors[min(errors)]
    return results
