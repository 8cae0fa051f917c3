"""Recognise spelled-out forms that overflow or cancel, and put stable ones in their place."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import permutations

from morgen.frontend.operations import formula
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, add, apply, multiply, negative, number, power
from morgen.graph.nodes import POINT, Node, make
from morgen.graph.rewrite import rebuild, transform

# 1 + sign * f(u), by f and sign
_ONE_PLUS: dict[tuple[str, float], str] = {
    ("exp", -1): "-expm1(u)",
    ("erf", -1): "erfc(u)",
    ("erf", 1): "erfc(-u)",
    ("cos", -1): "2*sin(u/2)^2",
    ("sigmoid", -1): "sigmoid(-u)",
    ("tanh", -1): "2*sigmoid(-2*u)",
    ("tanh", 1): "2*sigmoid(2*u)",
}

# f(u) * g(sign * u)^k, by f, g, sign and k
_PAIRS: dict[tuple[str, str, int, float], str] = {
    ("exp", "sigmoid", -1, 1): "sigmoid(u)",
    ("expm1", "sigmoid", -1, 1): "tanh(u/2)",
    ("sinh", "cosh", 1, -1): "tanh(u)",
    ("cosh", "sinh", 1, -1): "1/tanh(u)",
    ("exp", "expm1", 1, -1): "-1/expm1(-u)",
    ("exp", "expm1", 1, -2): "0.25/sinh(u/2)^2",
}

# f(u) / u, by f
_OVER_ARGUMENT = {"sin": "sinc(u)", "tan": "sinc(u)/cos(u)", "expm1": "exprel(u)"}

Factors = list[Node]


def stabilise(roots: Iterable[Node]) -> dict[Node, Node]:
    return transform(roots, _stable)


def _stable(node: Node) -> Node:
    if node.op == "add" and len(node.args) == 2:
        return _stable_difference(node)
    if node.calls("log"):
        return _logarithm(node.args[0]) or _log1p(node.args[0]) or node
    if node.calls("power"):
        return _stable_power(*node.args) or node
    if node.op == "multiply":
        factors = original = _flattened(node)
        for rule in _PRODUCT_RULES:
            factors = rule(factors) or factors
        return node if factors is original else multiply(*factors)
    return node


def _flattened(product: Node) -> Factors:
    return [factor for arg in product.args for factor in algebra.factors_of(arg)]


def _stable_difference(node: Node) -> Node:
    for constant, other in permutations(node.args):
        coefficient, call = algebra.split_coefficient(other)
        if constant.op == "number" and call.op == "apply":
            stable = _ONE_PLUS.get((call.name, coefficient / constant.value))
            if stable:
                return multiply(constant, *algebra.factors_of(formula(stable, {"u": call.args[0]})))
    return node


def _log1p(node: Node) -> Node | None:
    if node.op == "add" and ONE in node.args:
        return apply("log1p", add(*(term for term in node.args if term is not ONE)))
    return None


def _logarithm(node: Node, depth: int = 4) -> Node | None:
    """The logarithm of something that is built from exponentials, without forming them."""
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
    positive = node.args[:1] if node.op == "apply" else node.args
    logs = [log for arg in positive if (log := _logarithm(arg, depth - 1))]
    if len(logs) < len(positive):
        return None
    match node.op:
        case "add":
            return reduce(_logaddexp, logs)
        case "multiply":
            return add(*logs)
        case "sum":
            return make("logsumexp", (logs[0],), node.indices)
        case "rename":
            return rebuild(node, logs)
    return multiply(node.args[1], logs[0])


def _logaddexp(left: Node, right: Node) -> Node:
    if ZERO in (left, right):
        return apply("softplus", add(left, right))
    return apply("logaddexp", left, right)


def _stable_power(base: Node, exponent: Node) -> Node | None:
    """(c + exp(u))^k"""
    if base.op != "add" or len(base.args) != 2 or (exponent.value > 0 and exponent.value % 1 == 0):
        return None
    for constant, other in permutations(base.args):
        log = _logarithm(other) if constant.op == "number" and constant.value > 0 else None
        if log and not other.calls("sigmoid", "cosh"):
            shifted = add(log, number(-math.log(constant.value)))
            if exponent.equals(-1):
                return multiply(power(constant, -1), apply("sigmoid", negative(shifted)))
            scaled = multiply(exponent, apply("softplus", shifted))
            return multiply(power(constant, exponent), apply("exp", scaled))
    return None


def _swapped(factors: Factors, old: Iterable[Node], *new: Node) -> Factors:
    rest = list(factors)
    for factor in old:
        rest.remove(factor)
    return rest + [factor for node in new for factor in algebra.factors_of(node)]


def _cancel_arguments(factors: Factors) -> Factors | None:
    """sin(u) / u and its like, which are 0 / 0 as written."""
    powers = [algebra.split_power(factor) for factor in factors]
    for factor, (call, k) in zip(factors, powers, strict=True):
        if call.op != "apply" or call.name not in _OVER_ARGUMENT or k % 1:
            continue
        parts = [algebra.split_power(part) for part in algebra.factors_of(call.args[0])]
        if any(base is other and e * k * f < 0 for base, e in parts for other, f in powers):
            exponents: dict[Node, float] = {}
            rest = map(algebra.split_power, _swapped(factors, [factor]))
            for base, exponent in (*rest, *((base, e * k) for base, e in parts)):
                exponents[base] = exponents.get(base, 0) + exponent
            ratio = formula(_OVER_ARGUMENT[call.name], {"u": call.args[0]})
            return [*(power(base, e) for base, e in exponents.items()), power(ratio, k)]
    return None


def _known_pairs(factors: Factors) -> Factors | None:
    calls = [factor for factor in factors if factor.op == "apply"]
    for first, second in permutations(calls, 2):
        (call, k), u = algebra.split_power(second), first.args[0]
        for sign in (1, -1):
            stable = _PAIRS.get((first.name, call.name, sign, k))
            if stable and call.args and call.args[0] is (u if sign == 1 else negative(u)):
                return _swapped(factors, (first, second), formula(stable, {"u": u}))
    return None


def _merge_exponentials(factors: Factors) -> Factors | None:
    """One exponential in place of several, of which one may overflow as another vanishes."""
    logs = [
        (factor, log)
        for factor in factors
        if factor.op == "apply" and factor.roles and (log := _logarithm(factor))
    ]
    widest = max((set(factor.axes) for factor, _ in logs), key=len, default=set())
    logs = [(factor, log) for factor, log in logs if set(factor.axes) <= widest]
    if len(logs) < 2 or not any(factor.calls("exp") for factor, _ in logs):
        return None
    merged = apply("exp", add(*(log for _, log in logs)))
    return _swapped(factors, (factor for factor, _ in logs), merged)


def _divide_through(factors: Factors) -> Factors | None:
    """exp(u) / (a + b exp(u)), which is inf / inf for a large u."""
    for growth, other in permutations(factors, 2):
        base, k = algebra.split_power(other)
        if not growth.calls("exp") or base.op != "add" or k != -1:
            continue
        terms = [list(algebra.factors_of(term)) for term in base.args]
        if any(growth in term for term in terms):
            decay = apply("exp", negative(growth.args[0]))
            divided = (_swapped(t, [growth]) if growth in t else [*t, decay] for t in terms)
            below = add(*(multiply(*term) for term in divided))
            return _swapped(factors, (growth, other), power(below, -1))
    return None


def _scale_erfc(factors: Factors) -> Factors | None:
    for growth, tail in permutations(factors, 2):
        if growth.calls("exp") and tail.calls("erfc"):
            return _swapped(factors, (growth, tail), apply("exp_erfc", *growth.args, *tail.args))
    return None


def _zero_times_log(factors: Factors) -> Factors | None:
    """u log(v), which tends to 0 where both u and v do."""
    for front, log in permutations(factors, 2):
        base, k = algebra.split_power(front)
        if not log.calls("log") or k <= 0 or POINT not in front.axes:
            continue
        if base.roles == {"output"} or base in algebra.factors_of(log.args[0]):
            return _swapped(factors, (front, log), apply("xlogy", front, log.args[0]))
    return None


_PRODUCT_RULES: list[Callable[[Factors], Factors | None]] = [
    _known_pairs,
    _cancel_arguments,
    _merge_exponentials,
    _divide_through,
    _scale_erfc,
    _zero_times_log,
]
