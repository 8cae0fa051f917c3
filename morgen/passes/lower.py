"""Choose how to multiply: scalars apart from arrays, and sums of products as contractions."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from morgen.graph import algebra
from morgen.graph.algebra import multiply, split_power
from morgen.graph.nodes import POINT, Index, Node, consumers, make, walk
from morgen.graph.rewrite import rebuild

_LINEAR = ("add", "multiply", "sum", "rename")
_MOST_FACTORS = 8  # kept apart; finding the best order for more would take too long
_TERMS_PER_SUM = 6  # keeps Python's parser and the reader from one endless expression


class Lowered(NamedTuple):
    """A value as a product. Scalars wait here until they can be applied to something small."""

    scalars: tuple[Node, ...]
    arrays: tuple[Node, ...]

    @property
    def core(self) -> Node:
        return _product(self.arrays)

    @property
    def whole(self) -> Node:
        scalar = _product(self.scalars)
        powers = [split_power(factor)[1] for factor in algebra.factors_of(scalar)]
        if len(self.scalars) == 1 or max(powers) < 0 or not self.arrays:
            return _product((*algebra.factors_of(scalar), *self.arrays))
        return _product((scalar, *self.arrays))


def lower(roots: Sequence[Node], whole: Collection[Node]) -> dict[Node, Lowered]:
    """How to compute each node under `roots`. Those in `whole` are never taken apart."""
    order = walk(roots)
    users = consumers(order)
    uses = Counter(roots)
    lowered: dict[Node, Lowered] = {}
    for node in order:
        uses[node] += len(users[node])
        parts = _lower(node, [lowered[arg] for arg in node.args], uses)
        shared = uses[node] > 1
        needed_whole = any(user.op not in _LINEAR for user in users[node]) or (
            shared and any(user.op == "add" and POINT in user.axes for user in users[node])
            and "count" not in node.roles
        )  # fmt: skip
        if node in whole or needed_whole or len(parts.scalars) > _MOST_FACTORS:
            parts = _single(parts.whole, node)
        elif len(parts.arrays) > (1 if shared else _MOST_FACTORS):
            parts = Lowered(parts.scalars, (parts.core,) if shared else _by_axes(parts.arrays))
        lowered[node] = parts
    return lowered


def _by_axes(factors: Iterable[Node]) -> tuple[Node, ...]:
    """The product of each group of factors that have the same axes."""
    groups: dict[frozenset[Index], list[Node]] = {}
    for factor in factors:
        groups.setdefault(frozenset(factor.axes), []).append(factor)
    return tuple(multiply(*group) for group in groups.values())


def _single(value: Node, original: Node) -> Lowered:
    is_scalar = not value.axes and not original.roles & {"input", "output", "labels"}
    return Lowered((value,), ()) if is_scalar else Lowered((), (value,))


def _lower(node: Node, args: list[Lowered], uses: Counter[Node]) -> Lowered:
    match node.op:
        case "multiply":
            scalars = tuple(scalar for arg in args for scalar in arg.scalars)
            return Lowered(scalars, tuple(array for arg in args for array in arg.arrays))
        case "sum":
            factors = args[0].arrays
            if uses[node.args[0]] == 1 or len(factors) == 1:
                factors = tuple(part for factor in factors for part in _unsquared(factor))
            return Lowered(args[0].scalars, _contract(list(factors), set(node.indices)))
        case "rename":
            return Lowered(args[0].scalars, (rebuild(node, [args[0].core]),))
        case "add" if "count" in node.roles:
            # Gradient terms share the factor 2 / P, which can wait until the very end.
            common = Counter(args[0].scalars)
            for arg in args:
                common &= Counter(arg.scalars)
            rest = (Counter(arg.scalars) - common for arg in args)
            terms = [
                Lowered(tuple(own.elements()), arg.arrays).whole
                for own, arg in zip(rest, args, strict=True)
            ]
            return Lowered(tuple(common.elements()), (_sum(terms),))
        case "add":
            return _single(_sum([arg.whole for arg in args]), node)
    return _single(rebuild(node, [arg.whole for arg in args]), node)


def _sum(terms: list[Node]) -> Node:
    result = terms[0]
    for start in range(1, len(terms), _TERMS_PER_SUM - 1):
        result = algebra.add(result, *terms[start : start + _TERMS_PER_SUM - 1])
    return result


def _unsquared(factor: Node) -> tuple[Node, ...]:
    base, exponent = split_power(factor)
    return (base, base) if exponent == 2 else (factor,)


def _size(axes: Iterable[Index]) -> int:
    """A stand-in for the number of elements: sizes are not known, but points are the most."""
    return math.prod(1000 if index == POINT else 10 for index in axes)


def _product(factors: Sequence[Node]) -> Node:
    return multiply(*sorted(factors, key=lambda factor: _size(factor.axes)))


def _contract(factors: list[Node], summed: set[Index]) -> tuple[Node, ...]:
    """Factors whose product is the sum, found by always forming the smallest array next."""
    outside = [factor for factor in factors if summed.isdisjoint(factor.axes)]
    inside = [factor for factor in factors if factor not in outside]

    def finished(*chosen: int) -> tuple[Index, ...]:
        """The summed indices that no other factor has."""
        others = {i for at, factor in enumerate(inside) if at not in chosen for i in factor.axes}
        own = dict.fromkeys(index for at in chosen for index in inside[at].axes)
        return tuple(index for index in own if index in summed and index not in others)

    def effort(pair: tuple[int, int]) -> tuple[int, int]:
        axes = {*inside[pair[0]].axes, *inside[pair[1]].axes}
        return _size(axes.difference(finished(*pair))), _size(axes)

    inside = [_sum_of(factor, finished(at)) for at, factor in enumerate(inside)]
    while any(not summed.isdisjoint(factor.axes) for factor in inside):
        open_ = [at for at, factor in enumerate(inside) if not summed.isdisjoint(factor.axes)]
        first, second = min(combinations(open_, 2), key=effort)
        pair, indices = (inside[first], inside[second]), finished(first, second)
        inside[first] = make("contract", pair, indices) if indices else multiply(*pair)
        del inside[second]
    return (*outside, *inside)


def _sum_of(factor: Node, indices: tuple[Index, ...]) -> Node:
    if (
        indices
        and factor.calls("chain")
        and all(len(a.axes) < len(factor.axes) for a in factor.args)
    ):
        return make("contract", factor.args, indices, name="chain")
    return algebra.total(factor, indices)
