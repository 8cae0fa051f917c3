"""Where a model is defined: the signs of SymPy's symbols, and the message about a bad start."""

import numpy as np
import pytest
import sympy as sp

import morgen
from morgen import DeclarationError, Problem

X = np.array([3.0, 2, 0, -1, -6, 5])
t, y = sp.symbols("t y")


@pytest.mark.parametrize(
    ("assumption", "sign"),
    [("positive", 1), ("nonnegative", 1), ("negative", -1), ("nonpositive", -1)],
)
def test_a_sign_becomes_a_bound(assumption, sign):
    k, w = sp.Symbol("k", **{assumption: True}), sp.IndexedBase("w", **{assumption: True})
    module = Problem({y: k * t + w[0] + w[1] * t**2}, inputs=[t]).load()
    assert min(sign * module.pack(module.fit(X, -sign * (X + 1 + X**2)).params)) == 0
    assert module.fit(X, sign * (2 * X + 1 + X**2)).params["k"] == pytest.approx(2 * sign)


def test_a_sign_narrows_the_declared_bounds_of_parameters_only():
    k, u = sp.symbols("k u", positive=True)
    problem = Problem({y: k * u}, inputs=[u], bounds={k: (None, 5)})
    assert problem.declaration.bounds == {"k": (0, 5)}
    with pytest.raises(DeclarationError, match="contradicts the sign"):
        Problem({y: k * u}, inputs=[u], bounds={k: (-2, -1)})


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("b*log(x + a)", {}, "In row 3, log(x + a) is -inf."),
        ("b*sqrt(x + 2*a)", {}, "In row 4, sqrt(x + 2*a) is nan."),
        ("a*sqrt(x - 1) + b", {}, "In row 2, sqrt(x - 1) is nan."),
        ("exp(a*x) + b/x", {}, "In row 2, 1/x is inf."),
        ("where(x > 0, log(a*x), b*sqrt(x + 5))", {}, "In row 4, sqrt(x + 5) is nan."),
        ("sin(a*x)/x + b*log(x^2)", {}, "In row 2, log(x^2) is -inf."),
        ("u = x - a; y ~ b*u^b", {}, "In row 2, u^b is nan."),
        ("b*log(x + a)", {"weights": [1, 1, 1, 0, 1, 1]}, "In row 4, log(x + a) is nan."),
    ],
)
def test_the_first_undefined_row_and_its_operation_are_named(model, options, words):
    module = Problem(model if "~" in model else f"y ~ {model}", inputs="x").load()
    with pytest.warns(morgen.ConvergenceWarning, match="not finite at the start"):
        fit = module.fit(X, X, start={"a": 1, "b": 0.5}, restarts=0, **options)
    assert fit.message.endswith(words)


def test_rows_are_counted_across_blocks():
    x = np.ones(300_000)
    x[[250_001, 280_000]] = -2
    with pytest.warns(morgen.ConvergenceWarning, match="In row 250001, log"):
        Problem("y ~ a*log(x)", inputs="x").load().fit(x, x)
