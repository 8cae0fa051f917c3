"""The elementary functions of compiled loops: accurate everywhere, and vectorised."""

import functools
import re

import mpmath
import numba
import numpy as np
import pytest

from morgen.runtime.compiled import compiler, scalars, tiles
from morgen.runtime.kernels import elementwise, reductions

VECTORISED = r"mulpd|fmul\S*\s+v\d+\.2d|fmul\.2d"
FLOATS = np.finfo(float)


def over_points(out, u, count):
    for p in range(count):
        out[p] = FUNCTION(u[p])  # noqa: F821 (supplied below)


@functools.cache
def loop(name):
    function = tiles.sine_row
    if name not in ("sin", "cos"):
        scope = {"FUNCTION": getattr(scalars, f"scalar_{name}", None) or getattr(elementwise, name)}
        function = type(over_points)(over_points.__code__, scope)
    return numba.njit(compiler.for_numba(function, compiler.scalar_numpy()), error_model="numpy")


def evaluate(name, u):
    out = np.empty_like(u)
    loop(name)(out, u, *([int(name == "cos")] if name in ("sin", "cos") else []), len(u))
    return out


def hard_arguments():
    rng = np.random.default_rng(0)
    turns = np.concatenate([np.arange(1, 100), rng.integers(1, 700_000, 300), [29, 204551, 409102]])
    sizes = [
        2.0 ** rng.uniform(-1074, 1024, 400),
        10.0 ** rng.uniform(-3, 7, 600),
        rng.uniform(0, 4, 600),
        rng.uniform(700, 752, 200),
        1 + rng.choice([-1, 1], 100) * 10.0 ** rng.uniform(-16, -1, 100),
        [float(int(k) * mpmath.pi / 2) for k in turns],
        [FLOATS.max, FLOATS.tiny, 5e-324, 709.782712893384, 745.1332191019411, 1e6, 1e22],
    ]
    return np.concatenate([sign * np.asarray(each) for each in sizes for sign in (1, -1)])


NAMES = ["exp", "tanh", "log", "log1p", "expm1", "sin", "cos"]


@pytest.mark.parametrize("name", NAMES)
def test_is_within_three_units_in_the_last_place(name):
    with mpmath.workprec(120), np.errstate(all="ignore"):
        u = hard_arguments()
        found, rough = evaluate(name, u), getattr(np, name)(u)
        finite = np.isfinite(rough) & (rough != 0)
        np.testing.assert_array_equal(found[~finite], rough[~finite])
        errors = [
            abs(getattr(mpmath, name)(mpmath.mpf(x)) - mpmath.mpf(value)) / np.spacing(abs(value))
            for x, value in zip(u[finite], found[finite], strict=True)
        ]
    assert all(error < 3 for error in errors), max(errors)


@pytest.mark.parametrize("name", NAMES)
def test_special_values_are_those_of_numpy(name):
    u = np.tile([0.0, -0.0, np.inf, -np.inf, np.nan], 20)
    with np.errstate(all="ignore"):
        found, expected = evaluate(name, u), getattr(np, name)(u)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def powers(out, u, v):
    for p in range(len(out)):
        out[p] = np.power(u[p], v[p])


@functools.cache
def power_loop():
    return numba.njit(compiler.for_numba(powers, compiler.scalar_numpy()), error_model="numpy")


def power(u, v):
    out = np.empty(len(u))
    power_loop()(out, u, v)
    return out


def test_powers_are_within_a_few_units_in_the_last_place():
    rng, u = np.random.default_rng(1), hard_arguments()
    u = np.tile(u[(u > 0) & (u != 1)], 2)
    # Half are everyday exponents, and half put the result anywhere in the range of floats.
    v = rng.uniform(-700, 700, len(u)) / np.log(u)
    v[::2] = rng.uniform(-1, 1, len(v[::2])) * np.minimum(abs(v[::2]), 10)
    with mpmath.workprec(120):
        errors = np.array([
            abs(mpmath.power(x, y) - value) / np.spacing(value)
            for x, y, value in zip(u, v, power(u, v), strict=True)
        ], float)  # fmt: skip
    assert errors[abs(v) < 100].max() < 3
    assert errors.max() < 12
    assert re.search(VECTORISED, *power_loop().inspect_asm().values())


def test_special_powers_are_those_of_the_c_library():
    sizes = [0, 5e-324, 0.5, 1, 2, 3, 2.5, 2.0**53 - 1, 1e300, np.inf, np.nan]
    u, v = (each.ravel() for each in np.meshgrid(*[np.r_[sizes, np.negative(sizes) * 1.0]] * 2))
    with np.errstate(all="ignore"):
        found, expected = power(u, v), np.power(u, v)
    np.testing.assert_allclose(found, expected, 1e-15, 1e-323)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_the_sine_and_cosine_of_one_tangent():
    u = np.concatenate([hard_arguments(), [0.0, np.inf, np.nan]])
    with np.errstate(all="ignore"):
        (sine, cosine), expected = reductions.sin_and_cos(u), (np.sin(u), np.cos(u))
    np.testing.assert_allclose(sine, expected[0], 8e-16, 1e-323)
    np.testing.assert_allclose(cosine, expected[1], 0, 5e-16)
    np.testing.assert_allclose(cosine, expected[1], 5e-14)


@pytest.mark.parametrize("name", [*NAMES, "erf", "softplus"])
def test_is_vectorised(name):
    evaluate(name, np.ones(1))
    (assembly,) = loop(name).inspect_asm().values()
    assert re.search(VECTORISED, assembly)
