"""Recognise spelled-out forms that overflow or cancel, and put stable ones in their place."""

import math
from collections.abc import Iterable
from itertools import permutations

from morgen.frontend.operations import formula
from morgen.graph import algebra
from morgen.graph.algebra import add, flattened, multiply, negative, number, swapped
from morgen.graph.nodes import Node
from morgen.graph.rewrite import transform
from morgen.passes import exponentials, factorials, limits, series

# 1 + sign * f(u), by f and sign
_ONE_PLUS: dict[tuple[str, float], str] = {
    ("exp", -1): "-expm1(u)",
    ("erf", -1): "erfc(u)",
    ("erf", 1): "erfc(-u)",
    ("cos", -1): "2*sin(u/2)^2",
    ("cosh", -1): "-2*sinh(u/2)^2",
    ("sigmoid", -1): "sigmoid(-u)",
    ("tanh", -1): "2*sigmoid(-2*u)",
    ("tanh", 1): "2*sigmoid(2*u)",
}

# exp(u) + sign * exp(-u), by sign
_HYPERBOLIC: dict[float, str] = {1: "2*cosh(u)", -1: "2*sinh(u)"}

# f(u) * g(sign * u)^k, by f, g, sign and k
_PAIRS: dict[tuple[str, str, int, float], str] = {
    ("exp", "sigmoid", -1, 1): "sigmoid(u)",
    ("expm1", "sigmoid", -1, 1): "tanh(u/2)",
    ("sinh", "cosh", 1, -1): "tanh(u)",
    ("cosh", "sinh", 1, -1): "1/tanh(u)",
    ("exp", "expm1", 1, -1): "-1/expm1(-u)",
    ("exp", "expm1", 1, -2): "0.25/sinh(u/2)^2",
}

_LOG_BASES = {"log": math.e, "log2": 2, "log10": 10}


def stabilise(roots: Iterable[Node], branching: bool = False) -> dict[Node, Node]:
    """With `branching`, also by forms that hold only in some range. Those are applied once."""
    return transform(roots, lambda node: _stable(node, branching))


def _stable(node: Node, branching: bool = False) -> Node:
    if node.op == "add":
        node = _stable_difference(node) if len(node.args) == 2 else node
        return series.in_sum(node) if branching and node.op == "add" else node
    if node.calls(*_LOG_BASES) and (log := exponentials.stable_log(node.args[0])):
        return multiply(number(1 / math.log(_LOG_BASES[node.name])), log)
    if node.calls("log1p") and node.roles:
        return exponentials.stable_log(_stable(add(algebra.ONE, node.args[0]))) or node
    if node.calls("xlogy") and (log := exponentials.logarithm(node.args[1])):
        return algebra.apply("chain", node.args[0], log)
    if node.calls("power"):
        stable = exponentials.stable_power(*node.args)
        return stable or (series.in_power(node) if branching else node)
    if node.op == "multiply":
        factors = original = flattened(*node.args)
        for rule in _PRODUCT_RULES:
            if branching or rule not in _BRANCHING_RULES:
                factors = rule(factors) or factors
        return node if factors is original else multiply(*factors)
    return node


def _stable_difference(node: Node) -> Node:
    for (a, first), (b, second) in permutations(map(algebra.split_coefficient, node.args)):
        stable = None
        if first is algebra.ONE and second.op == "apply":
            stable = _ONE_PLUS.get((second.name, b / a))
        elif first.calls("exp") and second.calls("exp"):
            opposite = negative(second.args[0]) is first.args[0]
            stable, a = _HYPERBOLIC.get(b / a) if opposite else None, b
        if stable:
            return multiply(*flattened(number(a), formula(stable, {"u": second.args[0]})))
    return node


def _known_pairs(factors: list[Node]) -> list[Node] | None:
    calls = [factor for factor in factors if factor.op == "apply"]
    for first, second in permutations(calls, 2):
        (call, k), u = algebra.split_power(second), first.args[0]
        for sign in (1, -1):
            stable = _PAIRS.get((first.name, call.name, sign, k))
            if stable and call.args and call.args[0] is (u if sign == 1 else negative(u)):
                return swapped(factors, (first, second), formula(stable, {"u": u}))
    return None


_BRANCHING_RULES = (factorials.through_logarithms, series.in_product)
_PRODUCT_RULES = (
    _known_pairs,
    exponentials.scale_ratio,
    exponentials.merge,
    exponentials.scale_erfc,
    *_BRANCHING_RULES,
    limits.zero_times_log,
    limits.decay_beats_pole,
    limits.switch_off,
)
