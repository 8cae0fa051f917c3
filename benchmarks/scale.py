"""Data beyond memory, and more than one worker. Run with `python -m benchmarks.scale`."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import morgen

PROBLEM = morgen.Problem("y ~ a * exp(-k * t) + h * exp(-((t - mu) / s)^2 / 2) + c", inputs="t")
TRUTH = {"a": 2.0, "k": 0.7, "h": 3.0, "mu": 2.5, "s": 0.3, "c": 1.0}
START = {name: 1.02 * value for name, value in TRUTH.items()}
PERIOD = 1_000_000  # rows, which longer data repeat, so that all have the same optimum

# The cap is on private memory beyond that of the interpreter. Mapped files do not count.
CAPPED = """
import json, resource, sys
import numpy as np
import psutil
import peak

t, y = (np.memmap(name, np.float32, "r") for name in "ty")
start = json.loads(sys.argv[2])
peak.fit(t[:1000], y[:1000], start=start)  # BLAS reserves its buffers on first use
limit = psutil.Process().memory_info().data + int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
fit = peak.fit(t, y, start=start)
fit.summary()
try:
    cap_holds = np.array(y) is None
except MemoryError:
    cap_holds = True
print(json.dumps([peak.pack(fit.params).tolist(), cap_holds]))
"""


class Capped(NamedTuple):
    file_size: int
    cap_holds: bool  # whether a copy of one column was refused
    difference: float  # the largest relative one, from the parameters of a fit in memory


def curve(rows: int = PERIOD) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 5, rows)
    y = PROBLEM.load().model(TRUTH, t) + 0.05 * rng.normal(size=rows)
    return t.astype(np.float32), y.astype(np.float32)


def capped_fit(folder: Path, cap: int, times: int) -> Capped:
    """Fit files of `times` the cap, in a process that can allocate only `cap` bytes more."""
    module, data = PROBLEM.load(), curve()
    repeats = -(-times * cap // (8 * PERIOD))
    for name, array in zip("ty", data, strict=True):
        with (folder / name).open("wb") as file:
            file.writelines([array.tobytes()] * repeats)
    PROBLEM.write(folder / "peak.py")
    command = [sys.executable, "-c", CAPPED, str(cap), json.dumps(START)]
    threads = {"OMP_NUM_THREADS": "1"}  # each thread's stack would count against the cap
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | threads)
    found, cap_holds = json.loads(printed)
    expected = module.pack(module.fit(*data, start=START).params)
    return Capped(8 * PERIOD * repeats, cap_holds, float(np.abs(found / expected - 1).max()))


def seconds(function: Callable[[], object]) -> float:
    """The better of two calls. These take too long for `best_time`."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def fit_time(repeats: int) -> float:
    data = (np.tile(array, repeats) for array in curve())
    return seconds(functools.partial(PROBLEM.load().fit, *data, start=START))


def cluster_times(workers: int) -> tuple[float, float]:
    """The seconds for one large fit, and for a large batch."""
    import dask.array as da
    from distributed import Client, wait

    module, rng = PROBLEM.load(), da.random.default_rng(0)

    def noisy(t: Any, shape: tuple[int, ...], chunks: tuple[int, ...]) -> Any:
        hat = t.map_blocks(functools.partial(module.model, TRUTH), meta=np.empty(0))
        return (hat + 0.05 * rng.normal(size=shape, chunks=chunks)).persist()

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=workers, **options):
        t = rng.uniform(0, 5, 16 * PERIOD, chunks=PERIOD).persist()
        times = da.linspace(0, 5, 100)
        y, stack = noisy(t, t.shape, (PERIOD,)), noisy(times, (256, 256, 100), (16, 256, 100))
        wait([y, stack])
        one = seconds(lambda: morgen.dask.fit(module, t, y, start=START))
        return one, seconds(morgen.dask.fit_many(module, times, stack, start=START).compute)


def main() -> None:
    print("| measure | result | ratio | aim |\n|---|---|---|---|")
    if sys.platform == "linux":
        cap = 64 * 2**20
        with tempfile.TemporaryDirectory() as folder:
            size, cap_holds, difference = capped_fit(Path(folder), cap, times=8)
        assert cap_holds
        result = f"{size >> 20} MB in {cap >> 20} MB; parameters within {difference:.0e}"
        print(f"| a file against the memory cap | {result} | {size / cap:.1f} | several |")
    few, many = fit_time(2), fit_time(20)
    print(f"| 20 against 2 million rows | {many:.2f} s, {few:.2f} s | {many / few:.1f} | ≤ 11 |")
    names = "16 million rows", "65,536 fits of 100 rows"
    for name, one, two in zip(names, cluster_times(1), cluster_times(2), strict=True):
        result = f"{one:.2f} s, {two:.2f} s | {one / two:.2f}"
        print(f"| one worker against two: {name} | {result} | ≥ 1.6 |")


if __name__ == "__main__":
    main()
