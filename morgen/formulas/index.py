"""Index notation, which can say anything."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from morgen.formulas.names import Array
from morgen.formulas.notation import Math, joined, listed, numeral, series, word
from morgen.formulas.printer import Printer
from morgen.graph.algebra import factors_of, multiply, power
from morgen.graph.nodes import POINT, Index, Node


class Subscripts(NamedTuple):
    of: Mapping[Index, Math] = {}
    busy: frozenset[str] = frozenset()  # the letters that are in use further out

    def setting(self, values: Mapping[Index, Math]) -> "Subscripts":
        return self._replace(of={**self.of, **values})


class IndexPrinter(Printer[Subscripts]):
    def bound(self, indices: Iterable[Index], place: Subscripts) -> Subscripts:
        """`place` with a letter of its own for each of `indices`."""
        for index in indices:
            letter = self.names.letter(index, place.busy)
            place = Subscripts({**place.of, index: word(letter)}, place.busy | {letter})
        return place

    def named(self, array: Array, place: Subscripts) -> Math:
        return array.name.at([place.of[index] for index in array.layout])

    def is_number(self, node: Node) -> bool:
        return True

    def factors(self, nodes: Sequence[Node], place: Subscripts) -> list[Math]:
        return [self.show(node, place) for node in sorted(nodes, key=self.is_reduction)]

    def along_axes(self, node: Node, place: Subscripts) -> Math:
        index = node.indices[0]
        match node.op:
            case "position":
                return place.of[index]
            case "rename":
                pairs = zip(node.args[0].axes, node.indices, strict=True)
                inner = place.setting({old: place.of[new] for old, new in pairs})
            case "pick":
                inner = place.setting({index: numeral(node.value)})
            case "gather":
                inner = place.setting({index: self.show(node.args[1], place)})
            case "scatter":
                inner = self.bound([POINT], place)
                label = joined([self.show(node.args[1], inner), place.of[index]], " = ", "=")
                members = joined([inner.of[POINT], label], ": ", r"\,:\,")
                return series(members, self.show(node.args[0], inner))
            case _:
                inner = self.bound(node.indices, place)
                letters = [inner.of[each] for each in node.indices]
                over = listed(letters) if letters[1:] else letters[0]
                return series(over, self.show(self._summand(node), inner))
        return self.show(node.args[0], inner)

    def _summand(self, node: Node) -> Node:
        parts = ([arg] if arg in self.known else factors_of(arg) for arg in node.args)
        repeats = Counter(factor for part in parts for factor in part)
        return multiply(*(power(factor, count) for factor, count in repeats.items()))
