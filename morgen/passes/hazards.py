"""Find where the chain rule could meet 0 * inf although the model itself is finite.

That happens under a function that is steep (the root of 0), and under one that swallows an
infinity (1 / inf, or the branch not taken). Only there is the slower, guarded product used.
"""

from collections.abc import Container
from enum import IntEnum
from functools import reduce
from operator import or_

from morgen.functions import FUNCTIONS, Trait
from morgen.graph.algebra import split_power
from morgen.graph.nodes import POINT, Node


class _Risk(IntEnum):
    """That a value is not finite."""

    NONE = 0
    DEGENERATE = 1  # only if a parameter that divides is exactly 0, or from numbers alone
    REAL = 2


def is_steep(node: Node, active: Container[Node]) -> bool:
    """Whether a derivative by one of the `active` nodes can be infinite at a finite value."""
    if node.calls("power", "xlogy") and node.args[0] not in active:
        return False
    if node.calls("power") and node.args[1].op == "number":
        return 0 < node.args[1].value < 1
    return node.op == "apply" and Trait.STEEP in FUNCTIONS[node.name].traits


def is_unbounded(node: Node) -> bool:
    """Whether `node` can be infinite or NaN although its arguments are finite."""
    return not _is_polynomial(node) and Trait.UNBOUNDED in FUNCTIONS[node.name].traits


def hidden_infinities(order: list[Node]) -> set[Node]:
    """The nodes of `order` that can be infinite or NaN while the last one is finite."""
    exposed = _exposed(order)
    risk: dict[Node, _Risk] = {}
    for node in order:
        inherited = (risk[arg] for arg in node.args)
        risk[node] = _Risk.NONE if node in exposed else max([_own_risk(node), *inherited])
    matters: dict[Node, _Risk] = {}  # the least risk that something above would hide
    for node in reversed(order):
        hides = [level for level in (matters.get(node), _hides(node)) if level]
        for arg in node.args if hides else ():
            matters[arg] = min(matters.get(arg, _Risk.REAL), *hides)
    return {node for node, level in matters.items() if risk[node] >= level}


def _exposed(order: list[Node]) -> set[Node]:
    """The nodes that are finite wherever the last one is."""
    shown: dict[Node, int] = {}  # a bit for each node whose infinity this one cannot hide
    for bit, node in enumerate(order):
        bits = 0
        if node.calls("where", "max", "min"):
            bits = shown[node.args[-2]] & shown[node.args[-1]]
        elif not _hides(node) and node.op != "rename":  # branches could take different entries
            bits = reduce(or_, (shown[arg] for arg in node.args), 0)
        shown[node] = bits | 1 << bit
    return {node for bit, node in enumerate(order) if shown[order[-1]] >> bit & 1}


def _is_polynomial(node: Node) -> bool:
    base, exponent = split_power(node)
    return node.op != "apply" or (base is not node and exponent > 0 and exponent % 1 == 0)


def _own_risk(node: Node) -> _Risk:
    if not is_unbounded(node):
        return _Risk.NONE
    divides = split_power(node)[1] < 0 and POINT not in node.axes
    return _Risk.DEGENERATE if divides or not (node.roles or node.axes) else _Risk.REAL


def _hides(node: Node) -> _Risk:
    if node.calls("where", "max", "min", "chain"):
        return _Risk.DEGENERATE
    passes_on = _is_polynomial(node) or node.calls("sin", "cos", "abs", "log", "log1p")
    selects = node.op in ("pick", "gather", "logsumexp")
    return _Risk.NONE if passes_on and not selects else _Risk.REAL
