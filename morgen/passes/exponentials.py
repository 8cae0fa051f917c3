"""Stable forms of logarithms, powers and ratios of exponentials, which overflow as written."""

import math
from functools import reduce
from itertools import permutations

from morgen.frontend.operations import formula
from morgen.graph import algebra
from morgen.graph.algebra import (
    ONE,
    ZERO,
    add,
    apply,
    factors_of,
    multiply,
    negative,
    number,
    power,
    split_power,
    subtract,
    swapped,
    terms_of,
)
from morgen.graph.nodes import Node
from morgen.graph.rewrite import rebuild

_LOG_OF = {
    "erfc": "log(exp_erfc(peak(u, 0)^2, u)) - peak(u, 0)^2",
    "gamma": "loggamma(u)",
    "sinh": "logcosh(u) + log(tanh(u))",
}
_SAFE_EXPONENT = 200  # its exponential can still be cubed


def stable_log(node: Node) -> Node | None:
    if log := logarithm(node):
        return log
    coefficient, call = algebra.split_coefficient(node)
    if coefficient > 0 and call.calls(*_LOG_OF):
        return add(number(math.log(coefficient)), formula(_LOG_OF[call.name], {"u": call.args[0]}))
    growth = _growth(node)
    if growth and not growth.calls("expm1"):
        return add(_exponent(growth), apply("log", multiply(*swapped(factors_of(node), [growth]))))
    shift = _shift(node)
    if node.op == "add" and ONE in node.args:
        rest = _scaled(add(*(term for term in node.args if term is not ONE)), shift)
        return add(shift, apply("log1p", rest if shift is ZERO else add(rest, _expm1(ZERO, shift))))
    return None if shift is ZERO else add(shift, apply("log", _scaled(node, shift)))


def logarithm(node: Node, depth: int = 4) -> Node | None:
    """The logarithm of something that is surely positive, without forming its exponentials."""
    if node.op == "number":
        return number(math.log(node.value)) if node.value > 0 else None
    if node.calls("exp"):
        return node.args[0]
    if node.calls("sigmoid"):
        return negative(apply("softplus", negative(node.args[0])))
    if node.calls("cosh"):
        return apply("logcosh", node.args[0])
    if not depth or not (node.op in ("add", "multiply", "sum", "rename") or node.calls("power")):
        return None
    logs = []
    for arg in node.args[:1] if node.op == "apply" else node.args:
        if not (log := logarithm(arg, depth - 1)):
            return None
        logs.append(log)
    match node.op:
        case "add":
            return reduce(_logaddexp, logs)
        case "multiply":
            return add(*logs)
        case "sum":
            return algebra.logsumexp(logs[0], node.indices)
        case "rename":
            return rebuild(node, logs)
    return multiply(node.args[1], logs[0])


def _logaddexp(left: Node, right: Node) -> Node:
    if ZERO in (left, right):
        return apply("softplus", add(left, right))
    return apply("logaddexp", left, right)


def stable_power(base: Node, exponent: Node) -> Node | None:
    """(c + exp(u))^k"""
    if base.op != "add" or len(base.args) != 2 or (exponent.value > 0 and exponent.value % 1 == 0):
        return None
    for constant, other in permutations(base.args):
        log = logarithm(other) if constant.op == "number" and constant.value > 0 else None
        if log and not other.calls("sigmoid", "cosh"):
            shifted = add(log, number(-math.log(constant.value)))
            if exponent.equals(-1):
                return multiply(power(constant, -1), apply("sigmoid", negative(shifted)))
            scaled = multiply(exponent, apply("softplus", shifted))
            return multiply(power(constant, exponent), apply("exp", scaled))
    return None


def merge(factors: list[Node]) -> list[Node] | None:
    """One exponential in place of several, of which one may overflow as another vanishes."""
    growing = [f for f in factors if f.roles and split_power(f)[0].calls("exp", "cosh", "sinh")]
    for factor in growing if growing[1:] else ():
        call, k = split_power(factor)
        if call.name == "sinh" and k % 1 == 0:
            parts = (power(apply(name, *call.args), k) for name in ("tanh", "cosh"))
            factors = swapped(factors, [factor], *parts)
    logs = [(f, log) for f in factors if f.op == "apply" and f.roles and (log := logarithm(f))]
    widest = max((set(factor.axes) for factor, _ in logs), key=len, default=set())
    logs = [(factor, log) for factor, log in logs if set(factor.axes) <= widest]
    if len(logs) < 2 or all(split_power(factor)[0].calls("sigmoid") for factor, _ in logs):
        return None
    merged = apply("exp", add(*(log for _, log in logs)))
    return swapped(factors, [factor for factor, _ in logs], merged)


def scale_erfc(factors: list[Node]) -> list[Node] | None:
    for growth, tail in permutations(factors, 2):
        if growth.calls("exp") and tail.calls("erfc"):
            return swapped(factors, (growth, tail), apply("exp_erfc", *growth.args, *tail.args))
    return None


def scale_ratio(factors: list[Node]) -> list[Node] | None:
    """(a + b exp(u)) / (c + d exp(u)), which is inf / inf for a large u."""
    for below in factors:
        base, k = split_power(below)
        if below.calls("sigmoid"):
            base, k = add(ONE, apply("exp", negative(below.args[0]))), -1
        if base.op != "add" or k > -1:
            continue
        shared = {part for u in _exponents(base) for part in (u, *terms_of(u)) if part.roles}
        for above in factors:
            if not shared.isdisjoint(_exponents(above)):
                shift = _shift(base)
                ratio = _scaled(above, shift), power(_scaled(base, shift), -1)
                return swapped(factors, (above, below), *ratio, power(base, k + 1))
    return None


def _growth(term: Node) -> Node | None:
    """The first exponential among the factors of `term`."""
    for factor in factors_of(term):
        base = factor.args[0] if factor.calls("power") else ZERO
        grows = factor.calls("exp", "expm1") or (base.op == "number" and base.value > 0)
        if grows and factor.roles and not _is_shifted(factor.args[0]):
            return factor
    return None


def _is_shifted(exponent: Node) -> bool:
    return algebra.split_coefficient(terms_of(exponent)[-1])[1].calls("peak")


def _exponent(growth: Node | None) -> Node:
    return ZERO if growth is None else logarithm(growth) or growth.args[0]


def _exponents(node: Node) -> list[Node]:
    return list(dict.fromkeys(_exponent(_growth(term)) for term in terms_of(node)))


def _shift(node: Node) -> Node:
    """What to take off each exponent in a sum, so that its largest term stays in range."""
    exponents = _exponents(node)
    if exponents[1:] and ZERO not in exponents:
        return reduce(_peak, exponents)
    # Beside a plain term nothing is lost by underflow, so ordinary values are left as they are.
    growing = [u for u in exponents if u is not ZERO]
    return _peak(add(reduce(_peak, growing), number(-_SAFE_EXPONENT)), ZERO) if growing else ZERO


def _peak(left: Node, right: Node) -> Node:
    return apply("peak", left, right)


def _scaled(node: Node, shift: Node) -> Node:
    """node * exp(-shift)"""
    if shift is ZERO:
        return node
    terms = []
    for term in terms_of(node):
        growth = _growth(term)
        scaled = apply("exp", subtract(_exponent(growth), shift))
        if growth and growth.calls("expm1"):
            scaled = subtract(_expm1(growth.args[0], shift), _expm1(ZERO, shift))
        terms.append(multiply(*swapped(factors_of(term), [growth] if growth else [], scaled)))
    return add(*terms)


def _expm1(exponent: Node, shift: Node) -> Node:
    return apply("expm1", subtract(exponent, shift))
