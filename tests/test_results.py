"""Saving, loading and comparing fits."""

import json
import pickle
import runpy

import numpy as np
import pandas as pd
import pytest
import sympy
from click.testing import CliRunner
from scipy import stats

import morgen
from morgen.cli import main
from morgen.tables.significance import chi_squared_test, f_test

RANDOM = np.random.default_rng(0)
X = np.linspace(0.1, 3, 24)
TABLE = {
    "x": X,
    "g": np.tile(["p", "q"], 12),
    "y": 3 * np.exp(-X) + 0.5 + RANDOM.normal(0, 0.05, 24),
    "z": np.exp(-X) + RANDOM.normal(0, 0.3, 24),
    "count": RANDOM.poisson(30 * np.exp(-X)),
    "kind": RANDOM.choice(["u", "v", "w"], 24),
    "err": 0.05 + X / 50,
}
DECAY = "y ~ a*exp(-k*x) + c; tau = 1/k"
BOTH = "y ~ a*exp(-k*x) + c; z ~ b*exp(-k*x)"
SOFTMAX = "t[c] = a[c] + w[c]*x; kind[c] ~ exp(t[c] - logsumexp(t[j], j))"
CASES = {
    "plain": (DECAY, {"rows": {"x": (0.3, None)}}),
    "sigma": (DECAY, {"sigma": 0.05, "fixed": {"c": 0.5}}),
    "on a bound": (DECAY, {"bounds": {"c": (0.7, None)}, "weights": pd.Series(1 + X)}),
    "robust errors": (DECAY, {"errors": "robust"}),
    "two outputs": (BOTH, {}),
    "huber": (BOTH, {"cost": "huber"}),
    "noise": ("y ~ a[g]*exp(-k*x) + c; r[g] = a[g]/c", {"noise": "s*hat(y)"}),
    "undetermined": ("log(y) ~ a + b + m*x", {}),
    "penalty": ("count ~ exp(a - k*x)", {"cost": "poisson", "penalty": "0.1*k^2"}),
    "classes": (SOFTMAX, {"cost": "multinomial", "fixed": {"a[0]": 0, "w[0]": 0}}),
}  # fmt: skip


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = [*found.values()], [*expected.values()]
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, str):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, 1e-7, 1e-12)


def statistics(fit):
    new = {"x": [0.5, 4.0], "g": ["q", "p"]}
    found = [fit.predict(new), fit.table(0.9), fit.covariance, fit.dof, fit.constants, fit.cost]
    found += [fit.interval(new, kind=kind) for kind in ("confidence", "prediction")]
    found += [fit.aic, fit.aicc, fit.bic, fit.r_squared, fit.reduced_chi_squared, fit.summary()]
    if [*fit.spec.outputs.values()] == [()]:
        found.append(fit.inverse([1.0, 1.2], **dict.fromkeys(fit.levels, "q")))
    return found


