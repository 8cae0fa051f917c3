"""Calling a generated module: shapes, errors, and arrays of every kind."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from morgen import Problem
from tests.support import ROOT

rng = np.random.default_rng(0)
X, Y = rng.integers(1, 9, (6, 3)).astype(float), rng.integers(1, 9, (6, 4)).astype(float)
SHAPES = {"v": 2, "V": (3, 2), "w": 4, "W": (2, 4)}
PARAMS = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}


@pytest.fixture(scope="module")
def sines():
    return Problem.from_toml(ROOT / "examples" / "sines.toml").load()


def test_model_features_and_step(sines):
    f = np.sin(PARAMS["v"] + X @ PARAMS["V"])
    assert_allclose(sines.features(PARAMS, X)["f"], f)
    assert_allclose(sines.model(PARAMS, X), PARAMS["w"] + f @ PARAMS["W"])
    stepped = sines.step(PARAMS, X, Y, alpha=0.1)
    slope = sines.pack(sines.gradient(PARAMS, X, Y))
    assert_allclose(sines.pack(stepped), sines.pack(PARAMS) - 0.1 * slope)
    history = sines.gradient_descent(PARAMS, X, Y, alpha=0.1, steps=1).history
    assert_allclose(history, [sines.cost(PARAMS, X, Y), sines.cost(stepped, X, Y)])


def test_pack_takes_bounds_and_errors_that_are_not_finite(sines):
    assert np.isposinf(sines.pack({name: value + np.inf for name, value in PARAMS.items()})).all()


def test_pack_follows_the_order_of_first_appearance(sines):
    vector = sines.pack(dict(reversed(PARAMS.items())))
    assert_array_equal(vector, np.concatenate([*PARAMS.values()], axis=None))
    assert_array_equal(sines.unpack(vector, PARAMS)["V"], PARAMS["V"])
    assert sines.jacobian(PARAMS, X).shape == (24, 20)


@pytest.mark.parametrize(
    ("params", "x", "y", "message"),
    [
        (PARAMS, X.T, Y, r"x should have shape \(6, N\), but has shape \(3, 6\).*transpose"),
        (PARAMS, X, Y[:, 0], r"y should have shape \(P, C\), but has shape \(6,\)"),
        (PARAMS, X, Y[:, :1], r"w should have shape \(1,\), but has shape \(4,\)"),
        (PARAMS | {"w": 0.0}, X, Y, r"w should have shape \(4,\), but has shape \(\)"),
        (PARAMS | {"u": 1}, X, Y, "Unknown name 'u' in params. Expected: v, V, w, W"),
        ({"v": 1}, X, Y, "params lacks 'V'"),
        ([1, 2], X, Y, "params must be a dict"),
        (PARAMS | {"v": [0, np.nan]}, X, Y, r"v\[1\] is nan"),
        (PARAMS, X, Y + np.where(np.arange(6) == 2, np.nan, 0)[:, None], r"y\[2, 0\] is nan.*omit"),
        (PARAMS, np.ma.masked_array(X, X > 0), Y, r"x\[0, 0\] is nan"),
        (PARAMS, X, Y + 0j, "y must hold real numbers, but it holds complex"),
        (PARAMS, X.astype(str), Y, "x must hold real numbers, but it holds text"),
        (PARAMS, [[1, 2], [3]], Y, "x must be an array of real numbers"),
        (PARAMS, X[:0], Y[:0], "no rows"),
    ],
)
def test_bad_arguments_are_named(sines, params, x, y, message):
    sines.cost(PARAMS, X, Y)
    for function in (sines.cost, sines.gradient):
        with pytest.raises(ValueError, match=message):
            function(params, x, y)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        np.asfortranarray,
        np.ma.masked_array,
        np.ndarray.tolist,
        lambda array: np.repeat(array, 2, axis=0)[::-1].copy()[::-2],
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.uint8),
        lambda array: array.astype(">f8"),
        lambda array: pd.DataFrame(array, index=rng.permutation(6)).convert_dtypes(),
    ],
)
def test_every_kind_of_array_gives_the_same_gradient(sines, convert):
    params = {name: read_only(value) for name, value in PARAMS.items()}
    found = sines.gradient(params, convert(X), convert(Y))
    assert_allclose(sines.pack(found), sines.pack(sines.gradient(PARAMS, X, Y)), rtol=1e-13)


def test_no_rows_and_one_row(sines):
    assert sines.model(PARAMS, X[:0]).shape == (0, 4)
    assert sines.jacobian(PARAMS, X[:0]).shape == (0, 20)
    assert_allclose(sines.cost(PARAMS, X[:1], Y[:1]), ((sines.model(PARAMS, X) - Y)[0] ** 2).sum())


def test_results_share_no_memory_with_arguments_or_each_other():
    model = "f[n] = x[n]\nh[n] = w[n]\ny[n] ~ f[n]\nz[n] ~ h[n] + v[n]"
    module, params = Problem(model, inputs="x").load(), {"w": np.ones(3), "v": np.ones(3)}
    arrays = [X, *params.values(), *module.model(params, X), *module.features(params, X).values()]
    arrays += module.gradient(params, X, X, X).values()
    for at, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in arrays[:at])


def test_group_labels():
    module, params = Problem("y ~ V[s]*x", inputs="x s").load(), {"V": [2, 3]}
    assert_array_equal(module.model(params, [1, 1, 1], ["q", "p", "q"]), [3, 2, 3])
    assert_array_equal(module.model(params, [1], ["q"], levels={"s": ["q", "p"]}), [2])
    with pytest.raises(ValueError, match="unseen label 'r'"):
        module.model(params, [1], ["r"], levels={"s": ["p", "q"]})
    with pytest.raises(ValueError, match="pass `levels`"):
        module.model(params, [1], ["q"])


def test_calls_from_several_threads(sines):
    def gradient(rows):
        return sines.pack(sines.gradient(PARAMS, X[:rows], Y[:rows]))

    counts = [1, 2, 3, 4, 5, 6] * 40
    with ThreadPoolExecutor(4) as threads:
        assert_array_equal([*threads.map(gradient, counts)], [*map(gradient, counts)])


def test_error_settings_and_random_state_are_left_alone():
    module = Problem("y ~ a/(1 + (c/x)^2) + exp(-900*x)", inputs="x").load()
    params, x = {"a": 1, "c": 1}, np.arange(3.0)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with np.errstate(all="raise"):
        module.jacobian(params, x)
        assert np.isfinite(module.gradient_descent(params, x, x, alpha=0.1, steps=2).cost)
        assert set(np.geterr().values()) == {"raise"}
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
