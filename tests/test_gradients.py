"""Generated derivatives against finite differences and SymPy, and what they cost."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import morgen
from morgen import Problem, sampling
from morgen.costs import CATALOGUE
from morgen.functions import FUNCTIONS
from tests.support import EXAMPLES, ROOT, kernel

PROBLEMS = {path.stem: Problem.from_toml(path) for path in EXAMPLES} | {
    "quadratic form": Problem("y ~ sum(x[n]*A[n, m]*x[m], n, m) + sum(A[n, n], n)", inputs="x"),
    "tied": Problem("k2 = 2*k1\ny ~ exp(-k1*t) - exp(-k2*t)", inputs="t"),
    "groups": Problem("y[c] ~ V[s, c]*x/(K[g] + x)", inputs="x s g"),
    "list": Problem("f[b] = [x[0], 1, sin(a*x[1])]\ny[c] ~ sum(f[b]*W[b, c], b)", inputs="x"),
    "radial": Problem("y ~ sum(w[b]*exp(-sum((x[n] - M[n, b])^2, n)), b)", inputs="x"),
    "coupled cost": Problem("y[c] ~ w[c]*x", inputs="x", cost="sqrt(sum((hat(y[c]) - y[c])^2, c))"),
    "unused index": Problem(
        "y[c] ~ a*x", inputs="x", cost="logsumexp(hat(y[c]), c)", sizes={"c": 2}
    ),
    "swapped letters": Problem(
        "y[j] ~ a[j]*x[j, 0, g]", inputs="x g", cost="sum(hat(y[j])*sum(x[c, j, g], c), j)"
    ),
    "fitted noise": Problem(
        "y ~ a*x", inputs="x", cost="(hat(y) - y)^2/s^2 + log(s^2)", start={"s": 1}
    ),
    **{
        cost: Problem("y[c] ~ a[c]*exp(-k*x)", inputs="x", cost=cost)
        for cost in CATALOGUE
        if cost != "multinomial"
    },
    "multinomial": Problem("u ~ sigmoid(a*x); v ~ sigmoid(-a*x)", inputs="x", cost="multinomial"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_finite_differences_with_all_sizes_different(name):
    sizes = sampling.small_sizes(PROBLEMS[name].declaration)
    assert len(set(sizes.values())) == len(sizes)
    result = PROBLEMS[name].check()
    assert result.passed, result


@pytest.mark.parametrize("name", PROBLEMS)
def test_finite_differences_with_sizes_of_one(name, monkeypatch):
    declaration = PROBLEMS[name].declaration
    ones = dict.fromkeys(sampling.small_sizes(declaration), 1)
    sizes = ones | declaration.least_sizes | declaration.exact_sizes
    monkeypatch.setattr(sampling, "small_sizes", lambda _: sizes)
    result = PROBLEMS[name].check()
    assert result.passed, result


@pytest.mark.parametrize("wrong", ["sin(u)", "1.0001*cos(u)", "0", "cos(u) + 0*u + sqrt(-1 - u^2)"])
@pytest.mark.parametrize("model", ["b*sin(a*x)", "where(x < 0, sin(a*x), a) + 1000*b*x"])
def test_a_planted_wrong_derivative_fails_the_check(monkeypatch, model, wrong):
    monkeypatch.setitem(FUNCTIONS, "sin", replace(FUNCTIONS["sin"], partials=(wrong,)))
    result = Problem(f"y ~ {model}", inputs="x").check()
    assert not result.passed
    assert "jacobian           by a  WRONG" in str(result)
    assert "by b  WRONG" not in str(result)


@pytest.mark.parametrize("model", ["a*log(-1 - x^2)", "floor(a*x)"])
def test_the_check_fails_when_nothing_can_be_compared(model):
    result = Problem(f"y ~ {model}", inputs="x").check()
    assert not result.passed
    assert "could be compared" in str(result)


@pytest.mark.parametrize(
    "model", ["a*exp(-0.5*(x - 2000))", "log(x - 2000)*asin(a)", "sqrt(x - a)*acosh(b - x)"]
)
def test_the_check_finds_a_narrow_domain(model):
    assert Problem(f"y ~ {model}", inputs="x").check().passed


@pytest.mark.parametrize("sizes", [{"n": 5}, {}])
def test_the_check_tries_longer_axes_where_terms_vanish(monkeypatch, sizes):
    model = "y ~ b + sum(where(n >= 2, sin(a[n]*x), 0), n)"
    result = Problem(model, inputs="x", sizes=sizes).check()
    assert result.passed and "0 at every point" not in str(result)
    monkeypatch.setitem(FUNCTIONS, "sin", replace(FUNCTIONS["sin"], partials=("sin(u)",)))
    assert "by a  WRONG" in str(Problem(model, inputs="x", sizes=sizes).check())


def test_the_gradient_matches_sympy_diff():
    n, b, c = (sp.Idx(name, size) for name, size in (("n", 3), ("b", 2), ("c", 2)))
    x, y, f, v, V, w, W = sp.symbols("x y f v V w W", cls=sp.IndexedBase)
    feature = sp.sin(v[b] + sp.Sum(x[n] * V[n, b], n))
    prediction = w[c] + sp.Sum(f[b] * W[b, c], b)
    cost = sp.Sum(sp.log(1 + (morgen.hat(y[c]) - y[c]) ** 2), c)
    penalty = sp.Sum(V[n, b] ** 4, n, b)
    problem = Problem(
        {y[c]: prediction}, features={f[b]: feature}, inputs=[x], cost=cost, penalty=penalty
    )
    rng = np.random.default_rng(0)
    shapes = {v: [2], V: [3, 2], w: [2], W: [2, 2], x: [3], y: [2]}
    arrays = {base: rng.normal(size=shape) for base, shape in shapes.items()}
    at = {base[i]: array[i] for base, array in arrays.items() for i in np.ndindex(array.shape)}

    written_out = prediction.doit().subs({f[i]: feature.doit().subs(b, i) for i in range(2)})
    g = sum(sp.log(1 + (written_out.subs(c, i) - y[i]) ** 2) for i in range(2)) + penalty.doit()
    params = {base.name: arrays[base] for base in (v, V, w, W)}
    gradient = problem.load().gradient(params, arrays[x][None], arrays[y][None])
    for base in (v, V, w, W):
        expected = [float(g.diff(base[i]).xreplace(at)) for i in np.ndindex(*shapes[base])]
        assert_allclose(gradient[base.name].ravel(), expected, rtol=1e-11)


@pytest.mark.parametrize(("name", "products"), [("linear", 2), ("sines", 5), ("network", 8)])
@pytest.mark.parametrize("weighted", ["", "weighted_"])
def test_no_more_matrix_products_than_backpropagation(name, products, weighted):
    source = Problem.from_toml(ROOT / "examples" / f"{name}.toml").source(include="descent")
    code = kernel(source, f"{weighted}cost_and_gradient").rpartition('"""')[2]
    assert code.count("@") == products
    assert not any(slow in code for slow in ("einsum", "chain", "for "))


