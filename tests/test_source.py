"""A module as a file: clean, repeatable, standalone, and safely written."""

import os
import subprocess
import sys
import zipfile

import pytest

from morgen import Problem
from morgen.emit.module import INCLUDES
from tests.support import EXAMPLES, ROOT, python

LINE = Problem("y ~ a*x", inputs="x")
LONG = "the_rate_at_which_the_second_compartment_empties"
AWKWARD = [
    Problem("ﬁ = fi*x\nŷ ~ ﬁ + τ*l + O*I + _ + __a + None + lambda + ℌ + H", inputs="x l"),
    Problem(f"y ~ {LONG}*exp(-{LONG}_2*{LONG}_3)/(1 + {LONG}^2*{LONG}_4)", inputs=f"{LONG}_3"),
    Problem("y ~ " + " + ".join(f"a{i}*sin(k{i}*x + p{i})" for i in range(25)), inputs="x"),
    Problem(
        "y[c] ~ where(0 < x < 1 | 2*K >= x, erf(V[s, c]), 1)*gamma(k*x)", inputs="x s", cost="huber"
    ),
    Problem("y ~ a*x", inputs="x", start={"a": 1}, bounds={"a": (0, None)}, cost="poisson"),
]


def test_modules_pass_the_linter(tmp_path):
    problems = [*map(Problem.from_toml, EXAMPLES), *AWKWARD]
    for at, problem in enumerate(problems):
        for include in INCLUDES:
            problem.write(tmp_path / f"{include}{at}.py", include=include)
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--config", "pyproject.toml"]
    command += ["--ignore-noqa", "--output-format=concise", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_names_that_python_would_merge_stay_apart():
    params = dict.fromkeys(AWKWARD[0].declaration.parameters, 0) | {"ℌ": 1, "H": 2}
    assert AWKWARD[0].load().model(params, [1], [1]) == 3


def test_source_does_not_depend_on_the_hash_seed():
    script = """if True:
        import sys, morgen, sympy as sp
        a, b, k, x, y = sp.symbols("a b k x y")
        problems = [*map(morgen.Problem.from_toml, sys.argv[1:])]
        problems.append(morgen.Problem({y: sp.Max(a, b * x) + sp.sin(k * x) / x / b}, inputs=[x]))
        problems.append(morgen.Problem("y[c] ~ V[s, c]*exp(k*x)/(a + b*exp(k*x))", inputs="x s"))
        print(ascii([problem.source() for problem in problems]))
    """
    runs = {python(script, *EXAMPLES, env=os.environ | {"PYTHONHASHSEED": s}) for s in "123"}
    assert len(runs) == 1


def test_only_the_default_sizes_depend_on_the_sizes():
    small, large = (
        Problem("y ~ sum(w[b]*x^b, b)", inputs="x", sizes={"b": size}).source()
        for size in (7, 7654321)
    )
    assert large.replace("7654321", "7") == small


def test_modules_run_without_morgen_sympy_or_scipy(tmp_path):
    Problem.from_toml(ROOT / "examples" / "sines.toml").write(tmp_path / "sines.py")
    Problem("y ~ erf(k*x)", inputs="x").write(tmp_path / "step.py")
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["morgen", "sympy", "mpmath", "scipy", "jinja2"]))
        import numpy as np, sines, step
        params = {"v": [1, 2], "V": np.eye(2), "w": [0, 0], "W": np.eye(2)}
        history = sines.gradient_descent(params, np.eye(2), np.eye(2), alpha=0.1, steps=9).history
        print(history[-1] < history[0], step.jacobian({"k": 1}, [0.5])[0, 0].round(6))
    """
    assert python(script, cwd=tmp_path).split() == ["True", "0.439391"]


def test_a_wheel_generates_modules_outside_the_checkout(tmp_path):
    python("import sys, hatchling.build as b; b.build_wheel(sys.argv[1])", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    script = """if True:
        import morgen
        print(morgen.__file__)
        print(morgen.Problem("y ~ a*x", inputs="x").source(), end="")
    """
    location, _, source = python(script, cwd=tmp_path).partition("\n")
    assert location.startswith(str(tmp_path.resolve()))
    assert source == LINE.source()


def test_write_replaces_only_its_own_files_unless_forced(tmp_path):
    path = tmp_path / "new" / "line.py"
    LINE.write(path, include="predict")
    assert LINE.write(path).read_text() == LINE.source()
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="force"):
        LINE.write(path)
    assert path.read_text() == "mine"
    assert LINE.write(path, force=True).read_text() == LINE.source()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    path = LINE.write(tmp_path / "line.py", include="predict")
    before = path.read_bytes()

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        LINE.write(path)
    assert path.read_bytes() == before
    assert [*tmp_path.iterdir()] == [path]


def test_write_keeps_links_and_permissions(tmp_path):
    path, link = LINE.write(tmp_path / "line.py", include="predict"), tmp_path / "link.py"
    path.chmod(0o640)
    link.symlink_to(path)
    LINE.write(link)
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == (LINE.source(), 0o640)


def test_labels_and_comments_stay_text():
    labels = ['"""', "a\nraise SystemExit", "\\", "{{ 1 + 1 }}", "it's"]
    problem = Problem('y ~ V[s]  # """; raise SystemExit', inputs="s")
    module = problem.load(include="predict", params={"V": range(5)}, levels={"s": labels})
    assert module.predict(labels).tolist() == [0, 1, 2, 3, 4]
