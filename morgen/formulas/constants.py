"""Know a number that was folded on the way, such as 1 / sqrt(2 π), by its sixteen digits."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp

from morgen.formulas.notation import PI, Math, call, numeral, product, raised

_LARGEST = 360  # numerator or denominator, as in the radians of a degree
_ROUNDING = 5e-16  # relative, after a few operations


class Constant(NamedTuple):
    value: float
    factors: tuple[Math, ...]
    in_sympy: Any


def _root(whole: int, pis: int) -> Constant:
    inner = product([numeral(whole)] * (whole > 1) + [PI] * pis)
    value = math.sqrt(whole * math.pi**pis)
    return Constant(value, (raised(inner, numeral(0.5)),), sp.sqrt(whole * sp.pi**pis))


_CONSTANTS = [
    Constant(1.0, (), 1),
    Constant(math.pi, (PI,), sp.pi),
    Constant(math.pi**2, (raised(PI, numeral(2)),), sp.pi**2),
    Constant(math.e, (call("exp", [numeral(1)]),), sp.E),
    *(Constant(math.log(n), (call("log", [numeral(n)]),), sp.log(n)) for n in (2, 10)),
    *(_root(n, pis=0) for n in (2, 3, 5, 6, 7, 10)),
    *(_root(n, pis=1) for n in (1, 2)),
]


class Exact(NamedTuple):
    """ratio * constant^exponent"""

    ratio: Fraction
    constant: Constant
    exponent: int

    def factors(self) -> tuple[list[Math], list[Math]]:
        """Those above the line, and those below."""
        top, bottom = ([numeral(n)] if n != 1 else [] for n in self.ratio.as_integer_ratio())
        (top if self.exponent == 1 else bottom).extend(self.constant.factors)
        return top, bottom

    def in_sympy(self) -> Any:
        return sp.Rational(self.ratio) * sp.Pow(self.constant.in_sympy, self.exponent)


@lru_cache(maxsize=1024)
def exact(value: float) -> Exact | None:
    """The simplest form of a positive number, unless it is short as a decimal or has none."""
    if float(f"{value:.12g}") == value or not 1e-4 < value < 1e4:
        return None
    forms = []
    for constant, exponent in ((each, k) for each in _CONSTANTS for k in (1, -1)):
        scale = constant.value**exponent
        ratio = Fraction(value / scale).limit_denominator(_LARGEST)
        if ratio.numerator <= _LARGEST and math.isclose(ratio * scale, value, rel_tol=_ROUNDING):
            forms.append(Exact(ratio, constant, exponent))
    return min(forms, key=lambda form: sum(form.ratio.as_integer_ratio()), default=None)
