"""The command line, as a script or a person at a terminal meets it."""

import contextlib
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import morgen
from morgen.check import Check, Comparison
from morgen.cli import main
from morgen.cli.options import limits, numbers

ROOT = Path(__file__).parent.parent
DECAY = ROOT / "examples" / "decay_peak.toml"
LINE = "y ~ a + b*x"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("d.csv").write_text("x,y\n0,1\n1,3\n2,4\n3,8\n")


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def fitted(*arguments, code=0):
    return json.loads(
        run("fit", *arguments, "--json", code=code).stdout, parse_constant=pytest.fail
    )


def test_generate_writes_and_checks():
    source = morgen.Problem.from_toml(DECAY).source(include="descent")
    command = "generate", DECAY, "--include", "descent"
    assert run(*command).stdout == source
    assert "missing" in run(*command, "-o", "m.py", "--check", code=1).stderr
    run(*command, "-o", "m.py")
    assert Path("m.py").read_text() == source
    run(*command, "-o", "m.py", "--check")
    Path("m.py").write_text(source, newline="\r\n")  # as Git may check it out
    run(*command, "-o", "m.py", "--check")
    assert "stale" in run(*command, "--cost", "huber", "-o", "m.py", "--check", code=1).stderr
    assert Path("m.py").read_text() == source


def test_generate_gives_the_length_and_the_shorter_choices():
    said = run("generate", DECAY, "-o", "m.py").stderr
    assert f"m.py has {len(Path('m.py').read_text().splitlines()):,} lines" in said
    assert "--include solver" in said and "--runtime shared" in said
    assert "--include" not in run("generate", DECAY, "--include", "predict").stderr


def test_generate_checks_a_shared_package_too():
    command = "generate", DECAY, "--runtime", "shared"
    assert "-o FILE" in run(*command, code=2).stderr
    run(*command, "-o", "m.py")
    run(*command, "-o", "m.py", "--check")
    Path("morgen_runtime/spec.py").unlink()
    assert "spec.py is missing" in run(*command, "-o", "m.py", "--check", code=1).stderr


def test_generate_spares_other_files():
    assert "--force" in run("generate", DECAY, "-o", "d.csv", code=2).stderr
    assert Path("d.csv").read_text().startswith("x,y")
    run("generate", DECAY, "--include", "predict", "-o", "d.csv", "--force")
    assert Path("d.csv").read_text().startswith("# Generated")


def test_generate_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "morgen", "generate", DECAY, "-o", "m.py"]
    for _ in range(2):
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "jinja2" in imported
        assert not imported & {
            "polars",
            "pandas",
            "matplotlib",
            "sklearn",
            "scipy",
            "numba",
            "rich",
        }


def test_options_declare_what_arguments_do():
    model = "y ~ a*sum(exp(-k[b]*t), b) + c"
    problem = morgen.Problem(
        model, inputs="t", cost="huber", penalty="lam*a^2", constants={"lam": 0.1, "delta": 2},
        sizes={"b": 2}, start={"k": [1, 2], "a": -1}, bounds={"k": (0, None)}, fixed={"c": 0},
    )  # fmt: skip
    result = run(
        "generate", model, "--inputs", "t", "--cost", "huber", "--penalty", "lam*a^2",
        "--constants", "lam=0.1", "--constants", "delta=2", "--sizes", "b=2",
        "--start", "k=1,2, a=-1", "--bounds", "k=0:inf", "--fixed", "c=0",
    )  # fmt: skip
    assert result.stdout == problem.source()


def test_values():
    assert numbers("[[1, .5], [-2e3,inf]]") == [[1, 0.5], [-2000, np.inf]]
    assert (numbers("3"), numbers("[3]"), limits(":1,2")) == (3, [3], (None, [1, 2]))


@pytest.mark.parametrize("style", ["text", "latex", "markdown"])
def test_show(style):
    derivation = morgen.Problem.from_toml(DECAY).derivation(notation="index")
    shown = run("show", DECAY, "--format", style, "--notation", "index").stdout
    assert shown.strip() == getattr(derivation, style)().strip()


def test_check(monkeypatch):
    assert "Passed" in run("check", LINE, "--inputs", "x").stdout
    wrong = Check((Comparison("gradient", "a", 1.0, False),), 4)
    monkeypatch.setattr(morgen.Problem, "check", lambda *_, **__: wrong)
    assert "FAILED" in run("check", LINE, "--inputs", "x", code=1).stdout


def test_fit_prints_the_summary():
    result = run("fit", LINE, "d.csv")
    assert result.stdout.strip() == morgen.fit(LINE, "d.csv").summary().strip()
    assert not result.stderr


