"""What users stored with version 1 of the formats still opens."""

import json
import runpy

import numpy as np
import pytest
from click.testing import CliRunner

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
