"""Functions of one number, for compiled loops.

A call into the C library keeps a loop from being vectorised. These are plain arithmetic, with
choices that compile to selections, and they are good to a few units in the last place.
"""

import math
from typing import Any

import numpy as np

from morgen.runtime.kernels.elementwise import horner

ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which lands in the lowest bits
# Constants in pieces so short that their products with a count of periods are exact.
LN2_PIECES = (0.6931471803691238, 1.9082149292705877e-10)
HALF_PI_PIECES = (
    1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32,
)  # fmt: skip
LARGEST_PHASE = 1e6  # beyond it those products are no longer exact

EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
LOG_SERIES = tuple(2 / n for n in range(21, 1, -2))
SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))


def bits_of(u: float) -> Any:
    return np.float64(u).view(np.int64)


def two_to(whole: Any) -> Any:
    """Only the lowest bits of `whole` count."""
    return np.int64((whole + 1023) << 52).view(np.float64)


def split_exp(u: float) -> tuple[Any, float]:
    """k, in the lowest bits of an integer, and q such that exp(u) = 2^k (1 + q)."""
    shifted = u * (1 / math.log(2)) + ROUNDER
    k = shifted - ROUNDER
    r = u - k * LN2_PIECES[0] - k * LN2_PIECES[1]
    return bits_of(shifted), r + r * r * horner(EXP_SERIES, r)


def scalar_exp(u: float) -> Any:
    k, q = split_exp(0.0 if u < -750 else u)  # some processors are slow to underflow
    half = two_to(k >> 1)  # 2^k alone may lie outside the range of floats
    value = (half + q * half) * two_to(k - (k >> 1))
    return 0.0 if u < -750 else np.inf if u > 750 else value


def grown_by(u: float) -> Any:
    """exp(u) - 1, for moderate u."""
    k, q = split_exp(u)
    return two_to(k) * q + (two_to(k) - 1)


def scalar_expm1(u: float) -> Any:
    return scalar_exp(u) - 1 if abs(u) > 40 else math.copysign(grown_by(u), u)


def scalar_tanh(u: float) -> Any:
    grown = grown_by(40.0 if abs(u) > 20 else 2 * abs(u))
    return math.copysign(grown / (grown + 2), u)


def split_log(u: float) -> tuple[Any, Any]:
    """k and f such that u = 2^k (1 + f), for a positive, finite u."""
    tiny = u < 1e-300
    bits = bits_of(u * 2.0**100 if tiny else u)
    exponent = (bits - bits_of(math.sqrt(0.5))) >> 52
    f = np.int64(bits - (exponent << 52)).view(np.float64) - 1
    return np.float64(np.int32(exponent)) - (100.0 if tiny else 0.0), f


def scalar_log(u: float) -> Any:
    k, f = split_log(u)
    s = f / (2 + f)
    near = f - s * (f - s * s * horner(LOG_SERIES, s * s))
    value = k * LN2_PIECES[0] + (near + k * LN2_PIECES[1])
    edge = -np.inf if u == 0 else np.inf if u > 0 else np.nan
    return value if (u > 0) & (u < np.inf) else edge


def scalar_log1p(u: float) -> Any:
    w = 1 + u
    lost = (u - (w - 1)) / w if (w > 0) & (w < np.inf) else 0.0
    return math.copysign(scalar_log(w) + lost, u)


def fused(a: float, b: float, c: float) -> float:
    """Under Numba, with one rounding."""
    return a * b + c


def exact_log(u: float) -> tuple[Any, Any]:
    """The logarithm of a positive, finite u, and what its rounding lost."""
    k, f = split_log(u)
    below = 2 + f
    s = f / below
    lost = (fused(-s, below, f) - s * (f - (below - 2))) * (1 - s) * (1 + s * s)  # by 2 s
    tail = lost + s * s * s * horner(LOG_SERIES, s * s) + k * LN2_PIECES[1]
    high = k * LN2_PIECES[0] + 2 * s
    low = (k * LN2_PIECES[0] - high) + 2 * s + tail
    return high + low, low - ((high + low) - high)


def scalar_power(u: float, v: float) -> Any:
    size, v = abs(float(u)), float(v)
    high, low = exact_log(size)
    high = high if (size > 0) & (size < np.inf) else -np.inf if size == 0 else size
    exponent = 0.0 if (v == 0) | (size == 1) else fused(v, high, 0.0)
    lost = fused(v, high, -exponent) + v * low
    value = scalar_exp(exponent) * (1 + (lost if abs(lost) < 1e-12 else 0.0))
    whole = np.rint(v) == v
    value = math.copysign(value, u) if whole & (np.rint(0.5 * v) != 0.5 * v) else value
    return value if whole | (u >= 0) | (size == np.inf) else np.nan


def scalar_logaddexp(u: float, v: float) -> Any:
    return np.maximum(u, v) + scalar_log1p(scalar_exp(0.0 if u == v else -abs(u - v)))


def shifted_sine(u: float, quarters: int) -> Any:
    """sin(u + quarters * pi / 2), for |u| up to `LARGEST_PHASE`."""
    k = np.rint(u * (2 / math.pi))
    a, b, c, d = HALF_PI_PIECES
    r = u if k == 0 else u - k * a - k * b - k * c - k * d
    quadrant = bits_of(k + ROUNDER) + quarters
    sine = math.copysign(r + r * (r * r) * horner(SIN_SERIES, r * r), r)
    cosine = horner(COS_SERIES, r * r)
    value = cosine if quadrant & 1 else sine
    return -value if quadrant & 2 else value


def scalar_where(condition: Any, u: float, v: float) -> float:
    return float(u) if condition else float(v)


def scalar_heaviside(u: float, at_zero: float) -> float:
    return at_zero if u == 0 else 1.0 if u > 0 else 0.0 if u < 0 else u


def scalar_chain(a: float, b: float) -> float:
    return 0.0 if (a == 0) | (b == 0) else a * b
