"""What users of SymPy write: each spelling must be the same problem as its text."""

import pickle

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from sympy import Derivative, Eq, Matrix, MatrixSymbol

import morgen
from morgen import DeclarationError, Problem
from morgen.sampling import samples
from morgen.symbolic import label

a, b, k, s, t, u, y, f, g = sp.symbols("a b k s t u y f g")
N, B, C = sp.symbols("N B C", integer=True, positive=True)
n, j = morgen.axes("n j")
Vm, X, c, F = sp.symbols("Vm x c F", cls=sp.IndexedBase)
x, Y, w, v, h = (MatrixSymbol(*each, 1) for each in zip("xywvh", (N, C, C, B, B), strict=True))
W, V, U = MatrixSymbol("W", N, C), MatrixSymbol("V", N, B), MatrixSymbol("U", B, C)
A, m = MatrixSymbol("A", N, N), MatrixSymbol("m", N, 1)
Q, y2, x3 = MatrixSymbol("Q", 2, 3), MatrixSymbol("y", 2, 1), MatrixSymbol("x", 3, 1)
R, x2 = MatrixSymbol("R", 2, 2), MatrixSymbol("x", 2, 1)
z = (W.T * x).applyfunc(sp.exp)
r = morgen.hat(Y) - Y
LINEAR = "y[c] ~ w[c] + sum(W[n, c]*x[n], n)"
DECAY = a * sp.exp(-k * t)

