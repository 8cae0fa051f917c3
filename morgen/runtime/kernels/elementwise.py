"""Elementwise functions that NumPy lacks, each free of overflow and cancellation."""

import math
from typing import Any

import numpy as np


def chain(a: Any, b: Any) -> Any:
    """a * b, where zero wins over infinity and NaN: what has no effect has no derivative."""
    product = a * b
    if math.isnan(np.add.reduce(product, axis=None)):
        return np.where((a == 0) | (b == 0), 0.0, product)
    return product


def whole_power(u: Any, exponent: int) -> Any:
    """A power from 3 to 5. `**` is ten times slower, and not exact on whole numbers everywhere."""
    square = u * u
    return square * u if exponent == 3 else square * (square if exponent == 4 else square * u)


def sigmoid(u: Any) -> Any:
    return 1 / (1 + np.exp(-u))


def softplus(u: Any) -> Any:
    return np.maximum(u, 0.0) + np.log1p(np.exp(-np.abs(u)))


def logcosh(u: Any) -> Any:
    size = np.abs(u)
    near = np.log1p(2 * np.sinh(size / 2) ** 2)
    return np.where(size < 20, near, size - math.log(2))


def xlogy(u: Any, v: Any) -> Any:
    return np.where((u == 0) & (v == 0), 0.0, u * np.log(v))


def horner(coefficients: tuple[float, ...], u: Any) -> Any:
    """A polynomial, highest power first."""
    value = coefficients[0] * u + coefficients[1]
    for coefficient in coefficients[2:]:
        value *= u
        value += coefficient
    return value


def sinc(u: Any) -> Any:
    return np.where(u == 0, 1.0, np.sin(u) / u)


SINC_SLOPE_SERIES = tuple((-1) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(9, 0, -1))


def sinc_slope(u: Any) -> Any:
    near = u * horner(SINC_SLOPE_SERIES, u * u)
    return np.where(np.abs(u) < 1, near, (np.cos(u) - np.sin(u) / u) / u)


def exprel(u: Any) -> Any:
    return np.where(u == 0, 1.0, np.expm1(u) / u)


EXPREL_SLOPE_SERIES = tuple(n / math.factorial(n + 1) for n in range(19, 0, -1))


def exprel_slope(u: Any) -> Any:
    far = ((u - 1) * np.exp(u) + 1) / (u * u)
    return np.where(np.abs(u) < 1, horner(EXPREL_SLOPE_SERIES, u), far)


# The Chebyshev fit of (1 + 2u) exp(u^2) erfc(u) in (u - 4) / (u + 4), good to 5e-17 for u >= 0.
ERFCX_FIT = (
    9.655408225482863e-10, 1.5712153638319064e-09, -1.2544825403855518e-08,
    -1.6357383982124768e-08, 1.0683442926744586e-07, 7.111912428010423e-08,
    -8.218020654813044e-07, 2.980596055322769e-07, 5.707239573693257e-06,
    -1.1225140354449658e-05, -2.439811794207995e-05, 0.0001506231178516207,
    -0.00019925700412184815, -0.0007577737141838885, 0.005031970032548695,
    -0.01619773397992426, 0.0371675155318432, -0.06633036582050367,
    0.09373283499865172, -0.10103906603585294, 0.0680970542546862,
    0.015379652102610162, -0.1396211168405625, 1.2329951186255526,
)  # fmt: skip


def scaled_tail(u: Any) -> Any:
    """exp(u^2) erfc(|u|)"""
    size = np.abs(u)
    return horner(ERFCX_FIT, 1 - 8 / (size + 4)) / (1 + 2 * size)


def exp_erfc(u: Any, v: Any) -> Any:
    tail = np.exp(u - v * v) * scaled_tail(v)
    return np.where(v < 0, 2 * np.exp(u) - tail, tail)


def erfcx(u: Any) -> Any:
    tail = scaled_tail(u)
    return np.where(u < 0, 2 * np.exp(u * u) - tail, tail)


def erfc(u: Any) -> Any:
    return exp_erfc(0.0, u)


ERF_SERIES = tuple(
    2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(12, -1, -1)
)


def erf(u: Any) -> Any:
    far = np.sign(u) * (1 - np.exp(-u * u) * scaled_tail(u))
    return np.where(np.abs(u) < 0.5, u * horner(ERF_SERIES, u * u), far)


HIGHEST_DEGREE = 10_000  # of a polynomial, since each degree takes a step


def three_term(n: Any, a: Any, t: Any, is_chebyshev: bool) -> Any:
    """Degree n of a recurrence (DLMF 18.9.1), which unlike powers of t keeps its digits."""
    is_degree = (n == np.floor(n)) & (n <= HIGHEST_DEGREE)
    previous, current = 0.0, 1.0 + 0.0 * t
    value = np.where(is_degree, np.where(n == 0, current, 0.0), np.nan)
    for k in range(int(np.max(np.where(is_degree & (n > 0), n, 0.0)))):
        if is_chebyshev:
            following = (2.0 if k else 1.0) * t * current - previous
        else:
            following = (2 * (k + a) * t * current - (k + 2 * a - 1) * previous) / (k + 1)
        previous, current = current, following
        value = np.where(n == k + 1, current, value)
    return value


def gegenbauer(n: Any, a: Any, t: Any) -> Any:
    return three_term(n, a, t, False)


def chebyshevt(n: Any, t: Any) -> Any:
    return three_term(n, 0.0, t, True)


def real_only(z: Any) -> Any:
    return np.where(z.imag == 0, z.real, np.nan)
