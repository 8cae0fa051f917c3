"""Binomial, multinomial and declared noise, against their likelihoods written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special, stats

import morgen
import morgen.dask
from tests.support import loaded

LOGISTIC = "y ~ sigmoid(b + sum(w[n]*x[n], n))"
SOFTMAX = "z[c] = w[c] + sum(x[n]*W[n, c], n); y[c] ~ exp(z[c]) / sum(exp(z[k]), k)"
FIRST_AT_ZERO = {"w[0]": 0, "W[0, 0]": 0, "W[1, 0]": 0}
DECAY, T = "y ~ a*exp(-k*x) + c", np.linspace(0, 5, 60)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
EVENTS = 1.0 * (RNG.random(200) < special.expit(0.3 + X @ [1, -2]))
CLASSES = np.eye(3)[(X @ RNG.normal(size=(2, 3)) + RNG.gumbel(size=(200, 3))).argmax(axis=1)]
NOISY = (3 * np.exp(-T) + 0.5) * (1 + 0.05 * RNG.normal(size=60))


def assert_is_maximum(module, fit, log_likelihood, *data, **options):
    """`log_likelihood` takes the free parameters, each in units of its error."""
    best, errors = module.pack(fit.params), module.pack(fit.stderr)
    found = optimize.minimize(
        lambda z: -log_likelihood(module.unpack(best + z * errors, fit.params)), 0 * best
    )
    assert fit.converged and abs(found.x).max() < 1e-3
    assert fit.log_likelihood == approx(-found.fun)
    assert fit.aic == approx(2 * found.fun + 2 * np.count_nonzero(errors))
    assert fit.cost == approx(module.cost(fit.params, *data, **options))


@pytest.mark.parametrize("target", ["numpy", "numba"])
def test_logistic_regression(target):
    module = morgen.Problem(LOGISTIC, inputs="x", cost="binomial").load(target=target)
    fit, design = module.fit(x := X * [1e-6, 1e6], EVENTS), np.c_[np.ones(200), X * [1e-6, 1e6]]
    assert fit.method == "newton" and fit.restarts == (0, 0) and len(fit.history) < 12
    chance = fit.predict(x)
    assert_allclose(design.T @ (chance - EVENTS) * module.pack(fit.stderr), 0, atol=1e-8)
    assert_allclose(fit.covariance, np.linalg.inv(design.T * chance * (1 - chance) @ design))
    assert fit.log_likelihood == approx(stats.bernoulli.logpmf(EVENTS, chance).sum())
    for kind in "confidence", "prediction":
        lower, upper = fit.interval(30 * x, kind=kind)
        assert (lower >= 0).all() and (lower <= upper).all() and (upper <= 1).all()


def test_a_far_outlier_keeps_its_weight():
    x, y = np.r_[np.tile(X, (30, 1)), [[0, -40]]], np.r_[np.tile(EVENTS, 30), 0]
    fit = loaded(LOGISTIC, cost="binomial").fit(x, y)
    assert fit.converged and fit.predict(x)[-1] == 1
    assert_allclose(x.T @ (fit.predict(x) - y), 0, atol=1e-7)


@pytest.mark.parametrize("model", ["y ~ sigmoid(a + b*x)", "y ~ erfc(-(x - m)/s)/2"])
def test_shares_of_trials(model):
    x, trials = np.linspace(-2, 2, 9), np.arange(10, 19)
    hits, module = np.array([0, 1, 1, 4, 6, 12, 13, 17, 18]), loaded(model, cost="binomial")
    fit = module.fit(x, hits / trials, weights=trials)

    def log_likelihood(params):
        return stats.binom.logpmf(hits, trials, module.model(params, x)).sum()

    assert_is_maximum(module, fit, log_likelihood, x, hits / trials, weights=trials)


def test_softmax_regression():
    module = loaded(SOFTMAX, cost="multinomial")
    fit, free = module.fit(X, CLASSES, fixed=FIRST_AT_ZERO), module.fit(X, CLASSES)
    assert fit.method == "newton" and fit.dof == 400 - 6 and free.aic == approx(fit.aic)
    assert_is_maximum(
        module, fit, lambda p: np.log(module.model(p, X)[CLASSES > 0]).sum(), X, CLASSES
    )
    slopes, errors = module.jacobian(fit.params, X), module.pack(fit.stderr)
    information = (slopes.T / fit.predict(X).ravel() @ slopes)[np.ix_(errors > 0, errors > 0)]
    assert errors[errors > 0] ** 2 == approx(np.linalg.inv(information).diagonal())


@pytest.mark.parametrize("include", ["fit", "solver"])
def test_a_softmax_with_no_class_fixed_stays_small(include):
    model = "t[c] = a[c] + w[c]*x; y[c] ~ exp(t[c] - logsumexp(t[j], j))"
    module = morgen.Problem(model, inputs="x", cost="multinomial").load(include=include)
    fit = module.fit(X[:24, 0], CLASSES[:24])
    assert fit.converged and fit.dof == 44 and abs(module.pack(fit.params)).max() < 10
    assert np.isnan(module.pack(fit.stderr)).all()


def test_a_row_that_lacks_one_class_is_left_out_whole():
    module, y = loaded(SOFTMAX, cost="multinomial"), CLASSES.copy()
    y[0, 1] = np.nan
    assert module.fit(X, y, missing="omit").cost == approx(module.fit(X[1:], y[1:]).cost)


@pytest.mark.parametrize("include", ["fit", "solver"])
def test_separable_classes_do_not_converge(include):
    module = morgen.Problem(LOGISTIC, inputs="x", cost="binomial").load(include=include)
    assert module.fit(X, EVENTS).stderr["w"] == approx(
        loaded(LOGISTIC, cost="binomial").fit(X, EVENTS).stderr["w"]
    )
    marker = np.c_[X[:, 0], np.arange(200) < 10]
    for x, y in (X, X[:, 0] > 0), (marker, np.maximum(EVENTS, marker[:, 1])):
        with pytest.warns(morgen.ConvergenceWarning):
            fit = module.fit(x, y, start={"w": 100})
        assert not fit.converged
    assert include == "solver" or "without limit: w[1]." in fit.message


def test_a_penalty_settles_separable_classes():
    module = loaded(LOGISTIC, cost="binomial", penalty="1e-6*sum(w[n]^2, n)")
    fit = module.fit(X, X[:, 0] > 0)
    assert (
        fit.converged
        and abs(module.pack(module.gradient(fit.params, X, X[:, 0] > 0))).max() < 1e-12
    )


def test_data_that_a_likelihood_cannot_take():
    with pytest.raises(ValueError, match=r"y\[\d+\] is -1, but the binomial cost"):
        loaded(LOGISTIC, cost="binomial").fit(X, 2 * EVENTS - 1)
    with pytest.raises(ValueError, match="row 0 add up to 0.5"):
        loaded(SOFTMAX, cost="multinomial").fit(X, CLASSES / 2)
    with pytest.warns(morgen.ConvergenceWarning):
        fits = loaded(LOGISTIC, cost="binomial").fit_many(X, [EVENTS, 2 * EVENTS])
    assert fits.converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"model": "y[c] ~ exp(w[c]*x)", "cost": "multinomial"}, "add up to 1"),
        ({"model": "y ~ sigmoid(w*x)", "cost": "multinomial"}, "binomial"),
        ({"model": "y ~ w*x", "noise": "s*y"}, r"can use hat\(y\)"),
        ({"model": "y ~ w*x", "noise": "s", "cost": "huber"}, "Leave `cost` out"),
        ({"model": "u ~ w*x; v ~ w", "noise": "s"}, "each output"),
    ],
)
def test_declarations_that_make_no_sense(declared, words):
    with pytest.raises(morgen.DeclarationError, match=words):
        morgen.Problem(**declared, inputs="x")


NOISES = {
    "s*hat(y)": lambda p, mean: p["s"] * mean,
    "s*hat(y)^p": lambda p, mean: p["s"] * mean ** p["p"],
    "exp(u + v*x)": lambda p, mean: np.exp(p["u"] + p["v"] * T),
    "0.05*hat(y)": lambda p, mean: 0.05 * mean,
}


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("noise", NOISES)
def test_declared_noise_is_fitted_by_likelihood(noise, unit):
    module = loaded(DECAY, noise=noise)
    fit = module.fit(T, unit * NOISY)

    def log_likelihood(params):
        mean = module.model(params, T)
        return stats.norm.logpdf(unit * NOISY, mean, NOISES[noise](params, mean)).sum()

    assert_is_maximum(module, fit, log_likelihood, T, unit * NOISY)
    deviation = NOISES[noise](fit.params, fit.predict(T))
    assert fit.standardized_residuals == approx(fit.residuals / deviation, rel=0.07)
    new, curve = (np.ptp(fit.interval(T, kind=k), axis=0) for k in ("prediction", "confidence"))
    assert np.sqrt(new**2 - curve**2) / 2 == approx(2.07 * deviation, rel=0.06)


def test_a_constant_noise_gives_least_squares():
    fit, plain = loaded(DECAY, noise="s").fit(T, NOISY), loaded(DECAY).fit(T, NOISY)
    assert fit.confint()["k"] == approx(plain.confint()["k"]) and fit.aic == approx(plain.aic)


def test_a_term_of_the_noise_that_is_not_needed_is_zero():
    y = 3 * np.exp(-T) + 0.5 + 0.05 * np.random.default_rng(1).normal(size=60) * (1 + T)
    fit = loaded(DECAY, noise="sqrt(s0^2 + (s1*hat(y))^2)").fit(T, y)
    assert fit.converged and fit.params["s1"] == 0 and np.isfinite(fit.stderr["k"])


def test_a_noise_of_zero_is_named():
    with pytest.warns(morgen.ConvergenceWarning, match="In row 0, the noise of y is 0"):
        loaded("y ~ a*x", noise="s*hat(y)").fit(T, T * NOISY)


def test_likelihoods_on_chunks():
    module = loaded(LOGISTIC, cost="binomial")
    assert morgen.dask.fit(module, X, EVENTS).stderr["w"] == approx(
        module.fit(X, EVENTS).stderr["w"]
    )


def test_each_output_has_its_own_noise():
    y = np.exp(-T)[:, None] * [1, 1e9] + np.random.default_rng(2).normal(size=(60, 2)) * [1e-3, 1e8]
    indexed = loaded("y[c] ~ a[c]*exp(-k*x)", noise="s[c]").fit(T, y)
    declared = loaded("u ~ a*exp(-k*x); v ~ b*exp(-k*x)", noise={"u": "s", "v": "r"}).fit(T, *y.T)
    assert indexed.params["s"] == approx([1e-3, 1e8], rel=0.2) and indexed.stderr["k"] < 1e-3
    assert declared.confint()["k"] == approx(indexed.confint()["k"])


def test_declared_noise_in_a_batch_with_holes_and_in_the_compact_fit():
    problem, y = morgen.Problem(DECAY, inputs="x", noise="s*hat(y)"), np.array([NOISY, NOISY])
    y[1, 5] = np.nan
    fits, one = problem.load().fit_many(T, y, missing="omit"), problem.load().fit(T, NOISY)
    other = problem.load().fit(np.delete(T, 5), np.delete(NOISY, 5))
    assert fits.stderr["k"] == approx([one.stderr["k"], other.stderr["k"]])
    short = problem.load(include="solver").fit(
        T, NOISY, start={"k": 2, "s": 1}, bounds={"s": (1e-9, 9)}
    )
    assert short.params == approx(one.params, rel=1e-5) and problem.check()


def test_a_runaway_under_declared_noise_is_named():
    with pytest.warns(morgen.ConvergenceWarning, match="without limit"):
        loaded("y ~ V*x/(K + x)", noise="s*hat(y)").fit(
            T + 1, (T + 1) ** 1.05, bounds={"K": (0, None)}
        )
