"""Left sides that are expressions, and quantities that have a value for each group."""

import numpy as np
import pytest
from pytest import approx

import morgen
from tests.support import loaded

X = np.linspace(0.1, 5, 40)
Y = np.exp(1 - 0.7 * X + 0.1 * np.random.default_rng(0).normal(size=40))
CIRCLE = "0 ~ hypot(u - u0, v - v0) - R"


@pytest.mark.parametrize("options", [{}, {"include": "solver"}, {"target": "numba"}])
def test_a_left_side_is_the_same_as_transformed_data(options):
    module = morgen.Problem("log(y) ~ a - b*x^p", inputs="x", start={"p": 2}).load(**options)
    fit, plain = module.fit(X, Y, weights=X), loaded("y ~ a - b*x^p").fit(X, np.log(Y), weights=X)
    assert fit.params == approx(plain.params) and fit.stderr == approx(plain.stderr)
    assert module.cost(fit.params, X, Y, weights=X) == approx(plain.cost)


@pytest.mark.parametrize("cost", ["least_squares", "huber", "least_absolute_deviations"])
def test_residuals_are_in_its_units_and_holes_stay_holes(cost):
    y = np.where(np.arange(40) == 3, np.nan, Y + 1)
    fit = loaded("log((y - 1)/x) ~ a - b*x^p", cost=cost).fit(X, y, missing="omit")
    plain = loaded("y ~ a - b*x^p", cost=cost).fit(X, np.log((y - 1) / X), missing="omit")
    assert fit.residuals == approx(plain.residuals, nan_ok=True, abs=1e-6)
    assert fit.r_squared["y"] == approx(plain.r_squared["y"]) and np.isnan(fit.residuals[3])


@pytest.mark.parametrize("include", ["fit", "solver"])
def test_an_equation_without_an_output(include):
    problem = morgen.Problem(CIRCLE, inputs="u v")
    u, v, start = 30 + 2 * np.cos(X), 2 * np.sin(X) - 7, {"u0": 29, "v0": -6}
    module, truth = problem.load(include=include), {"u0": 30, "v0": -7, "R": 2}
    fit = module.fit(u, v, start=start if include == "solver" else None)
    assert fit.converged and fit.params == approx(truth)
    assert module.cost(truth | {"R": 3}, u, v) == approx(1) and problem.check()


def test_such_an_equation_in_a_batch_and_its_results():
    u, v = np.array([[1], [3]]) * np.cos(X), np.array([[1], [3]]) * np.sin(X)
    fits = loaded(CIRCLE, "u v").fit_many(u, v)
    assert fits.params["R"] == approx([1, 3]) and [*fits.r_squared] == ["residual"]
    assert fits.residuals.shape == (2, 40)


def test_a_line_with_its_own_tilde_starts_an_equation():
    problem = morgen.Problem("u ~ a*x\n  - c  # ~\n-log(v[j]) ~ b[j]*x", inputs="x")
    assert problem.declaration.lines[:2] == ("u ~ a*x - c", "-log(v[j]) ~ b[j]*x")


def test_a_custom_cost_names_the_left_side():
    module = loaded("log(y) ~ a - b*x", cost="(hat(y) - log(y))^2")
    assert module.fit(X, Y).params == approx(loaded("log(y) ~ a - b*x").fit(X, Y).params)
    with pytest.raises(morgen.DeclarationError, match=r"write log\(y\)"):
        loaded("log(y) ~ a - b*x", cost="(hat(y) - y)^2")


def test_left_sides_that_cannot_be():
    with pytest.raises(morgen.DeclarationError, match="y and c are not in `inputs`"):
        loaded("y - c ~ a*x")
    with pytest.raises(ValueError, match="In row 0, the left side of y is -inf"):
        loaded("log(y) ~ a - b*x").fit(X, X - X[0])


def test_a_derived_quantity_for_each_group():
    model = "ec[g] = 10^lec[g]; ratio[g] = ec[g]/ec['a']; y ~ top*x/(x + ec[g])"
    x, g = np.tile(X, 2), np.repeat(["a", "b"], 40)
    y = 3 * x / (x + np.where(g == "a", 0.5, 2)) + 0.01 * np.random.default_rng(0).normal(size=80)
    fit, plain = (
        loaded(model, "x g").fit(x, g, y),
        loaded("y ~ top*x/(x + ec[g])", "x g").fit(x, g, y),
    )
    assert fit.derived["ec"] == approx(plain.params["ec"])
    assert fit.derived_stderr["ec"] == approx(plain.stderr["ec"])
    assert fit.derived["ratio"] == approx([1, 4], rel=0.03) and "ec[b]" in fit.table()["name"]
    with pytest.raises(morgen.DeclarationError, match="cannot use data"):
        loaded("f[g] = a[g]*x; y ~ f[g]", "x g")
