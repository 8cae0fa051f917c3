"""`converged` and the parameters mean what they say."""

import numpy as np
import pytest

import morgen

pytestmark = pytest.mark.filterwarnings("ignore")
ORAL = "y ~ 4.5*ka[S]/(V[S]*(ka[S] - ke[S]))*(exp(-ke[S]*t) - exp(-ka[S]*t))"


def subjects(count):
    rng, t = np.random.default_rng(0), np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    ka, ke, V = np.array([1.5, 0.08, 0.5])[:, None, None] * np.exp(
        0.25 * rng.normal(size=(3, count, 1))
    )
    y = 4.5 * ka / (V * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))
    return t, y * (1 + 0.03 * rng.normal(size=y.shape))


def test_a_dose_response_without_a_lower_plateau():
    """The sum of squares falls for ever as e grows: 226264.8 at 1e3, and 226041.75 at 1e12."""
    x = [13.5, 1.35, 0.135, 0.0135, 0.00135, 0.000135] * 2
    y = [285, 701, 1149, 1358, 1609, 1250, 379, 1124, 1147, 1271, 1173, 1491]
    for seed in range(4):
        assert not morgen.fit(
            "y ~ lo + (hi - lo)/(1 + (x/e)^b)", {"x": x, "y": y}, seed=seed
        ).converged


def test_classes_that_a_line_separates():
    x = np.linspace(-1, 1, 40)
    cost = "-y*log(hat(y)) - (1 - y)*log(1 - hat(y))"
    z = np.random.default_rng(0).normal(size=40)
    table = {"x": 3 + x + np.sign(x) / 2, "z": z, "y": 1.0 * (x > 0)}
    assert not morgen.fit("y ~ sigmoid(a + b*x + c*z)", table, cost=cost).converged


def test_a_kink_from_which_the_cost_falls():
    t = np.linspace(0, 5, 12)
    y = np.minimum(t + 0.3, 3) + 0.2 * np.random.default_rng(32).normal(size=12)
    assert morgen.fit("y ~ min(a*t + c, b)", {"t": t, "y": y}).cost < 0.0398182


def test_counts_that_fall_to_zero():
    t = np.linspace(0, 20, 200)
    for seed in range(10):
        y = np.random.default_rng(seed).poisson(50 * np.exp(-t))
        fit = morgen.fit("y ~ a*exp(-k*t) + c", {"t": t, "y": y}, cost="poisson")
        assert fit.converged and fit.params["k"] == pytest.approx(1, abs=0.15)


def test_a_batch_takes_the_same_twin_throughout():
    """Swapping ka and ke, with another V, gives the same curve. Mixing the two ruins every mean."""
    t, y = subjects(60)
    fits = morgen.Problem(ORAL.replace("[S]", ""), inputs="t").load().fit_many(t, y)
    assert len(set(fits.params["ka"] > fits.params["ke"])) == 1


def test_a_group_lasso_gives_exact_zeros():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6))
    y = x[:, :2] @ rng.uniform(1, 2, (2, 3)) + 0.1 * rng.normal(size=(200, 3))
    problem = morgen.Problem(
        "y[c] ~ sum(x[n]*W[n, c], n)", inputs="x", penalty="0.3*sum(sqrt(sum(W[n, c]^2, c)), n)"
    )
    fit = problem.load().fit(x, y)
    assert fit.converged and not fit.params["W"][2:].any()


def test_a_constant_that_runs_off_with_its_amplitude_is_named():
    x = np.linspace(0.1, 2, 12)
    fit = morgen.fit("y ~ V*x/(K + x)", {"x": x, "y": x + 0.1 * x**2}, bounds={"K": (0, None)})
    assert not fit.converged
    assert "without limit: V, K." in fit.message


def test_a_group_without_counts_is_named_and_the_others_keep_their_errors():
    g, t = np.arange(30).repeat(8), np.tile(np.linspace(0, 1, 8), 30)
    y = np.random.default_rng(0).poisson(np.exp(2 + t)) * (g != 7)
    fit = morgen.fit("y ~ exp(a[g] + c*t)", {"g": g, "t": t, "y": y}, cost="poisson")
    assert not fit.converged
    assert "without limit: a[7]." in fit.message
    assert np.isnan(fit.stderr["a"]).nonzero()[0].tolist() == [7]


def test_all_groups_take_the_same_twin_and_the_summary_names_the_other():
    t, y = subjects(12)
    fit = morgen.fit(ORAL, {"S": np.arange(12).repeat(10), "t": np.tile(t, 12), "y": y.ravel()})
    assert (fit.params["ka"] > fit.params["ke"]).all()
    assert "exchanging ka and ke" in fit.summary()


def test_the_summary_names_a_curve_with_top_and_bottom_swapped():
    x = np.geomspace(0.01, 100, 20)
    y = 1 + 4 / (1 + x**-1.5) + np.random.default_rng(0).normal(0, 0.01, 20)
    fit = morgen.fit("y ~ lo + (hi - lo)/(1 + (x/e)^b)", {"x": x, "y": y})
    assert fit.params["b"] > 0
    assert "changing the sign of b" in fit.summary()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("formula", "name"), [("a/(1 + exp(-k*(x - m)))", "k"), ("c + a*tanh((x - m)/s)", "s")]
)
def test_a_smooth_step_on_a_sharp_one_never_gets_steep_enough(formula, name, noise):
    x = np.linspace(0, 10, 50)
    y = 2.0 * (x > 4.3) + noise * np.random.default_rng(10).normal(size=50)
    fit = morgen.fit(f"y ~ {formula}", {"x": x, "y": y})
    assert not fit.converged and f"without limit: {name}." in fit.message


def test_a_steep_curve_that_the_rows_resolve_is_an_exact_fit():
    x = np.linspace(0, 10, 50)
    fit = morgen.fit("y ~ a*sigmoid(k*(x - m))", {"x": x, "y": 2 / (1 + np.exp(-40 * (x - 4.3)))})
    assert fit.converged and fit.params["k"] == pytest.approx(40)


def test_a_constant_that_needs_no_decay_has_converged():
    module = morgen.Problem("y ~ c + a*exp(-k*x)", inputs="x").load()
    fit = module.fit(np.linspace(0, 5, 40), np.full(40, 255.0), start={"k": 1})
    assert fit.converged and fit.params["a"] == 0
