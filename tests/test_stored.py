"""What users stored with version 1 of the formats still opens."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import morgen
from morgen.cli import main
from tests.support import ROOT

FOLDER = ROOT / "tests" / "stored-v1"
CASES = {
    "decay_peak": (FOLDER / "decay_peak.toml", [[0.0, 11.0]]),
    "puromycin": ("rate ~ Vm[state]*conc/(K + conc)", [["untreated", "treated"], [0.1, 1.0]]),
}


@pytest.mark.parametrize("include", ["predict", "descent", "solver", "fit"])
@pytest.mark.parametrize("name", CASES)
def test_a_stored_fit_becomes_a_module(name, include, tmp_path):
    (declaration, inputs), kept, path = CASES[name], FOLDER / f"{name}.json", tmp_path / "m.py"
    command = "generate", declaration, "--params", kept, "--include", include, "-o", path
    assert CliRunner().invoke(main, map(str, command)).exit_code == 0
    record = json.loads(kept.read_text())
    full = morgen.Problem(record["model"], inputs=record["inputs"]).load()
    expected = full.model(record["params"], *inputs, levels=record["levels"])
    np.testing.assert_allclose(runpy.run_path(str(path))["predict"](*inputs), expected, 1e-14)


@pytest.mark.parametrize("name", CASES)
def test_a_stored_fit_loads_with_what_it_recorded(name, tmp_path):
    record, inputs = json.loads((FOLDER / f"{name}.json").read_text()), CASES[name][1]
    morgen.save(morgen.load(FOLDER / f"{name}.json"), tmp_path / "again.json")
    for fit in map(morgen.load, [FOLDER / f"{name}.json", tmp_path / "again.json"]):
        module, t = fit.problem.load(), stats.t.ppf(0.975, record["dof"])
        slopes = module.jacobian(record["params"], *inputs, levels=record["levels"])
        width = t * np.sqrt(np.diag(slopes @ record["covariance"] @ slopes.T))
        np.testing.assert_allclose(fit.interval(*inputs)[1] - fit.predict(*inputs), width)
        for key, error in (record["stderr"] | record["derived_stderr"]).items():
            np.testing.assert_allclose(
                np.ptp(fit.confint()[key], axis=0), np.multiply(2 * t, error)
            )
        assert record["message"] in fit.summary()
        with pytest.raises(ValueError, match="did not record aic"):
            _ = fit.aic
        with pytest.raises(ValueError, match="did not record the noise"):
            fit.interval(*inputs, kind="prediction")


def test_a_stored_fit_has_everything_with_its_table():
    table = pd.read_csv(ROOT / "examples" / "decay_peak.csv")
    fit = morgen.load(FOLDER / "decay_peak.json", table)
    assert fit.aic == pytest.approx(morgen.fit(FOLDER / "decay_peak.toml", table).aic)
    with pytest.raises(ValueError, match="not the table that was fitted"):
        morgen.load(FOLDER / "decay_peak.json", table[1:])
