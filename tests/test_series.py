"""Formulas that are 0 / 0 or overflow as written, against mpmath, near the place and far off."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from morgen import Problem
from morgen.graph.evaluate import Evaluation
from morgen.graph.nodes import POINT
from morgen.passes.structure import Structure
from tests.support import python

USUAL = {"a": 1.3, "b": 0.6, "c": 0.7, "d": 2.2}
DISTANCES = [0, 1e-13, -1e-9, 1e-6, *np.geomspace(1e-4, 0.5, 25) * (-1) ** np.arange(25)]

# A model, then each name that is moved, and from where.
SINGULAR = """
    coth(a*x) - 1/(a*x) | x=0 a=0
    b*coth(x/a) - b*a/x + c | x=0
    3*(sin(a*x) - a*x*cos(a*x))/(a*x)^3 | x=0 a=0
    b*(3*(sin(a*x) - a*x*cos(a*x))/(a*x)^3)^2 | x=0
    sin(a*x)/(a*x)^2 - cos(a*x)/(a*x) | x=0
    (x^a - 1)/a | a=0
    (x^(1 - a) - 1)/(1 - a) | a=1
    (x^a - x^b)/(a - b) | a=0.6
    (exp(-a*x) - exp(-x))/(1 - a) | a=1
    4.5*a/(c*(a - b))*(exp(-b*x) - exp(-a*x)) | a=0.6
    a/(a - b/2)*(exp(-b/2*(x - c)) - exp(-a*(x - c))) | a=0.3
    (exp(-x/a) - exp(-x/b))/(a - b) | a=0.6
    (exp(-a*x) - exp(-b*x))/((b - a)*x) | a=0.6 x=0
    exp(-a*x)/(b - a) + exp(-b*x)/(a - b) | a=0.6
    (1 - cos(a*x))/(a*x)^2 | x=0 a=0
    (exp(a*x) - 1 - a*x)/(a*x)^2 | x=0 a=0
    (a*x - log(1 + a*x))/(a*x)^2 | x=0 a=0
    2*(exp(-(a*x)^2) - 1 + (a*x)^2)/(a*x)^4 | x=0
    b*x/a - b/a^2*(1 - exp(-a*x)) | a=0
    (x - (1 - exp(-a*x))/a)/a | a=0
    erf(a*x)/x | x=0
    (sqrt(1 + a*x) - 1)/a | a=0
    (1 - (1 + a)^-x)/a | a=0
    b*(1 + a*x)^(-1/a) | a=0
    (a - x)/log(a/x) | a=1.7
    (a - x)/(log(a) - log(x)) | a=1.7
    (sin(a*x) - sin(b*x))/(a - b) | a=0.6
    (cos(a*x) - cos(b*x))/(b^2 - a^2) | a=0.6
    (1 + b)*coth((1 + b)*a*x) - b*coth(b*a*x) | x=0
    sin(5*a*x)/sin(a*x) | x=0
    sin(a*x)/(a*x)*sin(b*x)/(b*x) | x=0 a=0 b=0
    x*(b - c*exp(-a*x))/(1 - exp(-a*x)) | x=0
    1/(exp(a*x) - 1) - 1/(a*x) | x=0
    (2*besselj(1, a*sqrt(x^2))/(a*sqrt(x^2)))^2 | x=0
    (tan(a*x) - a*x)/x^3 | x=0
    sin(1e6*a*(x - b))/(x - b)/1e6 | x=0.6
    (1 - sinc(a*x))/x^2 | x=0
    (gamma(1 + a*x) - 1)/a | a=0
    (softplus(cosh(1 + a*x)) - softplus(cosh(1)))/(softplus(1 + a*x) - softplus(1)) | x=0
    (exp(a*x) - exp(b*x))/(exp(c*x) - exp(d*x)) | x=0
    b*(1 - exp(-(a - c)*x))/(a - c*exp(-(a - c)*x)) | a=0.7
    (b*x^a + (1 - b)*c^a)^(1/a) | a=0
    exp(-a*x)/((b-a)*(d-a)) + exp(-b*x)/((a-b)*(d-b)) + exp(-d*x)/((a-d)*(b-d)) | a=0.6 a=2.2 b=2.2
