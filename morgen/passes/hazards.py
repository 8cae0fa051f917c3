"""Find where the chain rule could meet 0 * inf although the model itself is finite.

That happens under a function that is steep (the root of 0), and under one that swallows an
infinity (1 / inf, or the branch not taken). Only there is the slower, guarded product used.
"""

from enum import IntEnum

from morgen.functions import FUNCTIONS, Trait
from morgen.graph.algebra import split_power
from morgen.graph.nodes import POINT, Node


class _Risk(IntEnum):
    """That a value is not finite."""

    NONE = 0
    DEGENERATE = 1  # only if a parameter or constant that divides is exactly 0
    REAL = 2


def is_steep(node: Node) -> bool:
    if node.calls("power"):
        base, exponent = split_power(node)
        return 0 < exponent < 1 or (base is node and node.args[0].op != "number")
    return node.op == "apply" and Trait.STEEP in FUNCTIONS[node.name].traits


def hidden_infinities(order: list[Node]) -> set[Node]:
    """The nodes of `order` that can be infinite or NaN while the last one is finite."""
    risk: dict[Node, _Risk] = {}
    for node in order:
        risk[node] = max([_own_risk(node), *(risk[arg] for arg in node.args)])
    matters: dict[Node, _Risk] = {}  # the least risk that something above would hide
    for node in reversed(order):
        hides = [level for level in (matters.get(node), _hides(node)) if level]
        for arg in node.args if hides else ():
            matters[arg] = min(matters.get(arg, _Risk.REAL), *hides)
    return {node for node, level in matters.items() if risk[node] >= level}


def _is_polynomial(node: Node) -> bool:
    base, exponent = split_power(node)
    return node.op != "apply" or (base is not node and exponent > 0 and exponent % 1 == 0)


def _own_risk(node: Node) -> _Risk:
    if _is_polynomial(node) or not node.roles or Trait.UNBOUNDED not in FUNCTIONS[node.name].traits:
        return _Risk.NONE
    divides = split_power(node)[1] < 0 and POINT not in node.axes
    return _Risk.DEGENERATE if divides else _Risk.REAL


def _hides(node: Node) -> _Risk:
    if node.calls("where", "max", "min"):
        return _Risk.DEGENERATE
    passes_on = _is_polynomial(node) or node.calls("sin", "cos", "abs", "log", "log1p")
    selects = node.op in ("pick", "gather", "logsumexp")
    return _Risk.NONE if passes_on and not selects else _Risk.REAL
