"""Rewrite scheduled nodes for a reader: the same values, without the guards that floats need."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import sympy as sp

from morgen.errors import MAX_FACTORS
from morgen.frontend.from_sympy import read_sympy
from morgen.frontend.operations import formula, is_condition
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, apply, multiply
from morgen.graph.nodes import POINT, Node, make, walk
from morgen.graph.rewrite import rebuild
from morgen.passes.objective import COUNT
from morgen.passes.schedule import is_view

# Formulas may call these, but a book would not.
_SPELLED_OUT = ("expm1", "log1p", "xlogy", "logaddexp", "logcosh", "exprel")
_IN_PLACE = 12  # symbols in a condition or a mask, which are best seen where they act


def _is_entry(node: Node) -> bool:
    """Whether `node` is printed as a name or a number, perhaps with subscripts."""
    return not node.args or is_view(node) or node.op == "gather"


class Tidy:
    """Tidies nodes, and collects in `kept` those that deserve an equation of their own.

    Those are the ones with more symbols than their `room`.
    """

    def __init__(self, quoted: Collection[str], room: Mapping[Node, int] = {}) -> None:
        self.quoted, self.room = quoted, room
        self.kept: set[Node] = set()
        self._new = {COUNT: ONE}  # `objective` puts 1 / P back, in front

    def __call__(self, root: Node) -> Node:
        for node in walk([root], stop=self._new.__contains__):
            if node not in self._new:
                new = self._new[node] = self._plain(
                    rebuild(node, [self._new[a] for a in node.args])
                )
                base, exponent = algebra.split_power(new)
                part = base if exponent == -1 else new  # a divisor is named, not its reciprocal
                if not _is_entry(part) and self._is_long(part, self.room.get(node)):
                    self.kept.add(part)
        return self._new[root]

    def objective(self, sums: Sequence[Node], penalties: Sequence[Node]) -> list[Node]:
        """The mean of each tidied sum over the points, with its penalty."""
        pairs = zip(sums, penalties, strict=True)
        return [algebra.add(self._mean(total), penalty) for total, penalty in pairs]

    def _mean(self, total: Node) -> Node:
        rows = algebra.length(POINT)
        factors = self._factors([total])
        if rows in factors:
            return multiply(*algebra.swapped(factors, [rows]))
        for each in (each for each in factors if each.op == "add" and each not in self.kept):
            if any(rows in algebra.factors_of(term) for term in each.args):
                rest = algebra.swapped(factors, [each])
                return algebra.add(*(self._mean(self._product([*rest, t])) for t in each.args))
        return multiply(algebra.power(COUNT, -1), *factors)

    def _is_long(self, node: Node, room: int | None) -> bool:
        if room and (is_condition(node) or self._is_mask(node)):
            room = max(room, _IN_PLACE)
        elif room and node.op == "multiply" and len(node.args) == 2:
            room *= 2  # a name would save little more than a factor
        return room is not None and self._size(node) > room

    def _size(self, node: Node) -> int:
        is_number = not node.roles and not node.axes
        if node in self.kept or _is_entry(node) or is_number:
            return int(not node.equals(-1))
        return sum(map(self._size, node.args)) + (node.op not in ("add", "multiply"))

    def _plain(self, node: Node) -> Node:
        if node.op == "multiply" or node.calls("chain"):
            return self._product(node.args)
        if node.op == "add":
            return self._merged_branches(self._like_terms(node))
        if node.op == "rename" and len(factors := self._factors(node.args)) > 1:
            letters = dict(zip(node.args[0].axes, node.indices, strict=True))
            return multiply(*(algebra.rename(factor, letters) for factor in factors))
        if node.op == "logsumexp":
            return apply("log", algebra.total(apply("exp", node.args[0]), node.indices))
        if node.op in ("sum", "contract", "scatter"):
            return self._selected(node) or self._scalars_first(node)
        if node.op == "apply":
            function = FUNCTIONS[node.name]
            if Trait.INTERNAL in function.traits or node.name in _SPELLED_OUT:
                meaning = function.symbolic(*sp.symbols("u v w", real=True)[: function.arity])
                return formula(read_sympy(meaning), dict(zip("uvw", node.args, strict=False)))
        return node

    def _factors(self, nodes: Iterable[Node]) -> list[Node]:
        return [
            factor
            for node in nodes
            for factor in (
                [node]
                if node in self.kept or len(node.args) > MAX_FACTORS
                else algebra.factors_of(node)
            )
        ]

    def _is_mask(self, node: Node) -> bool:
        return node.calls("where") and ZERO in node.args and node not in self.kept

    def _product(self, args: Sequence[Node]) -> Node:
        """A flat product. A mask goes around all of it, since the rest may be undefined there."""
        factors = self._factors(args)
        mask = next(filter(self._is_mask, factors), None)
        if mask is None:
            return multiply(*self._collected(factors))
        factors.remove(mask)
        condition, *branches = mask.args
        products = (ZERO if each is ZERO else self._product([each, *factors]) for each in branches)
        return apply("where", condition, *products)

    def _collected(self, factors: list[Node]) -> list[Node]:
        """One power of each base, where the chain rule or a contraction has left several."""
        exponents: dict[Node, float] = {}
        for factor in factors:
            base, exponent = (factor, 1) if factor in self.kept else algebra.split_power(factor)
            exponents[base] = exponents.get(base, 0) + exponent
        return [algebra.power(base, k) for base, k in exponents.items()]

    def _like_terms(self, node: Node) -> Node:
        """(n - 1) - 1 as n - 2, and A + A as 2 A."""

        def is_shifted(each: Node) -> bool:
            return any(t.op == "number" and t.value % 1 == 0 for t in algebra.terms_of(each))

        terms: Counter[Node] = Counter()
        for arg in node.args:
            is_open = is_shifted(node) and is_shifted(arg) and arg not in self.kept
            terms.update(algebra.terms_of(arg) if is_open else [arg])
        return algebra.add(
            *(
                term if count == 1 else self._product([algebra.number(count), term])
                for term, count in terms.items()
            )
        )

    def _merged_branches(self, node: Node) -> Node:
        if node.op == "add" and len(node.args) == 2 and all(map(self._is_mask, node.args)):
            conditions, *branches = zip(*(term.args for term in node.args), strict=True)
            if conditions[0] is conditions[1]:
                return apply("where", conditions[0], *(algebra.add(*each) for each in branches))
        return node

    def _scalars_first(self, node: Node) -> Node:
        factors = [self._factors([self._signed(arg)]) for arg in node.args]
        scalars = [each for own in factors for each in own if not each.axes]
        arrays = [[each for each in own if each.axes] for own in factors]
        args = tuple(multiply(*own) for own in arrays)
        is_entrywise = node.op != "scatter" and {*args[0].axes} == {*args[-1].axes}
        if not is_entrywise or arrays[:1] == arrays[1:]:
            return multiply(*scalars, make(node.op, args, node.indices))
        first, *others = self._collected([each for own in arrays for each in own]) or [ONE]
        rest = multiply(*others)  # so that it reads rᵀ (x / u), not (r ⊙ x)ᵀ (1 / u)
        if {*first.axes} == {*rest.axes} == {*args[0].axes}:
            return multiply(*scalars, make("contract", (first, rest), node.indices))
        return multiply(*scalars, algebra.total(multiply(first, *others), node.indices))

    def _signed(self, node: Node) -> Node:
        """-a - b as -(a + b)."""
        terms = node.args if node.op == "add" and node not in self.kept else ()
        if terms and all(algebra.split_coefficient(term)[0] < 0 for term in terms):
            return algebra.negative(algebra.add(*map(algebra.negative, terms)))
        return node

    def _selected(self, node: Node) -> Node | None:
        """A diagonal, or one group by its label. The graph spells both as sums with one term."""
        term = node.args[0]
        if node.op != "sum" or not term.calls("where") or not term.args[0].calls("equal"):
            return None
        (position, at), value, otherwise = term.args[0].args, *term.args[1:]
        if position.op != "position" or position.indices != node.indices or otherwise is not ZERO:
            return None
        is_label = at.op == "length" and at.indices[0].axis in self.quoted
        is_twin = at.op == "position" and at.indices[0].axis == node.indices[0].axis
        is_entry = is_label or (is_twin and at is not position)
        return make("gather", (value, at), node.indices) if is_entry else None
