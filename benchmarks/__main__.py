"""Run every benchmark, each in a process of its own: `python -m benchmarks`."""

import subprocess
import sys

from benchmarks.problems import DATA

NAMES = ["families", "coverage", "gradients", "fits", "groups", "startup", "scale"]

for name in ["accuracy"] * DATA.is_dir() + NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
