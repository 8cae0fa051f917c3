"""What a new process costs: to a first gradient, to generate a module, and to fit a table."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import morgen
from benchmarks.timing import best_time, best_times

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


def run(folder, *arguments, cold=False):
    """What a new Python prints. With `cold`, morgen finds its cache empty."""
    with tempfile.TemporaryDirectory() as empty:
        settings = {"PYTHONDONTWRITEBYTECODE": ""}  # as Python does by default
        settings |= {"XDG_CACHE_HOME": empty} if cold else {}
        command = [sys.executable, *map(str, arguments)]
        options = {"env": os.environ | settings, "cwd": folder, "capture_output": True}
        return subprocess.run(command, check=True, **options).stdout


def compare(peer, theirs, ours):
    """`ours` are calls, by the name of their work."""
    expected, *found = best_times([theirs, *ours.values()], 0.3)
    for work, seconds in zip(ours, found, strict=True):
        print(f"| {work} | {peer} | {expected:.2f} | {seconds:.2f} | {expected / seconds:.2f}× |")


def first_gradients(folder):
    with_jax, calls = partial(run, folder, "-c", SET_UP + WITH_JAX), {}
    for target in ("numpy", "numba"):
        morgen.Problem.from_toml(SINES).write(Path(folder, f"{target}_sines.py"), target=target)
        for origin, code in (
            ("declaration", DECLARED.format(path=str(SINES), target=target)),
            ("file", f"import {target}_sines as m\n"),
        ):
            call = partial(run, folder, "-c", SET_UP + code + GRADIENT)
            calls[f"first gradient from the {origin}, {target}"] = call
            if (origin, target) == ("declaration", "numpy"):
                calls["the same, with an empty cache"] = partial(call, cold=True)
    expected = float(with_jax())
    np.testing.assert_allclose([float(call()) for call in calls.values()], expected)
    compare("JAX", with_jax, calls)


def commands(folder):
    generate = partial(run, folder, "-m", "morgen", "generate", "-o", "out.py", cold=True)
    calls = [partial(generate, path) for path in EXAMPLES.glob("*.toml")]
    slowest = max(calls, key=partial(best_time, budget=0))
    work = "`morgen generate`, slowest example, empty cache"
    compare("`import sympy`", partial(run, folder, "-c", "import sympy"), {work: slowest})

    formula, t = "y ~ a*exp(-k*t) + c", np.linspace(0, 10, 1_000_000)
    y = 3 * np.exp(-0.7 * t) + 1 + 0.05 * np.random.default_rng(0).normal(size=len(t))
    morgen.Problem(formula, inputs="t").write(Path(folder, "curve.py"))
    fit = partial(run, folder, "-m", "morgen", "fit", formula, "table.csv")
    for digits in (10, 17):  # as instruments write numbers, and as programs do
        layout = {"fmt": f"%.{digits}g", "delimiter": ",", "header": "t,y", "comments": ""}
        np.savetxt(Path(folder, "table.csv"), np.c_[t, y], **layout)
        ours = {
            f"`morgen fit`, a million rows of {digits} digits": fit,
            "the same, with an empty cache": partial(fit, cold=True),
        }
        compare("pandas and `fit`", partial(run, folder, "-c", BY_SCRIPT), ours)


def main():
    print("| work | peer | peer (s) | morgen (s) | speed |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        first_gradients(folder)
        commands(folder)


if __name__ == "__main__":
    main()
