"""Every kind of cost and penalty reaches the optimum that independent solvers find."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize
from sklearn import linear_model

from tests.support import loaded

LINE, DECAY = "y ~ a + b*x", "y ~ a*exp(-k*x) + c"
PLANE = "y ~ w + sum(x[n]*W[n], n)"
LAD, LASSO = "least_absolute_deviations", "lam*sum(abs(W[n]), n)"
T = np.linspace(0, 4, 40)
TRUTH = {LINE: {"a": 5, "b": 20}, DECAY: {"a": 60, "k": 1.2, "c": 10}}


def with_outliers(model, seed=0):
    rng = np.random.default_rng(seed)
    y = loaded(model).model(TRUTH[model], T) + rng.normal(size=40)
    y[rng.choice(40, 4)] += 40
    return y


def plane(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, 1 + x @ [2, -1, 0, 0, 0.3] + rng.standard_t(3, rows)


def assert_local_minimum(module, fit, *data, **options):
    def cost(shares):
        return module.cost(module.unpack(best * (1 + shares), fit.params), *data, **options)

    best = module.pack(fit.params)
    assert fit.converged and fit.cost == approx(cost(0), rel=1e-11, abs=0)
    shares = np.random.default_rng(0).normal(size=(150, len(best)))
    nearby = map(cost, shares * np.logspace(-7, -3, 150)[:, None])
    assert min(nearby) >= fit.cost - 1e-12 * abs(fit.cost)


def best_quantile_cost(x, y, q, bounds=(None, None), lam=0.0):
    """By linear programming, with `bounds` on the slopes and `lam` times their abs."""
    rows, width = x.shape
    costs = np.r_[np.zeros(1 + width), np.repeat([q, 1 - q], rows) / rows, [lam] * 2 * width]
    fitted = np.c_[np.ones(rows), x, np.eye(rows), -np.eye(rows), np.zeros((rows, 2 * width))]
    split = np.c_[np.eye(width, 1 + width + 2 * rows, 1), -np.eye(width), np.eye(width)]
    limits = [(None, None)] + [bounds] * width + [(0, None)] * 2 * (rows + width)
    equations = {"A_eq": np.r_[fitted, split], "b_eq": np.r_[y, np.zeros(width)]}
    return optimize.linprog(costs, **equations, bounds=limits).fun


@pytest.mark.parametrize("model", [LINE, DECAY])
@pytest.mark.parametrize("cost", ["huber", "soft_l1", "cauchy", LAD, "quantile", "poisson"])
def test_catalogue_costs_at_any_units_with_or_without_a_start(cost, model):
    module, y = loaded(model, cost=cost), with_outliers(model)
    plain = module.fit(T, y, start=TRUTH[model])
    assert_local_minimum(module, plain, T, y, constants=plain.constants)
    for x_unit, y_unit in [(1, 1), (1e-9, 1e9), (1e9, 1e-9)]:
        fit = module.fit(x_unit * T, y_unit * y)
        assert_allclose(fit.predict(x_unit * T), y_unit * plain.predict(T), rtol=1e-7)
        if cost != "poisson":
            assert_allclose(fit.stderr["a"], y_unit * plain.stderr["a"], rtol=1e-5)


@pytest.mark.parametrize("cost", ["huber", "soft_l1", "cauchy"])
@pytest.mark.parametrize("unit", [1e-9, 1e3, 1e6])
def test_robust_costs_when_delta_is_far_from_the_noise(cost, unit):
    for model in (LINE, DECAY):
        module, y = loaded(model, cost=cost, constants={"delta": 1}), unit * with_outliers(model)
        assert_local_minimum(module, module.fit(T, y), T, y)


@pytest.mark.parametrize("cost", ["huber", "soft_l1"])
@pytest.mark.parametrize("unit", [1e8, 1e10, 1e15])
@pytest.mark.parametrize("model", [LINE, DECAY])
def test_a_delta_far_below_the_noise_gives_least_absolute_deviations(model, unit, cost):
    module, y = loaded(model, cost=cost), unit * with_outliers(model, seed=1)
    fit, deviations = module.fit(T, y, constants={"delta": 1}), loaded(model, cost=LAD).fit(T, y)
    assert fit.converged
    assert fit.cost <= module.cost(deviations.params, T, y) * (1 + 1e-10)


@pytest.mark.parametrize("cost", ["huber", "soft_l1", "cauchy"])
def test_robust_costs_agree_with_scipy(cost):
    y = with_outliers(DECAY)
    found = optimize.least_squares(
        lambda p: p[0] * np.exp(-p[1] * T) + p[2] - y, [60, 1, 10], loss=cost, ftol=1e-15
    )
    assert loaded(DECAY, cost=cost).fit(T, y, sigma=1).cost == approx(found.cost / 20, rel=1e-9)


@pytest.mark.parametrize("kind", ["plain", "ties", "collinear", "exact", "wide", "zeros", "far"])
@pytest.mark.parametrize("q", [0.5, 0.9, 0.01])
def test_linear_quantiles_are_exact(q, kind):
    x, y = plane()
    x, y = {
        "plain": (x, y),
        "ties": (np.rint(x / 2), np.rint(y / 2)),
        "collinear": (np.c_[x, x[:, 0] + x[:, 1], 0 * y], y),
        "exact": (x, x[:, 0] + 5 * (y > 4)),
        "wide": (x[:4], y[:4]),
        "zeros": (x, 0 * y),
        "far": (x + 1e4, y + 1e4),
    }[kind]
    module = loaded(PLANE, cost="quantile", penalty=LASSO, constants={"lam": 0.0})
    for bounds, lam in [((None, None), 0), ((0, 1), 0), ((None, None), 0.05), ((-0.5, 3), 0.05)]:
        fit = module.fit(x, y, bounds={"W": bounds}, constants={"q": q, "lam": lam})
        assert fit.cost == approx(best_quantile_cost(x, y, q, bounds, lam), rel=1e-9, abs=1e-11)


def test_quantiles_give_exact_zeros_and_bounds():
    module = loaded(PLANE, cost="quantile", penalty=LASSO, constants={"lam": 0.0})
    slopes = module.fit(*plane(), bounds={"W": (-5, 1)}, constants={"lam": 0.1}).params["W"]
    assert slopes[0] == 1 and slopes[2] == slopes[3] == 0


def test_absolute_deviations_with_a_ridge_weights_and_holes():
    module, (x, y) = loaded(PLANE, cost=LAD, penalty="0.1*sum(W[n]^2, n)"), plane()
    y[3], options = np.nan, {"weights": np.arange(60) % 3, "missing": "omit"}
    assert_local_minimum(module, module.fit(x, y, **options), x, y, **options)


@pytest.mark.parametrize("seed", range(6))
def test_nonlinear_absolute_deviations_end_at_a_true_minimum(seed):
    peak = loaded("y ~ a*exp(-((x - m)/s)^2) + c", cost=LAD)
    y = 5 * np.exp(-(((T - 2) / 0.5) ** 2)) + 1 + np.random.default_rng(seed).laplace(size=40) / 2
    assert_local_minimum(peak, peak.fit(T, y), T, y)


def test_absolute_deviations_may_rest_on_a_kink_of_the_model():
    module, rng = loaded("y ~ a + b*max(0, x - c)", cost=LAD), np.random.default_rng(5)
    x = rng.uniform(0, 4, 300)
    y = np.abs(1 + 3 * np.maximum(0, x - 2) + 0.15 * rng.standard_t(2, 300))
    fit = module.fit(x, y)
    assert_local_minimum(module, fit, x, y)
    assert np.abs(x - fit.params["c"]).min() < 1e-8


def test_absolute_deviations_of_outputs_that_share_a_rate():
    module = loaded("y[c] ~ A[c]*exp(-k*x) + B[c]", cost=LAD)
    y = np.transpose([with_outliers(DECAY, seed) for seed in range(3)])
    assert_local_minimum(module, module.fit(T, y), T, y)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(("rows", "lam"), [(60, 0.05), (60, 0.6), (60, 50), (4, 0.05)])
def test_lasso_has_the_zeros_of_scikit_learn(rows, lam, method):
    x, y = plane(rows)
    module = loaded(PLANE, penalty=LASSO, constants={"lam": 1.0})
    fit = module.fit(x, y, constants={"lam": lam}, method=method)
    expected = linear_model.Lasso(lam / 2, tol=1e-14, max_iter=10**6).fit(x, y).coef_
    assert_allclose(fit.params["W"], expected, rtol=1e-5)


@pytest.mark.parametrize("lam", [1e-1, 1e-3, 1e-5])
def test_lasso_on_nearly_collinear_spectra(shared, lam):
    table = pd.read_csv(shared / "real" / "tecator.csv")
    x, y = table.filter(like="x_").to_numpy(), table["fat"].to_numpy()
    fit = loaded(PLANE, penalty=LASSO, constants={"lam": 1.0}).fit(x, y, constants={"lam": lam})
    slopes, pull = fit.params["W"], 2 * x.T @ (y - fit.predict(x)) / len(y) / lam
    assert_allclose(pull[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-4)
    assert np.abs(pull[slopes == 0]).max() <= 1


def test_factors_inside_an_abs_penalty():
    x, y = plane()
    sizes = np.array([1, -2, 3, 4, 0.5])
    fit = loaded(PLANE, penalty="sum(abs(s[n]*W[n]), n)/5", constants={"s": sizes}).fit(x, y)
    expected = linear_model.Lasso(0.1, tol=1e-14).fit(x / sizes, y).coef_ / sizes
    assert_allclose(fit.params["W"], expected, rtol=1e-8)


def test_costs_without_a_minimum_are_refused():
    with pytest.raises(ValueError, match="negative factor"):
        loaded(PLANE, penalty=LASSO, constants={"lam": 1.0}).fit(*plane(), constants={"lam": -1})
    with pytest.raises(ValueError, match="no minimum"):
        loaded(PLANE, cost="-abs(hat(y) - y)").fit(*plane())


@pytest.mark.parametrize("cost", ["least_squares", "huber", "poisson", LAD])
def test_an_output_that_is_missing_throughout(cost):
    y = with_outliers(LINE)
    both = np.c_[y, np.nan * y]
    fit = loaded("y[c] ~ a[c] + b[c]*x", cost=cost).fit(T, both, missing="omit")
    alone = loaded(LINE, cost=cost).fit(T, y)
    assert_allclose(fit.params["b"][0], alone.params["b"])
    assert_allclose(fit.stderr["b"], [alone.stderr["b"], np.nan])
    assert "b[1]: not determined" in fit.summary()


def test_elastic_net():
    x, y = plane()
    fit = loaded(PLANE, penalty="0.4*sum(abs(W[n]) + W[n]^2/2, n)").fit(x, y)
    expected = linear_model.ElasticNet(alpha=0.4, l1_ratio=0.5, tol=1e-14).fit(x, y).coef_
    assert_allclose(fit.params["W"], expected, rtol=1e-8)


@pytest.mark.parametrize(
    "cost",
    [
        "abs(hat(y) - y)^3",
        "abs(hat(y) - y)^1.5",
        "(hat(y) - y)^4",
        "(hat(y)/y - 1)^2",
        "(log(hat(y)) - log(y))^2",
        "y/hat(y) + log(hat(y))",
        "log(cosh(hat(y) - y))",
    ],
)
def test_custom_costs(cost):
    module, y = loaded(DECAY, cost=cost), with_outliers(DECAY)
    for unit in (1, 1e-9, 1e9)[: 1 if "cosh" in cost else 3]:
        fit = module.fit(T, unit * y)
        assert_local_minimum(module, fit, T, unit * y)
        assert 0 < fit.stderr["k"] < fit.params["k"]


def test_logistic_regression():
    x, y = plane(200)
    module = loaded(PLANE, cost="log(1 + exp(hat(y))) - y*hat(y)")
    fit = module.fit(x, y > 1)
    # Large inputs make the penalty negligible: the option that removes it differs by version.
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    expected = 1e4 * reference.fit(1e4 * x, y > 1).coef_[0]
    assert fit.params["W"] == approx(expected, abs=1e-5)
    with pytest.warns(RuntimeWarning):
        assert not module.fit(x, x[:, 0] > 0).converged  # separable: the optimum is at infinity


def test_softmax_regression():
    x, y = plane(200)
    labels = np.digitize(y, [0, 2])
    module = loaded(
        "y[c] ~ w[c] + sum(x[n]*W[n, c], n)",
        cost="log(sum(exp(hat(y[c])), c)) - sum(y[c]*hat(y[c]), c)",
        penalty="sum(W[n, c]^2, n, c)/400",
    )
    fit = module.fit(x, np.eye(3)[labels])
    expected = linear_model.LogisticRegression(tol=1e-12).fit(x, labels).coef_.T
    assert_allclose(fit.params["W"], expected, atol=1e-5)
    assert np.isnan(fit.stderr["w"]).all() and np.isfinite(fit.stderr["W"]).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_gaussian_likelihood_finds_its_width(unit):
    module = loaded(DECAY, cost="(hat(y) - y)^2/(2*s^2) + log(s)", start={"s": 1})
    y = unit * with_outliers(DECAY)
    fit, plain = module.fit(T, y), loaded(DECAY).fit(T, y)
    assert fit.params == approx(plain.params | {"s": np.sqrt(plain.cost)}, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("cost", "penalty"),
    [
        ("max(abs(hat(y) - y) - 0.5, 0)", None),
        ("least_squares", "5*sqrt(sum(W[n]^2, n))"),
        ("least_squares", "abs(W[2] - W[3])"),
        ("least_squares", "sum(max(0, -W[n]), n)"),
        ("abs(hat(y) - y) + (hat(y) - y)^2", None),
        ("max(abs(hat(y) - y) - 0.5, 0)^2", None),
    ],
)
def test_other_kinks_end_at_the_optimum(cost, penalty):
    module, data = loaded(PLANE, cost=cost, penalty=penalty), plane()
    assert_local_minimum(module, module.fit(*data), *data)


def test_poisson_with_empty_bins():
    module = loaded(DECAY, cost="poisson")
    counts = np.random.default_rng(0).poisson(8 * np.exp(-2 * T))
    assert_local_minimum(module, module.fit(T, counts, bounds={"c": (0, None)}), T, counts)
    with pytest.raises(ValueError, match="negative"):
        module.fit(T, counts - 1)
