"""Rewrite scheduled nodes for a reader: the same values, without the guards that floats need."""

from collections.abc import Collection, Iterable, Sequence

import sympy as sp

from morgen.errors import MAX_FACTORS
from morgen.frontend.from_sympy import read_sympy
from morgen.frontend.operations import formula, is_condition
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, apply, multiply
from morgen.graph.nodes import Node, make, walk
from morgen.graph.rewrite import rebuild
from morgen.passes.objective import COUNT
from morgen.passes.schedule import Schedule, is_view

# Formulas may call these, but a book would not.
_SPELLED_OUT = ("expm1", "log1p", "xlogy", "logaddexp", "logcosh", "exprel")
_SHORT = 3  # symbols in a step that is easier to read in place than to look up


class Tidy:
    """Tidies nodes, and collects in `kept` those that deserve an equation of their own.

    Those are the `named` nodes, and the `steps` that are not short.
    """

    def __init__(self, named: Collection[Node] = (), steps: Collection[Node] = ()) -> None:
        self.named, self.steps = named, steps
        self.kept: set[Node] = set()
        self._new = {COUNT: ONE}  # `objective` puts 1 / P back, in front

    def __call__(self, root: Node) -> Node:
        for node in walk([root], stop=self._new.__contains__):
            if node not in self._new:
                new = self._new[node] = self._plain(
                    rebuild(node, [self._new[a] for a in node.args])
                )
                is_long = node in self.steps and self._is_long(new)
                if new.args and not is_view(new) and (node in self.named or is_long):
                    self.kept.add(new)
        return self._new[root]

    def objective(self, mean: Schedule, penalty: Schedule) -> list[Node]:
        """g, then its derivative by each parameter."""
        return [
            algebra.add(
                multiply(algebra.power(COUNT, -1), *self._factors([self(data.node)])),
                self(extra.node),
            )
            for data, extra in zip(mean.results, penalty.results, strict=True)
        ]

    def _is_long(self, node: Node) -> bool:
        # A condition is best seen in its branch, and a mask around what it masks.
        belongs_in_place = is_condition(node) or self._is_mask(node)
        return self._size(node) > _SHORT * (4 if belongs_in_place else 1)

    def _size(self, node: Node) -> int:
        if node in self.kept or not node.args or is_view(node):
            return int(not node.equals(-1))
        return sum(map(self._size, node.args)) + (node.op not in ("add", "multiply"))

    def _plain(self, node: Node) -> Node:
        if node.op == "multiply" or node.calls("chain"):
            return self._product(node.args)
        if node.op == "add":
            return self._merged_branches(node)
        if node.op == "logsumexp":
            return apply("log", algebra.total(apply("exp", node.args[0]), node.indices))
        if node.op in ("sum", "contract", "scatter"):
            return self._scalars_first(node)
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
        """One power of each scalar symbol, where the chain rule has left several."""
        exponents: dict[Node, float] = {}
        rest = []
        for factor in factors:
            base, exponent = algebra.split_power(factor)
            if base.op == "symbol" and not base.axes and factor not in self.kept:
                exponents[base] = exponents.get(base, 0) + exponent
            else:
                rest.append(factor)
        return [*(algebra.power(base, k) for base, k in exponents.items()), *rest]

    def _merged_branches(self, node: Node) -> Node:
        if len(node.args) == 2 and all(map(self._is_mask, node.args)):
            conditions, *branches = zip(*(term.args for term in node.args), strict=True)
            if conditions[0] is conditions[1]:
                return apply("where", conditions[0], *(algebra.add(*each) for each in branches))
        return node

    def _scalars_first(self, node: Node) -> Node:
        factors = [self._factors([arg]) for arg in node.args]
        arrays = tuple(multiply(*(each for each in own if each.axes)) for own in factors)
        scalars = [each for own in factors for each in own if not each.axes]
        return multiply(*scalars, make(node.op, arrays, node.indices))