@pytest.mark.parametrize(
    "model",
    [
        "y[c] ~ sum(sin(sum(x[n]*V[n, b], n))*W[b, c], b)",
        "y[c] ~ sum(x[n]*V[n, b]*W[b, c], n, b)",
        "y[c] ~ sum(x[n]*V[n, m]*x[m], n, m)*sum(W[b, c], b)",
        "y[c] ~ sum(sqrt(sum(x[n]*V[n, b], n)^2)*W[b, c], b)",
        "y[c] ~ sum(where(x[n] > 0, log(x[n]), 0)*V[n, b]*W[b, c], n, b)",
    ],
)
def test_no_array_has_three_axes(model):
    module, size = Problem(model, inputs="x").load(include="descent"), 100
    square = np.random.default_rng(0).normal(size=(size, size))
    tracemalloc.start()
    module.cost_and_gradient({"V": square, "W": square}, square, square)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * square.nbytes


def test_robust_costs_need_no_guards_on_a_plain_model():
    for cost, weighted in itertools.product(["huber", "quantile"], ["", "weighted_"]):
        assert "chain" not in kernel(PROBLEMS[cost].source(), f"{weighted}cost_and_gradient")


def test_a_gradient_of_zero_is_a_float():
    gradient = Problem("y ~ a*heaviside(x - c)", inputs="x").load().gradient
    assert gradient({"a": 1, "c": 0}, [1], [0])["c"].dtype == np.float64
