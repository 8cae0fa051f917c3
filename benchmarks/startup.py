"""What a new process costs: to a first gradient, to generate a module, and to fit a table."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import morgen
from benchmarks.timing import best_time

EXAMPLES = Path(__file__).parent.parent / "examples"
SINES = EXAMPLES / "sines.toml"
SET_UP = """
import numpy as np
x, y = np.ones((200, 2)), np.ones((200, 2))
p = {"v": np.ones(2), "V": np.ones((2, 2)), "w": np.ones(2), "W": np.ones((2, 2))}
"""
WITH_JAX = """
import jax
jax.config.update("jax_enable_x64", True)
def g(p, x, y):
    return ((p["w"] + jax.numpy.sin(p["v"] + x @ p["V"]) @ p["W"] - y) ** 2).sum() / len(x)
print(jax.jit(jax.grad(g))(p, x, y)["w"][0].item())
"""
DECLARED = "import morgen\nm = morgen.Problem.from_toml({path!r}).load(target={target!r})\n"
GRADIENT = "print(m.gradient(p, x, y)['w'][0])"
BY_SCRIPT = """
import pandas, curve
table = pandas.read_csv("table.csv")
print(curve.fit(table.t, table.y).summary())
"""


def main():
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            command = [sys.executable, *map(str, arguments)]
            caching = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as Python does by default
            return subprocess.run(
                command, env=caching, cwd=folder, check=True, capture_output=True
            ).stdout

        def seconds(*arguments):
            return best_time(lambda: run(*arguments), 2.0)

        print("| work | peer | peer (s) | morgen (s) | speed |\n|---|---|---|---|---|")

        def report(work, peer, theirs, ours):
            print(f"| {work} | {peer} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.2f}× |")

        expected, with_jax = float(run("-c", SET_UP + WITH_JAX)), seconds("-c", SET_UP + WITH_JAX)
        for target in ("numpy", "numba"):
            morgen.Problem.from_toml(SINES).write(Path(folder, f"{target}_sines.py"), target=target)
            for origin, code in (
                ("declaration", DECLARED.format(path=str(SINES), target=target)),
                ("file", f"import {target}_sines as m\n"),
            ):
                script = SET_UP + code + GRADIENT
                np.testing.assert_allclose(float(run("-c", script)), expected)
                work = f"first gradient from the {origin}, {target}"
                report(work, "JAX", with_jax, seconds("-c", script))

        generate = ("-m", "morgen", "generate", "-o", "out.py")
        slowest = max(seconds(*generate, path) for path in EXAMPLES.glob("*.toml"))
        report(
            "`morgen generate`, slowest example",
            "`import sympy`",
            seconds("-c", "import sympy"),
            slowest,
        )

        formula, t = "y ~ a*exp(-k*t) + c", np.linspace(0, 10, 1_000_000)
        y = 3 * np.exp(-0.7 * t) + 1 + 0.05 * np.random.default_rng(0).normal(size=len(t))
        np.savetxt(Path(folder, "table.csv"), np.c_[t, y], "%.10g", ",", header="t,y", comments="")
        morgen.Problem(formula, inputs="t").write(Path(folder, "curve.py"))
        ours = seconds("-m", "morgen", "fit", formula, "table.csv")
        report("`morgen fit`, a million rows", "pandas and `fit`", seconds("-c", BY_SCRIPT), ours)


if __name__ == "__main__":
    main()
