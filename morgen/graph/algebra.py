"""Constructors of nodes. They fold numbers and drop zeros and ones, and do nothing riskier."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from morgen.graph.nodes import POINT, Index, Node, Role, make, walk


def number(value: float) -> Node:
    return make("number", value=float(value) + 0.0)  # adding 0.0 turns -0.0 into 0.0


ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)


def symbol(name: str, role: Role, indices: Iterable[Index] = ()) -> Node:
    return make("symbol", indices=tuple(indices), name=name, role=role)


def position(index: Index) -> Node:
    return make("position", indices=(index,))


def length(index: Index) -> Node:
    return make("length", indices=(Index(index.axis, index.axis),))


def add(*terms: Node) -> Node:
    numbers = [term for term in terms if term.op == "number"]
    if len(numbers) > 1:
        rest = [term for term in terms if term.op != "number"]
        terms = (*rest, number(sum(term.value for term in numbers)))
    kept = tuple(term for term in terms if term is not ZERO) or (ZERO,)
    return kept[0] if len(kept) == 1 else make("add", kept)


def multiply(*factors: Node) -> Node:
    coefficient = math.prod(factor.value for factor in factors if factor.op == "number")
    rest = tuple(factor for factor in factors if factor.op != "number")
    if coefficient == 0 or not rest:
        return number(coefficient)
    kept = rest if coefficient == 1 else (number(coefficient), *rest)
    return kept[0] if len(kept) == 1 else make("multiply", kept)


def factors_of(node: Node) -> tuple[Node, ...]:
    return node.args if node.op == "multiply" else (node,)


def flattened(*nodes: Node) -> list[Node]:
    return [factor for node in nodes for factor in factors_of(node)]


def swapped(factors: Iterable[Node], old: Iterable[Node], *new: Node) -> list[Node]:
    """`factors` without `old`, and with the factors of `new`."""
    rest = list(factors)
    for factor in old:
        rest.remove(factor)
    return rest + flattened(*new)


def terms_of(node: Node) -> tuple[Node, ...]:
    return node.args if node.op == "add" else (node,)


def split_coefficient(node: Node) -> tuple[float, Node]:
    """`node` as a number times the rest."""
    first, *rest = factors_of(node)
    return (first.value, multiply(*rest)) if first.op == "number" else (1.0, node)


def split_power(node: Node) -> tuple[Node, float]:
    """`node` as a base to a numeric power."""
    if node.calls("power") and node.args[1].op == "number":
        return node.args[0], node.args[1].value
    return node, 1.0


def negative(node: Node) -> Node:
    return multiply(MINUS_ONE, *factors_of(node))


def subtract(left: Node, right: Node) -> Node:
    return add(left, negative(right))


def power(base: Node, exponent: Node | float) -> Node:
    if not isinstance(exponent, Node):
        exponent = number(exponent)
    if exponent is ZERO or base is ONE:
        return ONE
    if exponent is ONE:
        return base
    if exponent is MINUS_ONE and base is not ZERO:
        return _reciprocal(base)
    inner, sign = split_power(base)
    if inner.op == exponent.op == "number":
        with np.errstate(all="ignore"):
            return number(np.float64(inner.value) ** (sign * exponent.value))
    return make("apply", (base, exponent), name="power")


def _reciprocal(node: Node) -> Node:
    if node.op == "multiply":
        return multiply(*(power(factor, -1) for factor in node.args))
    if node.op == "number" and abs(math.frexp(node.value)[0]) == 0.5:
        return number(1 / node.value)  # only for a power of two is x * (1 / n) exactly x / n
    base, exponent = split_power(node)
    return (
        power(base, -exponent) if exponent != 1 else make("apply", (node, MINUS_ONE), (), "power")
    )


def apply(name: str, *args: Node) -> Node:
    if name == "power":
        return power(*args)
    if name == "where" and args[1] is args[2]:
        return args[1]
    if name == "chain" and any(arg.op == "number" for arg in args):
        return multiply(*args)
    return make("apply", args, name=name)


def only_where(left: Node, right: Node, value: Node) -> Node:
    """`value` where `left` equals `right`, and 0 elsewhere."""
    return apply("where", apply("equal", left, right), value, ZERO)


def total(node: Node, indices: Iterable[Index]) -> Node:
    indices = tuple(indices)
    present = tuple(index for index in node.axes if index in indices)
    summed = make("sum", (node,), present) if present else node
    return multiply(*(length(index) for index in indices if index not in present), summed)


def logsumexp(node: Node, indices: Iterable[Index]) -> Node:
    indices = tuple(indices)
    present = tuple(index for index in node.axes if index in indices)
    repeats = (apply("log", length(index)) for index in indices if index not in present)
    return add(make("logsumexp", (node,), present) if present else node, *repeats)


def rename(node: Node, letters: Mapping[Index, Index]) -> Node:
    """`node` with other letters on its axes. No two axes may get the same letter."""
    indices = tuple(letters.get(index, index) for index in node.axes)
    if node.op == "rename":
        node = node.args[0]
    return node if indices == node.axes else make("rename", (node,), indices)


def unrenamed(node: Node) -> Node:
    return node.args[0] if node.op == "rename" else node


def viewed(node: Node) -> Node:
    """What `node` is an element or a renaming of."""
    while node.op in ("rename", "pick"):
        node = node.args[0]
    return node


def views(root: Node, symbols: Collection[Node]) -> list[Node]:
    """The uses of `symbols` under `root`, each with its own subscripts."""
    return [view for symbol in symbols for view in _views_by_symbol(root).get(symbol, ())]


@lru_cache(maxsize=1)  # callers ask for one parameter after another
def _views_by_symbol(root: Node) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {}
    for node in walk([root], stop=lambda node: unrenamed(node).op == "symbol"):
        if unrenamed(node).op == "symbol":
            found.setdefault(unrenamed(node), []).append(node)
    return found


def pick(node: Node, index: Index, element: int) -> Node:
    if index not in node.axes:
        return node
    if node.op == "stack" and node.indices == (index,):
        return node.args[element]
    return make("pick", (node,), (index,), value=element)


def stack(index: Index, elements: Sequence[Node]) -> Node:
    if all(element is ZERO for element in elements):
        return ZERO
    return make("stack", tuple(elements), (index,))


def gather(table: Node, index: Index, labels: Node) -> Node:
    if index not in table.axes:
        return table
    if POINT in table.axes:
        return total(only_where(position(index), labels, table), [index])
    return make("gather", (table, labels), (index,))


def scatter(values: Node, index: Index, labels: Node) -> Node:
    return ZERO if values is ZERO else make("scatter", (values, labels), (index,))
