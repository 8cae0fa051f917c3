"""The code that only saves time changes no result and loses no check."""

import gc
import pickle
import weakref

import numpy as np
import pytest

from morgen import Problem
from morgen.runtime.inputs.data import Data
from tests.conftest import ROOT
from tests.support import assert_alike
from tests.test_loops import MODELS

NETWORK = Problem.from_toml(ROOT / "examples/network.toml")
CURVE = Problem("y ~ a * exp(-k * t) + 1/c\naside = a * u", inputs="t u", penalty="exp(-k)")


def arguments(problem, points):
    rng, sizes = np.random.default_rng(0), {"#points": points} | problem.declaration.exact_sizes

    def draw(symbol):
        shape = [sizes.setdefault(index.axis, len(sizes) + 1) for index in symbol.indices]
        if symbol.role == "labels":
            levels = sizes[problem.declaration.label_axes[symbol.name]]
            return (np.arange(points) + 1) % levels
        return rng.uniform(0.2, 1, shape) if shape else rng.uniform(0.2, 1)

    declaration = problem.declaration
    params = {name: draw(symbol) for name, symbol in declaration.parameters.items()}
    return params, *map(draw, (declaration.inputs | declaration.outputs).values())


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_module_agrees(name):
    problem = MODELS[name]
    tuned, plain, predictor = (problem.load(include=each) for each in ("fit", "descent", "predict"))
    for points, order in ((30, "C"), (30, "C"), (1500, "F"), (45_000, "C")):
        params, *data = arguments(problem, points)
        data = [np.asarray(array, order=order) for array in data]
        (g, found), (expected_g, expected) = (
            module.cost_and_gradient(params, *data) for module in (tuned, plain)
        )
        assert g == pytest.approx(expected_g, rel=1e-12)
        assert list(found) == list(expected)
        for parameter, slope in expected.items():
            assert type(found[parameter]) is type(slope)
            assert_alike(found[parameter], slope, 1e-10)
        inputs = data[: len(problem.declaration.inputs)]
        np.testing.assert_array_equal(
            tuned.model(params, *inputs), predictor.model(params, *inputs)
        )


@pytest.mark.parametrize("points", [20, 45_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("problem", [NETWORK, CURVE, MODELS["sines"], MODELS["feature_list"]])
def test_no_argument_escapes_the_test_for_finite_values(problem, bad, points):
    module, declaration = problem.load(), problem.declaration
    params, *data = arguments(problem, points)
    module.cost_and_gradient(params, *data)
    named = params | dict(zip(declaration.inputs | declaration.outputs, data, strict=True))
    for name, value in named.items():
        spoilt = np.array(value)
        spoilt.flat[-1] = bad
        given = named | {name: spoilt if spoilt.ndim else float(spoilt)}
        own = {each: given.pop(each) for each in params}
        with pytest.raises(ValueError, match=rf"\b{name}(\[.*\])? is {bad}"):
            module.cost_and_gradient(own, *given.values())


def test_a_repeated_call_skips_the_checks_but_a_changed_one_does_not(monkeypatch):
    module = NETWORK.load()
    params, x, y = arguments(NETWORK, 20)
    g = module.cost(params, x, y)
    with pytest.raises(ValueError, match="x should have shape"):
        module.cost(params, x[1:], y)
    with pytest.raises(ValueError, match="complex"):
        module.cost(params, x, y + 0j)
    with pytest.raises(ValueError, match="Unknown name 'uu'"):
        module.cost({name.replace("u", "uu"): value for name, value in params.items()}, x, y)
    assert module.cost(dict(reversed(params.items())), x, y) == g
    monkeypatch.delattr(Data, "__init__")
    assert module.cost(params, x, y) == g


def test_numbers_of_other_types_become_float64():
    module = Problem("y ~ a * t^5 + 1/c", inputs="t").load()
    for _ in range(2):
        assert module.model({"a": 1.0, "c": 1.0}, np.array([10_000])) == [1e20]
        assert module.model({"a": 1.0, "c": 0.0}, np.array([1], np.float32)) == [np.inf]


def test_the_callers_arrays_are_not_kept():
    params, x, y = arguments(NETWORK, 23)
    NETWORK.load().cost(params, x, y)
    assert pickle.loads(pickle.dumps(NETWORK.load())) is NETWORK.load()
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


def test_a_module_carries_only_what_its_problem_can_use():
    plain, grouped = (MODELS[name].source(include="predict") for name in ("sines", "groups"))
    assert "def coded" in grouped
    for absent in ("coded", "CONSTANTS", "thread", "block", "numba"):
        assert absent not in plain
    assert "covariance" not in MODELS["sines"].source(include="descent")