@pytest.mark.filterwarnings("ignore::morgen.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_equals_the_original(case, tmp_path):
    fit, path = morgen.fit(CASES[case][0], TABLE, **CASES[case][1]), tmp_path / "fit.json"
    morgen.save(fit, path)
    bare, whole = morgen.load(path), morgen.load(path, TABLE)
    assert bare.data.rows == 0
    morgen.save(pickle.loads(pickle.dumps(bare)), path)
    assert_same([*map(statistics, [whole, morgen.load(path)])], [statistics(fit)] * 2)
    assert_same(whole.standardized_residuals, fit.standardized_residuals)


def test_bands_keep_their_digits_where_the_covariance_cancels(tmp_path):
    fit = morgen.fit("y ~ a + b*x + c*x^2 + d*x^3", TABLE | {"x": X + 2000})
    morgen.save(fit, tmp_path / "fit.json")
    widths = (
        np.ptp(f.interval(X + 2000), axis=0) for f in (morgen.load(tmp_path / "fit.json"), fit)
    )
    np.testing.assert_allclose(*widths, 1e-3)


def test_what_needs_the_rows_needs_the_same_rows(tmp_path):
    fit, path = morgen.fit(DECAY, TABLE, sigma="err"), tmp_path / "fit.json"
    morgen.save(fit, path)
    with pytest.raises(ValueError, match="residuals need"):
        _ = morgen.load(path).residuals
    with pytest.raises(ValueError, match="profile intervals need"):
        morgen.load(path).confint(method="profile")
    with pytest.raises(ValueError, match="Pass sigma"):
        morgen.load(path).interval(X, kind="prediction")
    pd.DataFrame(TABLE).to_csv(table := tmp_path / "d.csv", index=False)
    assert_same(morgen.load(path, table).confint(method="profile"), fit.confint(method="profile"))
    for name, blamed in ("x", "input x"), ("y", "outputs"), ("err", "sigma"):
        with pytest.raises(ValueError, match=f"differs in {blamed}"):
            morgen.load(path, TABLE | {name: TABLE[name] + 1e-6 * (X == 3)})


def test_the_fit_of_a_module_is_saved_with_its_call(tmp_path):
    x, y, a, k, c = sympy.symbols("x y a k c")
    problem = morgen.Problem({y: a * sympy.exp(-k * x) + c}, inputs=[x], cost="huber")
    fit, path = problem.load().fit(X, TABLE["y"], fixed={"c": 0.5}), tmp_path / "fit.json"
    morgen.save(fit, path)
    for loaded in morgen.load(path), morgen.load(path, TABLE):
        assert_same(statistics(loaded)[:-2], statistics(fit)[:-2])
    with pytest.raises(TypeError, match=r"fits\[index\]"):
        morgen.save(problem.load().fit_many(X, [TABLE["y"]] * 2), path)


@pytest.mark.parametrize(
    "damage",
    [{"model": [1]}, {"covariance": [1]}, {"stderr": {}}, {"params": dict.fromkeys("akc")}],
)
def test_a_damaged_file_is_named(damage, tmp_path):
    morgen.save(morgen.fit(DECAY, TABLE), path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(ValueError, match=r"fit\.json"):
        morgen.load(path)


@pytest.mark.parametrize(("case", "flags"), [("huber", ["--cost", "huber"]), ("noise", [])])
def test_a_saved_fit_becomes_a_predictor(case, flags, tmp_path):
    (model, options), path, out = CASES[case], tmp_path / "fit.json", tmp_path / "p.py"
    morgen.save(fit := morgen.fit(model, TABLE, **options), path)
    command = ["generate", model, *flags, "--params", str(path), "-o", str(out)]
    assert CliRunner().invoke(main, command).exit_code == 0
    predict = runpy.run_path(str(out))["predict"]
    assert_same(predict(*map(TABLE.get, fit.spec.inputs)), fit.predict(TABLE))


def test_nested_least_squares_get_the_f_test():
    fits = [morgen.fit(model, TABLE) for model in ("z ~ a + b*x", "z ~ a + b*x + c*x^2 + d*x^3")]
    small, large = (np.polyfit(X, TABLE["z"], degree, full=True)[1][0] for degree in (1, 3))
    table = morgen.compare(*fits, nested=True).table()
    assert_same(table["p_value"], [np.nan, stats.f.sf((small - large) / 2 / (large / 20), 2, 20)])
    assert_same(table["weight"][0], 1 / (1 + np.exp((fits[0].aicc - fits[1].aicc) / 2)))
    assert "p_value" not in str(morgen.compare(*fits))
    with pytest.raises(ValueError, match="smallest model"):
        morgen.compare(*fits[::-1], nested=True)


def test_counts_get_the_likelihood_ratio(tmp_path):
    models = "count ~ exp(a - k*x)", "count ~ exp(a[g] - k*x)"
    fits = [morgen.fit(model, TABLE, cost="poisson") for model in models]
    small, large = (stats.poisson.logpmf(TABLE["count"], fit.predict(TABLE)).sum() for fit in fits)
    morgen.save(fits[0], tmp_path / "fit.json")
    table = morgen.compare(morgen.load(tmp_path / "fit.json"), fits[1], nested=True).table()
    assert_same(table["p_value"][1], stats.chi2.sf(2 * (large - small), 1))


@pytest.mark.parametrize(
    ("model", "options", "fault"),
    [
        ("z ~ a + b*x", {}, "different data"),
        ("log(y) ~ a + b*x", {}, "different data"),
        (DECAY, {"rows": {"x": (0.2, None)}}, "different data"),
        (DECAY, {"cost": "huber"}, "no likelihood"),
        (DECAY, {"cost": "poisson"}, "a density"),
    ],
)
def test_what_cannot_be_compared_is_refused(model, options, fault):
    with pytest.raises(ValueError, match=fault):
        morgen.compare(morgen.fit(DECAY, TABLE), morgen.fit(model, TABLE, **options))


@pytest.mark.parametrize("dof", [1, 7.5, 300, 1e6])
@pytest.mark.parametrize("extra", [1, 4, 1000])
def test_tails(dof, extra):
    for f in 0.01, 0.9, 1.1, 3, 100:
        expected = stats.f.sf(f, extra, dof), stats.chi2.sf(f * extra, extra)
        found = f_test(dof / (dof + f * extra), extra, dof), chi_squared_test(f * extra, extra)
        np.testing.assert_allclose(found, expected, 1e-6, 1e-300)


def test_a_comparison_names_what_is_fixed_and_refuses_fits_by_label():
    fits = [morgen.fit("y ~ a + b*x", TABLE, fixed=fixed) for fixed in ({"a": 2}, {})]
    assert morgen.compare(*fits).table()["model"] == ["1: b, a = 2", "2: a, b"]
    separate = morgen.fit("y ~ a + b*x", TABLE, by="g")
    with pytest.raises(TypeError, match="one label at a time"):
        morgen.compare(separate, separate)