# The SymPy arguments, then those that differ in text.
SAME = {
    "eq": ({"model": Eq(y, DECAY)}, "y ~ a*exp(-k*t)"),
    "list": ({"model": [Eq(y, a * f), "u ~ f + b"], "features": Eq(f, sp.sin(k * t))},
             "f = sin(k*t); y ~ a*f; u ~ f + b"),
    "left": ({"model": Eq(sp.log(y), a - b * t)}, "log(y) ~ a - b*t"),
    "implicit": ({"model": Eq(0, sp.sqrt((t - a) ** 2 + u**2) - b), "inputs": [t, u]},
                 "0 ~ hypot(t - a, u) - b"),
    "noise": ({"model": Eq(y, DECAY), "noise": {y: s * morgen.hat(y)}},
              {"model": "y ~ a*exp(-k*t)", "noise": "s*hat(y)"}),
    "label": ({"model": Eq(y, Vm[g] * t + Vm[label("wild type")] ** 2), "inputs": [t, g]},
              "y ~ Vm[g]*t + Vm['wild type']^2"),
    "by_group": ({"model": Eq(y, F[g] * t), "features": Eq(F[g], 10 ** Vm[g]), "inputs": [t, g]},
                 "F[g] = 10^Vm[g]; y ~ F[g]*t"),
    "tex": ({"model": Eq(y, sp.Symbol(r"\alpha") * t + sp.Symbol(r"k_{\mathrm{on}}") ** 2
                         + sp.Symbol("k_{-1}") ** 3)}, "y ~ alpha*t + k_on^2 + k_minus_1^3"),
    "poly": ({"model": Eq(y, sp.Poly([a, b, k], t))}, "y ~ a*t^2 + b*t + k"),
    "root": ({"model": Eq(y, sp.real_root(a * t - 5, 3))}, "y ~ cbrt(a*t - 5)"),
    "root_in_sum": ({"model": Eq(y, sp.Sum(sp.real_root(c[n] - X[n], 3), n)), "inputs": [X]},
                    "y ~ sum(cbrt(c[n] - x[n]), n)"),
    "derivative": ({"model": Eq(y, Derivative(DECAY + sp.Abs(t - b) ** 3, t, 1))},
                   "y ~ -a*k*exp(-k*t) + 3*(t - b)*abs(t - b)"),
    "of_feature": ({"model": Eq(y, Derivative(t * f, t, 2)),
                    "features": [Eq(f, a * g), Eq(g, t**3)]},
                   "y ~ 12*a*t^2"),
    "of_indexed": ({"model": Eq(y, Derivative(sp.Sum(c[n] * F[n], n), t)),
                    "features": {F[j]: sp.sin(j * t)}}, "y ~ sum(c[n]*n*cos(n*t), n)"),
    "by_element": ({"model": Eq(y, Derivative(a * X[0] ** 2 * X[1], X[0])), "inputs": [X]},
                   "y ~ 2*a*x[0]*x[1]"),
    "subs": ({"model": Eq(y, t * Derivative(DECAY, t).subs(t, 1))}, "y ~ -t*a*k*exp(-k)"),
    "of_matrix": ({"model": {y2: Derivative(Matrix([DECAY, b * t**2]), t)}},
                  "y[i] ~ [-a*k*exp(-k*t), 2*b*t]"),
    "book": ({"model": Eq(Y, W.T * x + w), "inputs": x}, LINEAR),
    "layers": ({"model": Eq(Y, U.T * h + w), "features": Eq(h, (V.T * x + v).applyfunc(sp.sin)),
                "inputs": x},
               "h[b] = sin(v[b] + sum(V[n, b]*x[n], n)); y[c] ~ w[c] + sum(U[b, c]*h[b], b)"),
    "chain": ({"model": Eq(Y, U.T * morgen.sigmoid(V.T * x) - 2 * U.T * V.T * x), "inputs": x},
              "h[b] = sum(V[n, b]*x[n], n); y[c] ~ sum(U[b, c]*(sigmoid(h[b]) - 2*h[b]), b)"),
    "logistic": ({"model": Eq(MatrixSymbol("y", 1, 1), (m.T * x).applyfunc(morgen.sigmoid)),
                  "inputs": x, "cost": "binomial"}, "y ~ sigmoid(sum(m[n]*x[n], n))"),
    "pi": ({"model": Eq(y, sp.Symbol(r"\pi") * t + sp.pi)}, "y ~ π*t + pi"),
    "quadratic": ({"model": {y: x.T * A**2 * x + sp.Trace(A) * sp.Identity(1)}, "inputs": x},
                  "y ~ sum(x[n]*A[n, i]*A[i, j]*x[j], n, i, j) + sum(A[n, n], n)"),
    "elements": ({"model": Eq(y, (m.T * x)[0] * (v.T * v)[0] + (x.T * V * v)[0, 0]), "inputs": x},
                 "y ~ sum(m[n]*x[n], n)*sum(v[b]^2, b) + sum(x[n]*V[n, b]*v[b], n, b)"),
    "softmax": ({"model": Eq(Y, z / (sp.OneMatrix(1, C) * z)[0]), "inputs": x,
                 "cost": "multinomial"},
                "z[c] = sum(W[n, c]*x[n], n); y[c] ~ exp(z[c])/sum(exp(z[k]), k)"),
    "entrywise": ({"model": {y: sp.DotProduct(m, sp.HadamardPower(x, 2)) / N}, "inputs": x},
                  "y ~ sum(m[n]*x[n]^2, n)/sum(1, n)"),
    "diagonal": ({"model": {F[j]: (A + a * sp.Identity(N)) * sp.DiagMatrix(m) * x}, "inputs": x},
                 "F[j] ~ sum(A[j, n]*m[n]*x[n], n) + a*m[j]*x[j]"),
    "cost": ({"model": Eq(Y, W.T * x + w), "inputs": x, "cost": r.T * r,
              "penalty": sp.Trace(W.T * W) / 10},
             {"model": LINEAR, "cost": "least_squares", "penalty": "sum(W[n, c]^2, n, c)/10"}),
    "vector_noise": ({"model": Eq(Y.applyfunc(sp.log), W.T * x), "inputs": x, "noise": w},
                     {"model": "log(y[c]) ~ sum(W[n, c]*x[n], n)", "noise": "w[c]"}),
    "explicit": ({"model": Eq(Matrix([y, f]), Matrix([[a, b], [k, 1]]) * Matrix([t, u])),
                  "inputs": Matrix([t, u])}, "y ~ a*t + b*u; f ~ k*t + u"),
    "basis": ({"model": Eq(y2, Q * Matrix([1, t, sp.sin(k * t)]))},
              "f[b] = [1, t, sin(k*t)]; y[c] ~ sum(Q[c, b]*f[b], b)"),
    "mixed": ({"model": Eq(y2, Matrix([[a, b, 0], [1, a * b, k]]) * x3), "inputs": x3},
              "y[c] ~ [a*x[0] + b*x[1], x[0] + a*b*x[1] + k*x[2]]"),
    "listed_outputs": ({"model": Eq(Matrix([y, f]), Q * x3), "inputs": x3},
                       "y ~ sum(Q[0, n]*x[n], n); f ~ sum(Q[1, n]*x[n], n)"),
    "inverse": ({"model": Eq(y2, R.inv() * x2), "inputs": x2},
                "d = R[0, 0]*R[1, 1] - R[0, 1]*R[1, 0]\n"
                "y[c] ~ [(R[1, 1]*x[0] - R[0, 1]*x[1])/d, (R[0, 0]*x[1] - R[1, 0]*x[0])/d]"),
    "letter_in_use": ({"model": Eq(Y, sp.Symbol("c") * W.T * x), "inputs": x},
                      "y[i] ~ c*sum(W[n, i]*x[n], n)"),
}  # fmt: skip


