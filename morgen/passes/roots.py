"""Find where the denominators of an expression vanish, and how its parts behave there.

This is a numeric trial, which spares most models the import of SymPy. It proves nothing: the
series does that.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from morgen.extras import require
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, add, multiply, negative, number, power, split_power
from morgen.graph.nodes import Node, walk
from morgen.runtime.kernels import elementwise

_MOST_NODES = 60  # that are looked into; what lies deeper counts as a plain name
_DIVISOR_NODES = 12  # likewise, in the search for a denominator's zeros
_MOST_NAMES = 4  # in a denominator whose names are tried against each other
_STEP = 2.0**-8  # its fifth power still stands out from rounding
_SLACK = 0.1  # in a measured order, for the next term of the series
_MODEST = 13  # a number beyond it or its reciprocal, such as a unit, is tried as a name
_GOLDEN = (5**0.5 - 1) / 2  # its multiples give values among which no simple relation holds


class Root(NamedTuple):
    """The place where `variable` equals `value`."""

    variable: Node
    value: Node

    def exponent(self, node: Node) -> int | None:
        """k, if `node` is the variable to the power k, as 1/sqrt(u) is of sqrt(u)."""
        (base, k), (own_base, own) = split_power(node), split_power(self.variable)
        is_power = base is own_base and (k / own) % 1 == 0 and (own != 1 or node is base)
        return int(k / own) if is_power else None


def is_series(node: Node) -> bool:
    return node.calls("where") and node.args[0].calls("is_small") and node.args[2] is not ZERO


def operands(node: Node) -> tuple[Node, ...]:
    """The arguments of a smooth elementwise node. Of a series, the form that it stands for."""
    if is_series(node):
        return node.args[2:]
    if node.op == "apply":
        is_rough = FUNCTIONS[node.name].traits & (Trait.KINKED | Trait.CONDITION | Trait.INTERNAL)
        return () if is_rough else node.args
    return node.args if node.op in ("add", "multiply") else ()


def outline(
    top: Node, root: Root | None = None, size: int = _MOST_NODES
) -> dict[Node, tuple[Node, ...]]:
    """The smooth upper part of `top`: each node after its operands, of which names have none."""
    opened: dict[Node, tuple[Node, ...]] = {}
    queue = [top]
    for node in queue:
        if node not in opened:
            is_name = len(opened) > size or (root and root.exponent(node))
            opened[node] = () if is_name else operands(node)
            queue += opened[node]
    order = walk([top], stop=lambda node: not opened.get(node))
    return {node: opened[node] for node in order if node in opened}


def roots(top: Node) -> list[Root]:
    """The simple places at which a factor of `top` divides by 0."""
    found: list[Root] = []
    for factor in algebra.factors_of(top):
        base, k = split_power(factor)
        if is_series(factor):
            found += (root for term in algebra.terms_of(factor.args[2]) for root in roots(term))
        elif k < 0 and base.roles:
            found += [Root(power(base, -k % 1), ZERO)] if k % 1 else _zeros(base)
    return list(dict.fromkeys(found))


@lru_cache(maxsize=256)  # a denominator is met in its product, and again in the sum above that
def _zeros(base: Node) -> list[Root]:
    return [
        root
        for root in dict.fromkeys(_guesses(base))
        if (order_at(base, root) or 0) > 0 and root.variable not in outline(root.value)
    ]


def _guesses(base: Node) -> Iterator[Root]:
    nodes = {
        node: args
        for node, args in reversed(outline(base, size=_DIVISOR_NODES).items())
        if node.roles
    }
    for node in nodes:
        if node.op != "multiply" and (split_power(node)[0] is node or split_power(node)[1] % 1):
            yield Root(node, ZERO)
    names = [node for node, args in nodes.items() if not args]
    if len(names) <= _MOST_NAMES:
        yield from (Root(*pair) for pair in permutations([*names, ONE], 2) if pair[0] is not ONE)
    sums = [args for node, args in nodes.items() if node.op == "add" and len(args) <= _MOST_NAMES]
    for terms in sums:
        for term in terms:
            rest, factors = map(negative, algebra.swapped(terms, [term])), algebra.factors_of(term)
            opposite = add(*rest)
            for factor in (each for each in factors if each.roles and not each.calls("power")):
                others = multiply(*algebra.swapped(factors, [factor]))
                yield Root(factor, multiply(opposite, power(others, -1)))


def order_at(top: Node, root: Root) -> int | None:
    """k, if on both sides of the root `top` goes like the distance to the power k."""
    nodes = outline(top, root)
    if not any(map(root.exponent, nodes)):
        return 0
    values: dict[Node, Any] = defaultdict(lambda: 0.3 + 0.6 * (len(values) * _GOLDEN % 1))
    with np.errstate(all="ignore"):
        _evaluate(outline(root.value).items(), values)
        variable = values[root.value] + _STEP * np.array([1, 2, -1])
        values |= {node: variable**k for node in nodes if (k := root.exponent(node))}
        _evaluate(nodes.items(), values)
        near, far, opposite = np.abs(values[top] * np.ones(3))
        order, is_even = np.log2(far / near), abs(np.log2(opposite / near)) < _SLACK
    return round(order) if is_even and abs(order - np.round(order)) < _SLACK else None


def _evaluate(nodes: Iterable[tuple[Node, tuple[Node, ...]]], values: dict[Node, Any]) -> None:
    """Names get arbitrary values, and so does a fixed part that is undefined at those."""
    for node, args in nodes:
        if node.op == "number":
            size = abs(node.value)
            is_unit = size and not 1 / _MODEST < size < _MODEST
            values[node] = np.copysign(values[number(size)] if is_unit else size, node.value)
        elif args and node not in values:
            value = _operation(node, [values[arg] for arg in args])
            if np.ndim(value) or np.isfinite(value):
                values[node] = value


def _operation(node: Node, args: list[Any]) -> Any:
    if node.op != "apply" or node.calls("where"):
        return math.prod(args) if node.op == "multiply" else sum(args)
    return _function(node.name)(*args)


@cache
def _function(name: str) -> Any:
    code, scope = FUNCTIONS[name].code.format(u="u", v="v", w="w"), dict(vars(elementwise))
    if "special." in code:
        require("scipy", f"A quotient with {name}")
        scope["special"] = import_module("scipy.special")
    return eval(f"lambda u, v=None, w=None: {code}", scope)
