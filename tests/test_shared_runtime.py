"""Modules that share their general code: a package beside them, or morgen's own."""

import importlib
import sys

import numpy as np
import pytest

import morgen
from tests.support import python

DECAY = morgen.Problem("y ~ a*exp(-k*t)", inputs="t")
LINE = morgen.Problem("y ~ a + b*t", inputs="t", cost="huber")
SCRIPT = """if True:
    import sys
    sys.modules.update(dict.fromkeys(["morgen", "sympy", "scipy", "numba"]))
    import numpy as np
    {imports}
    t = np.linspace(0, 5, 9)
    fits = decay.fit(t, 3 * np.exp(-0.25 * t)), line.fit(t, 1 + 2 * t)
    print(fits[0].params["k"].round(9), fits[1].params["b"].round(9), decay.Fit is line.Fit)
"""


def written(folder):
    for name, problem in ("decay", DECAY), ("line", LINE):
        problem.write(folder / f"{name}.py", runtime="shared")
    return folder


def test_modules_share_one_package_that_needs_only_numpy(tmp_path):
    assert {path.name for path in written(tmp_path).iterdir()} == {
        "decay.py", "line.py", "morgen_runtime",
    }  # fmt: skip
    assert len((tmp_path / "decay.py").read_text().splitlines()) < 400
    assert python(SCRIPT.format(imports="import decay, line"), cwd=tmp_path) == "0.25 2.0 True\n"


def test_they_may_lie_inside_a_package(tmp_path):
    written(tmp_path / "models")
    script = SCRIPT.format(imports="from models import decay, line")
    assert python(script, cwd=tmp_path) == "0.25 2.0 True\n"


def test_a_module_refuses_a_package_of_another_version(tmp_path):
    path = written(tmp_path) / "morgen_runtime" / "__init__.py"
    path.write_text(path.read_text().replace('VERSION = "', 'VERSION = "other'))
    with pytest.raises(AssertionError, match="ImportError: decay was generated for version"):
        python("import decay", cwd=tmp_path)


def test_nothing_is_written_if_a_file_in_the_way_is_not_generated(tmp_path):
    (tmp_path / "decay.py").write_text("mine")
    with pytest.raises(FileExistsError):
        DECAY.write(tmp_path / "decay.py", runtime="shared")
    assert [path.name for path in tmp_path.iterdir()] == ["decay.py"]


def test_only_a_full_module_shares():
    with pytest.raises(ValueError, match="stands alone"):
        DECAY.source(include="solver", runtime="shared")


def test_loaded_modules_share_their_types():
    assert DECAY.load().Fit is LINE.load().Fit is morgen.Fit
    assert DECAY.load(include="solver").ConvergenceWarning is morgen.ConvergenceWarning


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(written(tmp_path))
    yield importlib.import_module("decay")
    for name in [name for name in sys.modules if name.startswith(("decay", "morgen_runtime"))]:
        del sys.modules[name]


def test_dask_takes_such_a_module(imported):
    t = np.linspace(0, 5, 9)
    fit = morgen.dask.fit(imported, t, 3 * np.exp(-0.25 * t))
    assert isinstance(fit, imported.Fit) and fit.params["k"] == pytest.approx(0.25)
    maps = morgen.dask.fit_many(imported, t, np.exp([-0.25 * t, -t])).compute()
    assert maps.params["k"] == pytest.approx([0.25, 1])


def test_clients_ask_for_a_module_of_an_earlier_release_to_be_generated_again(imported):
    fit = imported.fit([0, 1, 2], [3, 2, 1.2])
    fit.spec = imported.SPEC = imported.SPEC._replace(interface=1)
    for call in (morgen.dask.fit, morgen.dask.fit_many):
        with pytest.raises(ValueError, match="generate it again"):
            call(imported, [0, 1], [1, 2])
    with pytest.raises(ValueError, match="generate it again"):
        morgen.plot(fit)