def evaluated(problem, sample):
    options = {"levels": sample.levels} if sample.levels else {}
    module = problem.load(include="descent")
    return module.cost_and_gradient(sample.params, *sample.data, **options)


@pytest.mark.parametrize("case", SAME)
def test_means_what_its_text_means(case):
    arguments, text = SAME[case]
    arguments = {"inputs": [t]} | arguments
    text = {"features": None} | (text if isinstance(text, dict) else {"model": text})
    problem = Problem(**arguments)
    sample = next(samples(problem.declaration, seed=2, count=1))
    (cost, gradient), expected = (
        evaluated(p, sample) for p in (problem, Problem(**arguments | text))
    )
    assert np.isfinite(cost)
    assert cost == pytest.approx(expected[0], rel=1e-12)
    assert gradient.keys() == expected[1].keys()
    for name, slope in gradient.items():
        assert_allclose(slope, expected[1][name], 1e-10, 1e-12)
    # A saved fit holds the equations as text.
    lines = [line for line in problem.declaration.lines if ":" not in line]
    again = Problem(lines, inputs=arguments["inputs"])
    assert [*again.declaration.lines[:-1]] == lines


def test_the_books_model_is_fitted_and_printed_as_written():
    rng = np.random.default_rng(0)
    inputs, true = rng.normal(size=(20, 3)), rng.normal(size=(3, 2))
    problem = pickle.loads(pickle.dumps(Problem(Eq(Y, W.T * x + w), inputs=x)))
    fit = problem.load().fit(inputs, inputs @ true + [1, 2])
    assert_allclose(fit.params["W"], true)
    assert_allclose(fit.params["w"], [1, 2])
    assert "∂g/∂W = (2/P) Xᵀ R" in problem.derivation().text()


def test_options_take_sympys_keys_and_columns():
    alpha = sp.Symbol(r"\alpha")
    declaration = Problem(
        Eq(Y, alpha * U.T * (V.T * x + v) + Vm[g] * w),
        inputs=[x, g],
        sizes={B: 4},
        constants={w: Matrix([1, 2])},
        start={alpha: 2, v: np.ones((4, 1))},
        bounds={v: (np.zeros((4, 1)), None)},
        fixed={v[1, 0]: 3, U[0, 1]: 0, Vm[label("a")]: 1},
    ).declaration
    assert declaration.sizes == {"b": 4}
    assert declaration.constant_values == {"w": [1, 2]}
    assert declaration.start == {"alpha": 2, "v": [1] * 4}
    assert declaration.bounds == {"v": ([0] * 4, np.inf)}
    assert declaration.fixed == {"v[1]": 3, "U[0, 1]": 0, "Vm[a]": 1}


