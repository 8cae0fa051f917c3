"""The three short files: as text, and as functions that mean what the full module's do."""

import ast
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from morgen import Problem
from morgen.sampling import samples
from tests.support import EXAMPLES, python
from tests.test_loops import MODELS
from tests.test_source import AWKWARD

SHORT = "predict", "descent", "solver"
DECAY = "y ~ a*exp(-k*t) + c"
T = np.linspace(0, 5, 40)
Y = 3 * np.exp(-1.3 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.02, 40)
COSTS = ["huber", "cauchy", "poisson", "quantile", "softplus(hat(y)) - y*hat(y)"]
TYPICAL = {path.stem: Problem.from_toml(path) for path in EXAMPLES}
TYPICAL |= {cost: Problem(DECAY, inputs="t", cost=cost) for cost in COSTS}
TYPICAL["groups"] = Problem("y ~ a[g]*exp(-k[g]*t) + c", inputs="t g")
UNUSUAL = MODELS | {
    "two labels": Problem("y ~ s[home] - s[away] + h", inputs="home away"),
    "constants": Problem("y ~ sum(a[b]*q[b]*t, b)/u", inputs="t", constants={"q": [1, 2], "u": 3}),
    "no index in the model": Problem("y[c] ~ a*t", inputs="t", sizes={"c": 2}),
    "lasso": Problem(DECAY, inputs="t", cost="huber", penalty="abs(a) + k^2", bounds={"k": (0, 9)}),
    "no sum over entries": Problem(
        "y[c] ~ a[c]*t", inputs="t", cost="sqrt(sum((hat(y[c]) - y[c])^2, c))", penalty="a[0]^2"
    ),
}


def sample_of(problem):
    module = problem.load()
    with np.errstate(all="ignore"):
        return next(
            each
            for each in samples(problem.declaration, 0, 400)
            if np.isfinite(module.cost(each.params, *each.data, levels=each.levels))
        )


def stored_values(problem):
    return {"params": (sample := sample_of(problem)).params, "levels": sample.levels}


def general_lines(source):
    """All but the mathematics and the stored values."""
    mathematics = source.partition("# ---- The mathematics")[2].partition("# ---- The functions")[0]
    stored = [node for node in ast.parse(source).body if isinstance(node, ast.AnnAssign)]
    own = mathematics.count("\n") - 1 + sum(node.end_lineno - node.lineno + 1 for node in stored)
    return source.count("\n") - own


@pytest.mark.parametrize("name", TYPICAL)
def test_they_are_short(name):
    problem = TYPICAL[name]
    limits = 100, 300, 700 if problem.declaration.cost_name == "least_squares" else 1000
    for include, limit in zip(SHORT, limits, strict=True):
        source = problem.source(include=include)
        assert general_lines(source) <= limit, include
        assert not {"thread", "block", "SPEC"} & {*source.replace("(", " ").split()}


def test_they_pass_the_default_linter_the_formatter_and_strict_mypy(tmp_path):
    for at, problem in enumerate([*TYPICAL.values(), *UNUSUAL.values(), *AWKWARD[:3]]):
        for include in SHORT:
            values = stored_values(problem) if at % 2 and problem not in AWKWARD else {}
            problem.write(tmp_path / f"{include}{at}.py", include=include, **values)
    for tool in (
        "ruff check --isolated --output-format=concise",
        "ruff format --isolated --check",
        "mypy --strict",
    ):
        command = [sys.executable, "-m", *tool.split(), "."]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert [*found] == [*expected]
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert np.shape(found) == np.shape(expected)
        assert_allclose(found, expected, 1e-11, 1e-13)


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, "numpy") for name in TYPICAL | UNUSUAL), ("groups", "numba"), ("sines", "numba")],
)
def test_each_function_is_that_of_the_full_module(name, target):
    problem = (TYPICAL | UNUSUAL)[name]
    short, full = problem.load(include="solver", target=target), problem.load()
    s = sample_of(problem)
    holed = [*s.data[:-1], s.data[-1].copy()]
    holed[-1].flat[0] = np.nan
    noise = {"weights": s.weights, "sigma": s.sigma if full.SPEC.takes_sigma else None}
    for call in (
        lambda m: m.model(s.params, *s.inputs, levels=s.levels),
        lambda m: m.features(s.params, *s.inputs, levels=s.levels),
        lambda m: m.jacobian(s.params, *s.inputs, levels=s.levels),
        lambda m: m.cost_and_gradient(s.params, *s.data, levels=s.levels),
        lambda m: m.cost_and_gradient(s.params, *s.data, levels=s.levels, **noise),
        lambda m: m.cost(s.params, *holed, levels=s.levels, missing="omit"),
        lambda m: m.step(s.params, *s.data, alpha=1e-3, levels=s.levels),
        lambda m: m.gradient_descent(s.params, *s.data, 1e-6, 3, levels=s.levels).history,
        lambda m: m.gradient_descent(s.params, *s.data, 0, 0, levels=s.levels).predict(*s.inputs),
        lambda m: m.unpack(2 * m.pack(s.params), s.params),
    ):
        assert_same(call(short), call(full))