"""
LINES = [line.split("|") for line in SINGULAR.strip().splitlines()]


def exact(problem, params, x, beside=1):
    """The value and derivatives of the formula as written, just beside the point."""
    declaration, tiny = problem.declaration, mpmath.mpf(10) ** -40
    root = declaration.predictions["y"]

    def value(moved=None):
        arrays = {declaration.inputs["x"]: [x + beside * tiny]}
        for at, (name, symbol) in enumerate(declaration.parameters.items(), 2):
            arrays[symbol] = params[name] + at * tiny + tiny**2 * (name == moved)
        return Evaluation([root], arrays, {POINT.axis: 1}).array(root, [POINT])[0]

    with mpmath.workdps(320):
        here = value()
        return float(here), [float((value(name) - here) / tiny**2) for name in params]


def assert_exact(problem, module, given, rtol):
    params = {name: given[name] for name in problem.declaration.parameters}
    value, slopes = exact(problem, params, given["x"])
    assert_allclose(module.model(params, [given["x"]]), value, rtol, 1e-30, err_msg=str(given))
    found = module.jacobian(params, [given["x"]])[0]
    assert_allclose(found, slopes, 100 * rtol, 1e-13 * abs(value) + 1e-30, err_msg=str(given))


@pytest.mark.parametrize(("model", "places"), LINES, ids=[model.strip() for model, _ in LINES])
def test_values_and_slopes_keep_their_digits_at_any_distance(model, places):
    problem = Problem(f"y ~ {model}", inputs="x")
    module, unit = problem.load(include="solver"), 1e-6 if "1e6" in model else 1
    for name, centre in (place.split("=") for place in places.split()):
        for distance in DISTANCES:
            moved = {name: float(centre) + unit * distance}
            assert_exact(problem, module, USUAL | {"x": 1.7} | moved, 2e-12)


# A model, and values at which its factors overflow or one of them is 0 or negative.
PRODUCTS = [
    ("a^x*exp(-a)/factorial(x)", [(200, 0, 150), (3000, 0, 3100), (2, 0, 0), (-2, 0, 3)]),
    ("b*exp(-a)*a^x/gamma(x + 1)", [(900, 2, 1000), (0, 2, 0), (0, 2, 1), (0, 2, 400)]),
    ("x^(a - 1)*exp(-x/b)/(gamma(a)*b^a)", [(400, 3, 1150), (2.5, 0.1, 0.3), (-0.5, 1, 2)]),
    ("binomial(4000, x)*a^x*(1 - a)^(4000 - x)", [(0.4, 0, 1620), (0, 0, 0), (0, 0, 2000)]),
    ("gamma(x + b)/(factorial(x)*gamma(b))*a^b*(1 - a)^x", [(0.3, 250, 600)]),
    ("x^(a - 1)*(1 - x)^(b - 1)/beta(a, b)", [(900, 1400, 0.4)]),
    ("a*x^200*exp(-x)/factorial(200)", [(2, 0, 190)]),
]


@pytest.mark.parametrize(("model", "cases"), PRODUCTS, ids=[model for model, _ in PRODUCTS])
def test_products_of_powers_and_factorials(model, cases):
    problem = Problem(f"y ~ {model}", inputs="x")
    module = problem.load(include="solver")
    for a, b, x in cases:
        if a > 0 or "a^x" not in model:
            assert_exact(problem, module, {"a": a, "b": b, "x": x}, 1e-10)
        else:  # beside a whole x, the power of such an a is not the same
            params = {name: {"a": a, "b": b}[name] for name in problem.declaration.parameters}
            value, slopes = exact(problem, params, x, beside=0)
            assert_allclose(module.model(params, [x]), value, 1e-10, 1e-30)
            assert_allclose(module.jacobian(params, [x])[0], slopes, 1e-10, 1e-30)


@pytest.mark.parametrize("model", [LINES[3][0], LINES[9][0], LINES[22][0]])
def test_compiled_loops_give_the_same(model):
    problem = Problem(f"y ~ {model}", inputs="x")
    module = problem.load(target="numba")
    for given in ({"x": 0}, {"x": 2, "a": 0.6}, {"x": 1, "a": 1e-9}, {"x": 3}):
        assert_exact(problem, module, USUAL | given, 2e-12)


def test_a_fit_of_groups_passes_through_equal_rates():
    model = "y ~ D[g]*ka/(ka - ke[g])*(exp(-ke[g]*t) - exp(-ka*t))"
    t, g = np.tile(np.linspace(0, 9, 12), 2), np.repeat([0, 1], 12)
    y = np.where(g, 3 / 0.7 * (np.exp(-0.3 * t) - np.exp(-t)), 2 * t * np.exp(-t))
    fit = Problem(model, inputs="t g").load().fit(t, g, y, start={"ka": 0.8, "ke": [0.8, 0.4]})
    assert_allclose(
        [*fit.params["D"], fit.params["ka"], *fit.params["ke"]], [2, 3, 1, 1, 0.3], 1e-6
    )


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        ("b*coth(a*x) - b/(a*x) + c", "bc"),
        ("(b*sin(a*x) + c*x + d*(1 - cos(a*x)))/x", "bcd"),
        ("b*a^x*exp(-a)/factorial(x) + c", "bc"),
    ],
)
def test_a_model_stays_linear_and_smooth(model, linear):
    structure = Structure(Problem(f"y ~ {model}", inputs="x").objective)
    assert "".join(each.name for each in structure.linear) == linear and not structure.is_kinked


def test_a_zero_that_algebra_misses_gives_no_false_value():
    model = "y ~ (softplus(b + a*x) - softplus(b))/(softplus(c + x) - softplus(c))"
    problem = Problem(model, inputs="x")
    params = {name: USUAL[name] for name in problem.declaration.parameters}
    (value,) = problem.load(include="predict").model(params, [0])
    assert np.isnan(value) or value == pytest.approx(exact(problem, params, 0)[0])


def test_a_true_pole_stays():
    module = Problem("y ~ sin(a*x)/x^2 + coth(a*x) - 2/(a*x)", inputs="x").load(include="predict")
    assert not np.isfinite(module.model({"a": 1.3}, [0])).any()


def test_the_formulas_show_what_was_written():
    text = Problem("y ~ (x^a - 1)/a + a^x/factorial(x)", inputs="x").derivation().text()
    assert "is_small" not in text and " if " not in text and "loggamma" not in text


ORDINARY = [
    "a*x/(b + x)", "a*x^c/(b^c + x^c)", "a/b*exp(-(x - c)^2/(2*b^2))", "a*(x^2 + x*b)/(x^2 + x*c)",
    "exp(-a*x)/(b + c*x)", "a/(1 + exp(b - c*x))^(1/d)", "a*(b + x)^(-1/c)", "a*x^b/x",
    "a - b*x - atan(c/(x - d))/pi", "a*exp(b/(x + c))", "a/x + b/x^2 + c*log(x)/x",
]  # fmt: skip


def test_ordinary_models_get_no_series_and_need_no_sympy():
    for model in ORDINARY:
        objective = Problem(f"y ~ {model}", inputs="x").objective
        assert objective.predictions == objective.unbranched.predictions
    script = f"""if True:
        import sys, morgen, morgen.passes.series
        morgen.passes.series.remembered = None  # so that the cache cannot hide a candidate
        [morgen.Problem("y ~ " + model, inputs="x") for model in {ORDINARY}]
        print("sympy" in sys.modules)
    """
    assert python(script) == "False\n"


def test_a_series_is_remembered():
    script = "import sys, morgen; morgen.Problem('y ~ erf(a*x)/x', inputs='x'); print(*sys.modules)"
    python(script)
    assert "sympy" not in python(script).split()
