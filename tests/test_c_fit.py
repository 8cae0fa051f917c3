"""The solver in C restates the one in Python, so it is held to that one's results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import c_fits, problems
from benchmarks.c_fits import fit
from morgen import Problem
from tests.c_support import libraries

DECAY = "y ~ a*exp(-k*t) + c"
T = np.linspace(0.1, 5, 45)
LABELS = {"g": ["u", "v", "w"]}
START = {"a": 1.0, "k": 1.0, "c": 0.0}
TRUTH = {"a": 3.0, "k": 0.7, "c": 1.0}
# The declaration, the options of its header, and the true parameters.
ALIKE = {
    "plain": (Problem(DECAY, inputs="t"), {}, TRUTH),
    "limits": (
        Problem(f"{DECAY} + b*t", inputs="t", bounds={"k": (0, .5), "a": (0, 9)}, fixed={"c": .8}),
        {},
        TRUTH | {"b": 0.1},
    ),
    "penalty": (
        Problem(DECAY, inputs="t", penalty="0.1*(k - 1)^2 + 0.002*(a - 2*c)^2 + 5"),
        {},
        TRUTH,
    ),
    "smooth": (
        Problem(
            "y ~ sum(w[b]*exp(-(t - b)^2), b)", inputs="t", bounds={"w": (0, None)},
            penalty="0.01*sum(sum(D[b, i]*w[b], b)^2, i)", constants={"D": np.diff(np.eye(6), 2)},
        ),
        {},
        {"w": np.array([1, 2, -1, -1, 2, 1.0])},
    ),
    "outputs": (
        Problem(
            "y[c] ~ A[c]*exp(-k*t); z ~ V[g]*t/(k + t)", inputs="t g", sizes={"c": 2},
            fixed={"V[v]": 2},
        ),
        {"levels": LABELS},
        {"A": np.array([3.0, 1.0]), "k": 0.7, "V": np.array([1.0, 2.0, 3.0])},
    ),
    "spectrum": (
        Problem("y[c] ~ A[c]*exp(-k*t)", inputs="t", sizes={"c": 18}),  # more than one strip
        {},
        {"A": np.linspace(1, 3, 18), "k": 0.7},
    ),
    "left sides": (Problem("log(y) ~ a*exp(-k*t) + c; 0 ~ a*t - 3*t", inputs="t"), {}, TRUTH),
}  # fmt: skip
OTHERS = {
    "float": (Problem(DECAY, inputs="t"), {"dtype": "float32"}),
    "peak": (Problem("y ~ a*exp(-(t - m)^2)", inputs="t"), {}),
    "dose": (Problem("y ~ lo + (hi - lo)/(1 + (t/e)^b)", inputs="t"), {}),
    "redundant": (Problem("y ~ a*t + b*(2*t) + c", inputs="t"), {}),
    "cancels": (Problem("y ~ a*(1 - (1 + b*t/2)^-2)", inputs="t"), {}),
    "edge": (Problem("y ~ sigmoid(k*(t - 2.5))", inputs="t"), {}),
}


@pytest.fixture(scope="module")
def built():
    return libraries({name: case[:2] for name, case in ALIKE.items()} | OTHERS)


def decay(seed=0, t=T):
    return 3 * np.exp(-0.7 * t) + 1 + np.random.default_rng(seed).normal(0, 0.05, len(t))


@pytest.mark.parametrize("name", ALIKE)
def test_it_gives_the_results_of_python(built, name):
    (problem, options, truth), library = ALIKE[name], built[name]
    module, rng = problem.load(), np.random.default_rng(1)
    inputs = [T, np.resize(LABELS["g"], len(T))][: len(problem.declaration.inputs)]
    clean = module.model(truth, *inputs)
    for weights in (None, rng.uniform(0, 2, len(T)) * (np.arange(len(T)) % 5 > 0)):
        outputs = clean if isinstance(clean, tuple) else [clean]
        data = [*inputs, *(y + rng.normal(0, 0.05, y.shape) for y in outputs)]
        data = data[: len(problem.declaration.data)]
        start = {key: 0.4 + 0 * value for key, value in truth.items()}
        found = fit(library, start, *data, weights=weights, **options)
        expected = module.fit(*data, weights=weights)
        assert found.status == 0 and expected.converged and found.message == expected.message
        assert_allclose(found.cost, expected.cost, 1e-12)
        assert_allclose(library.pack(found.params), module.pack(expected.params), 1e-8)
        assert_allclose(library.pack(found.stderr), library.pack(expected.stderr), 1e-6)
    assert np.isnan(library.pack(found.stderr)).any() == (name in ("limits", "smooth"))


@pytest.mark.parametrize("name", ["outputs", "spectrum"])
def test_errors_allow_for_noise_that_outputs_share(built, name):
    (problem, options, truth), library = ALIKE[name], built[name]
    module, rng = problem.load(), np.random.default_rng(2)
    inputs = [T, np.resize(LABELS["g"], len(T))][: len(problem.declaration.inputs)]
    clean, common = module.model(truth, *inputs), rng.normal(0, 0.05, len(T))
    outputs = clean if isinstance(clean, tuple) else [clean]
    data = [*inputs, *((y.T + common).T + rng.normal(0, 0.01, y.shape) for y in outputs)]
    for weights in (None, rng.uniform(0, 2, len(T)) * (np.arange(len(T)) % 5 > 0)):
        found = fit(library, truth, *data, weights=weights, **options)
        expected = module.fit(*data, weights=weights, start={"k": 0.7})
        assert_allclose(library.pack(found.stderr), library.pack(expected.stderr), 1e-6)


def test_only_outputs_that_share_parameters_are_correlated():
    def correlates(model):
        return "_correlate(" in Problem(model, inputs="t").source(target="c")

    assert correlates("y ~ a*t; z ~ a + b*t") and not correlates("y ~ a*t; z ~ b*t")


@pytest.mark.parametrize(
    ("name", "baseline", "must_converge"),
    [("float", 1e4, True), ("float", 101325, True), ("float", 3e5, False), ("plain", 1e14, False)],
)
def test_a_large_baseline_gives_the_optimum_or_no_convergence(built, name, baseline, must_converge):
    converged = []
    for seed in range(5):
        y = (decay(seed) + baseline).astype(built[name].dtype)
        best = fit(built["plain"], START, T, y - baseline)
        for k in (0.2, 0.5, 1, 2):
            found = fit(built[name], {"a": 0, "k": k, "c": 0}, T, y)
            converged.append(found.status == 0)
            if found.status == 0:
                assert abs(found.params["k"] - best.params["k"]) < best.stderr["k"] / 2
                assert found.cost < 1.3 * best.cost
    assert all(converged) if must_converge else np.mean(converged) > 0.5


def test_exact_data_converge_where_the_model_cancels(built):
    t = np.linspace(80, 760, 14)
    for b in np.linspace(3e-4, 5e-4, 20):
        found = fit(built["cancels"], {"a": 300, "b": 2e-4}, t, 338 * (1 - (1 + b * t / 2) ** -2))
        assert found.status == 0
        assert_allclose(found.params["b"], b, 1e-11)


def test_both_tails_of_a_sigmoid_come_from_one_exponential(built):
    source = OTHERS["edge"][0].source(target="c")
    jacobian = source[source.index("void model_jacobian") : source.index("The solver:")]
    assert jacobian.count("exp(") == 1 and "sigmoid(" not in jacobian
    u = np.array([-800, -700, -40, -1, 0, 1, 40, 700, 800, np.nan])
    slopes = built["edge"].jacobian({"k": 1}, u + 2.5)[:, 0]
    assert_allclose(slopes, u * np.exp(-abs(u)) / (1 + np.exp(-abs(u))) ** 2, 1e-14)


def test_nist_from_both_starts(shared):
    curves = problems.curves("nist-nonlinear")
    built = libraries({curve: (curve.problem, {}) for curve in curves})
    for curve in curves:
        for start in curve.starts:
            found = fit(built[curve], curve.named(start), *curve.data)
            assert found.status == 0 and curve.digits(found.params, curve.values) >= 7, curve.name
            # Lanczos1's residuals are rounding error, and so are its certified errors.
            assert curve.digits(found.stderr, curve.stderr) >= 6 or curve.name == "Lanczos1"


@pytest.mark.parametrize(("seconds", "volts"), [(1e-9, 1e12), (1e30, 1e-40)])
def test_units_do_not_matter(built, seconds, volts):
    plain = fit(built["plain"], START, T, decay())
    scaled = fit(built["plain"], START | {"k": 1 / seconds}, T * seconds, decay() * volts)
    units = np.array([volts, 1 / seconds, volts])
    assert scaled.status == 0
    assert_allclose(built["plain"].pack(scaled.params) / units, built["plain"].pack(plain.params))


@pytest.mark.parametrize("rows", [4, 45, 100_000])
def test_single_precision(built, rows):
    t = np.linspace(0, 5, rows)
    single, double = (fit(built[name], START, t, decay(0, t)) for name in ("float", "plain"))
    assert single.status == 0
    assert_allclose(built["plain"].pack(single.params), built["plain"].pack(double.params), 2e-5)
    assert_allclose(built["plain"].pack(single.stderr), built["plain"].pack(double.stderr), 1e-3)


def test_exact_data_and_no_degrees_of_freedom(built):
    found = fit(built["plain"], START, T[::20], 3 * np.exp(-0.7 * T[::20]) + 1)
    assert found.status == 0 and np.isnan(found.stderr["k"])
    assert_allclose(built["plain"].pack(found.params), [3, 0.7, 1], 1e-12)


def test_a_fit_from_its_own_result_converges_at_once(built):
    y = np.exp(-(X**2)) + 0.01 * np.cos(9 * X)  # the best m is 0
    for name, start, data in [
        ("peak", {"a": 1, "m": 0.3}, (X, y)),
        ("float", START, (T, decay())),
        ("limits", START | {"b": 0}, (T, decay() + 0.1 * T)),
    ]:
        first = fit(built[name], start, *data)
        again = fit(built[name], first.params, *data)
        assert first.status == again.status == 0 and again.iterations <= 2


X = np.linspace(-3, 3, 41)
DOSES = [13.5, 1.35, 0.135, 0.0135, 0.00135, 0.000135] * 2
RESPONSES = [285, 701, 1149, 1358, 1609, 1250, 379, 1124, 1147, 1271, 1173, 1491]


@pytest.mark.parametrize(
    ("name", "start", "t", "y"),
    [
        ("plain", START, T, 2 - 0.3 * T),  # the optimum is at a = infinity
        ("float", START, T, 2 - 0.3 * T),
        ("plain", START | {"k": 1e5}, T, decay()),  # a plateau
        ("plain", START, T, 1 + 0 * T),  # nothing tells k
        ("plain", START, T[:2], decay()[:2]),
        ("float", START, T, 1e-25 * decay()),  # the squares underflow
        ("peak", {"a": 1, "m": 0}, X, np.exp(-((abs(X) - 2) ** 2))),  # a saddle, by symmetry
        ("dose", {"lo": 300, "hi": 1300, "e": 1, "b": 1}, DOSES, RESPONSES),
        ("redundant", {"a": 0, "b": 0, "c": 0}, T, decay()),
        ("edge", {"k": 1}, T, 1.0 * (T > 2.5)),  # the optimum is at k = infinity
        ("edge", {"k": 1}, T, 1.0 * (T > 2.5) + (T == 5)),  # and there the cost is not 0
    ],
)
def test_no_false_convergence(built, name, start, t, y):
    found = fit(built[name], start, t, y)
    assert found.status in (c_fits.STALLED, c_fits.EXHAUSTED, c_fits.UNDETERMINED)
    assert "Converged" not in found.message and np.isnan(built[name].pack(found.stderr)).all()


@pytest.mark.parametrize(
    ("start", "y", "weights", "status"),
    [
        (START, [], None, c_fits.BAD_INPUT),
        (START, decay(), 0 * T, c_fits.BAD_INPUT),
        (START, decay(), T - 1, c_fits.BAD_INPUT),
        (START, np.where(T > 4, np.nan, 1), None, c_fits.NOT_FINITE),
        (START | {"k": -1e3}, decay(), None, c_fits.NOT_FINITE),
        (START | {"a": np.nan}, decay(), None, c_fits.NOT_FINITE),
    ],
)
def test_bad_input_leaves_the_start(built, start, y, weights, status):
    found = fit(built["plain"], start, T[: len(y)], y, weights=weights)
    assert found.status == status and np.isnan(found.cost)
    np.testing.assert_equal(found.params, start)
