"""Values and derivatives where the formula, as written, overflows, cancels or is 0 / 0."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import morgen
from morgen import Problem
from morgen.graph.evaluate import Evaluation
from morgen.graph.nodes import POINT
from morgen.passes.stable import stabilise

a, b, c, k, x, y = sp.symbols("a b c k x y")


def values_and_slopes(problem, params, points):
    """The predictions, and their derivatives by name, once the gradient is seen to agree."""
    module = problem.load()
    values, jacobian = module.model(params, points), module.jacobian(params, points)
    observed = np.zeros(len(values))
    g, gradient = module.cost_and_gradient(params, points, observed)
    assert_allclose(g, np.mean(values**2))
    expected = 2 * values @ jacobian / len(values)
    assert_allclose(module.pack(gradient), expected, rtol=1e-9, atol=1e-11 * max(g, 1e-100))
    return values, dict(zip(gradient, jacobian.T, strict=True))


HILL = {"lo": 1, "hi": 5, "ec50": 2, "h": 1.5}
KNOWN = [
    (["a*x + b", a * x + b], {"a": 1, "b": 0}, [0, 1, 2], [0, 1, 2], {"a": [0, 1, 2], "b": 1}),
    (["a*x^b", "a*x**b", "a*exp(b*log(x))", "a*pow(x, b)", a * x**b],
     {"a": 3, "b": 2}, [0, 1, 2], [0, 3, 12], {"b": [0, 0, 8.317766]}),
    (["(x - c)^b", (x - c) ** b], {"c": 1, "b": 2}, [1, 2, 3], [0, 1, 4], {"c": [0, -2, -4]}),
    (["lo + (hi - lo)/(1 + (ec50/x)^h)", "lo + (hi - lo)*x^h/(ec50^h + x^h)",
      "hi + (lo - hi)/(1 + (x/ec50)^h)", "lo + (hi - lo)/(1 + (x/ec50)^-h)",
      "lo + (hi - lo)/(1 + ec50^h/x^h)", "lo + (hi - lo)*sigmoid(h*log(x/ec50))",
      "lo + (hi - lo)/(1 + 10^(h*(log10(ec50) - log10(x))))",
      sp.sympify("lo + (hi - lo)/(1 + (ec50/x)**h)")],
     HILL, [0], [1], {"h": 0, "ec50": 0, "lo": 1, "hi": 0}),
    (["abs(x - c)", "sqrt((x - c)^2)", "max(x - c, c - x)", sp.Abs(x - c)],
     {"c": 1}, [0, 3, 1], [1, 2, 0], {"c": [1, -1, 0]}),
    (["a*max(0, x - c)", "a*relu(x - c)", a * sp.Max(0, x - c), a * morgen.relu(x - c)],
     {"a": 2, "c": 1}, [0, 2, 3], [0, 2, 4], {"c": [0, -2, -2]}),
    (["a*Heaviside(x - c)", "a*(x > c)", a * sp.Heaviside(x - c)],
     {"a": 2, "c": 1}, [0, 2], [0, 2], {"c": 0}),
    (["sinc(x - c)", "sin(x - c)/(x - c)", "sin(c - x)/(c - x)", "-sin(c - x)/(x - c)",
      sp.sinc(x - c), sp.sin(x - c) / (x - c)],
     {"c": 0}, [0, 1e-9, 1], [1, 1, 0.841471], {"c": [0, 3.333333e-10, 0.301169]}),
    (["1/(1 + exp(-k*x))", "exp(k*x)/(1 + exp(k*x))", "(1 + exp(-k*x))^-1", "sigmoid(k*x)",
      "(1 + tanh(k*x/2))/2", 1 / (1 + sp.exp(-k * x)), sp.exp(k * x) / (1 + sp.exp(k * x))],
     {"k": 1}, [-800, 0, 800], [0, 0.5, 1], {"k": 0}),
    (["log(1 + exp(k*x))", "log1p(exp(k*x))", "softplus(k*x)", "-log(sigmoid(-k*x))",
      sp.log(1 + sp.exp(k * x))],
     {"k": 1}, [-40, 0, 800], [4.248354e-18, 0.693147, 800], {"k": [-1.699342e-16, 0, 800]}),
    (["where(x > c, a*sqrt(x - c), 0)", "a*sqrt(max(x - c, 0))", "a*heaviside(x - c)*sqrt(x - c)",
      "(x > c)*a*(x - c)^0.5", sp.Piecewise((a * sp.sqrt(x - c), x > c), (0, True)),
      morgen.where(x > c, a * sp.sqrt(x - c), 0)],
     {"a": 3, "c": 1}, [0, 5], [0, 6], {"c": [0, -0.75]}),
    (["erf(k*x)", "1 - erfc(k*x)", sp.erf(k * x)],
     {"k": 1}, [0.5, 1], [0.520500, 0.842701], {"k": [0.439391, 0.415107]}),
    (["exp(a)*erfc(x)", "exp(a)*(1 - erf(x))", "(1 + erf(-x))*exp(a)", sp.exp(a) * sp.erfc(x)],
     {"a": 900}, [30], [0.01879589], {"a": 0.01879589}),
    (["a*exp(-0.5*(x - 2000))", a * sp.exp(-0.5 * (x - 2000)),
      a * sp.sqrt(sp.exp(-1.0 * (x - 2000.0))), a / sp.sqrt(sp.exp(x - 2000.0))],
     {"a": 1}, [2001], [0.606531], {"a": 0.606531}),
    (["a*2^(1 - x)", a * 2 ** (1 - x)], {"a": 3}, [1, 2, 3], [3, 1.5, 0.75], {}),
    (["a*x^5", a * x**5], {"a": 1}, [10000], [1e20], {"a": 1e20}),
    (["a*heaviside(x)*exp(-k*x)", "a*(x > 0)*exp(-k*x)"], {"a": 1, "k": 1}, [-800], [0], {"k": 0}),
    (["where(x > 0, a*log(b*x), b)"], {"a": 1, "b": 2}, [-1, 0], [2, 2], {"a": 0, "b": 1}),
    (["where(x > 0, a*log(0), a*x)"], {"a": 1}, [-1], [-1], {"a": -1}),
]  # fmt: skip


@pytest.mark.parametrize(
    ("model", "params", "points", "values", "slopes"),
    [pytest.param(model, *rest, id=str(model)) for models, *rest in KNOWN for model in models],
)
def test_known_values(model, params, points, values, slopes):
    found = values_and_slopes(Problem({y: model}, inputs="x"), params, np.array(points))
    assert_allclose(found[0], values, rtol=2e-6)
    for name, expected in slopes.items():
        assert_allclose(found[1][name], expected, rtol=2e-6)


# A model, where to try it, and any parameters that differ from the usual.
LIMITS = """
    a*(x/c)^b/(1 + (x/c)^b) | 0 | b=0.5
    a/(1 + (c/x)^b)^d | 0 1e-200 | b=2
    a*(1 - exp(-(x/c)^b)) | 0 1e-30 | b=0.5
    sqrt(a*x) + asin(1 - b*x) | 0
    a*x^b*log(x) + x*log(c*x) | 0
    a*exp(-b/x)/sqrt(c*x) | 0
    a*exp(-(log(x) - b)^2/c)/x | 0
    a/x^5/(exp(b/x) - 1) | 1e-4 1e9
    a*x^2*exp(b*x)/(exp(b*x) - 1)^2 | 0 900
    min(a/x, b) + atan(c/x) + tanh(d/x) | 0
    a/(1 + 10^(b*(c - x))) | -800 800
    a*2^(b*x)/(c + 2^(b*x)) | -1000 1 1000
    a/(1 + b*exp(-d*x))^(1/c) | -900 900
    exp(a*x)/(b + exp(a*x))^2 | -800 1 800
    a*b*exp(c*x)/(a + b*(exp(c*x) - 1)) | -1100 1e-9 1100
    (a + b*exp(c*x))/(1 + exp(c*x)) | -1100 1 1100
    exp(a*x)/(b*exp(a*x) + c*exp(d*x)) | -900 1 900
    exp(a*x)/(1 + exp(a*x) + exp(b*x)) | -900 900
    (exp(a*x) - exp(-a*x))/(exp(a*x) + exp(-a*x)) | -800 1e-12 800
    (exp(2*a*x) - 1)/(exp(2*a*x) + 1) | -800 1e-12 800
    a/cosh(b*x)^2 | -800 800
    sinh(a*x)/sinh(b*x) + exp(-a*x)*cosh(b*x) | 1 800
    a*exp(-b*x)*exp(-exp(-b*x)) | -800 800
    log10(1 + 10^(b*x)) | -80 900
    log(1 + a*exp(b*x)) | -40 1 900
    log(a*exp(-b*x) + c*exp(-d*x)) | -900 1 900
    log(a*exp(-b*x)) | -900 900
    log(exp(a*x) - 1) + log(sinh(b*x)) | 1e-12 900
    log(1 - 1/(1 + exp(-a*x))) | -50 900
    log((1 + erf(a*x))/2) | -25 1
    log(gamma(a*x)) | 300
    sin(pi*(x - a))^2/(pi*(x - a))^2 | 1.3 1.30001
    (1 - cos(a*x))/x^2 | 0 1e-9
    (1 - exp(-a*x))/a | 2 | a=0
    log(1 + a*x)/a | 2 | a=0
    (x - b)/(exp((b - x)/a) - 1) | 1.1
    sinh(a*x)/x + tanh(b*x)/x + atan(c*x)/x + tan(d*x)/x | 0 1e-9 0.5
    asin(a*x)/x + asinh(b*x)/x + atanh(c*x)/x | 0 1e-9 0.5
    besselj(1, a*x)/x | 0 3
