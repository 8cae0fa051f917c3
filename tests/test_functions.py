"""Every record of `morgen.functions`, and every shorthand, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special

from morgen import DeclarationError, Problem
from morgen.functions import ALIASES, FUNCTIONS, SHORTHANDS, Trait
from morgen.graph import algebra
from morgen.graph.evaluate import Evaluation, call
from morgen.passes.partials import partial
from morgen.runtime.kernels import elementwise

POINTS = [-7.3, -0.6, -1e-3, 0.07, 0.45, 0.9, 1.6, 23.1]
WITH_ORDER = {"polygamma", "besselj", "bessely", "besseli", "besselk"}
BY_ORDER_TOO = {"gammainc", "gammaincc", *WITH_ORDER}  # these have no derivative by the first
POLYNOMIALS = {"legendre", "chebyshevt", "gegenbauer"}  # with one by the last argument only
NUMERIC = [
    name
    for name, record in FUNCTIONS.items()
    if Trait.CONDITION not in record.traits and name != "where"
]


def domain(name):
    if name in POLYNOMIALS:
        order = [1.5] * (name == "gegenbauer")
        return [(n, *order, t) for n in (-1.0, 0.0, 1.0, 7.0) for t in (-1.0, 1.0, *POINTS)]
    if name in BY_ORDER_TOO or name in ("beta", "logbeta"):
        orders = [0.0, 2.0] if name in WITH_ORDER else [0.4, 2.0]
        return [(u, v) for u in orders for v in POINTS if v > 0]
    if FUNCTIONS[name].arity == 2:
        return [*itertools.product(POINTS[1:-1:2], [-1.3, 0.2, 2.7])]
    return [(u,) for u in POINTS if u > 0 or name != "Ci"]


@pytest.mark.parametrize("name", NUMERIC)
def test_code_and_partials_match_mpmath(name):
    record = FUNCTIONS[name]
    code = record.code.format(u="args[0]", v="args[1]", w="args[2]")
    symbols = [algebra.symbol(letter, "parameter") for letter in "uvw"[: record.arity]]
    slots = [] if name == "peak" else range(name in BY_ORDER_TOO, record.arity)
    slots = slots[-1:] if name in POLYNOMIALS else slots
    compared = 0
    for args in domain(name):
        with np.errstate(all="ignore"), mpmath.workdps(40):
            exact = [*map(mpmath.mpf, args)]
            value = eval(code, vars(elementwise) | {"special": special, "args": np.array(args)})
            assert_allclose(value, float(call(name, *exact)), rtol=1e-12, err_msg=str(args))
            for slot in slots if np.isfinite(value) else ():
                slope = partial(algebra.apply(name, *symbols), slot)
                derived = Evaluation([slope], dict(zip(symbols, args, strict=True)), {})
                moved = [u + 1e-18 * (at == slot) for at, u in enumerate(exact)]
                difference = (call(name, *moved) - call(name, *exact)) / 1e-18
                assert_allclose(float(derived.array(slope)), float(difference), 1e-12, 1e-18)
            compared += np.isfinite(value)
    assert compared >= 2


@pytest.mark.parametrize("name", ["erf", "erfc", "erfcx", "sinc_slope", "exprel_slope", "logcosh"])
def test_series_and_fits_are_accurate_everywhere(name):
    sizes = np.concatenate([np.geomspace(1e-12, 25, 60), np.linspace(0.05, 3, 60)])
    points = np.concatenate([sizes, -sizes])
    with mpmath.workdps(60):
        expected = [float(call(name, mpmath.mpf(u))) for u in points]
    assert_allclose(getattr(elementwise, name)(points), expected, rtol=2e-13)


@pytest.mark.parametrize(("name", "arity"), [key for key in SHORTHANDS if hasattr(sp, key[0])])
def test_shorthands_mean_what_they_do_in_sympy(name, arity):
    point = 1.7 if name in ("asec", "acsc", "acoth") else 0.6
    front = [3 if name == "chebyshevu" else 2.5] * (arity - 1)
    problem = Problem(f"y ~ {name}({''.join(f'{u}, ' for u in front)}a*x)", inputs="x")
    value = problem.load(include="predict").model({"a": 1}, [point])
    assert_allclose(value, float(getattr(sp, name)(*front, point)), rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("hypot(x, 2)", np.hypot([0.25, 0.5, 0.75], 2)),
        ("clip(x, 0.3, 0.6)", [0.3, 0.5, 0.6]),
        ("logit(x)", [-np.log(3), 0, np.log(3)]),
        ("(x < 0.5) + 2*(x <= 0.5) + 4*(x > 0.5) + 8*(x >= 0.5)", [3, 10, 12]),
        ("(x == 0.5) + 2*(x != 0.5) + 4*not(x < 0.5)", [2, 5, 6]),
        ("(0.3 < x < 0.6) + 2*(x < 0.3 | x > 0.6)", [2, 1, 2]),
        ("-x^2 + 2^-1 + 2^3^2", [512.4375, 512.25, 511.9375]),
    ],
)
def test_operators_and_other_shorthands(formula, expected):
    module = Problem(f"y ~ a*({formula})", inputs="x").load(include="predict")
    assert_allclose(module.model({"a": 1}, [0.25, 0.5, 0.75]), expected, atol=1e-15)


def test_aliases_name_real_functions():
    assert set(ALIASES.values()) <= {*FUNCTIONS, "sum"}


def test_the_header_names_scipy_only_where_it_is_needed():
    assert "NumPy and SciPy" in Problem("y ~ gamma(a*x)", inputs="x").source(include="descent")
    assert "import special" not in Problem("y ~ erf(a*x)", inputs="x").source()


def test_a_function_without_a_derivative_is_named():
    with pytest.raises(DeclarationError, match="besselj has no closed-form derivative"):
        Problem("y ~ besselj(a, x)", inputs="x").source()
