"""The catalogue of costs, and what weights, sigma and missing values do to cost and gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from morgen import Problem

rng = np.random.default_rng(0)
X, Y = rng.uniform(1, 2, 5), rng.uniform(0, 6, (5, 2))
WEIGHTS, SIGMA = rng.uniform(0.5, 2, (2, 5, 2))
PARAMS = {"w": np.array([1.0, 2.0])}
HAT = X[:, None] * PARAMS["w"]
TERMS = {
    "least_squares": lambda r: r**2,
    "least_absolute_deviations": abs,
    "huber": lambda r: np.where(abs(r) <= 1, r**2, 2 * abs(r) - 1),
    "soft_l1": lambda r: 2 * (np.sqrt(1 + r**2) - 1),
    "cauchy": lambda r: np.log(1 + r**2),
    "quantile": lambda r: abs(r) / 2,
    "sum(abs(y[c] - hat(y[c]))^3, c)": lambda r: abs(r) ** 3,
}
COUPLED = "sqrt(sum((hat(y[c]) - y[c])^2, c))"


def load(cost="least_squares", **options):
    return Problem("y[c] ~ w[c]*x", inputs="x", cost=cost, **options).load(include="descent")


def both(module, *data, **options):
    g, gradient = module.cost_and_gradient(PARAMS, *data, **options)
    assert module.cost(PARAMS, *data, **options) == pytest.approx(g)
    return np.array([g, *gradient["w"]])


@pytest.mark.parametrize("cost", TERMS)
def test_costs_with_each_form_of_weights_and_sigma(cost):
    module = load(cost)
    assert_allclose(module.cost(PARAMS, X, Y), TERMS[cost](HAT - Y).sum() / 5)
    for weights, sigma in ((2.0, 3.0), (WEIGHTS[:, :1], SIGMA[:, :1]), (WEIGHTS, SIGMA)):
        g = module.cost(PARAMS, X, Y, weights=np.squeeze(weights), sigma=np.squeeze(sigma))
        assert_allclose(g, (weights * TERMS[cost]((HAT - Y) / sigma)).sum() / 5)


def test_constants_and_penalty():
    r, module = HAT - Y, load("quantile", penalty="lam*sum(w[c]^2, c)", constants={"lam": 2})
    g = module.cost(PARAMS, X, Y, weights=3, constants={"q": 0.9})
    assert_allclose(g, 3 * np.maximum(-0.9 * r, 0.1 * r).sum() / 5 + 10)
    assert_allclose(load("poisson").cost(PARAMS, X, Y), (HAT - Y * np.log(HAT)).sum() / 5)


@pytest.mark.parametrize("cost", ["least_squares", "poisson", COUPLED])
def test_a_missing_or_weightless_row_does_not_count(cost):
    module, hole = load(cost), np.array([np.nan, 1, 1, 1, 1])
    expected = both(module, X[1:], Y[1:])
    assert_allclose(both(module, X, Y, weights=[0, 1, 1, 1, 1]), expected)
    assert_allclose(both(module, X * hole, Y, missing="omit"), expected)
    assert_allclose(both(module, X, Y * hole[:, None], missing="omit"), expected)
    assert_allclose(both(module, np.ma.masked_array(X, hole != 1), Y, missing="omit"), expected)
    assert_allclose(both(module, [-1e308, *X[1:]], Y, weights=[0, 1, 1, 1, 1]), expected)


def test_a_missing_entry_is_a_weight_of_zero_and_its_row_counts():
    module, kept = load(), np.arange(10).reshape(5, 2) != 3
    r = (HAT - Y) * kept
    expected = np.array([(r**2).sum(), *(2 * X @ r)]) / 5
    assert_allclose(both(module, X, Y, weights=kept), expected)
    assert_allclose(both(module, X, np.where(kept, Y, np.nan), missing="omit"), expected)


def test_a_missing_entry_may_lie_outside_the_domain_of_the_cost():
    module, y = load("poisson"), [[np.nan, 2]]
    for w in (0, -1):
        g, gradient = module.cost_and_gradient({"w": [w, 1]}, [1], y, missing="omit")
        assert_allclose([g, *gradient["w"]], [1, 0, -1])


def test_a_nan_from_the_model_is_not_missing_data():
    module = Problem("y ~ log(a*x)", inputs="x").load(include="descent")
    assert np.isnan(module.cost({"a": 1}, [-1, 1, 1], [0, 0, np.nan], missing="omit"))


def test_holes_in_many_blocks_of_rows():
    module, rng = load(), np.random.default_rng(1)
    x, y = rng.normal(size=150_000), rng.normal(size=(150_000, 2))
    kept = (rng.random(len(x)) < 0.5) & (np.arange(len(x)) > 40_000)
    holed = np.where(kept, x, np.nan)
    assert_allclose(both(module, holed, y, missing="omit"), both(module, x[kept], y[kept]))
    with pytest.raises(ValueError, match=r"y\[123456, 1\] is inf"):
        y[123_456, 1] = np.inf
        module.cost(PARAMS, x, y)


def test_several_outputs_take_dicts():
    module = Problem("y1 ~ a*x\ny2 ~ a", inputs="x").load(include="descent")
    g = module.cost({"a": 2}, X, *Y.T, weights={"y1": WEIGHTS[:, 0]}, sigma={"y2": 2})
    assert_allclose(g, np.mean(WEIGHTS[:, 0] * (2 * X - Y[:, 0]) ** 2 + (2 - Y[:, 1]) ** 2 / 4))


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        ("least_squares", {"weights": -1}, "must not be negative"),
        ("least_squares", {"weights": 0}, "nothing to fit"),
        ("least_squares", {"weights": [1, 2]}, r"one for each row \(5,\).*has shape \(2,\)"),
        ("least_squares", {"weights": {"z": 1}}, "Unknown name 'z'"),
        ("least_squares", {"sigma": 0}, "must be positive"),
        ("least_squares", {"sigma": np.nan}, "sigma.* is nan"),
        ("least_squares", {"missing": "drop"}, "'raise' or 'omit'"),
        ("huber", {"constants": {"delta": -1}}, "delta must lie between"),
        ("poisson", {"sigma": 1}, "sigma needs a cost of the residual"),
        (COUPLED, {"weights": WEIGHTS}, "weights must be by row"),
    ],
)
def test_bad_options_are_named(cost, options, message):
    with pytest.raises(ValueError, match=message):
        load(cost).cost(PARAMS, X, Y, **options)
