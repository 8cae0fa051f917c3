"""A fit leaves the process that made it: as a predictor's source, or as a pickle."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import morgen

ROOT = Path(__file__).parent.parent
GROUPED = morgen.Problem(
    "f[b] = exp(-k[b]*t/scale); y[c] ~ w[g, c] + sum(f[b]*W[b, c], b); z ~ h*f[0]",
    inputs="t g", constants={"scale": 1.0}, start={"k": [0.5, 5]},
)  # fmt: skip


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(0)
    t, g = random.uniform(0, 4, 60), random.choice(["it's", 'a "b"', "é"], 60)
    f = np.exp(-np.outer(t, [0.3, 2]))
    y = f @ [[1, 2, 3], [3, -1, 2]] + (g == "é")[:, None] + random.normal(0, 0.01, (60, 3))
    z = 2 * f[:, 0] + random.normal(0, 0.01, 60)
    return morgen.fit(GROUPED, {"t": t, "g": g, "y": y, "z": z}, constants={"scale": 1.7})


def inputs(fit, rows):
    random = np.random.default_rng(1)
    return random.uniform(0, 9, rows), random.choice(fit.levels["g"][1:], rows)


def elsewhere(code, *given):
    """What `code` leaves in `result`, in a process that starts with only the pickle `given`."""
    script = (
        f"import pickle, sys; given = pickle.load(sys.stdin.buffer); {code}; "
        "pickle.dump(result, sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(given), capture_output=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def assert_same_bits(found, expected):
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]


@pytest.mark.parametrize("rows", [1, 100, 100_003])
def test_a_predictor_needs_only_numpy_and_agrees_to_rounding(fit, rows, tmp_path):
    values = {"params": fit.params, "levels": fit.levels, "constants": fit.constants}
    path = GROUPED.write(tmp_path / "predictor.py", include="predict", **values)
    code = (
        "sys.modules.update(morgen=None, sympy=None, scipy=None); import runpy; "
        "result = runpy.run_path(given[0])['predict'](*given[1:])"
    )
    found = elsewhere(code, str(path), *inputs(fit, rows))
    for own, expected in zip(found, fit.predict(*inputs(fit, rows)), strict=True):
        np.testing.assert_allclose(own, expected, rtol=0, atol=1e-14)


def test_a_fit_pickles_there_and_back(fit):
    code = "fit, *x = given; result = fit.predict(*x), fit.summary(), fit.interval(*x), fit"
    predicted, summary, interval, returned = elsewhere(code, fit, *inputs(fit, 9))
    assert_same_bits(predicted, fit.predict(*inputs(fit, 9)))
    assert summary == fit.summary() == returned.summary()
    np.testing.assert_equal(interval, fit.interval(*inputs(fit, 9)))
    assert type(returned) is type(fit)


@pytest.mark.parametrize(("part", "call"), [(None, "given[0].fit"), ("fit", "given[0]")])
def test_a_module_and_its_functions_pickle(part, call):
    module = morgen.Problem("y ~ a + b*x", inputs="x").load()
    sent = getattr(module, part) if part else module
    result = elsewhere(f"result = {call}([0, 1, 2, 3], [1, 3, 4, 8])", sent)
    assert result.params == pytest.approx({"a": 0.7, "b": 2.2})
