"""The Numba target, compiled. Compiling is slow, so each kernel here covers many cases."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from morgen import Problem
from morgen.functions import FUNCTIONS, Trait
from morgen.runtime.compiled.compiler import compile_loops
from morgen.runtime.evaluation.repeats import RECENT_CALLS
from tests.conftest import ROOT

CURVE = Problem("y ~ a * exp(-k * t)", inputs="t")
LAYERS = Problem(
    """
    f[b] = tanh(v[b] + sum(x[n] * V[n, b], n))
    y[c] ~ sin(w[g, c] + sum(f[b] * W[b, c], b))
    """,
    inputs="x g",
)


@pytest.fixture(autouse=True, scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def both(problem, include="fit"):
    return [problem.load(target=target, include=include) for target in ("numpy", "numba")]


def layers(points):
    rng = np.random.default_rng(points)
    shapes = {"v": 5, "V": (6, 5), "w": (2, 3), "W": (5, 3)}
    params = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return params, rng.normal(size=(points, 6)), np.arange(points) % 2, rng.normal(size=(points, 3))


def assert_close(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=1e-13)
    for name, slope in expected[1].items():
        assert type(found[1][name]) is type(slope)
        np.testing.assert_allclose(found[1][name], slope, 1e-11, 1e-14)


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize("points", [2, 77, 256, 257, 150_000])
def test_one_compilation_serves_every_size_and_layout(points):
    params, x, g, y = layers(points)
    reference, module = both(LAYERS)
    expected = reference.cost_and_gradient(params, x, g, y)
    for laid_out in (
        np.array,
        np.asfortranarray,
        read_only,
        unaligned,
        lambda a: a[::-1].copy()[::-1],
    ):
        given = {name: laid_out(value) for name, value in params.items()}
        assert_close(module.cost_and_gradient(given, laid_out(x), g, laid_out(y)), expected)
    kernel = module.SPEC.kernels["cost_and_gradient"]
    assert len(compile_loops(kernel.function, kernel.kinds).signatures) == 1


def test_weights_and_holes():
    params, x, g, y = layers(300)
    y[5, 1] = x[290, 0] = np.nan
    options = {"weights": np.arange(300.0), "sigma": 0.5, "missing": "omit"}
    expected, found = (each.cost_and_gradient(params, x, g, y, **options) for each in both(LAYERS))
    assert_close(found, expected)


def test_results_do_not_depend_on_the_threads(monkeypatch):
    arguments, costs = layers(150_000), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        costs.append(pickle.dumps(both(LAYERS)[1].cost_and_gradient(*arguments)))
    assert costs[0] == costs[1]


def test_large_data_are_split_alike_with_threads_or_without(monkeypatch):
    (reference, module), params = both(CURVE), {"a": 2.0, "k": 0.5}
    t, y = np.random.default_rng(0).random((2, 300_001))
    found = []
    for values in (np.inf, -1):
        monkeypatch.setattr("morgen.runtime.compiled.kernel.WORTH_A_THREAD", values)
        RECENT_CALLS.clear()
        found.append(module.cost_and_gradient(params, t, y))
    assert found[0] == found[1]
    assert_close(found[0], reference.cost_and_gradient(params, t, y))
    t[299_999] = np.inf
    with pytest.raises(ValueError, match=r"t\[299999\] is inf"):
        module.cost_and_gradient(params, t, y)


def test_infinite_data_are_refused_even_where_the_model_hides_them():
    module, t = both(CURVE)[1], np.arange(5.0)
    module.cost({"a": 1.0, "k": 1.0}, t, t)
    with pytest.raises(ValueError, match=r"t\[4\] is inf"):
        module.cost({"a": 1.0, "k": 1.0}, np.where(t < 4, t, np.inf), t)


def test_a_kernel_takes_the_numbers_that_numpy_does():
    values = {"a": np.array(2.0), "k": 0, "t": np.array([True])}
    assert both(CURVE)[1].SPEC.kernels["model"](values) == [2.0]


def test_every_function_means_what_it_does_in_numpy():
    hidden = Trait.INTERNAL | Trait.CONDITION
    calls = [
        f"{name}({', '.join('uvv'[: function.arity])})"
        for name, function in FUNCTIONS.items()
        if not function.traits & hidden and "special." not in function.code and name != "where"
    ]
    calls += [f"where({test}, u, 2)" for test in ("u < v", "(u >= v) & (u != 1) or v == 0")]
    # 1/x and x/x turn the data, which must be finite, into infinities and NaN.
    lines = [f"f[j] = [{', '.join(calls)}]", "u = p / q", "v = r / s", "y[j] ~ a * f[j]"]
    problem = Problem("\n".join(lines), inputs="p q r s")
    pairs = [(x, 1) for x in (0, 1, -1, 1e-300, 0.3, -0.7, 2.5, -30, 800, -800, 1e200)]
    pairs += [(1, 0), (-1, 0), (0, 0)]
    inputs = np.array([(*first, *second) for first in pairs for second in pairs], float).T
    expected, found = (each.model({"a": 1.0}, *inputs) for each in both(problem))
    for call, column, wanted in zip(calls, found.T, expected.T, strict=True):
        np.testing.assert_allclose(column, wanted, 1e-13, err_msg=call)


# formula in x and the parameter, the parameter, x, the values and their derivatives
HARD_PLACES = [
    ("3*x^{}", 2, [0, 1, 2], [0, 3, 12], [0, 0, 8.317766]),
    ("(x - {})^two", 1, [1, 2, 3], [0, 1, 4], [0, -2, -4]),
    ("1 + 4/(1 + (two/x)^{})", 1.5, [0], [1], [0]),
    ("1 + 4/(1 + ({}/x)^two)", 1.5, [0], [1], [0]),
    ("abs(x - {})", 1, [0, 3, 1], [1, 2, 0], [1, -1, 0]),
    ("2*max(0, x - {})", 1, [0, 2, 3], [0, 2, 4], [0, -2, -2]),
    ("2*Heaviside(x - {})", 1, [0, 2], [0, 2], [0, 0]),
    ("sinc(x - {})", 0, [0, 1e-9, 1], [1, 1, 0.841471], [0, 3.333333e-10, 0.301169]),
    ("1/(1 + exp(-{}*x))", 1, [-800, 0, 800], [0, 0.5, 1], [0, 0, 0]),
    ("log(1 + exp({}*x))", 1, [-40, 0, 800], [4.248354e-18, 0.693147, 800], [-1.69934e-16, 0, 800]),
    ("where(x > {0}, 3*sqrt(x - {0}), 0)", 1, [0, 5], [0, 6], [0, -0.75]),
    ("erf({}*x)", 1, [0.5, 1], [0.520500, 0.842701], [0.439391, 0.415107]),
    ("exp({})*erfc(x)", 900, [30], [0.01879589], [0.01879589]),
    ("{}*exp(-0.5*(x - 2000))", 1, [2001], [0.606531], [0.606531]),
    ("{}*2^(1 - x)", 3, [1, 2, 3], [3, 1.5, 0.75], [1, 0.5, 0.25]),
    ("{}*x^5", 1, [10000], [1e20], [1e20]),
    ("exprel({}*x)", 1, [0, 1], [1, 1.718282], [0, 1]),
]  # fmt: skip


def test_values_and_derivatives_in_hard_places():
    listed = ", ".join(row[0].format(f"a{at}") for at, row in enumerate(HARD_PLACES))
    problem = Problem(f"f[j] = [{listed}]\ny[j] ~ f[j]", inputs="x", constants={"two": 2})
    module = problem.load(target="numba")
    assert module.SPEC.kernels["jacobian"].compiled
    params = {f"a{at}": row[1] for at, row in enumerate(HARD_PLACES)}
    for at, (formula, _, x, values, slopes) in enumerate(HARD_PLACES):
        np.testing.assert_allclose(module.model(params, x)[:, at], values, 2e-6, err_msg=formula)
        jacobian = module.jacobian(params, x).reshape(len(x), len(params), len(params))
        np.testing.assert_allclose(jacobian[:, at, at], slopes, 2e-6, err_msg=formula)


@pytest.mark.filterwarnings("ignore:1 of 5 fits")
def test_fits_agree_with_numpy():
    rng, t = np.random.default_rng(0), np.linspace(0, 4, 64)
    y = 2 * np.exp(-rng.uniform(0.5, 2, (5, 1)) * t) + rng.normal(0, 0.01, (5, 64))
    y[3] = np.nan
    modules, start = [CURVE.load(target=each) for each in ("numpy", "numba")], {"a": 1, "k": 1}
    for fit in (
        lambda module: module.fit(t, y[0]),
        lambda module: module.fit_many(t, y, start=start, sigma=0.01),
    ):
        expected, found = map(fit, modules)
        np.testing.assert_array_equal(found.converged, expected.converged)
        for name in start:
            np.testing.assert_allclose(found.params[name], expected.params[name], 1e-7)
            np.testing.assert_allclose(found.stderr[name], expected.stderr[name], 1e-6)
    assert found.converged.tolist() == [True, True, True, False, True]


def test_a_kernel_that_needs_scipy_stays_with_numpy():
    module = both(Problem("y ~ gamma(a * x)", inputs="x"))[1]
    assert module.model({"a": 2.0}, [1, 2]) == pytest.approx([1, 6])


def run(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment)


UNPICKLE = """
import pickle, sys
from morgen.runtime.compiled.compiler import compile_loops
module = pickle.loads(open(sys.argv[1], "rb").read())
kernel = module.SPEC.kernels["model"]
print(module.model({"a": 2.0, "k": 1.0}, [0]))
print(len(compile_loops(kernel.function, kernel.kinds).stats.cache_hits))
"""


def test_another_process_finds_the_machine_code_or_does_without(tmp_path):
    module, saved = both(CURVE)[1], tmp_path / "module.pickle"
    module.model({"a": 2.0, "k": 1.0}, [0])
    saved.write_bytes(pickle.dumps(module))
    assert run(UNPICKLE, saved).stdout.split() == ["[2.]", "1"]
    folder = Path(module.__file__).parent
    for pattern in ("*.nbc", "*.nbi"):
        damaged = [*folder.rglob(Path(module.__file__).stem + "._model" + pattern)]
        assert damaged
        for path in damaged:
            os.truncate(path, path.stat().st_size // 2)
    assert [run(UNPICKLE, saved).stdout.split() for _ in "ab"] == [["[2.]", "0"], ["[2.]", "1"]]
    no_folder = str(saved / "below a file")
    done = run(UNPICKLE, saved, HOME=no_folder, XDG_CACHE_HOME=no_folder)
    assert (done.stdout.split(), done.stderr) == (["[2.]", "0"], "")


def test_without_numba_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    problem = Problem("y ~ never_loaded * x", inputs="x")
    with pytest.raises(ImportError, match="pip install numba"):
        problem.load(target="numba")
    with pytest.raises(ImportError, match="pip install numba"):
        exec(problem.source(target="numba"), {})


def test_the_loops_run_as_python_where_the_compiler_is_turned_off():
    script = """if True:
        import numpy as np, morgen
        t = np.linspace(0, 5, 20)
        problem = morgen.Problem("y ~ a*exp(-k*t) + 1/c", inputs="t")
        for include in ("fit", "solver"):
            module = problem.load(target="numba", include=include)
            fit = module.fit(t, 3 * np.exp(-0.5 * t) + 1, start={"k": 1.0, "c": 2.0})
            print(fit.params["k"].round(8), module.cost({"a": 1.0, "k": 1.0, "c": 0.0}, t, t))
    """
    done = run(script, NUMBA_DISABLE_JIT="1")
    assert (done.stdout, done.stderr) == ("0.5 inf\n" * 2, "")