@pytest.mark.parametrize("include", ["descent", "solver", "fit"])
def test_an_edit_of_the_update_rule_reaches_step_and_gradient_descent(include):
    source, scope = Problem(DECAY, inputs="t").source(include=include), {"__name__": __name__}
    assert source.count("- alpha * slopes[name]") == 1
    exec(source.replace("- alpha * slopes[name]", "- alpha * np.sign(slopes[name])"), scope)
    start = {"a": 1.0, "k": 1.0, "c": 0.0}
    moved = scope["step"](start, T, Y, alpha=0.25)
    assert moved == {"a": 1.25, "k": 0.75, "c": 0.25}
    assert scope["gradient_descent"](start, T, Y, alpha=0.25, steps=1).params == moved


@pytest.mark.parametrize("include", [*SHORT, "fit"])
def test_stored_values_predict_rows_or_one_point(include):
    problem = Problem("y[c] ~ w[g, c] + sum(x[n]*W[n, c], n); z ~ u*x[0]", inputs="x g")
    params = {"w": [[1, 2], [3, 4]], "W": np.eye(2), "u": 2}
    module = problem.load(include=include, params=params, levels={"g": ["p", "q"]})
    assert_same(module.predict([10, 20], "q"), ([13, 24], 20))
    assert_same(module.predict([[10, 20]], ["q"]), ([[13, 24]], [20]))
    with pytest.raises(ValueError, match="'r'"):
        module.predict([10, 20], "r")


@pytest.mark.parametrize("include", [*SHORT, "fit"])
def test_stored_levels_keep_their_order_in_every_function(include):
    problem, labels = Problem("y ~ a[g]*t", inputs="t g"), ["low", "high"]
    module = problem.load(include=include, params={"a": [10, 20]}, levels={"g": labels})
    assert module.model(module.PARAMS, [1, 1], labels).tolist() == [10, 20]
    assert module.model(module.PARAMS, [1, 1], labels, levels={"g": labels[::-1]})[0] == 20
    if include in ("solver", "fit"):
        assert_allclose(module.fit([1, 2, 1], [*labels, "high"], [3, 8, 4]).params["a"], [3, 4])


@pytest.mark.parametrize("include", ["predict", "fit"])
def test_one_point_keeps_its_mask_and_gets_the_blame(include):
    problem = Problem("y ~ sum(x[n]*W[n], n)", inputs="x")
    with pytest.raises(ValueError, match="is nan"):
        problem.load(include=include, params={"W": [1, 1]}).predict(np.ma.masked_less([1, -9], 0))
    with pytest.raises(ValueError, match="x should have shape"):
        problem.load(include="predict", params={"W": [1, 1]}).predict([1, 2, 3])


@pytest.mark.parametrize("include", ["solver", "fit"])
def test_stored_values_are_the_start_for_other_groups_too(include):
    params, levels = {"a": [1, 2], "k": [1, 2], "c": 0}, {"g": ["p", "q"]}
    module = TYPICAL["groups"].load(include=include, params=params, levels=levels)
    fit = module.fit(T, ["q", "r", "s", "t"] * 10, Y)
    assert fit.converged and fit.levels == {"g": ["q", "r", "s", "t"]}
    assert_allclose(fit.params["k"], 1.3, rtol=0.05)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"t": T[1:]}, r"t should have shape \(40,\)"),
        ({"y": Y[:, None]}, "y should have shape"),
        ({"y": np.where(T > 0, Y, np.nan)}, r"y\[0\] is nan"),
        ({"y": np.ma.masked_greater(Y, 3.2)}, r"y\[0\] is nan"),
        ({"t": T + 0j}, "real numbers"),
        ({"params": {"a": 1, "k": 1}}, "lacks 'c'"),
        ({"params": {"a": 1, "k": 1, "c": 1, "d": 1}}, "Unknown name 'd'"),
        ({"params": {"a": 1, "k": np.inf, "c": 1}}, "k is inf"),
        ({"weights": -1}, "negative"),
        ({"weights": 0}, "nothing to fit"),
        ({"sigma": [1, 2]}, "sigma should be one number"),
        ({"missing": "drop"}, "missing must be"),
        ({"constants": {"u": 1}}, "Unknown name 'u'"),
    ],
)
def test_bad_arguments_are_named(changes, complaint):
    given = {"params": {"a": 1, "k": 1, "c": 1}, "t": T, "y": Y} | changes
    arguments = [given.pop(name) for name in ("params", "t", "y")]
    with pytest.raises(ValueError, match=complaint):
        Problem(DECAY, inputs="t").load(include="descent").cost(*arguments, **given)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="weight"):
        Problem(DECAY, inputs="t").load(include="solver").fit(T, Y, weight=2)


def test_a_solver_runs_alone_and_its_fit_pickles(tmp_path):
    problem = Problem(DECAY, inputs="t", start={"k": 1})
    problem.write(tmp_path / "decay.py", include="solver")
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["morgen", "sympy", "scipy"]))
        import numpy as np, decay
        t = np.linspace(0, 5, 9)
        print(decay.fit(t, 3 * np.exp(-0.25 * t) + 1).params["k"].round(9))
    """
    assert python(script, cwd=tmp_path) == "0.25\n"
    fit = problem.load(include="solver").fit(T, Y)
    (tmp_path / "fit").write_bytes(pickle.dumps(fit))
    script = """if True:
        import pathlib, pickle, sys
        print(pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()).predict(1))
    """
    assert float(python(script, tmp_path / "fit")) == fit.predict(1)
