"""Shorten what the chain rule leaves: cancel factors, multiply out, and reuse a named value."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_

from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, add, multiply, number, split_coefficient, split_power
from morgen.graph.nodes import POINT, Node, walk
from morgen.graph.rewrite import rebuild

Powers = dict[Node, float]  # a product, as the exponent of each base

_MOST = 16  # factors or terms to try at once, which keeps the work linear in the model


def split_scalars(node: Node) -> tuple[list[Node], Node]:
    """The factors without axes, and the product of the others."""
    factors = algebra.factors_of(node)
    return [f for f in factors if not f.axes], multiply(*(f for f in factors if f.axes))


class Simplifier:
    """Keeps the shortest of a few equal forms of each node. What was `written` stays as it is."""

    def __init__(self, written: Iterable[Node], shares: Collection[Node]) -> None:
        self._written = set(walk(written))
        self.named = set(self._written)  # the values that count as one symbol
        self._shares = shares  # outputs whose entries add up to 1 for each point
        self._powers: dict[Node, Powers] = {}
        self._sizes: dict[Node, tuple[int, int]] = {}

    def __call__(
        self, roots: Sequence[Node], meanings: Mapping[Node, Node], reused: Mapping[Node, Node]
    ) -> list[Node]:
        """`roots` with `meanings` put in, and with the symbol of each value in `reused`."""
        new = {**meanings, **reused}
        for node in walk(roots, stop=lambda node: node in new or node in self._written):
            if node in self._written:
                new.setdefault(node, node)
            elif node not in new:
                new[node] = self._shortest(rebuild(node, [new[arg] for arg in node.args]), reused)
        return [new[root] for root in roots]

    def added(self, terms: Sequence[Node]) -> Node:
        return self._shortest(add(*terms), {})

    def _shortest(self, node: Node, reused: Mapping[Node, Node]) -> Node:
        if node.calls("chain") and not any(map(_is_masked, node.args)):
            node = multiply(*node.args)
        if node.calls("where") and ZERO in node.args[1:]:
            scale, rest = split_coefficient(add(*node.args[1:]))
            branches = (ZERO if each is ZERO else rest for each in node.args[1:])
            return multiply(number(scale), rebuild(node, [node.args[0], *branches]))
        if node.op in ("sum", "scatter", "rename", "pick"):
            scalars, core = split_scalars(node.args[0])
            total = rebuild(node, [core, *node.args[1:]])
            is_whole = node.op == "sum" and total.axes == (POINT,)
            is_one = is_whole and algebra.unrenamed(core) in self._shares
            return _scalars_first(multiply(*scalars, ONE if is_one else total))
        if node.op not in ("add", "multiply") and split_power(node)[0] is node:
            return node
        # Twice, since roots of a product may combine to a whole power, which can then be opened.
        cancelled = _product(self._powers_of(_product(self._powers_of(node))))
        forms = [_scalars_first(node), cancelled]
        forms += [form for pair in reused.items() for form in self._reusing(node, *pair)]
        shortest = min(forms, key=self._size)
        return _scalars_first(min(shortest, self._multiplied_out(shortest), key=self._size))

    def _size(self, node: Node) -> tuple[int, int]:
        """How many symbols `node` shows; and how many if the named values are written out."""
        if node not in self._sizes:
            base = split_power(node)[0]
            parts = node.args if node.op in ("add", "multiply") else [base] * (base is not node)
            if node.op != "add":
                parts = [part for part in parts if part.op != "number"]
            sizes = [*map(self._size, parts)] or [(1, 1)]
            self._sizes[node] = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        shown, whole = self._sizes[node]
        return 1 if node in self.named else shown, whole

    def _powers_of(self, node: Node) -> Powers:
        if node not in self._powers:
            base, k = split_power(node)
            if node.op == "multiply":
                powers = _combined(*((self._powers_of(arg), 1) for arg in node.args))
            elif base is not node and k % 1 == 0:
                powers = _combined((self._powers_of(base), k))
            else:
                powers = {base: k}
            self._powers[node] = powers if len(powers) <= _MOST else {node: 1}
        return self._powers[node]

    def _reusing(self, node: Node, value: Node, symbol: Node) -> Iterable[Node]:
        powers, own = self._powers_of(node), self._powers_of(value)
        for sign in (1, -1):
            if all(powers.get(b, 0) / (sign * k) >= 1 for b, k in own.items() if b.op != "number"):
                yield _product(_combined((powers, 1), (own, -sign), ({symbol: 1}, sign)))

    def _multiplied_out(self, node: Node) -> Node:
        """Only where a sum has divisors that may cancel. Such a sum is opened first."""

        def divides(total: Node) -> bool:
            return any(k < 0 for term in total.args for k in self._powers_of(term).values())

        if not any(divides(base) for base in self._powers_of(node) if base.op == "add"):
            return node
        pending, done = [node], list[Powers]()
        while pending:
            powers = self._powers_of(pending.pop())
            if sums := [base for base, k in powers.items() if base.op == "add" and k == 1]:
                chosen = max(sums, key=divides)
                rest = _product(_combined((powers, 1), ({chosen: 1}, -1)))
                pending += [multiply(term, rest) for term in reversed(chosen.args)]
            else:
                done.append(powers)
            if len(pending) + len(done) > _MOST:
                return node
        alike: dict[frozenset[Node], list[tuple[float, Node]]] = {}
        for powers in done:
            term = split_coefficient(_product(powers)) if powers else (1.0, ONE)
            term = (term[0] * term[1].value, ONE) if term[1].op == "number" else term
            alike.setdefault(frozenset(algebra.factors_of(term[1])), []).append(term)
        totals = ((sum(c for c, _ in terms), terms[0][1]) for terms in alike.values())
        return add(*(multiply(number(c), *algebra.factors_of(rest)) for c, rest in totals))


def _combined(*products: tuple[Powers, float]) -> Powers:
    powers: Powers = {}
    for factors, exponent in products:
        for base, k in factors.items():
            powers[base] = powers.get(base, 0) + exponent * k
    return {base: k for base, k in powers.items() if k}


def _product(powers: Powers) -> Node:
    return multiply(*(algebra.power(base, k) for base, k in powers.items()))


def _scalars_first(node: Node) -> Node:
    """A product with its scalars in front, or a sum with those that all its terms share."""
    if node.op not in ("add", "multiply"):
        return node
    scalars, cores = zip(*map(split_scalars, node.args), strict=True)
    if node.op == "multiply":
        return multiply(*(each for own in scalars for each in own), multiply(*cores))
    numbers, rests = zip(*(split_coefficient(multiply(*own)) for own in scalars), strict=True)
    others = [Counter(algebra.factors_of(rest)) for rest in rests]
    common = reduce(and_, others)
    shared = abs(numbers[0]) if len({*map(abs, numbers)}) == 1 else 1
    shared *= -1 if max(numbers) < 0 else 1
    if shared == 1 and common.keys() <= {ONE}:
        return node
    terms = (
        multiply(number(c / shared), *(own - common).elements(), core)
        for c, own, core in zip(numbers, others, cores, strict=True)
    )
    return multiply(number(shared), *common.elements(), add(*terms))


def _is_masked(node: Node) -> bool:
    """Whether a branch makes `node` 0 in places, where its other factors may be undefined."""

    def is_factor(each: Node) -> bool:
        return each.op not in ("add", "multiply") and not each.calls("chain")

    return any(each.calls("where") for each in walk([node], stop=is_factor))
