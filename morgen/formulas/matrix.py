"""Matrix notation. A value is printed for a layout: its rows, then its columns, if any."""

from collections.abc import Sequence

from morgen.formulas.names import Array
from morgen.formulas.notation import (
    ONES,
    Math,
    call,
    entrywise,
    fenced,
    negated,
    numeral,
    product,
    raised,
    transposed,
)
from morgen.formulas.printer import Printer
from morgen.graph.algebra import factors_of, multiply, negative, split_coefficient, split_power
from morgen.graph.nodes import POINT, Index, Node

Layout = tuple[Index, ...]


class NoMatrixForm(Exception):
    """Matrices cannot say this."""


class MatrixPrinter(Printer[Layout]):
    def show(self, node: Node, place: Layout) -> Math:
        """`node` with the axes `place`, except that a scalar stays one."""
        if len(place) > 2 or len(node.axes) > 2:
            raise NoMatrixForm
        if node not in self.known and len(place) == 2:
            for base, exponent in map(split_power, factors_of(node)):
                if exponent < 0 and len(base.axes) == 1:
                    raise NoMatrixForm  # a quotient by 1 sᵀ is harder to read than one by s[b]
        if len(node.axes) < len(place):
            if node.axes and node not in self.known and split_coefficient(node)[0] < 0:
                return negated(self.show(negative(node), place))
            return product(self.factors([node], place)) if node.axes else self.show(node, ())
        if node not in self.known and node.op in ("add", "multiply", "apply"):
            if place[1:] == (POINT,):
                return transposed(self.show(node, place[::-1]))
            base, exponent = split_power(node)
            if exponent == 2 and len(place) == 2 and base in self.known:
                return entrywise([self.show(base, place)] * 2)  # a square would read as H H
        return super().show(node, place)

    def named(self, array: Array, place: Layout) -> Math:
        return array.name.at() if place == array.layout else transposed(array.name.at())

    def is_number(self, node: Node) -> bool:
        return not node.axes

    def factors(self, nodes: Sequence[Node], place: Layout) -> list[Math]:
        def having(*axes: Index) -> list[Math]:
            own = [self.show(node, axes) for node in nodes if set(node.axes) == set(axes)]
            return [entrywise(own)] if own else []

        def scalar(node: Node) -> Math:
            is_alone = not any(n.axes or self.is_reduction(n) for n in nodes if n is not node)
            piece = self.show(node, ())
            return fenced(piece) if self.is_reduction(node) and not is_alone else piece

        scalars = [scalar(node) for node in sorted(nodes, key=self.is_reduction) if not node.axes]
        if len(place) < 2:
            return scalars + (having(*place) if place else [])
        rows, columns, full = having(place[0]), having(place[1]), having(*place)
        if full and not (rows and columns):
            left, right = ([call("diag", side)] if side else [] for side in (rows, columns))
            return scalars + left + full + right
        if not rows and not columns:
            return scalars
        outer = product([*(rows or [ONES]), transposed(*(columns or [ONES]))])
        return [*scalars, entrywise([outer, *full])]

    def along_axes(self, node: Node, place: Layout) -> Math:
        match node.op:
            case "rename":
                letters = dict(zip(node.indices, node.args[0].axes, strict=True))
                return self.show(node.args[0], tuple(letters[index] for index in place))
            case "sum":
                return self._total(node.args[0], node.indices, place)
            case "contract":
                return self._contraction(node, place)
        raise NoMatrixForm

    def _total(self, node: Node, summed: Layout, place: Layout) -> Math:
        if place:
            return product([self.show(node, (*place, *summed)), ONES])
        return product([transposed(ONES), self.show(node, node.axes), *[ONES] * len(summed[1:])])

    def _contraction(self, node: Node, place: Layout) -> Math:
        (left, right), summed = node.args, node.indices
        if left is right and not place:
            norm = fenced(self.show(left, left.axes), "‖‖", r"\lVert ", r"\rVert ")
            return raised(norm, numeral(2))
        if set(left.axes) & set(right.axes) != set(summed) or len(summed) > 1:
            return self._total(multiply(left, right), summed, place)
        if place and place[0] not in left.axes:
            left, right = right, left
        rows, columns = (tuple(i for i in place if i in side.axes) for side in (left, right))
        first = self.show(left, rows + summed)
        return product([first if rows else transposed(first), self.show(right, summed + columns)])
