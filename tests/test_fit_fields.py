"""What a `Fit` gives besides its errors, and the options that stop a fit early."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import morgen
from tests.support import loaded

DECAY, X = "half = log(2)/k; y ~ a*exp(-k*x) + c", np.linspace(0, 5, 30)
Y = 3 * np.exp(-X) + 0.5 + 0.05 * np.random.default_rng(0).normal(size=30)


def test_the_table():
    fit = loaded(DECAY).fit(X, Y, fixed={"c": 0.5})
    table = fit.table(0.9)
    assert [*table] == ["name", "value", "stderr", "lower", "upper", "note"]
    rows = dict(zip(table["name"], zip(*[*table.values()][1:], strict=True), strict=True))
    assert rows["c"] == (0.5, 0, 0.5, 0.5, "fixed")
    assert rows["half"] == (
        fit.derived["half"],
        fit.derived_stderr["half"],
        *fit.confint(0.9)["half"],
        "derived",
    )


def test_residuals_are_shaped_like_the_prediction():
    x = np.where(X == 0, np.nan, X)
    fit = loaded("u ~ a*x; v[j] ~ b[j]*x").fit(x, Y, np.c_[Y, 2 * Y], missing="omit", sigma=2)
    u, v = fit.residuals
    assert u == approx(Y - fit.params["a"] * x, nan_ok=True) and v.shape == (30, 2)
    assert fit.standardized_residuals[1] == approx(v / 2, nan_ok=True)
    assert "Omitted 1 of 30 rows" in fit.summary()


def test_inputs_by_name():
    fit = loaded("y ~ a*level + b*x", "x level").fit(X, X**2, Y)
    expected = fit.predict([1], [2])
    assert (
        fit.predict(level=[2], x=[1]) == fit.predict({"level": [2], "x": [1], "z": 0}) == expected
    )
    assert fit.interval({"x": [1], "level": [2]}, level=0.9) == fit.interval([1], [2], level=0.9)
    with pytest.raises(TypeError, match="inputs x, level"):
        fit.predict(x=[1])


def test_inverse_prediction_on_a_line_is_fiellers():
    fit = loaded("y ~ a + b*x").fit(X, Y)
    (a, b), variance = fit.params.values(), fit.reduced_chi_squared
    t, spread = stats.t.ppf(0.975, 28) ** 2 * variance, ((X - X.mean()) ** 2).sum()
    for y, found in zip([1, -9], np.transpose(fit.inverse([1, -9])), strict=True):
        d = y - Y.mean()
        roots = np.roots([b**2 - t / spread, -2 * b * d, d**2 - t * (1 + 1 / 30)]) + X.mean()
        assert found == approx([(y - a) / b, *sorted(roots)])


def test_inverse_prediction_where_a_curve_levels_off_or_turns():
    fit = loaded(DECAY).fit(X, Y)
    x, lower, upper = fit.inverse([2, 0.55, 0.2])
    assert fit.predict(x[:2]) == approx([2, 0.55]) and np.isnan([x[2], lower[2], upper[2]]).all()
    assert upper[1] == np.inf and fit.interval([lower[1]], kind="prediction")[0] == approx(0.55)
    with pytest.raises(ValueError, match="more than once"):
        loaded("y ~ a + b*(x - 2)^2").fit(X, (X - 2) ** 2 + Y / 100).inverse(1)


def test_inverse_prediction_does_not_cross_a_pole():
    fit = loaded("y ~ V*x/(K + x)").fit(X, 10 * X / (2 + X))
    assert fit.inverse([9, 11])[0] == approx([18, np.nan], nan_ok=True)


def test_inverse_prediction_in_a_group():
    fit = loaded("y ~ b[g]*x", "x g").fit(X, ["u", "v"] * 15, X * ([1, 4] * 15) + Y / 100)
    assert fit.inverse(8, g="v")[0] == approx(2, rel=0.01)
    with pytest.raises(ValueError, match="by name"):
        fit.inverse(8)


@pytest.mark.parametrize("method", ["auto", "levenberg_marquardt", "lbfgs"])
def test_stopping_early(method):
    module, options = loaded(DECAY), {"start": {"a": 1, "k": 9, "c": 0}, "method": method}
    best, rough = module.fit(X, Y, **options), module.fit(X, Y, tolerance=0.01, **options)
    assert rough.converged and best.cost <= rough.cost < 1.01 * best.cost
    assert len(rough.history) < len(best.history) or method == "lbfgs"
    with pytest.warns(morgen.ConvergenceWarning, match="max_iterations"):
        stopped = module.fit(X, Y, max_iterations=2, **options)
    assert not stopped.converged and len(stopped.history) <= 4 and stopped.cost > best.cost
    assert module.fit(X, Y, max_iterations=500, **options).cost == approx(best.cost)


def test_stopping_a_batch_early():
    with pytest.warns(morgen.ConvergenceWarning):
        fits = loaded(DECAY).fit_many(X, [Y, Y], start={"k": 9}, max_iterations=1)
    assert not fits.converged.any()
    for options in {"max_iterations": -1}, {"max_iterations": 2.5}, {"tolerance": 2}:
        with pytest.raises(ValueError, match=[*options][0]):
            loaded(DECAY).fit(X, Y, **options)
