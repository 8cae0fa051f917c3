"""Errors that allow for outliers, correlation, uneven noise and overdispersion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import morgen
import morgen.dask
from benchmarks.coverage import CASES, UNITS, coverage
from tests.support import loaded

DECAY, SHARED = "y ~ a*exp(-k*x) + c", "y[j] ~ A[j]*exp(-k*x)"
X = np.linspace(0, 5, 100)
CLEAN = 3 * np.exp(-X) + 0.5


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def spiked():
    return CLEAN + 0.05 * normal(100) + 3 * (np.arange(100) % 13 == 5)


def correlated(channels=4):
    noise = 0.9**0.5 * normal(100, 1) + 0.1**0.5 * normal(100, channels, seed=1)
    return np.exp(-X)[:, None] * np.linspace(1, 2, channels) + 0.05 * noise


def serial(*batch):
    noise = normal(*batch, 100)
    for row in range(1, 100):
        noise[..., row] += 0.7 * noise[..., row - 1]
    return CLEAN + 0.05 * noise


@pytest.mark.parametrize(
    "name",
    ["huber, tiny delta", "least_absolute_deviations", "quantile 0.75", "correlated outputs"]
    + ["12 subjects", "noise s0 and s1", "robust: uneven", "robust: serial"]
    + ["robust: overdispersed"],
)
def test_intervals_cover_the_truth(name):
    fits = 40 if name == "12 subjects" else 120
    assert 0.9 < coverage(CASES[name], fits, 100, UNITS[0], seed=7) < 0.99


@pytest.mark.parametrize(("cost", "tuning"), [("huber", 1.345), ("cauchy", 2.385)])
def test_delta_follows_the_residuals(cost, tuning):
    module = loaded(DECAY, cost=cost)
    fit, scaled = module.fit(X, spiked()), module.fit(X, 1e5 * spiked())
    assert fit.params["k"] == approx(1, abs=0.05) and scaled.stderr["k"] == approx(fit.stderr["k"])
    scale = np.median(np.sort(abs(fit.residuals))[3:]) / 0.6745
    assert fit.constants["delta"] == approx(tuning * scale, rel=2e-3)
    assert module.cost(fit.params, X, spiked(), constants=fit.constants) == approx(fit.cost)
    assert module.fit(X, spiked(), sigma=0.05).constants["delta"] == 1


@pytest.mark.parametrize("model", [SHARED, "u ~ a*exp(-k*x); v ~ b*exp(-k*x)"])
def test_each_output_has_its_delta(model):
    module, y = loaded(model, cost="huber"), np.exp(-X)[:, None] + normal(100, 2) * [0.01, 0.2]
    data = (X, y) if model == SHARED else (X, *y.T)
    fit, many = module.fit(*data), module.fit_many(X, *([each] * 2 for each in data[1:]))
    deltas = fit.constants["delta"] if model == SHARED else [*fit.constants["delta"].values()]
    sizes = np.sort(abs(fit.residuals if model == SHARED else np.transpose(fit.residuals)), 0)
    assert deltas == approx(1.345 * sizes[50:52].mean(axis=0) / 0.6745, rel=2e-3)
    assert module.cost(fit.params, *data, constants=fit.constants) == approx(fit.cost)
    assert module.cost(fit.params, *data, constants=many[1].constants) == approx(fit.cost)
    assert module.fit(*data, constants=fit.constants).params["k"] == approx(fit.params["k"])
    assert many.stderr["k"] == approx([fit.stderr["k"]] * 2)
    chunked = morgen.dask.fit(module, *data)
    assert (chunked.cost, chunked.stderr["k"]) == approx((fit.cost, fit.stderr["k"]))


def test_a_robust_fit_of_exact_data_with_an_outlier():
    fit = loaded("y ~ a + b*x", cost="huber").fit(X, 1 + 2 * X + 9 * (X == 0))
    assert fit.converged and fit.params == approx({"a": 1, "b": 2}, abs=1e-6)


def test_the_compact_fit_asks_for_delta_and_has_the_same_errors():
    problem = morgen.Problem(DECAY, inputs="x", cost="huber", start={"k": 1})
    with pytest.raises(ValueError, match="delta"):
        problem.load(include="solver").fit(X, spiked())
    modules = problem.load(), problem.load(include="solver")
    full, short = (each.fit(X, spiked(), constants={"delta": 1e-4}) for each in modules)
    assert short.stderr == approx(full.stderr, rel=1e-4)


@pytest.mark.parametrize("weights", [None, 1 + abs(normal(100, 4, seed=2))])
def test_the_covariance_of_correlated_outputs(weights):
    module = loaded(SHARED)
    fit, root = (
        module.fit(X, correlated(), weights=weights),
        np.sqrt(1 if weights is None else weights),
    )
    jacobian = module.jacobian(fit.params, X) * np.ravel(root)[:, None]
    response, scores = np.linalg.pinv(jacobian), fit.residuals * root
    dof = (1 - (jacobian * response.T).sum(axis=1)).reshape(100, 4).sum(axis=0)
    noise = scores.T @ scores / np.sqrt(np.outer(dof, dof))
    covariance = response @ np.kron(np.eye(100), noise) @ response.T
    assert_allclose(fit.covariance, covariance, rtol=1e-6)
    lower, upper = fit.interval([1.0])
    slopes = module.jacobian(fit.params, [1.0])
    spread = np.sqrt((slopes @ covariance * slopes).sum(axis=1))
    assert (upper - lower).ravel() / 2 == approx(1.985 * spread, rel=2e-3)
    short = morgen.Problem(SHARED, inputs="x").load(include="solver")
    short = short.fit(X, correlated(), weights=weights, start={"k": 2})
    assert_allclose(short.covariance, covariance, rtol=0.01)
    assert "correlation between the outputs" in " ".join(fit.summary().split())


def test_more_correlated_outputs_than_rows():
    many, few = (loaded(SHARED).fit(X, correlated(n), start={"k": 1}) for n in (400, 100))
    assert many.stderr["k"] == approx(few.stderr["k"], rel=0.02)  # and not half of it


def test_correlated_outputs_in_groups():
    module, y = (
        loaded("d = a[0] - a[1]; y[j] ~ a[g]*exp(-k*x)*(1 + j)", "x g", sizes={"j": 2}),
        correlated(2),
    )
    fit = module.fit(X, groups := np.arange(100) % 20, y)
    response = np.linalg.pinv(jacobian := module.jacobian(fit.params, X, groups))
    dof = (1 - (jacobian * response.T).sum(axis=1)).reshape(100, 2).sum(axis=0)
    noise = fit.residuals.T @ fit.residuals / np.sqrt(np.outer(dof, dof))
    covariance = response @ np.kron(np.eye(100), noise) @ response.T
    assert module.pack(fit.stderr) == approx(np.sqrt(covariance.diagonal()))
    assert fit.derived_stderr["d"] ** 2 == approx([1, -1] @ covariance[:2, :2] @ [1, -1])


def test_robust_errors_of_independent_rows_are_hc3():
    module, y = loaded("y ~ a + b*x"), X + (1 + X) * normal(100, seed=3)
    fit, design = module.fit(X, y, errors="robust"), np.c_[1 + 0 * X, X]
    response = np.linalg.pinv(design)
    response = response * fit.residuals / (1 - (design * response.T).sum(axis=1))
    assert_allclose(fit.covariance, response @ response.T)
    with pytest.raises(ValueError, match="'model' or 'robust'"):
        module.fit(X, y, errors="hc3")


@pytest.mark.parametrize(
    ("cost", "y", "words"),
    [
        ("least_squares", CLEAN * (1 + 0.05 * normal(100)), "uneven noise"),
        ("least_squares", serial(), "correlation from row to row"),
        ("poisson", 4 * np.random.default_rng(0).poisson(5 * CLEAN), "overdispersion"),
    ],
)
def test_the_summary_names_a_failed_assumption(cost, y, words):
    fit, robust = (loaded(DECAY, cost=cost).fit(X, y, errors=each) for each in ("model", "robust"))
    assert words in " ".join(fit.summary().split()) and f"{robust.stderr['k']:.6g}" in fit.summary()
    assert robust.stderr["a"] > 1.3 * fit.stderr["a"] and "residuals show" not in robust.summary()


def test_the_summary_is_quiet_on_clean_fits():
    fits = loaded(DECAY).fit_many(X, CLEAN + 0.05 * normal(150, 100), start={"k": 1})
    assert sum("robust" in fits[at].summary() for at in range(150)) <= 1


def test_the_summary_is_quiet_on_small_groups_on_medians_and_beside_a_noisy_output():
    x, groups = np.tile(X[:5], 4000), np.arange(4000).repeat(5)
    assert (
        "robust" not in loaded("y ~ a[g] + b[g]*x", "x g").fit(x, groups, normal(20_000)).summary()
    )
    for seed in range(5):
        y = np.exp(-X)[:, None] + normal(100, 2, seed=seed) * [0.001, 0.1]
        assert "robust" not in loaded(SHARED).fit(X, y).summary()
        assert (
            "robust"
            not in loaded("y ~ a + b*x", cost="quantile").fit(X, normal(100, seed=seed)).summary()
        )


def test_the_order_of_interleaved_groups_does_not_matter():
    x, groups, y = np.tile(X, 3), np.arange(3).repeat(100), serial(3).ravel()
    module, order = loaded("y ~ a*exp(-k*x) + c[g]", "x g"), x.argsort(kind="stable")
    fit = module.fit(x, groups, y, errors="robust")
    assert module.fit(x[order], groups[order], y[order], errors="robust").stderr["k"] == approx(
        fit.stderr["k"]
    )


@pytest.mark.parametrize("options", [{"weights": (0.1 + X) ** -2}, {"errors": "robust"}])
def test_a_median_with_uneven_noise(options):
    fits = loaded("y ~ a + b*x", cost="quantile").fit_many(
        X, (0.1 + X) * normal(150, 100), **options
    )
    assert fits.stderr["b"].mean() == approx(fits.params["b"].std(), rel=0.2)


def test_aic_keeps_the_true_model_when_outputs_differ_in_noise():
    y = normal(2, 100, 100) * [[[0.005]], [[0.05]]] + [[np.exp(-X)], [1 - np.exp(-X)]]
    true = loaded("A ~ a*exp(-k*x); B ~ a*(1 - exp(-k*x))").fit_many(X, *y, start={"k": 1})
    larger = loaded("A ~ a*exp(-k*x); B ~ b*(1 - exp(-q*x))").fit_many(X, *y)
    assert 0.75 < np.mean(true.aic < larger.aic) < 0.97  # chi-squared(2) is under 4 in 86%


def test_a_profile_interval_on_a_bound():
    module, y = loaded(DECAY), CLEAN - 0.52 + 0.05 * normal(100)
    fit = module.fit(X, y, bounds={"c": (0, None)}, sigma=0.05)
    lower, upper = fit.confint(method="profile")["c"]
    held = module.fit(X, y, fixed={"c": upper}, sigma=0.05)
    assert lower == 0 and 100 * (held.cost - fit.cost) == approx(3.8415, rel=1e-3)


@pytest.mark.parametrize("change", ["one value", "order"])
def test_changing_the_data_after_a_large_fit(change):
    x = np.linspace(0, 5, 600_000)
    y = 3 * x + normal(x.size)
    fit = loaded("y ~ a + b*x").fit(x, y)
    y[...] = y[::-1] if change == "order" else np.where(np.arange(x.size) == 7, 1e6, y)
    assert fit.stderr["b"] == approx(1 / x.std() / x.size**0.5, rel=0.01)
    for ask in (lambda: fit.r_squared, lambda: fit.residuals, lambda: fit.confint(0.9, "profile")):
        with pytest.raises(ValueError, match="have changed"):
            ask()


def test_robust_bands_keep_their_digits():
    module, y = loaded("y ~ a + b*x + c*x^2 + d*x^3"), normal(100)
    near, far = (module.fit(X + at, y, errors="robust").interval([at + 1]) for at in (0, 2000))
    assert_allclose(far, near, rtol=1e-3)
