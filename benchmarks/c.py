"""The C solver against cminpack's `lmder`, and its size: `python -m benchmarks.c`.

It needs a C compiler and cminpack (on Debian, libcminpack-dev). The size on a Cortex-M4 needs
gcc-arm-none-eabi and libnewlib-arm-none-eabi.
"""

import ctypes
import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import morgen
from benchmarks.timing import best_times
from morgen.emit.c.library import compiler

REPEATS = 200  # fits in one call, so that the call itself does not count
TOLERANCES = 10.0 ** -np.arange(4, 17)
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


class Case(NamedTuple):
    model: str
    truth: list
    start: list
    rows: int
    # For lmder, in the parameters x: work that both share, the prediction, and its derivatives.
    common: str
    prediction: str
    slopes: list


DECAY = Case(
    "y ~ a*exp(-k*t) + c", [3, 0.7, 1], [1, 1, 0], 50,
    "e = exp(-x[1] * t)", "x[0] * e + x[2]", ["e", "-x[0] * t * e", "1"],
)  # fmt: skip
CASES = {
    "decay, 20 rows": DECAY._replace(rows=20),
    "decay, 50 rows": DECAY,
    "decay, 200 rows": DECAY._replace(rows=200),
    "Michaelis-Menten, 20 rows": Case(
        "y ~ V*t/(K + t)", [3, 0.7], [1, 1], 20,
        "e = t / (x[1] + t)", "x[0] * e", ["e", "-x[0] * e / (x[1] + t)"],
    ),
    "logistic, 50 rows": Case(
        "y ~ a/(1 + exp(-k*(t - m)))", [3, 2, 2.5], [2, 1, 2], 50,
        "e = 1 / (1 + exp(-x[1] * (t - x[2])))", "x[0] * e",
        ["e", "x[0] * e * (1 - e) * (t - x[2])", "-x[0] * e * (1 - e) * x[1]"],
    ),
    "peak, 100 rows": Case(
        "y ~ a*exp(-((t - m)/s)^2) + c", [3, 2.5, 0.7, 1], [2, 2.2, 1, 0], 100,
        "u = (t - x[1]) / x[2], e = exp(-u * u)", "x[0] * e + x[3]",
        ["e", "2 * x[0] * e * u / x[2]", "2 * x[0] * e * u * u / x[2]", "1"],
    ),
}  # fmt: skip

DRIVER = """
#include <cminpack.h>
#include "model.h"
enum {{ M = {rows}, N = {count} }};

static int call(void *given, int m, int n, const double *x, double *r, double *J, int ld, int flag)
{{
    const double *times = given, *y = times + M;
    for (int i = 0; flag == 1 && i < M; i++) {{
        const double t = times[i], {common};
        r[i] = {prediction} - y[i];
    }}
    for (int i = 0; flag == 2 && i < M; i++) {{
        const double t = times[i], {common};
        {slopes}
    }}
    return 0;
}}

/* Each takes one set of data after another: t[M], then y[M]. */
void by_lmder(double *data, const double *start, double *x, double tolerance)
{{
    double r[M], J[M * N], scale[N], qtf[N], a[N], b[N], c[N], d[M];
    int order[N], values, jacobians;
    for (int i = 0; i < {repeats}; i++, data += 2 * M, x += N) {{
        memcpy(x, start, N * sizeof *x);
        lmder(call, data, M, N, x, r, J, M, tolerance, tolerance, 0, 1000, scale, 1, 100, 0,
              &values, &jacobians, order, qtf, a, b, c, d);
    }}
}}

void by_morgen(double *data, const double *start, double *x, double unused)
{{
    model_result result;
    model_params params;
    for (int i = 0; i < {repeats}; i++, data += 2 * M, x += N) {{
        memcpy(&params, start, sizeof params);
        if (model_fit(&params, M, data, data + M, NULL, &result) == 0)
            memcpy(x, &params, sizeof params);
    }}
}}
"""