def test_json_is_strict_and_alone():
    record = fitted(LINE, "d.csv", "--bounds", "b=:2", "--plot", "fit.svg")
    assert record["format_version"] == 1
    assert record["params"] == pytest.approx({"a": 1, "b": 2})
    assert record["stderr"]["b"] is None
    assert record["converged"] is True
    assert record["columns"] == {"x": ["x"], "y": ["y"]}
    assert "<svg" in Path("fit.svg").read_text()


def test_options_for_reading():
    Path("e.txt").write_bytes("µ\n9!0!1!2!3\n9!1,000!3!4!8\n9!1!1!1!2\n".encode("cp1252"))
    command = [
        LINE, "e.txt", "--transpose", "--separator", "!", "--decimal", ",", "--encoding", "cp1252",
        "--header", "0", "--columns", "x=0", "--columns", "y=1", "--rows", "x=:3",
    ]  # fmt: skip
    weighted = fitted(*command, "--weights", "2:2")["params"]
    assert weighted == pytest.approx({"a": 0.617647, "b": 2.323529}, abs=1e-6)
    assert "a value or a column" in run("fit", *command, "--sigma", "2", code=2).stderr
    for sigma in ("2", "y=2.0"):
        assert fitted(LINE, "d.csv", "--sigma", sigma)["stderr"]["b"] == pytest.approx(0.8**0.5)


def test_lines_and_dates():
    rows = "2024-01-01,9\n2024-01-02,1\n2024-01-02T00:00:02,5\n2024-01-02T00:00:03,7\n"
    Path("e.csv").write_text(f"x,y\n1,2\n\nx,y\n{rows}")
    assert "--lines" in run("fit", LINE, "e.csv", code=2).stderr
    record = fitted(LINE, "e.csv", "--lines", "4:8", "--rows", "x=2024-01-01T12:00:")
    assert record["params"] == pytest.approx({"a": 1, "b": 2})
    assert record["origins"] == {"x": "2024-01-02T00:00:00"}
    Path("fit.json").write_text(json.dumps(record))
    assert (
        "seconds since 2024-01-02T00:00:00" in run("generate", LINE, "--params", "fit.json").stdout
    )
    Path("fit.json").write_text(json.dumps(record | {"origins": {"x": "1\nimport os"}}))
    assert "ISO date" in run("generate", LINE, "--params", "fit.json", code=2).stderr


def test_a_text_table_needs_no_library_of_frames():
    code = "import morgen, sys; morgen.fit('y ~ a*x', 'd.csv'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "morgen.tables.text" in imported and not {"pandas", "polars"} & set(imported)


