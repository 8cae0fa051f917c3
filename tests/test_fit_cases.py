"""Small fits that trip up other tools, and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support import loaded

X, Y = np.array([0.0, 1, 2, 3]), np.array([1.0, 3, 4, 8])
LINE, GROUPS = "y ~ a + b*x", "y ~ a + b[g]*x"


def test_a_plain_line():
    fit = loaded(LINE).fit(X, Y)
    assert fit.params == approx({"a": 0.7, "b": 2.2})
    assert fit.stderr == approx({"a": 0.793725, "b": 0.424264})
    assert (fit.cost, fit.dof, fit.converged) == (approx(0.45), 2, True)


def test_timestamps_as_input():
    fit = loaded(LINE).fit(1.7e9 + np.arange(6), 5 + 2 * np.arange(6))
    assert fit.params == approx({"a": -3399999995, "b": 2}, rel=1e-12)


def test_a_tiny_parameter_beside_its_bound():
    fit = loaded("y ~ a*x").fit(X, 2e-12 * X, bounds={"a": (0, np.inf)}, start={"a": 3e-12})
    assert fit.params["a"] == approx(2e-12, rel=1e-12, abs=0)


@pytest.mark.parametrize("method", ["auto", "levenberg_marquardt", "lbfgs"])
def test_a_start_on_the_bounds(method):
    bounds = dict.fromkeys("ab", (0, np.inf))
    fit = loaded(LINE).fit(X, Y, bounds=bounds, start={"a": 0, "b": 0}, method=method)
    assert fit.params == approx({"a": 0.7, "b": 2.2})


@pytest.mark.parametrize(
    "convert", [np.float32, np.int32, list, lambda v: pd.Series(v, index=np.argsort(-v) + v[0])]
)
def test_data_count_by_position_in_any_container(convert):
    assert loaded(LINE).fit(convert(X), convert(Y)).params == approx({"a": 0.7, "b": 2.2})


def test_growth_declared_as_decay():
    x = np.arange(40, 71)
    fit = loaded("y ~ a*exp(-b*x) + c").fit(x, 0.5 * np.exp(0.1 * x) + 3)
    assert fit.params == approx({"a": 0.5, "b": -0.1, "c": 3})


def test_a_fixed_parameter():
    fit = loaded(LINE).fit(X, Y, fixed={"a": 1})
    assert fit.params == approx({"a": 1, "b": 29 / 14})
    assert (fit.stderr, fit.dof) == (approx({"a": 0, "b": 3 / 14}), 3)


def test_a_parameter_on_its_bound():
    fit = loaded(LINE).fit(X, Y, bounds={"b": (None, 2)})
    assert fit.params == approx({"a": 1, "b": 2})
    assert fit.stderr == approx({"a": np.sqrt(2 / 3 / 4), "b": np.nan}, nan_ok=True)
    assert "No error for b: on a bound" in fit.summary()


def test_sigma_and_weights():
    assert loaded(LINE).fit(X, Y, sigma=0.5).stderr == approx({"a": 0.41833, "b": 0.2236068})
    fit = loaded(LINE).fit(X, Y, weights=[1, 1, 1, 2])
    assert fit.params == approx({"a": 0.617647, "b": 2.323529})


@pytest.mark.parametrize(("kind", "width"), [("confidence", 2.0409), ("prediction", 4.5637)])
def test_bands(kind, width):
    limits = loaded(LINE).fit(X, Y).interval([1.5], kind=kind)
    assert np.ravel(limits) == approx([4 - width, 4 + width], abs=1e-4)


def test_collinear_terms():
    fit = loaded("y ~ a + b*x + c*2*x").fit(X, Y)
    assert (fit.cost, fit.dof) == (approx(0.45), 2)
    assert fit.stderr == approx({"a": 0.793725, "b": np.nan, "c": np.nan}, nan_ok=True)
    assert "No error for b, c: not determined" in fit.summary()
    assert np.ravel(fit.interval([1.5])) == approx([4 - 2.0409, 4 + 2.0409], abs=1e-4)


def test_a_missing_value():
    data, sigma = (np.append(X, 1.5), np.append(Y, np.nan)), np.full(5, 0.5)
    fit = loaded(LINE).fit(*data, sigma=sigma, missing="omit")
    assert (fit.params, fit.dof) == (approx({"a": 0.7, "b": 2.2}), 2)
    with pytest.raises(ValueError, match=r"y\[4\]"):
        loaded(LINE).fit(*data, sigma=sigma)


def test_two_outputs_that_share_parameters():
    fit = loaded("y1 ~ a*x + b\ny2 ~ a*x^2 - b").fit([1, 2, 3], [3, 5, 7], [1, 7, 17])
    assert fit.params == approx({"a": 2, "b": 1})


def test_groups():
    x, g = np.r_[0:3, 0:5], np.array([*"pppqqqqq"])
    fit = loaded(GROUPS, "x g").fit(x, g, np.where(g == "p", 1 + 2 * x, 1 - x))
    assert (fit.params["a"], fit.params["b"], fit.dof) == (approx(1), approx([2, -1]), 5)
    assert "b[q]" in fit.summary()


def test_one_bad_fit_among_many():
    j = np.arange(100_000.0)
    ys = j[:, None] * Y
    ys[77] = j[77] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 100000"):
        fits = loaded(LINE).fit_many(X, ys)
    assert np.flatnonzero(~fits.converged).tolist() == [77]
    np.testing.assert_allclose([fits.params["a"], fits.params["b"]], [0.7 * j, 2.2 * j])


def test_complex_and_transposed_data_are_refused():
    with pytest.raises(ValueError, match="complex"):
        loaded(LINE).fit(X, Y + 1j)
    with pytest.raises(ValueError, match="transpose"):
        loaded("y ~ w + sum(x[n]*W[n], n)").fit(np.ones((2, 4)), Y)


@pytest.mark.parametrize("start", [None, {"a": 1, "c": 0.5}])
def test_a_step_is_placed_between_two_rows(start):
    fit = loaded("y ~ a*Heaviside(x - c)").fit(X, [0, 0, 2, 2], start=start)
    assert fit.converged and 1 < fit.params["c"] < 2 and np.isnan(fit.stderr["c"])


@pytest.mark.parametrize("options", [{"restarts": 0}, {"method": "lbfgs"}])
def test_a_step_cannot_be_located_by_gradient(options):
    module, start = loaded("y ~ a*Heaviside(x - c)"), {"a": 1, "c": 1.5}
    with pytest.warns(RuntimeWarning, match="cannot locate c by gradient"):
        fit = module.fit(X, [0, 0, 2, 2], start=start, **options)
    assert not fit.converged


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"start": {"z": 1}}, "Unknown name 'z' in start"),
        ({"start": [1, 2]}, "start must be a dict"),
        ({"start": np.ones(3)}, "start must be a dict"),
        ({"start": {"a": np.nan}}, r"start\['a'\] must be finite"),
        ({"start": {"a": "one"}}, "real numbers"),
        ({"start": {"a": [1, 2]}}, r"start\['a'\]"),
        ({"start": {"b": [1, 2, 3]}}, r"\bb\b"),
        ({"start": {"a": -1}, "bounds": {"a": (0, 1)}}, "a is outside its bounds"),
        ({"fixed": {"b[q]": 5}, "bounds": {"b": (0, 1)}}, r"b\[q\] is outside its bounds"),
        ({"fixed": {"b[r]": 1}}, "not an element"),
        ({"fixed": {"a[0]": 1}}, "not an element"),
        ({"fixed": ["a"]}, "fixed must be a dict"),
        ({"fixed": {"a": True}}, r"fixed\['a'\] must be the value"),
        ({"bounds": {"a": (2, 1)}}, "bounds of a leave no room"),
        ({"bounds": {"a": (np.nan, 1)}}, "bounds of a"),
        ({"bounds": {"a": 0}}, "must be a pair"),
        ({"bounds": {"a": np.array(0)}}, "must be a pair"),
        ({"bounds": (0, 1)}, "bounds must be a dict"),
        ({"method": "newton"}, "Choose from: auto, direct"),
        ({"restarts": -1}, "restarts must"),
        ({"seed": "x"}, "seed must"),
        ({"callback": 3}, "callback must be a function"),
    ],
)
def test_bad_arguments_name_their_fault(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        loaded(GROUPS, "x g").fit(X, [*"ppqq"], Y, **options)


def test_a_call_overrides_what_was_declared():
    module = loaded(LINE, start={"b": 5}, fixed={"a": 1})
    fit = module.fit(X, Y, start={"a": 0}, bounds={"b": (0, 2)})
    assert fit.params == approx({"a": 1, "b": 2})
    assert module.fit(X, Y, fixed={"a": None}).params == approx({"a": 0.7, "b": 2.2})


def test_every_parameter_fixed():
    fit = loaded(LINE).fit(X, Y, fixed={"a": 1, "b": 2})
    assert (fit.cost, fit.dof, fit.stderr) == (approx(0.5), 4, {"a": 0, "b": 0})
    assert fit.confint(method="profile") == {"a": (1, 1), "b": (2, 2)}


def test_as_many_parameters_as_rows():
    fit = loaded(LINE).fit(X[:2], Y[:2])
    assert fit.dof == 0 and np.isnan([*fit.stderr.values()]).all()
    assert "no degrees of freedom" in fit.summary()
