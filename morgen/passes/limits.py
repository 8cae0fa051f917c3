"""Give a product its limit where, as written, it is 0 / 0 or 0 * inf."""

from collections.abc import Iterable
from itertools import permutations

from morgen.frontend.operations import formula
from morgen.graph.algebra import (
    MINUS_ONE,
    ONE,
    ZERO,
    apply,
    factors_of,
    flattened,
    negative,
    power,
    split_power,
    swapped,
)
from morgen.graph.nodes import POINT, Node, walk
from morgen.passes.hazards import is_unbounded

# f(u) / u, by f
_OVER_ARGUMENT = {
    "sin": "sinc(u)",
    "tan": "sinc(u)/cos(u)",
    "asin": "1/sinc(asin(u))",
    "atan": "1/(sqrt(1 + u^2)*sinc(atan(u)))",
    "expm1": "exprel(u)",
    "log1p": "1/exprel(log1p(u))",
    "sinh": "(exprel(u) + exprel(-u))/2",
    "tanh": "2/(1/exprel(2*u) + 1/exprel(-2*u))",
    "asinh": "2/(exprel(asinh(u)) + exprel(-asinh(u)))",
    "atanh": "(1/exprel(log1p(u)) + 1/exprel(log1p(-u)))/2",
    "besselj": "(besselj(0, u) + besselj(2, u))/2",  # of order 1
}


def cancel_arguments(factors: list[Node]) -> list[Node] | None:
    """sin(u) / u and its like."""
    for factor in factors:
        call, k = split_power(factor)
        if not call.calls(*_OVER_ARGUMENT) or k % 1 or call.args[:-1] not in ((), (ONE,)):
            continue
        u, rest = call.args[-1], swapped(factors, [factor])
        inner = _exponents([u])
        outer = _exponents(rest, inner)
        if any(e > 0 > k * outer.get(base, 0) for base, e in inner.items() if base.roles):
            for base, exponent in inner.items():
                outer[base] = outer.get(base, 0) + k * exponent
            ratio = formula(_OVER_ARGUMENT[call.name], {"u": u})
            return flattened(*(power(base, e) for base, e in outer.items()), power(ratio, k))
    return None


def _exponents(factors: Iterable[Node], like: Iterable[Node] = ()) -> dict[Node, float]:
    """The exponent of each base in a product. A base b - a is written as in `like`, as a - b."""
    opposites = {frozenset(map(negative, base.args)): base for base in like if base.op == "add"}
    exponents: dict[Node, float] = {}
    pending = [(factor, 1.0, 0) for factor in factors][::-1]
    while pending:
        factor, outer, depth = pending.pop()
        base, k = split_power(factor)
        twin = opposites.get(frozenset(base.args)) if base.op == "add" else None
        if k % 1:
            base, k = (base, k) if outer == 1 else (factor, 1)
        elif depth < 3 and (twin or base.op == "multiply"):
            parts = (MINUS_ONE, twin) if twin else base.args
            pending += [(part, outer * k, depth + 1) for part in reversed(parts)]
            continue
        exponents[base] = exponents.get(base, 0) + outer * k
    return exponents


def zero_times_log(factors: list[Node]) -> list[Node] | None:
    """u log(v), which tends to 0 where both u and v do."""
    for front, log in permutations(factors, 2):
        if not log.calls("log") or split_power(front)[1] <= 0 or POINT not in front.axes:
            continue
        base = front.args[0] if front.calls("power") else front
        if base.roles == {"output"} or base in (log.args[0], *factors_of(log.args[0])):
            return swapped(factors, (front, log), apply("xlogy", front, log.args[0]))
    return None


def decay_beats_pole(factors: list[Node]) -> list[Node] | None:
    """exp(-a / t) / t, which tends to 0 with t."""
    for decay, pole in permutations(factors, 2):
        (call, k), (base, order) = split_power(decay), split_power(pole)
        if order >= 0 or not (decay.calls("exp") or call.calls("expm1") and k < 0):
            continue
        vanishing = {part for part in _exponents([split_power(base)[0]]) if POINT in part.axes}
        for node in walk(call.args) if vanishing else ():
            blows_up = node.calls("log") or split_power(node)[1] < 0
            if blows_up and not vanishing.isdisjoint(factors_of(node.args[0])):
                return swapped(factors, (decay, pole), apply("chain", decay, pole))
    return None


def switch_off(factors: list[Node]) -> list[Node] | None:
    """heaviside(t) * exp(-t), which is 0 before the step whatever the other factors are there."""
    for switch in factors:
        if switch.calls("heaviside"):
            is_on = apply("not_equal", switch, ZERO)
        elif switch.calls("where") and switch.args[1:] == (ONE, ZERO):
            is_on = switch.args[0]
        else:
            continue
        covered = [f for f in factors if f is not switch and set(switch.axes) <= set(f.axes)]
        covered = [f for f in covered if not (f.calls("where") and f.args[0] is is_on)]
        if wild := [factor for factor in covered if any(map(is_unbounded, walk([factor])))]:
            return swapped(factors, wild, *(apply("where", is_on, f, ZERO) for f in wild))
    return None
