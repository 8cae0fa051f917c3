"""Fits with too little to go on, and arrays and settings that are out of the ordinary."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import morgen
from morgen.runtime.linalg.gram import on_each
from tests.support import loaded

DECAY = "y ~ a*exp(-k*x) + c"
X = np.linspace(0, 5, 40)
Y = 3 * np.exp(-1.3 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.02, 40)


def without_error(fit):
    return {name for name, error in fit.stderr.items() if np.isnan(error)}


@pytest.mark.parametrize("cost", ["least_squares", "huber"])
@pytest.mark.parametrize(
    ("model", "redundant"),
    [("y ~ a*b*exp(-k*x) + c", {"a", "b"}), ("y ~ a*exp(-(k + b)*x) + c", {"k", "b"})],
)
def test_redundant_parameters_have_no_error_and_leave_the_others_alone(model, redundant, cost):
    plain = loaded(DECAY, cost=cost).fit(X, Y)
    for seed in range(3):
        fit = loaded(model, cost=cost).fit(X, Y, seed=seed, constants=plain.constants)
        assert (without_error(fit), fit.dof) == (redundant, 37)
        assert fit.stderr["c"] == approx(plain.stderr["c"], rel=1e-5)


def test_an_input_of_zeros_leaves_the_other_errors_alone():
    fit = loaded("y ~ a*x + b*z + c + d*x^2", "x z").fit(X, 0 * X, Y)
    plain = loaded("y ~ a*x + c + d*x^2").fit(X, Y)
    assert (without_error(fit), fit.dof) == ({"b"}, plain.dof)
    assert {name: fit.stderr[name] for name in "acd"} == approx(plain.stderr)


def test_a_term_that_is_switched_off_leaves_the_other_errors_alone():
    module = loaded("y ~ a*exp(-k*x) + b*exp(-q*x) + c")
    fit = module.fit(X, Y, fixed={"b": 0}, start={"k": 1, "q": 2})
    assert (without_error(fit), fit.dof) == ({"q"}, 37)
    assert {name: fit.stderr[name] for name in "akc"} == approx(loaded(DECAY).fit(X, Y).stderr)


@pytest.mark.parametrize("cost", ["least_squares", "huber"])
@pytest.mark.parametrize("level", [0.1, 2, 7e9])
def test_a_constant_output_determines_no_rate(level, cost):
    fit = loaded(DECAY, cost=cost).fit(X, np.full(40, level))
    assert fit.converged and without_error(fit) == {"k"}
    assert (fit.params["a"], fit.params["c"]) == (0, approx(level, rel=1e-14))


@pytest.mark.parametrize("method", ["lbfgs", "gradient_descent", "adam"])
def test_nor_do_the_gradient_methods_determine_one(method):
    t = np.linspace(0, 5, 30)
    fit = loaded("y ~ a*exp(-k*x) + c").fit(t, np.full(30, 2.0), method=method)
    assert fit.params["a"] == 0 and np.isnan(fit.stderr["k"])


def test_a_faint_term_of_an_exact_fit_stays():
    fit = loaded(DECAY).fit(X, 1 + 5e-13 * np.exp(-X), fixed={"k": 1})
    assert fit.params["a"] == approx(5e-13, rel=1e-2, abs=0)


@pytest.mark.parametrize("cost", ["least_squares", "huber"])
@pytest.mark.parametrize(("x", "dof"), [(X[:1], 0), (X[:2], 0), (np.ones(40), 39)])
def test_too_few_different_rows_determine_nothing(x, dof, cost):
    fit = loaded(DECAY, cost=cost).fit(x, Y[: len(x)])
    assert (without_error(fit), fit.dof) == ({"a", "k", "c"}, dof)


@pytest.mark.parametrize("level", [1, 2, 3, 7, 1e12])
@pytest.mark.parametrize("rate", [0, 1])
def test_counts_that_the_model_meets_exactly(level, rate):
    fit = loaded("y ~ exp(a - k*x)", cost="poisson").fit(X, level * np.exp(-rate * X))
    assert fit.converged and fit.params == approx({"a": np.log(level), "k": rate}, abs=1e-9)


def test_nothing_to_fit():
    with pytest.raises(ValueError, match="no rows"):
        loaded(DECAY).fit([], [])
    with pytest.raises(ValueError, match="no rows"):
        loaded("y ~ a[g]*x", "x g").fit([], [], [])
    with pytest.raises(ValueError, match="has weight 0"):
        loaded(DECAY).fit(X, Y, weights=0 * X)


def test_read_only_strided_and_masked_arrays():
    table = np.column_stack([X, np.where(X == 0, 1e9, Y)])[::-1]
    table.flags.writeable = False
    masked = np.ma.masked_greater(table[:, 1], 10, copy=False)
    fit = loaded(DECAY).fit(table[:, 0], masked, missing="omit")
    assert fit.params == approx(loaded(DECAY).fit(X[1:], Y[1:]).params)


def test_threads_and_strict_error_settings_change_nothing():
    module = loaded(DECAY)

    def report(setting):
        with np.errstate(all=setting):
            fit = module.fit(X, Y)
            found = fit.summary(), fit.confint(method="profile"), fit.predict([1e4]).tolist()
            assert set(np.geterr().values()) == {setting}
        return found

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(report, ["raise"] * 4)) == [report("warn")] * 4


def test_the_method_of_a_result_can_be_asked_for():
    module = loaded(DECAY)
    for solve, y in ((module.fit, Y), (module.fit_many, [Y, 2 * Y])):
        first = solve(X, y, start={"k": 1}, method="lm")
        assert np.all(solve(X, y, start=first.params, method=first.method).method == first.method)


def test_a_batch_refuses_a_callback_that_is_no_function():
    with pytest.raises(ValueError, match="callback must be a function"):
        loaded(DECAY).fit_many(X, [Y], callback=3)


def test_a_fit_predicts_one_point_but_the_model_takes_rows():
    fit = loaded(DECAY).fit(X, Y)
    assert fit.predict(1.0) == fit.predict([1.0])[0] and fit.predict(1.0).shape == ()
    with pytest.raises(ValueError, match=r"For one point, pass \[x\]"):
        loaded(DECAY).model(fit.params, 1.0)


def test_notes_head_the_summary():
    fit = loaded(DECAY).fit(X, Y)
    plain, fit.notes = fit.summary(), ["Run 2", "Cold"]
    assert plain.startswith("Converged") and fit.summary() == f"Run 2\nCold\n\n{plain}"


def test_a_cost_that_underflows_is_no_exact_fit():
    module = loaded(DECAY)
    with pytest.warns(module.ConvergenceWarning):
        assert not module.fit(X, 1e-200 * Y).converged
    assert module.fit(X, 0 * Y).converged


def test_the_short_file_shows_its_result():
    short = morgen.Problem("y ~ a*x", inputs="x").load(include="descent")
    result = short.gradient_descent({"a": 0}, [1], [2], alpha=0.25, steps=1)
    assert repr(result) == "<Fit of a by gradient_descent: cost 1, not converged>"


def test_data_whose_squares_are_near_the_largest_float():
    plain = loaded(DECAY).fit(X, Y + 1e6, start={"k": 0.01})
    huge = loaded(DECAY).fit(X, (Y + 1e6) * 1e100, start={"k": 0.01})
    assert huge.converged and huge.cost / 1e200 == approx(plain.cost, rel=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_a_peak_far_outside_the_data_raises_no_error():
    module, t = loaded("y[c] ~ w[c] + A[c]*exp(-(x - m)^2/s^2)"), np.linspace(0, 4, 20)
    y = np.exp(-((t - 2) ** 2))[:, None] * [1, -0.5] + [0, 1] + 0.05 * np.cos(40 * t)[:, None]
    for m in range(6, 31):
        fit = module.fit(t, y, start={"m": m, "s": 0.5}, bounds={"m": (5, 40)}, restarts=0)
        assert fit.cost <= y.var(axis=0).sum() * (1 + 1e-9)


def test_one_singular_matrix_spoils_no_other():
    matrices = np.array([np.ones((2, 2)), 2 * np.eye(2)])
    expected = [np.full((2, 2), np.nan), np.eye(2) / 2]
    np.testing.assert_array_equal(on_each(np.linalg.inv, matrices), expected)
    solved = on_each(np.linalg.solve, matrices, np.array([np.eye(2)] * 2))
    np.testing.assert_array_equal(solved, expected)


@pytest.mark.filterwarnings("ignore")
def test_data_that_are_all_zero():
    x, start = np.random.default_rng(40).uniform(0.05, 4, 40), {"A": np.ones(3), "k": 1.1, "z": 0.3}
    assert loaded("y[c] ~ A[c]*exp(-k*x) + 0*z").fit(x, np.zeros((40, 3)), start=start).cost < 1e-30
