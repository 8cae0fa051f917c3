"""A separate fit for each label, and the table of results as a file."""

import csv
from collections.abc import Mapping

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import morgen
from morgen.cli import main
from tests.support import loaded

DECAY = "y ~ a*exp(-k*t); tau = 1/k"


def long_table(lengths, labels="ABCDEFG"):
    random = np.random.default_rng(0)
    well = random.permutation(np.repeat([*labels[: len(lengths)]], lengths))
    t = random.uniform(0, 3, len(well))
    y = 5 * np.exp(-t) * random.lognormal(0, 0.05, len(t))
    return pd.DataFrame({"well": well, "t": t, "y": y, "err": 0.1 + t / 9, "g": t % 0.2 > 0.1})


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (DECAY, {}),
        (DECAY, {"sigma": "err", "errors": "robust"}),
        (DECAY, {"cost": "huber"}),
        (DECAY, {"noise": "s*hat(y)"}),
        ("log(y) ~ a[g] - k*t", {}),
        ("0 ~ log(y) - a + k*t", {"inputs": "y t"}),
    ],
)
def test_each_fit_equals_that_of_its_rows_alone(model, options):
    table = long_table([16, 21, 30, 70])
    fits = morgen.fit(model, table, by="well", **options)
    assert isinstance(fits, Mapping)
    assert (fits.by, list(fits)) == ("well", [*"ABCD"])
    for label, fit in fits.items():
        alone = morgen.fit(model, table[table.well == label], **options)
        assert (fit.converged, fit.dof) == (alone.converged, alone.dof)
        assert "Omitted" not in fit.summary()
        np.testing.assert_allclose(fit.residuals, alone.residuals, atol=1e-6)
        found, expected = fit.table(), alone.table()
        for column in "value", "stderr", "lower":
            np.testing.assert_allclose(found[column], expected[column], 1e-5)


def test_a_label_that_fails_keeps_its_rows(tmp_path):
    table = long_table([9, 12, 1, 4, 5])
    table.loc[table.well == "D", "y"] = np.nan
    table.loc[table.well == "E", "y"] = -1
    with pytest.warns(morgen.ConvergenceWarning, match="D, E"):
        fits = morgen.fit("log(y) ~ a - k*t", table, by="well", missing="omit")
    morgen.save(fits, path := tmp_path / "fits.json")
    for each in fits, morgen.load(path), morgen.load(path, table):
        found = pd.DataFrame(each.table()).set_index("well")
        assert found.index.tolist() == [*"AABBCCDDEE"]
        assert found["stderr"].notna().tolist() == [True] * 4 + [False] * 6
        assert not found.converged[["D", "E"]].any()
        assert "left side" in each["E"].message
        assert each.summary() == fits.summary()
    with pytest.raises(ValueError, match="no result"):
        fits["D"].predict([1.0])


def test_each_label_counts_its_dates_from_its_own_first():
    days = np.datetime64("2024-03-01") + np.array([0, 1, 2, 10, 11, 12])
    table = {"who": [1, 1, 1, 2, 2, 2], "day": days, "y": [5, 4, 3, 8, 7, 6]}
    fits = morgen.fit("y ~ first - m*day", table, by="who")
    assert [fit.params["first"] for fit in fits.values()] == pytest.approx([5, 8])
    assert fits[2].predict("2024-03-14") == pytest.approx(5)


@pytest.mark.filterwarnings("ignore::morgen.ConvergenceWarning")
def test_a_batch_withholds_the_errors_that_one_fit_does():
    module, x = loaded("y ~ a*x/(K + x)"), np.linspace(1, 5, 12)
    ys = [x, 3 * x / (2 + x) + 0.01 * np.sin(9 * x)]
    fits, alone = module.fit_many(x, ys), module.fit(x, ys[0])
    assert "runs off" in alone.table()["note"]
    assert fits[0].table()["note"] == alone.table()["note"]
    assert np.isnan(fits.stderr["K"]).tolist() == [True, False]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_plate_in_one_command(name, tmp_path):
    dose, random = np.geomspace(1e-9, 1e-5, 12), np.random.default_rng(0)
    tops = {"=1+1": 100, "inactive": 0, "µ": 80}
    curves = (
        pd.DataFrame(
            {"id": k, "dose": dose, "y": top / (1 + 1e-7 / dose) + random.normal(5, 2, 12)}
        )
        for k, top in tops.items()
    )
    pd.concat(curves).to_csv(plate := tmp_path / "plate.csv", index=False)
    command = ["fit", "y ~ low + top/(1 + ec50/dose)", str(plate), "--by", "id", "--output"]
    assert "overwrite" in CliRunner().invoke(main, [*command, str(plate)]).stderr
    assert CliRunner().invoke(main, [*command, str(tmp_path / name)]).exit_code in (0, 3)
    if name.endswith("csv"):
        rows = [*csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())]
        assert rows[1][0] == "'=1+1"
    else:
        sheet = openpyxl.load_workbook(tmp_path / name).active
        assert (sheet["A2"].value, sheet["A2"].data_type) == ("=1+1", "s")
        rows = [*map(list, sheet.values)]
    assert rows[0] == ["id", "name", "value", "stderr", "lower", "upper", "note", "converged"]
    first, inactive, last = (row for row in rows if row[1] == "ec50")
    assert "no better than a constant" in inactive[6]
    for row in first, last:
        assert 5e-8 < float(row[4]) < 1e-7 < float(row[5]) < 2e-7
        assert not row[6]
