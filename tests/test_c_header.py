"""A header as a file: what it needs, how it is named and asked for, and what is refused."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

from morgen import Problem
from morgen.cli import main
from morgen.functions import FUNCTIONS
from morgen.printers.c_names import CIdentifiers
from tests.c_support import STRICT, require, require_c, run
from tests.support import ROOT

DECAY = Problem("y ~ a*exp(-k*t) + c", inputs="t")
FITTED = {"a": 3.0, "k": 0.7, "c": 1.0}
LABELS = ["*/ #error", "/*", "a??/", "$ \\", "two\nlines \u202e"]
AWKWARD = Problem(
    f"""
    exp = τ*data + V[{LABELS[0]!r}]
    p[new] ~ int + y0*exp + tau*sin(M_PI*count) + V[P] + class[new]*odd_params + NAN*I[new]
    double ~ 温度*data^2 + tau
    """,
    inputs="data count odd_params P I",
    constants={"NAN": 2.0},
    sizes={"new": 2},
    bounds={"τ": (0, 1e300)},
    start={"M_PI": 1},
    penalty="0.1*int^2",
)
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "decay.h"
#include "odd.h"
#include "decay.h"
#define NEW(type, n) ((type *)calloc(n, sizeof(type)))

int main(void)
{
    for (size_t P = 0; P < 70; P += 23) {
        double *t = NEW(double, P), *y = NEW(double, P), *weights = NEW(double, P);
        float *u = NEW(float, P), *z = NEW(float, P), *f = NEW(float, P);
        float *in = NEW(float, 2 * P), *out = NEW(float, 2 * P);
        int *groups = NEW(int, P);
        decay_params params = {1, 1, 0};
        decay_result result;
        odd_params odd = odd_start();
        for (size_t p = 0; p < P; p++) {
            u[p] = in[2 * p] = (float)(t[p] = 0.1 * (double)p);
            weights[p] = (double)(p % 3);
            groups[p] = (int)(p % 5);
        }
        decay_predict(P, t, y);
        decay_step(&params, P, t, y, NULL, 0.01);
        printf("%d", decay_fit(&params, P, t, y, weights, &result));
        printf(" %.9g,", params.k);
        odd.tau = odd.tau_2 = odd.y0 = odd.int_ = odd.class_[1] = odd.V[0] = 1;
        for (int label = 4; label <= 5 && P; label++) {
            groups[0] = label;
            odd_model(&odd, P, u, u, u, groups, in, out, z);
            odd_features(&odd, P, u, u, u, groups, in, f);
            odd_step(&odd, P, u, u, u, groups, in, out, z, NULL, 1e-4f);
            int status = odd_fit(&odd, P, u, u, u, groups, in, out, z, NULL, NULL);
            printf(" %d", status == odd_BAD_INPUT);
        }
        free(t), free(y), free(weights), free(u), free(z);
        free(f), free(in), free(out), free(groups);
        printf("\n");
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    DECAY.write(folder / "decay.h", target="c", params=FITTED)
    AWKWARD.write(folder / "odd.h", target="c", dtype="float32", levels={"P": LABELS})
    (folder / "main.c").write_text(PROGRAM)
    return folder


def test_two_headers_run_clean_under_the_sanitizers(folder):
    flags = ["-std=c99", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run(require_c(), *flags, "main.c", "-lm", folder=folder)
    printed = run("env", "ASAN_OPTIONS=detect_leaks=0", "./a.out", folder=folder).splitlines()
    assert printed == ["1 1,", *["0 0.7, 0 1"] * 3]


def test_they_are_cpp_too(folder):
    run(require("c++"), "-x", "c++", *STRICT, "-fsyntax-only", "main.c", folder=folder)


def test_no_macro_of_the_headers_can_be_a_name(folder):
    macros = run(require("c++"), "-x", "c++", "-dM", "-E", "decay.h", folder=folder)
    names = re.findall(r"^#define (?!MORGEN)([A-Za-z]\w*)(?: |$)", macros, re.MULTILINE)
    assert "M_PI" in names and [n for n in names if CIdentifiers().issue(n) == n] == []


def test_single_precision_has_no_double(folder):
    warnings = ["-Wdouble-promotion", "-Wconversion", "-Wshadow"]
    run(
        require("gcc"),
        "-x",
        "c",
        "-std=c99",
        *STRICT,
        *warnings,
        "-fsyntax-only",
        "odd.h",
        folder=folder,
    )
    assert not re.search(
        r"\bdouble\b", (folder / "odd.h").read_text("utf-8").partition("#ifndef")[2]
    )


def test_double_precision_promotes_no_float(folder):
    flags = ["-std=c99", *STRICT, "-Wdouble-promotion", "-fsyntax-only"]
    run(require_c(), "-x", "c", *flags, "-Wno-unused-function", "decay.h", folder=folder)
    assert not re.search(r"(?<!\(double\))\b(NAN|INFINITY)", (folder / "decay.h").read_text())


def test_names_that_are_macros_elsewhere(tmp_path):
    problem = Problem("CR1 ~ B0 + L_tmpnam*ECHO", inputs="ECHO")
    problem.write(tmp_path / "line.h", target="c")
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "termios", "line"))
    uses = "int speed = B0;\n#undef B0\nline_params params = {.B0 = 1, .L_tmpnam_ = 2};\n"
    (tmp_path / "main.c").write_text(includes + uses)
    run(require_c(), "-I.", *STRICT, "-fsyntax-only", "main.c", folder=tmp_path)


def test_sizes_fix_the_number_of_groups():
    source = Problem("y ~ a[g]*t", inputs="t g", sizes={"g": 3}).source(target="c")
    assert "double a[3];" in source and "g[p] >= 3" in source and "from 0 to 2" in source


def test_the_solver_is_small_and_keeps_to_its_stack(folder):
    header = (folder / "decay.h").read_text()
    assert len(DECAY.source(target="c", name="decay").splitlines()) < 400
    assert len(DECAY.source(target="c", include="predict", params=FITTED).splitlines()) < 40
    exposed = "void (*exposed(void))(void) { return (void (*)(void))decay_fit; }"
    (folder / "fit.c").write_text(f'#include "decay.h"\n{exposed}\n')
    run(require("gcc"), "-std=c99", *STRICT, "-Os", "-fstack-usage", "-c", "fit.c", folder=folder)
    code, data, zeroed = map(int, run("size", "fit.o", folder=folder).splitlines()[1].split()[:3])
    assert code < 8000 and data == zeroed == 0
    called = set(run("nm", "-u", "fit.o", folder=folder).split()[1::2])
    allowed = {"exp", "sqrt", "fmax", "fmin", "memset", "memcpy", "_GLOBAL_OFFSET_TABLE_"}
    assert called - {"__stack_chk_fail"} <= allowed
    frames = [line.split("\t")[1:] for line in (folder / "fit.su").read_text().splitlines()]
    assert all(kind != "dynamic" for _, kind in frames)
    stated = int(re.search(r"([\d,]+) in decay_fit", header)[1].replace(",", ""))
    assert stated / 3 < sum(int(size) for size, _ in frames) < stated


def test_fast_math_is_refused_by_the_solver(folder):
    with pytest.raises(AssertionError, match="fno-finite-math-only"):
        run(require("gcc"), "-x", "c", "-ffast-math", "-E", "decay.h", folder=folder)


def test_the_signatures(folder):
    text = " ".join((folder / "decay.h").read_text().split())
    data = "size_t P, const double *t, const double *y, const double *weights"
    given = "const decay_params *params"
    for declaration in (
        "typedef struct { double a, k, c; } decay_params;",
        f"void decay_model({given}, size_t P, const double *t, double *y)",
        "void decay_predict(size_t P, const double *t, double *y)",
        f"double decay_cost_and_gradient({given}, {data}, decay_params *gradient)",
        f"double decay_step(decay_params *params, {data}, double alpha)",
        f"int decay_fit(decay_params *params, {data}, decay_result *result)",
    ):
        assert declaration in text


def test_the_opening_comment_gives_the_labels_and_the_changed_names(folder):
    about = " ".join((folder / "odd.h").read_text("utf-8").partition("*/")[0].split())
    assert "3 for '$ \\\\'" in about and "τ is tau_2" in about and "int is int_" in about


def test_calls_that_no_row_changes_stay_out_of_the_loop():
    source = Problem("y ~ x/(K^n + x)", inputs="x").source(target="c", include="predict")
    assert source.index("pow(") < source.index("for (")


def test_the_prefix(tmp_path):
    assert "model_fit(" in DECAY.source(target="c")
    for stem, options, prefix in [("2nd try-é", {}, "value2nd_try_e"), ("a", {"name": "B"}, "B")]:
        for _ in range(2):  # a generated header may be replaced
            path = DECAY.write(tmp_path / f"{stem}.h", target="c", include="predict", **options)
        assert f" {prefix}_model(" in path.read_text()
    (tmp_path / "own.h").write_text("/* mine */")
    with pytest.raises(FileExistsError):
        DECAY.write(tmp_path / "own.h", target="c")


def test_lengths_come_from_values_sizes_or_a_start():
    def struct(declared, **options):
        problem = Problem("y ~ sum(w[b]*x^b, b)", inputs="x", **declared)
        return re.search(
            r"double (w.*?);", problem.source(target="c", include="predict", **options)
        )[1]

    assert struct({"sizes": {"b": 3}}) == "w[3]"
    assert struct({"sizes": {"b": 3}}, params={"w": np.ones(4)}) == "w[4]"
    assert struct({"start": {"w": [1, 2]}}) == "w[2]"


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        ({"cost": "huber"}, "the cost is not least squares"),
        ({"noise": "s"}, "the cost is not least squares"),
        ({"penalty": "sum(abs(w[b]), b)"}, "the penalty is not a quadratic"),
        ({"penalty": "w[0]*w[1]"}, "the penalty is not a quadratic with a minimum"),
        ({"penalty": "w[0]^2 + w[1]"}, "the penalty is not a quadratic with a minimum"),
        ({"penalty": "-w[0]^2"}, "the penalty is not a quadratic with a minimum"),
        ({"sizes": {"b": 201}}, "more than 200 parameters"),
    ],
)
def test_other_problems_get_descent(declared, reason):
    problem = Problem("y ~ sum(w[b]*x^b, b)", inputs="x", **{"sizes": {"b": 2}} | declared)
    source = problem.source(target="c")
    assert reason in source and "model_step(" in source and "model_fit(" not in source
    with pytest.raises(ValueError, match=f"{reason}.*include='descent'"):
        problem.source(target="c", include="solver")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ a*besselj(0, x)", {}, "C has no function besselj"),
        ("y ~ gamma(a*x)", {}, "C has no function polygamma.*derivative"),
        ("y ~ sum(w[b]*x^b, b)", {}, r"every axis: declare sizes=\{'b'"),
        ("y ~ w[5] + sum(w[b]*x^b, b)", {"params": {"w": [1, 2]}}, "needs at least 6"),
        ("y ~ V[x]", {}, r"levels=\{'x'"),
        ("y ~ V[x]/V['a']", {"params": {"V": [1, 2]}}, "uses the group 'a'"),
        ("y ~ a*x", {"params": {"a": np.nan}}, "must be finite"),
        ("y ~ a*x", {"params": {"a": 1e40}, "dtype": "float32"}, "outside the range of float32"),
        ("y ~ a*x*1e-60", {"dtype": "float32"}, "outside the range of float32"),
        ("y ~ a*x", {"dtype": "float16"}, "dtype must be one of"),
        ("y ~ a*x", {"name": "a */ b"}, "name must start with a letter"),
        ("y ~ a*x", {"include": "fit"}, "include must be one of solver, descent, predict"),
        ("y ~ a*x", {"runtime": "shared"}, "stands alone"),
        ("y ~ a*x", {"target": "numpy", "dtype": "float32"}, "for target='c'"),
        ("y ~ a*x", {"target": "C"}, "one of numpy, numba, c"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        Problem(model, inputs="x").source(**{"target": "c"} | options)


def test_a_header_cannot_be_loaded():
    with pytest.raises(ValueError, match="cannot import a C header"):
        DECAY.load(target="c")


def command(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def test_generate(tmp_path):
    arguments = ["generate", "y ~ a*exp(-k*t) + c", "--inputs", "t", "--target", "c"]
    written = [*arguments, "--dtype", "float32", "-o", tmp_path / "decay.h"]
    assert "--include descent, --include predict" in command(*written)[1]
    expected = DECAY.source(target="c", name="decay", dtype="float32")
    assert (tmp_path / "decay.h").read_text() == expected
    assert command(*written, "--check")[0] == 0
    assert command(*written, "--check", "--name", "other")[0] == 1
    kept = ROOT / "tests" / "stored-v1" / "decay_peak"
    code, text = command("generate", f"{kept}.toml", "--params", f"{kept}.json", "--target", "c")
    assert code == 0 and "model_predict(" in text and "model_fit(" not in text


def test_check_compiles_the_header(monkeypatch):
    require_c()
    arguments = ["check", "y[c] ~ V[g]*erf(k[c]*x)/V['a']", "--inputs", "x g", "--target", "c"]
    code, text = command(*arguments)
    assert code == 0 and "jacobian" in text and "Passed" in text
    monkeypatch.setitem(vars(FUNCTIONS["erf"]), "c", "tanh({u})")
    code, text = command(*arguments)
    assert code == 1 and "WRONG" in text
    monkeypatch.setenv("CC", "no-such-compiler")
    code, text = command(*arguments)
    assert code == 2 and "needs a compiler" in text
