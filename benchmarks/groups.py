"""How the time and the memory of a fit grow with its groups."""

import resource
import subprocess
import sys
import time

import numpy as np

import morgen

CASES = {
    "least squares": ({}, {"start": {"k": 1.0}}),
    "with bounds": ({}, {"start": {"k": 0.7}, "bounds": {"k": (0.6, 0.9)}}),
    "with no start": ({}, {}),
    "`huber`": ({"cost": "huber"}, {"start": {"k": 1.0}}),
}
GROUPS = 1_000, 10_000, 100_000


def measure(case: str, groups: int) -> str:
    """The fit with its errors and summary, on ragged groups of ten rows on average."""
    rng, (declared, options) = np.random.default_rng(0), CASES[case]
    g = rng.permutation(np.arange(groups).repeat(rng.integers(6, 15, groups)))
    t, k = rng.uniform(0, 4, len(g)), rng.uniform(0.5, 1, groups)
    y = 30 * np.exp(-k[g] * t) + 5 + 0.3 * rng.normal(size=len(g))
    module = morgen.Problem("y ~ a[g]*exp(-k[g]*t) + c", inputs="t g", **declared).load()
    began = time.perf_counter()
    fit = module.fit(t, g, y, **options)
    assert fit.converged and fit.summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return f"{time.perf_counter() - began:.2f} s, {peak / 1e6:.0f} MB"


def main() -> None:
    print("| fit |", *(f"{groups:,} groups |" for groups in GROUPS))
    print("|---" * (1 + len(GROUPS)) + "|")
    for case in CASES:
        commands = ([sys.executable, "-m", "benchmarks.groups", case, str(n)] for n in GROUPS)
        found = (subprocess.check_output(command, text=True).strip() for command in commands)
        print(f"| {case} |", *(f"{each} |" for each in found), flush=True)


if __name__ == "__main__":
    print(measure(sys.argv[1], int(sys.argv[2]))) if sys.argv[1:] else main()
