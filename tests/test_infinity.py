"""Fits whose best point lies at infinity, and fits that only look like them."""

import numpy as np
import pytest
from pytest import approx

import morgen
from tests.support import loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*:RuntimeWarning")

TWO_DECAYS = "y ~ a*exp(-k*x) + b*exp(-q*x)"
DECAY = "y ~ a*exp(-k*x) + c"
PEAK = "y ~ a*exp(-((x - m)/s)^2/2) + c"
X = np.linspace(0, 5, 30)
NOISE = np.random.default_rng(0).normal(0, 1e-3, 30)
BEYOND_REACH = {  # each bends past the limit of its model, so that no finite point is the best
    TWO_DECAYS: (1 + 3 * X - 0.1 * X**2) * np.exp(-X) + NOISE,
    PEAK: 9 - (X - 2.4) ** 2 - 0.02 * (X - 2.4) ** 4 + NOISE,
}


@pytest.mark.parametrize(("unit", "seed"), [(1e-9, 0), (1, 1), (1e9, 2)])
@pytest.mark.parametrize("cost", ["least_squares", "huber", "least_absolute_deviations"])
@pytest.mark.parametrize("model", BEYOND_REACH)
def test_huge_terms_that_cancel_have_not_converged(model, cost, unit, seed):
    assert not loaded(model, cost=cost).fit(X, unit * BEYOND_REACH[model], seed=seed).converged


def test_nor_have_they_by_a_gradient_method():
    y, start = BEYOND_REACH[TWO_DECAYS], loaded(TWO_DECAYS).fit(X, BEYOND_REACH[TWO_DECAYS]).params
    fit = loaded(TWO_DECAYS).fit(X, y, start=start, method="lbfgs")
    assert not fit.converged and "cancel" in fit.message


def test_a_batch_marks_only_the_fit_that_runs_off():
    plain = 3 * np.exp(-2 * X) + np.exp(-0.3 * X) + NOISE
    fits = loaded(TWO_DECAYS).fit_many(X, np.stack([plain, BEYOND_REACH[TWO_DECAYS]]))
    assert fits.converged.tolist() == [True, False] and "cancel" in fits.message[1]


@pytest.mark.parametrize("model", BEYOND_REACH)
def test_a_bound_on_the_amplitude_gives_them_a_minimum(model):
    bounds = dict.fromkeys("ab" if model == TWO_DECAYS else "a", (-1e3, 1e3))
    fit = loaded(model).fit(X, BEYOND_REACH[model], bounds=bounds)
    assert fit.converged and np.abs(fit.params["a"]) == approx(1e3, rel=1e-2)


def test_redundant_amplitudes_may_cancel_at_a_minimum():
    y, start = 1e-5 * (np.exp(-X) + NOISE), {"a": 1, "b": 2, "k": 1.1}
    fit = loaded("y ~ (a + b)*exp(-k*x)").fit(X, y, start=start)
    assert fit.converged and abs(fit.params["a"]) > 0.1 and fit.params["k"] == approx(1, rel=0.01)


@pytest.mark.parametrize(("rate", "noise"), [("k", 1), ("(k + q)", 10)])
def test_so_may_the_terms_of_a_polynomial(rate, noise):
    model = f"y ~ a*exp(-{rate}*(x - 2000)) + c + d*x + e*x^2"
    fit = loaded(model).fit(X + 2000, 3 * np.exp(-4 * X) + (X - 2) ** 2 + noise * NOISE)
    assert fit.converged and fit.params["c"] == approx(2002**2, rel=0.01)


@pytest.mark.parametrize("cost", ["least_squares", "least_absolute_deviations"])
def test_even_if_they_share_a_decay(cost):
    model = "y ~ (c + d*x)*exp(-k*(x - 20000))"
    fit = loaded(model, cost=cost).fit(X + 20000, (1 + 3 * X) * np.exp(-X) + NOISE)
    assert fit.converged and fit.params["c"] == approx(-60000, rel=0.01)


@pytest.mark.parametrize("cost", ["huber", "soft_l1"])
@pytest.mark.parametrize("seed", range(6))
def test_a_sharp_bend_in_a_curved_valley_is_no_minimum(cost, seed):
    """With residuals of 1e9 deltas, the optimum is that of the absolute deviations."""
    x, rng = np.linspace(0.2, 5, 6), np.random.default_rng(seed)
    y = 1e9 * (3 * np.exp(-x) + rng.normal(size=6))
    start = {"a": 3e9, "k": 0.05, "c": 5e8}
    fit = loaded(DECAY, cost=cost, constants={"delta": 1}).fit(x, y, start=start, restarts=0)
    polished = loaded(DECAY, cost="least_absolute_deviations").fit(
        x, y, start=fit.params, restarts=0
    )
    lowest = loaded(DECAY, cost=cost, constants={"delta": 1}).cost(polished.params, x, y)
    assert fit.converged == (seed < 2)  # with the other data, the rate runs to 0 or to infinity
    assert not fit.converged or fit.cost <= lowest * (1 + 1e-8)


def test_a_fit_that_overflow_stops_has_not_converged():
    """The rate falls without end, until the term reaches only the last row."""
    x, y = [0.7, 1.8, 3.0, 4.25, 4.4], [-0.01, -0.01, -0.01, -0.02, 0.02]
    start = {"a": 4, "k": -27, "c": -0.3}
    fit = loaded(DECAY).fit(x, y, start=start, restarts=0)
    assert fit.params["k"] < -70 and not fit.converged


@pytest.mark.parametrize("seed", [12, 13, 14])
def test_a_tail_that_fits_one_dose_is_no_optimum(seed):
    dose, y = np.tile(np.geomspace(1e-9, 1e-5, 10), 2), np.random.default_rng(seed).normal(5, 3, 20)
    with pytest.warns(morgen.ConvergenceWarning, match="without limit"):
        loaded("y ~ b + (t - b)/(1 + (10^l/x)^h)").fit(dose, y)
