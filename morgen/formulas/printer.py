"""What index and matrix notation share: numbers, sums, quotients and functions of entries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from morgen.formulas import notation
from morgen.formulas.constants import exact
from morgen.formulas.names import Array, Names
from morgen.formulas.notation import CONDITION, SUM, Math, numeral, product, quotient, raised
from morgen.graph.algebra import factors_of, number, power, split_power, unrenamed
from morgen.graph.nodes import Node

Place = TypeVar("Place")  # what a notation must know about where a value is printed

_REDUCTIONS = ("sum", "contract", "scatter")
_RELATIONS = {
    "less": ("<", "<"), "less_equal": ("≤", r"\le"), "equal": ("=", "="),
    "greater": (">", ">"), "greater_equal": ("≥", r"\ge"), "not_equal": ("≠", r"\ne"),
}  # fmt: skip
_FENCES = {
    "abs": ("||", r"\lvert ", r"\rvert "),
    "floor": ("⌊⌋", r"\lfloor ", r"\rfloor "),
    "ceiling": ("⌈⌉", r"\lceil ", r"\rceil "),
}
_HALF, _TWO = numeral(0.5), numeral(2)


class Printer(ABC, Generic[Place]):
    def __init__(self, names: Names, known: Mapping[Node, Array]) -> None:
        self.names = names
        self.known = known  # the values that have a symbol so far

    @abstractmethod
    def named(self, array: Array, place: Place) -> Math:
        """A value that has a symbol."""

    @abstractmethod
    def along_axes(self, node: Node, place: Place) -> Math:
        """A node that does not work entry by entry."""

    @abstractmethod
    def factors(self, nodes: Sequence[Node], place: Place) -> list[Math]:
        """Pieces that, side by side, are the product of `nodes` entry by entry."""

    @abstractmethod
    def is_number(self, node: Node) -> bool:
        """Whether `node` is printed as a single number, which commutes with everything."""

    def show(self, node: Node, place: Place) -> Math:
        if node in self.known:
            return self.named(self.known[node], place)
        if node.op in ("number", "multiply") or split_power(node)[1] < 0:
            return self._product(factors_of(node), place)
        if node.op == "length":
            return self.names.size(node.indices[0]).at()
        if node.op == "add":
            return notation.added([self.show(arg, place) for arg in node.args])
        if node.op == "apply":
            return _function(node.name, [self.show(arg, place) for arg in node.args])
        return self.along_axes(node, place)

    def is_reduction(self, node: Node) -> bool:
        return unrenamed(node).op in _REDUCTIONS and unrenamed(node) not in self.known

    def _product(self, nodes: Sequence[Node], place: Place) -> Math:
        value = math.prod(node.value for node in nodes if node.op == "number")
        above, below = [], []
        for node in (node for node in nodes if node.op != "number"):
            base, exponent = split_power(node)
            if exponent < 0 and node not in self.known:
                below.append(power(base, -exponent))
            else:
                above.append(node)
        below.sort(key=lambda node: node.op != "number")
        divisor = math.prod(node.value for node in below if node.op == "number")
        if exact(abs(value / divisor)):
            value, below = value / divisor, [node for node in below if node.op != "number"]
        elif value % 1 == divisor % 1 == 0 and (common := math.gcd(int(value), int(divisor))) > 1:
            others = [node for node in below if node.op != "number"]
            value, below = value / common, [number(divisor / common)] * (divisor != common) + others

        def fraction(size: float, upper: list[Node], lower: list[Node]) -> Math:
            top, bottom = _coefficient(size, is_alone=not above and not below)
            top, bottom = top + self.factors(upper, place), bottom + self.factors(lower, place)
            return quotient(product(top), product(bottom)) if bottom else product(top)

        def is_small(node: Node) -> bool:
            inner = unrenamed(node)
            is_long = inner not in self.known and inner.op in (*_REDUCTIONS, "add")
            return self.is_number(node) and not is_long

        # A long sum stays out of the fraction: (2 a / P) Σ ...
        is_long = any(map(self.is_reduction, above)) or any(n.role == "count" for n in below)
        front = [[node for node in side if is_small(node)] for side in (above, below)]
        rest = [[node for node in side if not is_small(node)] for side in (above, below)]
        if is_long and front[1] and rest[0]:
            whole = product([fraction(abs(value), *front), fraction(1, *rest)])
        else:
            whole = fraction(abs(value), above, below)
        return notation.negated(whole) if value < 0 else whole


def _coefficient(value: float, is_alone: bool) -> tuple[list[Math], list[Math]]:
    """A number as factors above and below the line."""
    if value == 0.5 and not is_alone:
        return [], [_TWO]
    if form := exact(value):
        return form.factors()
    return [numeral(value)] if value != 1 else [], []


def _function(name: str, args: list[Math]) -> Math:
    if name in _RELATIONS:
        text, latex = _RELATIONS[name]
        return notation.joined([arg.within(SUM) for arg in args], f" {text} ", f" {latex} ")
    if name in ("and", "or"):
        sides = [notation.fenced(arg) for arg in args]
        return notation.joined(sides, f" {name} ", rf" \allowbreak\text{{ {name} }} ", CONDITION)
    if name in _FENCES:
        return notation.fenced(args[0], *_FENCES[name])
    if name == "heaviside" and args[1] == _HALF:
        args = args[:1]
    if name == "power":
        return raised(*args)
    return notation.cases(*args) if name == "where" else notation.call(name, args)
