"""Use a series near a 0 / 0 or an inf - inf, where the written form cancels."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from morgen.cache import remembered
from morgen.frontend.operations import formula
from morgen.graph import algebra
from morgen.graph.algebra import ZERO, add, apply, multiply, number, split_power, swapped
from morgen.graph.nodes import Node
from morgen.passes.roots import Root, is_series, order_at, outline, roots

_MOST_PARTS = 12  # terms or factors with a denominator; the trials grow with their square
_MOST_SERIES = 3  # in one sum or product, since each may hold the others


class _Expansion(NamedTuple):
    root: Root
    parts: list[Node]  # the terms or factors that it replaces
    is_near: Node
    value: Node
    is_univariate: bool  # then it serves wherever any factor of its variable vanishes
    poles: float  # the powers in the denominator that it gets rid of


_Finder = Callable[[list[Node], Root], _Expansion | None]


def in_product(factors: list[Node]) -> list[Node] | None:
    """sin(u) / u and its like."""
    found = _replaced(factors, _of_factors, multiply)
    return None if found is factors else found


def in_sum(node: Node) -> Node:
    """coth(u) - 1 / u and its like."""
    terms = list(node.args)
    found = _replaced(terms, _of_terms, add)
    return node if found is terms else add(*found)


def in_power(node: Node) -> Node:
    """(1 + a u)^(1 / a), whose logarithm is 0 / 0."""
    base, exponent = node.args
    log = apply("log", base)
    factors = [log, *algebra.factors_of(exponent)]
    for found in _expansions(factors, _of_factors, ()):
        if log in found.parts:
            near = apply("exp", multiply(*swapped(factors, found.parts, found.value)))
            return apply("where", found.is_near, near, node)
    return node


def _replaced(
    parts: list[Node], find: _Finder, join: Callable[..., Node], done: Collection[Root] = ()
) -> list[Node]:
    expansions = _expansions(parts, find, done) if len(done) < _MOST_SERIES else ()
    if not (best := max(expansions, key=lambda e: (e.poles, e.is_univariate), default=None)):
        return parts
    done = [*done, best.root]
    written = best.parts if best.is_univariate else _replaced(best.parts, find, join, done)
    either = apply("where", best.is_near, best.value, join(*written))
    return _replaced([*swapped(parts, best.parts), either], find, join, done)


def _expansions(parts: list[Node], find: _Finder, done: Collection[Root]) -> Iterator[_Expansion]:
    dividing = [part for part in parts if _divides(part)]
    least = 2 if find is _of_terms else 1  # poles cancel in pairs
    if least <= len(dividing) <= _MOST_PARTS and any(
        _is_curved(node) for part in parts for node in outline(part)
    ):
        for root in dict.fromkeys(root for part in dividing for root in roots(part)):
            if root not in done and root[::-1] not in done and (found := find(parts, root)):
                yield found


def _divides(node: Node) -> bool:
    return any(
        is_series(factor) or (split_power(factor)[1] < 0 and factor.roles)
        for factor in algebra.factors_of(node)
    )


def _is_curved(node: Node) -> bool:
    """Whether it is more than arithmetic. Rational functions are left as they are."""
    base, exponent = split_power(node)
    return node.op == "apply" and not node.calls("where") and (base is node or exponent % 1 != 0)


def _of_factors(factors: list[Node], root: Root) -> _Expansion | None:
    orders = [(factor, k) for factor in factors if (k := order_at(factor, root))]
    poles, order = -sum(k for _, k in orders if k < 0), sum(k for _, k in orders)
    if not poles or order == -poles:
        return None
    parts = [factor for factor, _ in orders]
    # In sin(a x) / (a x), the series in a cancels the x too.
    inside = {node for part in parts for node in outline(part, root)}
    for factor in swapped(factors, parts):
        base, exponent = split_power(factor)
        if exponent < 0 and exponent % 1 == 0 and base in inside and order_at(base, root) == 0:
            parts.append(factor)
    return _expanded(multiply(*parts), parts, root, order, poles)


def _of_terms(terms: list[Node], root: Root) -> _Expansion | None:
    orders = [(term, k) for term in terms if _divides(term) and (k := order_at(term, root))]
    parts = [term for term, k in orders if k < 0]
    if len(parts) < 2:
        return None
    lowest, order = min(k for _, k in orders), order_at(add(*parts), root)
    if order is None or order <= lowest:
        return None
    return _expanded(add(*parts), parts, root, order, order - lowest)


def _expanded(
    whole: Node, parts: list[Node], root: Root, order: int, lost: int
) -> _Expansion | None:
    steps, names, is_curved = _program(whole, root)
    if not is_curved:
        return None
    found = remembered(("series", steps, order, lost), lambda: _by_sympy(steps, order, lost))
    if not found:
        return None
    names["h"] = algebra.subtract(*root)
    sizes = [formula(text, names) for text in found["sizes"]]
    largest = reduce(lambda u, v: apply("max", apply("abs", u), apply("abs", v)), sizes)
    is_near = apply("is_small", largest, number(found["radius"]))
    # Far away the polynomial could overflow, and spoil the derivative of the other branch.
    variable = apply("where", is_near, formula(found["variable"], names), ZERO)
    coefficients = [formula(text, names) for text in reversed(found["coefficients"])]
    polynomial = reduce(lambda high, low: add(multiply(variable, high), low), coefficients)
    front = algebra.factors_of(formula(found["front"], names))
    poles = _poles(algebra.flattened(*parts)) - _poles(front)
    value = multiply(*front, polynomial)
    return _Expansion(root, parts, is_near, value, found["is_univariate"], poles)


def _poles(factors: Sequence[Node]) -> float:
    return -sum(min(split_power(factor)[1], 0) for factor in factors if factor.roles)


def _program(whole: Node, root: Root) -> tuple[list[Any], dict[str, Node], bool]:
    """`whole` in the distance h from the root, as plain data that can be a key of the cache.

    Also what its other names mean, and whether h enters more than arithmetic.
    """
    steps: list[Any] = ["h"]
    names: dict[str, Node] = {}
    at: dict[Node, int] = {}
    moving: set[Node] = set()
    is_curved = False
    for node, args in (outline(root.value) | outline(whole, root)).items():
        if k := root.exponent(node):
            steps += [("add", 0, at[root.value]), float(k)]
            steps.append(("power", len(steps) - 2, len(steps) - 1))
            moving.add(node)
        elif node.op == "number":
            steps.append(node.value)
        elif args and all(arg in at for arg in args):
            name = "add" if node.calls("where") else node.name or node.op
            steps.append((name, *(at[arg] for arg in args)))
            if not moving.isdisjoint(args):
                moving.add(node)
                is_curved |= _is_curved(node)
        else:
            steps.append(f"s{len(names)}")
            names[steps[-1]] = node
        at[node] = len(steps) - 1
    return steps, names, is_curved


def _by_sympy(steps: list[Any], order: int, lost: int) -> Any:
    from morgen.passes.laurent import derive

    return derive(steps, order, lost)
