"""Laurent series in h, from SymPy's derivatives. Only a miss in the cache imports this.

`sympy.series` can take minutes on a short formula. Here each operation has its recurrence
(Knuth, The Art of Computer Programming, section 4.7), and a term is computed when it is asked for.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import sympy as sp

from morgen.frontend.from_sympy import read_sympy
from morgen.frontend.operations import call_fault
from morgen.frontend.syntax import spell
from morgen.functions import FUNCTIONS
from morgen.symbolic import where

H = sp.Symbol("h", real=True)

_ROUNDING = 2.0**-53
_DIGITS = 60  # of numbers that are not kept exact; the recurrences may cancel many
_RESIDUE = 1e-40  # what the rounding of those may leave of a 0
_MOST_CANCELLED = 8  # orders; beyond them a sum is taken to be 0 throughout
_MOST_ORDERS = 18  # enough for a radius of 0.1 where the series converges only up to 1
_ENOUGH_MONOMIALS = 60  # in all terms, since the kernel computes each for every row
_MOST_MONOMIALS = 200  # even to reach the least number of orders
_LEAST_ORDERS = 5  # with fewer, the written form would be used where it has lost most digits
_LARGEST_DERIVATIVE = 400  # operations, which keeps generation within seconds
_TOLERATED_LOSS = 16  # the factor by which cancellation may magnify rounding in the written form
_SCALED_ORDERS = 4  # of an argument, among whose terms its scales are sought
# Around any real point their series converge up to a distance of 1 or more.
_STEADY = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tanh, sp.atan, sp.erf)


class NoSeries(Exception):
    """The expression has none, or none that can be trusted and afforded."""


class Series(NamedTuple):
    order: int  # no lower power of h has a coefficient
    at: Callable[[int], Any]  # the coefficient of a power


def _series(order: int, coefficient: Callable[[int], Any]) -> Series:
    return Series(order, cache(lambda n: _collected(coefficient(n)) if n >= order else sp.S.Zero))


def _collected(value: Any) -> Any:
    """As a sum in which each monomial has one number."""
    factors: dict[Any, Any] = {}
    for term in sp.Add.make_args(sp.expand(value)):
        factor, rest = term.as_independent(*term.free_symbols, as_Add=False)
        factors[rest] = factors.get(rest, 0) + factor
    return sp.Add(*(_compact(factor) * rest for rest, factor in factors.items()))


def _compact(number: Any) -> Any:
    """Exact powers of a number such as 1 + e would swell."""
    return number.evalf(_DIGITS) if number.has(sp.Add) else number


def _product(a: Series, b: Series) -> Series:
    def at(n: int) -> Any:
        return sp.Add(*(a.at(k) * b.at(n - k) for k in range(a.order, n - b.order + 1)))

    return _series(a.order + b.order, at)


class _Expander:
    """Coefficients are polynomials in names and their reciprocals. All else gets a name."""

    def __init__(self) -> None:
        self.names: dict[Any, Any] = {}
        self.meanings: dict[Any, Any] = {}
        self.scales: dict[tuple[Any, int], float] = {}  # factor * monomial * h^k must be small

    def named(self, value: Any) -> Any:
        if value.is_number:
            return _compact(value)
        if value.is_Symbol:
            return value
        if value.is_Mul:
            return sp.Mul(*map(self.named, value.args))
        if value.is_Pow and value.exp.is_Integer:
            return self.named(value.base) ** value.exp
        if (value := self.plain(value)).is_number:
            return self.named(value)
        if value.is_Add and value.could_extract_minus_sign():
            return -self.named(-value)
        name = self.names.setdefault(sp.expand(value), sp.Symbol(f"c{len(self.names)}", real=True))
        self.meanings.setdefault(name, value)
        return name

    def plain(self, value: Any) -> Any:
        return value.xreplace(self.meanings)

    def stripped(self, series: Series) -> Series:
        for order in range(series.order, series.order + _MOST_CANCELLED):
            if sp.cancel(self.plain(series.at(order))) != 0:
                if self.seems_zero(series.at(order)):
                    raise NoSeries  # to divide by it would give nonsense
                return _series(order, series.at)
        raise NoSeries

    def seems_zero(self, value: Any) -> bool:
        """By its digits at arbitrary values of the names, where algebra could not tell."""
        terms = [self.plain(term) for term in sp.Add.make_args(value)]
        names = sorted(self.plain(value).free_symbols, key=str)
        point = {name: sp.sqrt(sp.Float(at + 2, _DIGITS)) / 3 for at, name in enumerate(names)}
        sizes = [term.xreplace(point).evalf(_DIGITS) for term in terms]
        if not all(size.is_number and size.is_finite for size in sizes):
            return False
        is_residue = all(abs(term.as_coeff_Mul()[0]) < _RESIDUE for term in terms)
        cancels = abs(sum(sizes)) < _RESIDUE * sum(map(abs, sizes))
        return bool(cancels or (is_residue and value.has(sp.Float)))

    def expand(self, expr: Any) -> Series:
        if expr == H or not expr.has(H):
            order, value = (1, 1) if expr == H else (0, self.named(expr))
            return _series(order, lambda n: value if n == order else 0)
        if expr.is_Add:
            terms = [*map(self.expand, expr.args)]
            lowest = min(term.order for term in terms)
            return self.stripped(_series(lowest, lambda n: sum(term.at(n) for term in terms)))
        if expr.is_Mul:
            return reduce(_product, map(self.expand, expr.args))
        if expr.is_Pow:
            return self.power(*expr.args)
        if expr.func is sp.log:
            return self.log(self.expand(expr.args[0]))
        if any(arg.has(H) for arg in expr.args[:-1]):
            raise NoSeries
        inner = self.expand(expr.args[-1])
        centre = self.plain(inner.at(0))
        if not (centre.is_number or expr.func in _STEADY):
            raise NoSeries
        return self.composed(expr.func(*expr.args[:-1], H), centre, inner)

    def composed(self, function: Any, centre: Any, inner: Series) -> Series:
        """`function` of h, with h set to `centre` plus the terms of `inner` that vanish."""
        if inner.order < 0:
            raise NoSeries
        step = self.stripped(_series(1, inner.at))
        self.note_scales(step)

        @cache
        def derivative(k: int) -> Any:
            found = derivative(k - 1).diff(H) / k if k else function
            found = sp.expand(found) if sp.denom(sp.together(found)).is_number else sp.factor(found)
            if sp.count_ops(found) > _LARGEST_DERIVATIVE:
                raise NoSeries
            return found

        @cache
        def taylor(k: int) -> Any:
            value = derivative(k).subs(H, centre)
            if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I, sp.Derivative, sp.Subs):
                raise NoSeries
            return sp.Add(*map(self.named, sp.Add.make_args(value)))

        @cache
        def raised(k: int) -> Series:
            return _product(step, raised(k - 1)) if k else self.expand(sp.S.One)

        return _series(
            int(taylor(0) == 0),
            lambda n: sum(taylor(k) * raised(k).at(n) for k in range(n // step.order + 1)),
        )

    def note_scales(self, step: Series) -> None:
        """Later terms count only if they bring in new names: the others are products of these."""
        seen: set[Any] = set()
        for k in range(step.order, step.order + _SCALED_ORDERS):
            for term in sp.Add.make_args(step.at(k)):
                factor, monomial = term.as_independent(*term.free_symbols, as_Add=False)
                if term != 0 and (k == step.order or not term.free_symbols <= seen):
                    known = self.scales.get((monomial, k), 0.0)
                    self.scales[monomial, k] = max(known, abs(float(factor)))
            seen |= step.at(k).free_symbols

    def relative(self, series: Series) -> tuple[Any, Series]:
        """The first coefficient, and the series divided by its first term."""
        series = self.stripped(series)
        first = self.named(series.at(series.order))
        return first, _series(0, lambda n: series.at(series.order + n) / first if n else 1)

    def log(self, inner: Series) -> Series:
        if inner.order:
            raise NoSeries
        first, ratio = self.relative(inner)
        rest, constant = self.composed(sp.log(H), 1, ratio), self.named(sp.log(self.plain(first)))
        return self.stripped(_series(0, lambda n: rest.at(n) if n else constant))

    def power(self, base: Any, exponent: Any) -> Series:
        inner = self.expand(base)
        if exponent.is_Integer and 0 < exponent <= _MOST_CANCELLED:
            return reduce(_product, [inner] * int(exponent))
        inner = self.stripped(inner)
        first, ratio = self.relative(inner)
        if exponent.is_Integer and base == H:
            return _series(int(exponent), lambda n: int(n == exponent))
        if exponent.is_Integer and exponent < 0:
            order, rest = inner.order * int(exponent), self.reciprocal(ratio, -int(exponent))
            return _series(order, lambda n: first**exponent * rest.at(n - order))
        outer = self.stripped(self.expand(exponent))
        log = _product(outer, self.log(inner) if base.has(H) else self.expand(sp.log(base)))
        rest = self.composed(sp.exp(H), 0, log)
        # As a power where it can be, which unlike a logarithm allows a negative base.
        value = sp.exp(log.at(0)) if outer.order < 0 else first ** outer.at(0)
        return _series(0, lambda n: self.named(self.plain(value)) * rest.at(n))

    def reciprocal(self, ratio: Series, power: int) -> Series:
        """Of a series that starts with 1, and to some power."""
        self.note_scales(_series(1, ratio.at))

        def at(n: int) -> Any:
            terms = ((k - power * k - n) * ratio.at(k) * found.at(n - k) for k in range(1, n + 1))
            return sp.Add(*terms) / n if n else 1

        found = _series(0, at)
        return found


def derive(steps: list[Any], order: int, lost: int) -> dict[str, Any] | None:
    """The series of the last of `steps`, as formulas; or None unless it starts at h^order.

    It is `front` times a polynomial with `coefficients` in `variable`, and is exact to rounding
    while all `sizes` are below `radius`. The written form loses `lost` orders to cancellation.
    """
    expander = _Expander()
    try:
        series = expander.stripped(expander.expand(_expression(steps)))
        return _truncated(series, expander, lost) if series.order == order else None
    except NoSeries:
        return None


def _expression(steps: list[Any]) -> Any:
    """Each step is a number, a name, or an operation on earlier steps."""
    values: list[Any] = []
    for step in steps:
        if isinstance(step, float):
            simple = Fraction(step).limit_denominator(10_000)
            values.append(sp.Rational(simple if float(simple) == step else Fraction(step)))
        elif isinstance(step, str):
            values.append(sp.Symbol(step, real=True))
        else:
            values.append(_operation(step[0], [values[at] for at in step[1:]]))
    return values[-1]


def _operation(name: str, args: list[Any]) -> Any:
    if name in ("add", "multiply"):
        return sp.Add(*args) if name == "add" else sp.Mul(*args)
    if name == "power" and args[1].is_number and abs(args[1]) > _MOST_ORDERS:
        raise NoSeries  # SymPy would work out a power of a number exactly
    value = FUNCTIONS[name].symbolic(*args)
    if not (value.has(H) or value.is_number):
        return value
    if isinstance(value, sp.sinc):
        return sp.sin(args[0]) / args[0]
    if isinstance(value, where):  # its first branch only fills in a limit
        return value.args[2]
    return value.expanded() if hasattr(value, "expanded") else value


def _truncated(series: Series, expander: _Expander, lost: int) -> dict[str, Any]:
    terms: dict[int, Any] = {}
    for n in range(_MOST_ORDERS + 1):
        monomials = sum(len(sp.Add.make_args(term)) for term in terms.values())
        if monomials > (_ENOUGH_MONOMIALS if n > _LEAST_ORDERS else _MOST_MONOMIALS):
            break
        try:
            if (term := series.at(series.order + n)) != 0:
                terms[n] = term
        except NoSeries:  # the terms so far may do
            break
    if not terms.keys() - {0} or max(terms) < _LEAST_ORDERS:
        raise NoSeries
    stride = math.gcd(*terms)
    front, unit = _common_factors({n // stride: term for n, term in terms.items()})
    every = range(max(terms) // stride + 1)
    coefficients = [sp.expand(terms.get(k * stride, 0) / front / unit**k) for k in every]
    variable = unit * H**stride
    if is_univariate := all(each.is_number for each in coefficients):
        count, radius = _enough([abs(float(c)) for c in coefficients], stride / lost)
        coefficients, sizes = coefficients[:count], [variable]
    else:
        radius = _ROUNDING ** (1 / (max(terms) + 1))
        scales = expander.scales.items()
        sizes = [factor / radius ** (k - 1) * each * H**k for (each, k), factor in scales]
    return {
        "front": _text(expander.plain(front) * H**series.order),
        "variable": _text(expander.plain(variable)),
        "coefficients": [_text(expander.plain(each)) for each in coefficients],
        "sizes": [_text(expander.plain(each)) for each in sizes],
        "radius": radius,
        "is_univariate": is_univariate,
    }


def _common_factors(terms: dict[int, Any]) -> tuple[Any, Any]:
    """The largest monomials such that front * unit^k divides each term k."""
    front = unit = sp.S.One
    monomials = [(k, each) for k, term in terms.items() for each in sp.Add.make_args(term)]
    for name in set().union(*(term.free_symbols for term in terms.values())):
        powers = [(k, int(each.as_powers_dict()[name])) for k, each in monomials]
        sign = -1 if powers[-1][1] < powers[0][1] and powers[-1][1] < 0 else 1
        least = min(sign * power for _, power in powers)
        front *= name ** (sign * least)
        unit *= name ** (sign * min((sign * power - least) // k for k, power in powers if k))
    return front, unit


def _enough(sizes: list[float], exponent: float) -> tuple[int, float]:
    """How many terms to keep, and up to what radius the rest is below rounding.

    That must reach to where the written form loses little. A derivative starts a term later.
    """
    first, *later = [(k, size) for k, size in enumerate(sizes) if size]
    if len(later) < 3:
        raise NoSeries
    natural = min((first[1] / size) ** (1 / k) for k, size in later)  # a term rivals the first

    def radii() -> Iterator[tuple[int, float]]:
        start, leading = later[0]
        for pair in itertools.pairwise(later[1:]):  # two, since one may be small by chance
            reach = min((_ROUNDING * leading / size) ** (1 / (k - start)) for k, size in pair)
            yield pair[0][0], reach

    found = list(radii())
    wanted = natural * _TOLERATED_LOSS**-exponent / 2
    return next((each for each in found if each[1] >= wanted), found[-1])


def _text(value: Any) -> str:
    terms = sp.Add.make_args(_compact(value) if value.is_number else value)
    pairs = (term.as_independent(*term.free_symbols, as_Add=False) for term in terms)
    rounded = ((c if c.is_Integer else c.evalf(_DIGITS)) * rest for c, rest in pairs)
    expr = read_sympy(sp.Add(*rounded))
    for part in expr.walk():
        is_unknown = part.kind == "call" and call_fault(part)
        if is_unknown or not math.isfinite(part.value):
            raise NoSeries
    return spell(expr)
