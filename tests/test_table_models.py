"""Left sides, likelihoods and quantities by group, fitted from a table."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import morgen
from morgen.cli import main
from morgen.tables.result import columns_like

RANDOM = np.random.default_rng(0)
X = np.linspace(0.1, 3, 40)
Y = 3 * np.exp(-X) * RANDOM.lognormal(0, 0.05, 40)
TABLE = {"x": X, "y": Y, "n": 1 + np.arange(40) % 3, "b": np.tile(["p", "q"], 20)}
SOFTMAX = "z[c] = a[c] + w[c]*x; kind[c] ~ exp(z[c] - logsumexp(z[j], j))"


@pytest.mark.parametrize(
    ("left", "values", "options"),
    [
        ("log(y)", np.log(Y), {}),
        ("y/n", Y / TABLE["n"], {}),
        ("k*y/n", 2 * Y / TABLE["n"], {"constants": {"k": 2}}),
        ("y/n", Y / TABLE["n"], {"inputs": "n x"}),
    ],
)
def test_a_left_side_reads_its_columns(left, values, options):
    fit = morgen.fit(f"{left} ~ c + m*x", TABLE, **options)
    assert list(fit.spec.outputs) == ["y"]
    np.testing.assert_allclose([fit.params["m"], fit.params["c"]], np.polyfit(X, values, 1))


def test_a_name_on_the_left_is_never_fitted():
    with pytest.raises(ValueError, match="'total' is data, but no column"):
        morgen.fit("y/total ~ c + m*x", TABLE)


def test_an_implicit_model_has_no_output_column():
    table = {"u": 1 + 2 * np.cos(2 * X), "v": 2 * np.sin(2 * X), "err": 0.1 + 0 * X}
    fit = morgen.fit("0 ~ hypot(u - u0, v - v0) - R", table, sigma="err")
    np.testing.assert_allclose([*fit.params.values()], [1, 0, 2], atol=1e-9)
    assert np.array_equal(columns_like(fit, fit.spec, table)[2], 0 * X)


def test_a_subscript_is_a_column_only_where_nothing_binds_it():
    grouped = morgen.fit("k[b] = 10^lk[b]; y ~ a*exp(-k[b]*x)", TABLE)
    assert grouped.table()["name"][-2:] == ["k[p]", "k[q]"]
    summed = morgen.fit("f[b] = [1, x]; y ~ sum(W[b]*f[b], b)", TABLE)
    picked = morgen.fit("f[b] = [1, x]; y ~ c*f[0] + m*f[1]", TABLE)
    assert list(summed.spec.inputs) == list(picked.spec.inputs) == ["x"]


def test_a_cost_keeps_its_constant_beside_a_column_of_that_name():
    assert morgen.fit("y ~ m*x", TABLE | {"q": X}, cost="quantile").constants == {"q": 0.5}


def test_noise_and_the_options_of_a_fit_on_the_command_line(tmp_path):
    pd.DataFrame(TABLE).to_csv(path := tmp_path / "d.csv", index=False)
    model, noise = "y ~ a*exp(-k*x)", "s*hat(y)/n"
    command = ["fit", model, str(path), "--json", "--noise", f"y={noise}", "--errors", "robust"]
    found = json.loads(CliRunner().invoke(main, command).stdout)
    module = morgen.Problem(model, inputs="x n", noise=noise).load()
    assert found["stderr"] == pytest.approx(module.fit(X, TABLE["n"], Y, errors="robust").stderr)
    stopped = ["fit", model, str(path), "--start", "a=1,k=9", "--max-iterations", "1"]
    assert "max_iterations" in CliRunner().invoke(main, stopped).stdout
    assert "share" in CliRunner().invoke(main, [*stopped, "--tolerance", "2"]).stderr


@pytest.mark.parametrize("names", [["ash", "elm", "oak"], [2, 5, 10]])
def test_class_labels_become_one_hot_rows(names, tmp_path):
    codes = np.random.default_rng(1).integers(3, size=40)
    options = {"cost": "multinomial", "fixed": {"a[0]": 0, "w[0]": 0}}
    expected = morgen.fit(SOFTMAX, {"x": X, "kind": np.eye(3)[codes]}, **options)
    frame = pd.DataFrame({"x": X, "kind": np.take(names, codes)})
    frame.to_csv(tmp_path / "d.csv", index=False)
    for table in frame, tmp_path / "d.csv":
        fit = morgen.fit(SOFTMAX, table, **options)
        assert fit.classes == {"kind": names}
        np.testing.assert_allclose(fit.predict(X), expected.predict(X))
    turned = morgen.fit(SOFTMAX, frame, levels={"kind": names[::-1]}, **options)
    np.testing.assert_allclose(turned.predict(X)[:, ::-1], expected.predict(X))
    with pytest.raises(ValueError, match="one column for each class"):
        morgen.fit(SOFTMAX, {"x": X, "kind": Y}, **options)


def test_a_binomial_output_may_be_true_or_false(tmp_path):
    dead, model = np.random.default_rng(2).random(40) < X / 3, "dead ~ sigmoid(a + w*x)"
    expected = morgen.fit(model, {"x": X, "dead": 1.0 * dead}, cost="binomial").params
    frame = pd.DataFrame({"x": X, "dead": dead})
    frame.to_csv(tmp_path / "d.csv", index=False)
    frame.to_excel(tmp_path / "d.xlsx", index=False)
    for table in frame, frame.convert_dtypes(), tmp_path / "d.csv", tmp_path / "d.xlsx":
        assert morgen.fit(model, table, cost="binomial").params == pytest.approx(expected)


@pytest.mark.parametrize("zone", ["", "T00:00:00Z"])
def test_inverse_gives_dates(zone):
    days = [f"2024-03-0{day}{zone}" for day in (1, 2, 3, 4)]
    fit = morgen.fit("mass ~ m0 - loss*day", {"day": days, "mass": [10.01, 8.99, 7.99, 7.01]})
    value, lower, upper = fit.inverse([8.5, 1e15])
    assert lower[0] < value[0] < upper[0]
    noon = datetime.datetime.fromisoformat("2024-03-02T12:00" + zone[-1:])
    assert abs(value.tolist()[0] - noon).total_seconds() < 1e-3
    assert value.tolist()[1] is None
    assert fit.predict(fit.inverse(8.5)[0]) == pytest.approx(8.5)