def test_the_derivative_of_a_polynomial_holds_at_zero():
    problem = Problem(Eq(y, Derivative(sp.Sum(c[n] * t**n, n), t, 2)), inputs=t)
    assert_allclose(problem.load(include="predict").model({"c": [1, 2, 3, 4]}, [0, 1]), [6, 30])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Eq(y, m.T * x), {"inputs": x}, "already decided"),
        ({Y: sp.sin(W.T * x)}, {"inputs": x}, "applyfunc"),
        ({Y: V.T * x}, {"inputs": x}, "has shape (C, 1), but"),
        ({F[j]: A * x * x.T}, {"inputs": x}, "F[j] cannot be a matrix"),
        ({y: x.T * A.inv() * x}, {"inputs": x}, "at most 3 rows"),
        ({Y: sp.BlockMatrix([[W.T, w]]) * sp.BlockMatrix([[x], [sp.Identity(1)]])}, {}, "Block"),
        (Eq(Derivative(y, t), -k * t), {}, "is 0, since y has no t"),
        (Eq(y, Derivative(f * t, t)), {"features": "f = a*t"}, "take 'f' for a constant"),
        (Eq(y, a * Derivative(sp.Function("q")(t), t)), {}, "no formula for"),
        (Eq(F[n], Derivative(sp.Sum(c[j] * X[j] ** 2, j), X[n])), {}, "summed over"),
        ({Y: Derivative(t * w, t)}, {}, "cannot take the derivative"),
        (Eq(y, sp.Integral(DECAY, t)), {}, "closed form"),
        (Eq(y, sp.Symbol(r"\tau") * t + sp.Symbol("tau")), {}, "both be called tau"),
        (a * t, {}, "a SymPy Eq"),
        (y > a * t, {}, "a SymPy Eq"),
        ("y ~ a*t + choose(1, 2)", {}, "choose takes an index"),
    ],
)
def test_the_error_names_the_cause(model, options, message):
    with pytest.raises(DeclarationError) as error:
        Problem(model, **{"inputs": t} | options)
    assert message in str(error.value)


def test_only_text_can_have_meant_a_product():
    with pytest.raises(DeclarationError, match=r"the function 'qq'\.$"):
        Problem(Eq(y, a * sp.Function("qq")(t)), inputs=t)


@pytest.mark.parametrize(
    ("slope", "expected"),
    [
        (Derivative(a * sp.Heaviside(t - 1) * t**2, t), [0, 15]),
        (Derivative(a * sp.Max(0, t - 1) ** 2, t, 2), [0, 6]),
        (Derivative(a * (sp.floor(t) * t + sp.Abs(t - 1) * sp.sign(t)), t), [-3, 9]),
    ],
)
def test_a_step_has_derivative_zero(slope, expected):
    module = Problem(Eq(y, slope), inputs=t).load(include="predict")
    assert_allclose(module.model({"a": 3}, [0.5, 2.5]), expected)


def test_another_polynomial_is_refused_with_those_that_there_are():
    with pytest.raises(DeclarationError, match="'hermite'. Its polynomials are legendre"):
        Problem(Eq(y, sp.Sum(c[n] * sp.hermite(n, t), n)), inputs=t)


def test_a_cube_root_comes_back_real():
    found = Problem(Eq(y, sp.real_root(t - a, 3)), inputs=t).prediction["y"]
    assert not found.has(sp.im, sp.Piecewise)
    assert found.subs({a: 9, sp.IndexedBase("t")[morgen.axes("p")]: 1}) == -2
