"""Legendre and Chebyshev bases, whose degree is an index."""

import numpy as np
import pytest
import sympy as sp
from numpy.polynomial import Chebyshev, Legendre
from numpy.testing import assert_allclose

import morgen
from morgen import DeclarationError, Problem
from tests.test_formulas import assert_true

FAMILIES = {"legendre": Legendre, "chebyshevt": Chebyshev}
T = np.array([-3, -1.001, -1, -0.4, 0, 1 - 1e-12, 1, 2.5])
W = np.linspace(1, 2, 12)


@pytest.mark.parametrize("name", FAMILIES)
def test_values_and_slopes_hold_at_the_ends_and_beyond(name):
    problem = Problem(f"y ~ sum(w[b]*{name}(b, t + s), b)", inputs="t")
    module, series = problem.load(include="solver"), FAMILIES[name](W)
    assert_allclose(module.model({"w": W, "s": 0}, T), series(T), 1e-13)
    assert_allclose(module.jacobian({"w": W, "s": 0}, T)[:, -1], series.deriv()(T), 1e-13)
    assert "scipy" not in problem.source(include="solver").lower()
    assert_true(problem, problem.derivation().text())


@pytest.mark.parametrize("name", FAMILIES)
def test_sympy_spells_them_and_their_derivatives(name):
    b, w, (t, y) = morgen.axes("b"), sp.IndexedBase("w"), sp.symbols("t y")
    curve = sp.Sum(w[b] * getattr(sp, name)(b, t), b)
    module = Problem(sp.Eq(y, curve + sp.Derivative(curve, t, 2)), inputs=t).load(include="predict")
    series = FAMILIES[name](W)
    assert_allclose(module.model({"w": W}, T), (series + series.deriv(2))(T), 1e-13)


def test_a_high_degree_keeps_its_digits():
    t = np.cos(np.linspace(0, np.pi, 200))
    problem = Problem("y ~ sum(w[b]*chebyshevt(b, t), b)", inputs="t", sizes={"b": 61})
    fit = problem.load(include="solver").fit(t, np.cos(60 * np.arccos(t)))
    assert_allclose(fit.params["w"], np.eye(61)[60], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [("legendre(2.5, t)", "whole number"), ("chebyshevt(a, t)", "derivative by its argument 1")],
)
def test_the_degree_is_a_known_whole_number(call, message):
    with pytest.raises(DeclarationError, match=message):
        Problem(f"y ~ a*{call}", inputs="t").source(include="descent")