def output(*command, folder):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(title, case, folder):
    problem = morgen.Problem(case.model, inputs="t")
    module, names = problem.load(), list(problem.declaration.parameters)
    t, truth = np.linspace(0.05, 5, case.rows), dict(zip(names, case.truth, strict=True))
    y = module.model(truth, t) + np.random.default_rng(0).normal(0, 0.05, (REPEATS, case.rows))
    data, start = np.stack([t + 0 * y, y], axis=1), np.array(case.start, float)
    best = np.array([module.pack(module.fit(t, each, start=truth).params) for each in y])

    problem.write(folder / "model.h", target="c")
    slopes = " ".join(f"J[{at} * M + i] = {slope};" for at, slope in enumerate(case.slopes))
    fields = case._asdict() | {"slopes": slopes, "count": len(names), "repeats": REPEATS}
    (folder / "driver.c").write_text(DRIVER.format(**fields))
    flags = ["-O2", "-shared", "-fPIC", "-I/usr/include/cminpack-1"]
    output(*compiler(), *flags, "driver.c", "-o", "driver.so", "-lcminpack", "-lm", folder=folder)
    library = ctypes.CDLL(str(folder / "driver.so"))

    def fits(solver, tolerance=0.0):
        found = np.full(best.shape, np.nan)
        solver(data.ctypes, start.ctypes, found.ctypes, ctypes.c_double(tolerance))
        return found

    def digits(found):
        """Of the worst parameter, in the median fit. A fit that fails makes it NaN."""
        return -np.log10(np.median(abs(found / best - 1).max(axis=1)))

    # lmder gets the loosest tolerance that matches the header's digits, or else its own best;
    # and then the loosest that gives 7 digits.
    ours = digits(fits(library.by_morgen))
    theirs = np.array([digits(fits(library.by_lmder, each)) for each in TOLERANCES])
    same, rough = (np.argmax(theirs >= goal) for goal in (min(ours, theirs.max()) - 0.3, 7))
    calls = [partial(fits, library.by_lmder, TOLERANCES[at]) for at in (same, rough)]
    mine, *others = np.array(best_times([partial(fits, library.by_morgen), *calls])) * 1e6 / REPEATS
    cells = [f"{mine:.1f} µs, {ours:.1f} digits"]
    for time, at in zip(others, (same, rough), strict=True):
        cells += [f"{time:.1f} µs, {theirs[at]:.1f} digits", f"{time / mine:.1f}"]
    print(f"| {title} | {' | '.join(cells)} |")


def sizes(title, tools, flags, dtype, folder):
    """Of the code and constants that the decay's `fit` reaches, alone and with the C library."""
    header = morgen.Problem(DECAY.model, inputs="t").source(target="c", name="decay", dtype=dtype)
    code = "void (*volatile fit)(void) = (void (*)(void))decay_fit;\n"
    (folder / "fit.c").write_text(header + code + "int main(void) { return !fit; }\n")

    def run(tool, *arguments):
        return output(tools + tool, *arguments, folder=folder)

    def size(file):
        return f"{int(run('size', file).splitlines()[1].split()[0]):,} bytes"

    run("gcc", "-std=c99", "-Os", *flags, "fit.c", "-c")
    stack = re.search(r"([\d,]+) in decay_fit", header)[1]
    print(f"{title}, {dtype}: {len(header.splitlines())} lines, {size('fit.o')} at -Os.")
    print(f"  It calls {', '.join(run('nm', '-uj', 'fit.o').split())}. Stack: under {stack} bytes.")
    if tools:
        libraries = "--specs=nano.specs", "--specs=nosys.specs", "-Wl,--gc-sections", "-lm"
        run("gcc", *flags, "fit.o", *libraries)
        doubles = ", ".join(re.findall(r"__aeabi_(?:d\w+|\w+2d)\b", run("nm", "a.out"))) or "none"
        print(f"  Linked with newlib-nano: {size('a.out')}. Routines for double: {doubles}.")


def main():
    with tempfile.TemporaryDirectory() as name:
        sizes("This machine", "", [], "float64", Path(name))
        if shutil.which("arm-none-eabi-gcc"):
            sizes("Cortex-M4", "arm-none-eabi-", CORTEX_M4, "float32", Path(name))
        print("\n| fit | header | lmder, as accurate | ratio | lmder, to 7 digits | ratio |")
        print("|---|---|---|---|---|---|")
        for at, (title, case) in enumerate(CASES.items()):
            (folder := Path(name, str(at))).mkdir()
            compare(title, case, folder)


if __name__ == "__main__":
    main()