def test_a_fit_that_does_not_converge_has_its_own_code(monkeypatch):
    monkeypatch.setattr(
        "morgen.cli.fitting.progress", lambda: contextlib.nullcontext(lambda _: True)
    )
    result = run("fit", DECAY, DECAY.with_suffix(".csv"), "--json", code=3)
    record = json.loads(result.stdout)
    assert record["converged"] is False
    assert record["message"] in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "absent.toml"], "absent.toml: No such file"),
        (["show", "d.csv"], "not TOML"),
        (["show", LINE], "--inputs x"),
        (["show", "y ~ epx(a*x)", "--inputs", "x"], "Did you mean 'exp'"),
        (["generate", DECAY, "--check"], "-o FILE"),
        (["generate", DECAY, "--params", "d.csv"], "not JSON"),
        (["fit", LINE, "absent.csv"], "absent.csv: No such file"),
        (["fit", "z ~ a*x", "d.csv"], "The columns are 'x', 'y'"),
        (["fit", LINE, "d.csv", "--start", "a"], "not of the form NAME=NUMBERS"),
        (["fit", LINE, "d.csv", "--start", "a=[1"], "not of the form"),
        (["fit", LINE, "d.csv", "--start", "a=1,a=2"], "given twice"),
        (["fit", LINE, "d.csv", "--start", "q=1"], "'q'"),
        (["fit", LINE, "d.csv", "--bounds", "a=1"], "NAME=LOW:HIGH"),
        (["fit", LINE, "d.csv", "--method", "guess"], "guess"),
        (["fit", LINE, "d.csv", "--sigma", "x", "--sigma", "y"], "once for each output"),
        (["fit", LINE, "d.csv", "--encoding", "klingon"], "unknown encoding"),
        (["fit", LINE, "d.csv", "--plot", "d.csv"], ".png, .svg, .pdf"),
        (["fit", LINE, "d.csv", "--plot", "absent/a.png"], "does not exist"),
    ],
)
def test_bad_input_gets_a_message(arguments, message):
    result = run(*arguments, code=2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("matplotlib", ["d.csv", "--plot", "a.png"]),
        ("openpyxl", ["d.xlsx"]),
        ("polars", ["d.parquet"]),
    ],
)
def test_a_missing_library_gives_its_command(module, arguments, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"python -m pip install {module}" in run("fit", LINE, *arguments, code=2).stderr


def test_progress_goes_to_a_terminal():
    terminal, device = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "morgen", "fit", "y ~ a*exp(b*x)", "d.csv", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=device, env=environment) as child:
        os.close(device)
        shown = b""
        with open(terminal, "rb", 0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
        assert json.load(child.stdout)["converged"]
    assert b"iteration" in shown


def test_a_kept_fit_becomes_a_predictor():
    Path("g.csv").write_text("x,y,g\n1,2.1,é\n2,3.9,é\n3,6.3,é\n1,0.9,2\n2,2.2,2\n4,3.7,2\n")
    model, options = "y ~ b[g]*(x - x0)^p", ["--constants", "x0=0.1", "--cost", "huber"]
    Path("fit.json").write_text(run("fit", model, "g.csv", *options, "--json").stdout)
    run("generate", model, "--params", "fit.json", "-o", "predictor.py")
    fit = morgen.fit(model, "g.csv", constants={"x0": 0.1}, cost="huber")
    inputs = ["é", "2", "é"], [0.7, 1.9, 30.0]
    assert (
        runpy.run_path("predictor.py")["predict"](*inputs).tolist() == fit.predict(*inputs).tolist()
    )
    other = run("generate", "y ~ b[g]*(x + x0)^p", "--params", "fit.json", code=2)
    assert "but the declaration says" in other.stderr


def test_a_predictor_keeps_the_sizes_and_constants_of_the_fit():
    Path("m.toml").write_text(
        'model = "y ~ a*sum((x/u)^b, b)"\nsizes = {b = 2}\nconstants = {u = 1}'
    )
    result = run("fit", "m.toml", "d.csv", "--sizes", "b=3", "--constants", "u=2", "--json")
    Path("fit.json").write_text(result.stdout)
    run("generate", "m.toml", "--params", "fit.json", "-o", "predictor.py")
    a = json.loads(result.stdout)["params"]["a"]
    assert runpy.run_path("predictor.py")["predict"]([4]) == pytest.approx([a * (1 + 2 + 4)])


def test_version_1_of_the_json_stays_readable():
    record = {
        "format_version": 1, "model": ["y ~ b[g]*x + c"], "inputs": ["x", "g"],
        "params": {"b": [2.0, 3.0]}, "levels": {"g": [10, 2]}, "constants": {"c": 0.5},
    }  # fmt: skip
    Path("fit.json").write_text(json.dumps(record))
    command = "generate", "y ~ b[g]*x + c", "--params", "fit.json", "-o", "predictor.py"
    run(*command)
    assert runpy.run_path("predictor.py")["predict"]([1, 1], [2, 10]).tolist() == [3.5, 2.5]
    Path("fit.json").write_text(json.dumps(record | {"format_version": 2}))
    assert "Upgrade morgen" in run(*command, code=2).stderr


COLUMNS = {
    "psi": ["--columns", "t=time", "--columns", "y=nm_*"],
    "muon": ["--columns=t=time", "--columns=y=bkwd:top", "--sigma=sigma_*", "--rows=t=0.1:15"],
    "puromycin": [],
    "energy": ["--columns", "x=:glazing_distribution", "--columns", "y=*_load"],
    "concrete": ["--columns", "x=cement:fine_aggregate", "--columns", "y=slump,flow,strength_28d"],
    "tecator": ["--columns", "y=-3:"],
    "book": ["--transpose", "--columns", "x=0,1", "--columns", "y=2,3"],
}  # fmt: skip


@pytest.mark.parametrize("family", COLUMNS)
def test_reference_fits(shared, family):
    references = json.loads((shared / "references.json").read_text())
    chosen = [each for each in references if each["name"].startswith(family)]
    assert chosen
    for reference in chosen:
        options = reference["options"]
        flags = [f"--{key}={options[key]}" for key in ("cost", "penalty") if key in options]
        for key in ("sizes", "constants"):
            flags += [f"--{key}={name}={value}" for name, value in (options.get(key) or {}).items()]
        record = fitted(reference["model"], shared / reference["file"], *COLUMNS[family], *flags)
        assert record["cost"] == pytest.approx(reference["cost"], rel=1e-7, abs=1e-20)
