"""Errors, intervals and bands, against dense textbook formulas and seeded simulations."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats

from morgen.runtime.statistics.student import half_width
from tests.support import loaded

LINE = "y ~ a + b*x"
DECAY = "half = log(2)/k\ny ~ a*exp(-k*x) + c"
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"
SPECTRA = "f[b] = exp(-k[b]*x)\ny[c] ~ sum(f[b]*A[b, c], b)"
T = np.linspace(0, 4, 30)


def decay(noise=0.1, *batch):
    return 3 * np.exp(-1.2 * T) + 0.5 + noise * np.random.default_rng(1).normal(size=(*batch, 30))


def linear(rows=40):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, 3))
    return x, 1 + x @ rng.normal(size=(3, 2)) + rng.normal(size=(rows, 2)) * [0.1, 3]


def spectra(*batch):
    clean = np.exp(-np.outer(T, [3, 0.5])) @ [[4, 1, -3], [1, 3, 5]]
    return clean + np.random.default_rng(3).normal(size=(*batch, 30, 3)) * [0.003, 0.02, 0.1]


def sandwich(jacobian, residual, channel, weights=1.0, penalty=0.0):
    """The covariance and dof of least squares, with one noise level for each channel."""
    root = np.sqrt(weights + 0 * residual)
    jacobian, residual = root[:, None] * jacobian, root * residual
    response = np.linalg.solve(jacobian.T @ jacobian + penalty, jacobian.T)
    freedom = np.bincount(channel, (root > 0) - (jacobian * response.T).sum(axis=1))
    noise = np.bincount(channel, residual**2) / freedom
    return response * noise[channel] @ response.T, freedom.sum()


def assert_covariance(module, fit, covariance, tolerance=1e-6):
    size = np.sqrt(covariance.diagonal())
    assert_allclose(module.pack(fit.stderr), size, rtol=tolerance)
    assert_allclose((fit.covariance - covariance) / np.outer(size, size), 0, atol=3 * tolerance)


@pytest.mark.parametrize("level", [0.01, 0.68, 0.95, 0.999999])
def test_student_quantiles(level):
    dof = np.array([1, 2, 3, 10, 1000, 1e5, 1e7, np.inf])
    with np.errstate(all="ignore"):
        assert half_width(level, dof) == approx(stats.t.ppf((1 + level) / 2, dof), rel=1e-7)


@pytest.mark.parametrize("method", ["auto", "levenberg_marquardt", "lbfgs"])
@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("model", [DECAY, LINEAR, SPECTRA])
def test_covariance_of_least_squares(model, holes, method):
    x, y = {DECAY: (T, decay()), LINEAR: linear(), SPECTRA: (T, spectra())}[model]
    weights = np.random.default_rng(0).uniform(0.5, 2, y.shape) if holes else np.ones(y.shape)
    weights.flat[[3, 8]] = 1 - holes
    module, start = loaded(model), {"k": [3, 0.5]} if model == SPECTRA else None
    options = {"weights": weights + (weights == 0), "missing": "omit"} if holes else {}
    fit = module.fit(x, np.where(weights, y, np.nan), start=start, method=method, **options)
    channel = np.arange(y.size) % (y.size // len(y))
    residual = (fit.predict(x) - y).ravel()
    jacobian = module.jacobian(fit.params, x)
    covariance, dof = sandwich(jacobian, residual, channel, weights.ravel())
    assert_covariance(module, fit, covariance)
    assert fit.dof == round(dof) == y.size - 2 * holes - len(covariance)
    lower, upper = fit.interval(x, level=0.9)
    spread = np.sqrt((jacobian @ covariance * jacobian).sum(axis=1))
    assert (upper - lower).ravel() / 2 == approx(1.68 * spread, rel=0.025)


@pytest.mark.parametrize("second", ["d*exp(-k*x)", "d*x + e"])
def test_covariance_of_two_declared_outputs(second):
    module = loaded(f"y ~ a*exp(-k*x) + c\nz ~ {second}")
    y, z = decay(), 5 * (decay(0.3)[::-1] if "e" in second[-1] else decay(0.3, 2)[1] - 0.5)
    fit = module.fit(T, y, z)
    residual = np.concatenate(fit.predict(T)) - np.r_[y, z]
    covariance, _ = sandwich(module.jacobian(fit.params, T), residual, np.arange(60) // 30)
    assert_covariance(module, fit, covariance)
    (_, low), (_, high) = fit.interval(T, kind="prediction")
    assert np.mean((low < z) & (z < high)) > 0.85


@pytest.mark.parametrize(
    "penalty",
    ["0.3*sum(W[n, c]^2, n, c)", "0.3*sum(sum(W[n, c], n)^2, c)", "sum(sum(W[n, c], c)^2, n)"],
)
def test_covariance_under_a_quadratic_penalty(penalty):
    module, plain, (x, y) = loaded(LINEAR, penalty=penalty), loaded(LINEAR), linear()
    fit = module.fit(x, y)
    points = [module.unpack(unit, fit.params) for unit in np.eye(8)]
    pulls = [[m.pack(m.gradient(p, x, y)) for p in points] for m in (module, plain)]
    curvature, jacobian = len(x) / 2 * np.subtract(*pulls), module.jacobian(fit.params, x)
    best = np.linalg.solve(jacobian.T @ jacobian + curvature, jacobian.T @ y.ravel())
    assert module.pack(fit.params) == approx(best)
    residual = jacobian @ best - y.ravel()
    covariance, dof = sandwich(jacobian, residual, np.arange(80) % 2, penalty=curvature)
    assert_covariance(module, fit, covariance)
    assert fit.dof == approx(dof)


def test_known_sigma_and_weights_make_one_noise():
    module, sigma, weights = loaded(DECAY), 0.05 + 0.03 * T, 1 + T
    fit = module.fit(T, decay(), sigma=sigma, weights=weights)
    jacobian = module.jacobian(fit.params, T) * (np.sqrt(weights) / sigma)[:, None]
    assert_covariance(module, fit, np.linalg.inv(jacobian.T @ jacobian))
    assert fit.confint()["k"][1] - fit.params["k"] == approx(1.959964 * fit.stderr["k"])
    curve = fit.interval([1.0])[1] - fit.predict([1.0])
    new = fit.interval([1.0], kind="prediction", sigma=0.2, weights=4)[1] - fit.predict([1.0])
    assert new == approx(np.hypot(curve, 1.959964 * 0.1))
    with pytest.raises(ValueError, match="Pass sigma"):
        fit.interval([1.0], kind="prediction")


@pytest.mark.parametrize("cost", ["(y - hat(y))^2/3", "huber"])
@pytest.mark.parametrize("sigma", [None, 50 + 30 * T], ids=["estimated", "known"])
def test_costs_that_amount_to_least_squares_have_its_errors(cost, sigma):
    options = {"sigma": sigma, "weights": 1 + T}
    wide = {"constants": {"delta": 1}} if cost == "huber" else {}
    fit = loaded(DECAY, cost=cost).fit(T, decay(), **options, **wide)
    plain = loaded(DECAY).fit(T, decay(), **options)
    rescaled = np.sqrt(plain.reduced_chi_squared) if cost == "huber" and sigma is not None else 1
    assert fit.stderr["k"] == approx(rescaled * plain.stderr["k"])


@pytest.mark.parametrize("cost", ["huber", "poisson", "(log(hat(y)) - log(y))^2"])
def test_many_fits_have_the_statistics_of_single_ones(cost):
    module, y = loaded(DECAY, cost=cost), 10 * decay(0.1, 3)
    many, one = module.fit_many(T, y), module.fit(T, y[2])
    assert np.array(many.confint()["half"])[:, 2] == approx(one.confint()["half"])
    assert (many.aic[2], many.r_squared["y"][2]) == approx(
        (one.aic, one.r_squared["y"]), nan_ok=True
    )


def test_poisson_errors_are_the_fisher_information():
    module = loaded(DECAY, cost="poisson")
    fit = module.fit(T, np.random.default_rng(0).poisson(20 * decay(0)))
    jacobian = module.jacobian(fit.params, T)
    assert_covariance(module, fit, np.linalg.inv(jacobian.T / fit.predict(T) @ jacobian))


def test_poisson_chi_squared_is_pearsons_and_new_counts_are_not_negative():
    counts = np.random.default_rng(0).poisson(2 * decay(0))
    fit = loaded(DECAY, cost="poisson").fit(T, counts)
    rate = fit.predict(T)
    assert fit.reduced_chi_squared == approx(((counts - rate) ** 2 / rate).sum() / 27)
    assert fit.interval(T, kind="prediction")[0].min() == 0


def test_derived_quantities_and_goodness():
    y = decay()
    fit = loaded(DECAY).fit(T, y)
    k, misfit = fit.params["k"], ((fit.predict(T) - y) ** 2).sum()
    half, error = np.log(2) / k, np.log(2) / k**2 * fit.stderr["k"]
    assert (fit.derived["half"], fit.derived_stderr["half"]) == approx((half, error))
    assert fit.confint(0.9)["half"] == approx(stats.t.interval(0.9, 27, half, error))
    assert fit.r_squared["y"] == approx(1 - misfit / y.var() / 30)
    assert fit.reduced_chi_squared == approx(misfit / 27)
    likelihood = stats.norm.logpdf(y, fit.predict(T), np.sqrt(misfit / 30)).sum()
    assert (fit.log_likelihood, fit.aic) == approx((likelihood, 8 - 2 * likelihood))
    assert (fit.aicc, fit.bic) == approx((fit.aic + 40 / 25, 4 * np.log(30) - 2 * likelihood))
    summary = fit.summary()
    assert all(word in summary for word in ("half", "R²", "AIC", "restarts", "Conventions"))


@pytest.mark.parametrize(
    ("cost", "options"),
    [("least_squares", {}), ("least_squares", {"sigma": 0.4}), ("poisson", {})],
)
def test_profile_limits_are_where_the_best_cost_has_risen_enough(cost, options):
    y = np.random.default_rng(0).poisson(5 * decay(0)) if cost == "poisson" else decay(0.4)
    module = loaded(DECAY, cost=cost)
    fit = module.fit(T, y, **options)
    limits = fit.confint(method="profile")
    rise = stats.chi2.ppf(0.95, 1) / (60 if cost == "poisson" else 30)
    if cost == "least_squares" and not options:
        rise = fit.cost * stats.f.ppf(0.95, 1, 27) / 27
    for name in fit.params:
        assert limits[name][0] < fit.params[name] < limits[name][1]
        for limit in limits[name]:
            held = module.fit(T, y, start=fit.params, fixed={name: limit}, **options)
            assert held.cost - fit.cost == approx(rise, rel=1e-5)
    assert limits["half"] == approx(np.log(2) / np.array(limits["k"][::-1]), rel=1e-5)


def test_profile_limits_stop_at_bounds_or_run_to_infinity():
    module = loaded("y ~ V*x/(K + x)")
    x, y = np.arange(1.0, 7), [1.2, 1.7, 3.2, 3.5, 5.0, 5.1]
    limits = module.fit(x, y, bounds={"K": (0, np.inf)}).confint(method="profile")
    assert limits["K"][1] == limits["V"][1] == np.inf and 0 < limits["K"][0] < 20
    assert module.fit(x, y, bounds={"K": (0, 99)}).confint(method="profile")["K"][1] == 99


def test_profile_limits_of_exact_data_have_no_width():
    assert loaded(DECAY).fit(T, decay(0)).confint(method="profile")["k"] == approx((1.2, 1.2))


def test_profile_limits_beside_an_abs_penalty():
    module, (x, y) = loaded(LINEAR, penalty="0.5*sum(abs(W[n, c]), n, c)"), linear()
    fit = module.fit(x + 1, y, sigma=1)
    limits = [side[1] for side in fit.confint(method="profile")["w"]]
    costs = [module.fit(x + 1, y, sigma=1, fixed={"w[1]": limit}).cost for limit in limits]
    assert costs == approx([fit.cost + stats.chi2.ppf(0.95, 1) / 40] * 2)


def test_profile_limits_of_a_line_are_walds():
    fit = loaded(LINE).fit(T, decay())
    assert fit.confint(method="profile")["b"] == approx(fit.confint()["b"], rel=1e-9)


def test_a_cost_with_its_own_parameter_has_sandwich_errors():
    module = loaded(LINE, cost="(hat(y) - y)^2/s^2 + log(s^2)", start={"s": 1})
    y = decay()
    fit, plain = module.fit(T, y), loaded(LINE).fit(T, y)
    residual, design = plain.predict(T) - y, np.c_[1 + 0 * T, T]
    assert abs(fit.params["s"]) == approx(residual.std())
    response = np.linalg.pinv(design) * residual
    assert fit.covariance[:2, :2] == approx(response @ response.T * 30 / 27, rel=1e-5)
    limits = fit.confint(method="profile")["b"]
    assert sum(limits) / 2 == approx(plain.params["b"])
    assert np.ptp(limits) == approx(np.ptp(fit.confint()["b"]), rel=0.1)
    low, high = fit.interval(T, kind="prediction")
    assert (high - low) / 2 == approx(2.15 * residual.std() + 0 * T, rel=0.15)
    assert "row's gradient" in " ".join(fit.summary().split())


def test_the_fit_of_gradient_descent_has_statistics():
    module, y = loaded(LINE), decay()
    fit = module.gradient_descent({"a": 0, "b": 0}, T, y, alpha=0.1, steps=600)
    assert fit.stderr == approx(module.fit(T, y).stderr)
    assert "gradient_descent" in fit.summary()


def test_kinks_of_a_penalty_leave_no_error_and_say_so():
    x, y = linear()
    fit = loaded(LINEAR, penalty="0.5*sum(abs(W[n, c]), n, c)").fit(x, y)
    assert np.isnan(fit.stderr["W"]).all() and np.isfinite(fit.stderr["w"]).all()
    assert "the cost has kinks" in " ".join(fit.summary().split())
    assert fit.dof == 80 - 2 - np.count_nonzero(fit.params["W"])


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_intervals_follow_the_units(unit):
    module = loaded(DECAY)
    plain, scaled = module.fit(T, decay()), module.fit(T, unit * decay())
    for method in ("wald", "profile"):
        assert_allclose(
            scaled.confint(method=method)["a"], unit * np.array(plain.confint(0.95, method)["a"])
        )
    bands = [np.array(fit.interval(T, kind="prediction")) for fit in (scaled, plain)]
    assert_allclose(bands[0], unit * bands[1], rtol=1e-6)


def coverage(limits, truth):
    return np.mean((limits[0] <= truth) & (truth <= limits[1]), axis=0)


@pytest.mark.parametrize("cost", ["least_squares", "huber", "soft_l1", "cauchy", "poisson"])
def test_intervals_cover_the_truth(cost):
    rng, clean = np.random.default_rng(5), 20 * decay(0)
    noise = (
        rng.normal(size=(2000, 30)) if cost == "least_squares" else rng.standard_t(3, (2000, 30))
    )
    y = rng.poisson(clean, noise.shape) if cost == "poisson" else clean + noise
    truth = {"a": 60, "k": 1.2, "c": 10}
    limits = loaded(DECAY, cost=cost).fit_many(T, y, start=truth).confint()
    for name, value in (truth | {"half": np.log(2) / 1.2}).items():
        assert coverage(limits[name], value) == approx(0.95, abs=0.02)


def test_intervals_cover_the_truth_with_outputs_of_very_different_noise():
    y = spectra(1500)
    fits = loaded(SPECTRA).fit_many(T, y, start={"k": [3, 0.5]})
    for name, truth in {"k": [3, 0.5], "A": [[4, 1, -3], [1, 3, 5]]}.items():
        assert_allclose(coverage(fits.confint()[name], truth), 0.95, atol=0.02)
    some = loaded(SPECTRA).fit_many(T, y[:100], start={"k": [3, 0.5]})
    covered = coverage(some.interval(T, kind="prediction"), y[100:200])
    assert covered[:, 0].mean() > 0.95  # its residuals also hold the others' noise
    assert_allclose(covered[:, 1:].mean(axis=0), 0.95, atol=0.02)


@pytest.mark.parametrize("cost", ["huber", "cauchy"])
def test_prediction_bands_of_a_robust_cost_cover_new_data(cost):
    y = T + 2 * np.random.default_rng(6).normal(size=(300, 30))
    fits = loaded(LINE, cost=cost).fit_many(T, y[:150], start={"a": 0, "b": 1})
    assert coverage(fits.interval(T, kind="prediction"), y[150:]).mean() == approx(0.95, abs=0.02)


def test_errors_agree_with_scipy():
    def curve(x, a, k, c):
        return a * np.exp(-k * x) + c

    covariance = optimize.curve_fit(curve, T, decay(), [3, 1, 0], xtol=1e-14, ftol=1e-14)[1]
    errors = dict(zip("akc", np.sqrt(covariance.diagonal()), strict=True))
    assert loaded(DECAY).fit(T, decay()).stderr == approx(errors, rel=1e-5)


@pytest.mark.parametrize("name", ["muon_global", "puromycin_shared_K", "energy_ls", "concrete_ls"])
def test_errors_of_the_reference_fits(shared, name):
    (case,) = (c for c in json.loads((shared / "references.json").read_text()) if c["name"] == name)
    table, sigma = pd.read_csv(shared / case["file"]), None
    if "sigma_columns" in case["options"]:
        table = table.query(case["options"]["row_filter"])
        sigma = table[case["options"]["sigma_columns"]]
    data = [table[columns] for columns in case["columns"].values()]
    fit = loaded(case["model"], case["inputs"]).fit(*data, start=case["start"], sigma=sigma)
    for parameter, errors in case["stderr"].items():
        assert_allclose(fit.stderr[parameter], np.array(errors, float), rtol=2e-4)