"""


@pytest.mark.parametrize("line", LIMITS.strip().splitlines(), ids=lambda line: line.strip())
def test_limits_match_the_formula_at_high_precision(line):
    model, points, *special = line.split("|")
    problem = Problem(f"y ~ {model}", inputs="x")
    declaration, usual = problem.declaration, {"a": 1.3, "b": 1.1, "c": 0.7, "d": 1.2}
    usual |= {name.strip(): float(value) for name, value in (s.split("=") for s in special)}
    params = {name: usual[name] for name in declaration.parameters}
    points = np.array(points.split(), float)
    values, slopes = values_and_slopes(problem, params, points)

    def exact(moved=None, step=0):
        """Just beside the point, where the formula is defined."""
        arrays = {declaration.inputs["x"]: [point + tiny**4 for point in points]}
        for name, symbol in declaration.parameters.items():
            arrays[symbol] = params[name] + tiny + step * (name == moved)
        root = declaration.predictions["y"]
        return Evaluation([root], arrays, {POINT.axis: len(points)}).array(root, [POINT])

    with mpmath.workdps(700):
        tiny = mpmath.mpf(10) ** -60
        assert_allclose(values, exact().astype(float), rtol=1e-10, atol=1e-50)
        for name in params:
            slope = (exact(name, tiny**2) - exact()) / tiny**2
            assert_allclose(slopes[name], slope.astype(float), rtol=1e-8, atol=1e-11, err_msg=name)

    # The cost stabilises the prediction again, which must not make it any longer.
    stable = problem.objective.predictions["y"]
    assert stabilise([stable])[stable] is stable


def test_a_piecewise_may_test_a_sum():
    n, W = morgen.axes("n"), sp.IndexedBase("W")
    z = sp.Sum(W[n] * x, n)
    module = Problem({y: sp.Piecewise((z, z > 0), (0, True))}, inputs=[x]).load(include="predict")
    assert_allclose(module.model({"W": [1, 2]}, [-1, 1]), [0, 3])


def test_a_literal_keeps_its_last_digit():
    module = Problem("y ~ 0.30000000000000004*a*x", inputs="x").load(include="predict")
    assert module.model({"a": 1}, [1]) == 0.30000000000000004


NAMES = "N S E I beta gamma lambda np len sigma alpha params P g τ sum exp float scale weights"


@pytest.mark.parametrize("name", NAMES.split())
def test_any_name_serves_as_parameter_and_as_input(name):
    for parameter, given in ((name, "x"), ("a", name)):
        module = Problem(f"y ~ {parameter}*{given}", inputs=given).load(include="descent")
        assert module.model({parameter: 2}, [3]) == 6
        assert module.step({parameter: 2}, [3], [5], alpha=0.5, weights=2) == {parameter: -4}


@pytest.mark.parametrize(("W", "expected"), [([3, 4], [0.6, 0.8]), ([0, 0], [0, 0])])
def test_a_norm_as_penalty(W, expected):
    problem = Problem("y ~ sum(x[n]*W[n], n)", inputs="x", penalty="sqrt(sum(W[n]^2, n))")
    assert_allclose(problem.load().gradient({"W": W}, [[0, 0]], [0])["W"], expected)


def test_softmax_and_cross_entropy_of_large_scores():
    module = Problem(
        "y[c] ~ exp(x*w[c])/sum(exp(x*w[k]), k)", inputs="x", cost="-sum(y[c]*log(hat(y[c])), c)"
    ).load()
    g, gradient = module.cost_and_gradient({"w": [1, 2]}, [1000], [[1, 0]])
    assert_allclose([g, *gradient["w"]], [1000, -1000, 1000])


def test_logistic_loss_of_large_scores():
    cost = "-y*log(hat(y)) - (1 - y)*log(1 - hat(y))"
    module = Problem("y ~ 1/(1 + exp(-a*x))", inputs="x", cost=cost).load()
    g, gradient = module.cost_and_gradient({"a": 1}, [900, 900, -900, -900], [1, 0, 1, 0])
    assert_allclose([g, gradient["a"]], [450, 450])


@pytest.mark.parametrize("model", ["a*x", "a*x*exp(0*x - x)*exp(x)", "a*x^(1 + 0*x)"])
def test_poisson_cost_of_no_counts_at_no_rate(model):
    module = Problem(f"y ~ {model}", inputs="x", cost="poisson").load()
    g, gradient = module.cost_and_gradient({"a": 1}, [0, 1], [0, 3])
    assert_allclose([g, gradient["a"]], [0.5, -1])
