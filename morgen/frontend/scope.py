"""Give names their meaning while a syntax tree becomes a graph."""

from collections.abc import Sequence

from morgen.declaration import Feature, hat
from morgen.errors import MAX_RANK
from morgen.frontend.names import Names
from morgen.frontend.operations import as_value, call_fault, operation
from morgen.frontend.syntax import REDUCTIONS, Equation, Expr, spell
from morgen.graph import algebra
from morgen.graph.nodes import POINT, Index, Node


class Scope:
    """The symbols and the features defined so far, and what they reveal about sizes."""

    def __init__(self, names: Names, symbols: dict[str, Node]) -> None:
        self.names = names
        self.symbols = symbols
        self.features: dict[str, Feature] = {}
        self.by_group: dict[str, Equation] = {}  # the features that have a value for each group
        self.exact_sizes: dict[str, int] = {}
        self.least_sizes: dict[str, int] = {}
        self.quoted: dict[tuple[str, str], str] = {}
        self.numbered: list[tuple[str, str, int]] = []

    def define(self, equation: Equation) -> Feature:
        target, body = equation.target, equation.body
        if not equation.is_output and any(each.name in self.names.labels for each in target.args):
            return self._define_by_group(equation)
        indices = self._bind(target.args, ())
        if body.kind != "list":
            return Feature(indices, self.value(body, indices))
        if len(indices) != 1 or not body.args:
            raise body.error(f"A list needs elements and one index, as in {target.name}[b] = [x].")
        return Feature(indices, self._list(body, body.args, indices[0], indices))

    def _list(
        self, whole: Expr, elements: Sequence[Expr], index: Index, bound: tuple[Index, ...]
    ) -> Node:
        if self.exact_sizes.setdefault(index.axis, len(elements)) != len(elements):
            raise whole.error(
                f"This list has {len(elements)} elements, but another along "
                f"{index.name!r} has {self.exact_sizes[index.axis]}."
            )
        values = (self.value(element, bound) for element in elements)
        return algebra.stack(index, [algebra.pick(v, index, at) for at, v in enumerate(values)])

    def _define_by_group(self, equation: Equation) -> Feature:
        """Within such a definition, the column of labels is an index along the groups."""
        target = equation.target
        self._bind([each for each in target.args if each.name not in self.names.labels], ())
        indices = tuple(self.names.index(each.name) for each in target.args)
        value = self.value(equation.body, indices)
        if POINT in value.axes or len({*indices}) < len(indices):
            raise target.error(
                f"{spell(target)} has one value for each group, so it cannot use data. "
                f"For a value in each row, write {target.name} without the column of labels."
            )
        self.by_group[target.name] = equation
        return Feature(indices, value)

    def value(self, expr: Expr, bound: tuple[Index, ...] = ()) -> Node:
        return as_value(self._build(expr, bound))

    def _build(self, expr: Expr, bound: tuple[Index, ...]) -> Node:
        if expr.kind == "name":
            node = self._name(expr, bound)
        elif expr.calls("hat"):
            node = self._hat(expr, bound)
        elif expr.calls(*REDUCTIONS):
            is_count = expr.args[0].kind == "number"  # whose index can confuse nobody
            indices = self._bind(expr.args[1:], () if is_count else bound)
            body = self.value(expr.args[0], bound + indices)
            node = (_sum if expr.name == "sum" else _logsumexp)(body, indices)
        elif expr.calls("choose"):
            node = self._list(expr, expr.args[1:], self._index(expr.args[0], bound), bound)
        elif expr.kind == "call" and (fault := call_fault(expr)):
            raise expr.error(fault)
        else:
            node = operation(expr, lambda arg: self._build(arg, bound))
        if len(set(node.axes) - {POINT}) > MAX_RANK:
            raise expr.error(f"This value has more than {MAX_RANK} indices at once.")
        return node

    def _bind(self, letters: Sequence[Expr], bound: tuple[Index, ...]) -> tuple[Index, ...]:
        indices: list[Index] = []
        for letter in letters:
            if letter.kind != "name" or letter.name in self.symbols:
                raise letter.error(f"{spell(letter)} is a value, but an index is needed here.")
            index = self.names.index(letter.name)
            if index in bound or index in indices:
                raise letter.error(
                    f"The index {letter.name!r} is already in use here. Choose another letter."
                )
            indices.append(index)
        return tuple(indices)

    def _index(self, letter: Expr, bound: tuple[Index, ...]) -> Index:
        index = self.names.index(letter.name)
        if index not in bound:
            raise letter.error(
                f"The index {letter.name!r} is free. Sum over it, as in sum(..., {letter.name}), "
                "put it on the left side, or list it in `inputs` if it is a column of labels."
            )
        return index

    def _name(self, expr: Expr, bound: tuple[Index, ...]) -> Node:
        equation = self.by_group.get(expr.name)
        if equation and equation.target == expr and self._are_columns(expr.args, bound):
            return self.value(equation.body)  # so that each row sees only its own group
        if expr.name in self.features:
            return self._subscripted(self.features[expr.name], expr, bound)
        if expr.name not in self.symbols:
            return algebra.position(self._index(expr, bound))
        symbol = self.symbols[expr.name]
        if symbol.role == "labels":
            raise expr.error(
                f"{expr.name!r} is a column of labels, so it cannot also be a number. "
                "Pass the same column as a second input."
            )
        return self._subscripted(_array(symbol), expr, bound)

    def _are_columns(self, subscripts: Sequence[Expr], bound: tuple[Index, ...]) -> bool:
        """Whether each of them selects by the label of a row."""
        labels = [each.name for each in subscripts]
        return all(x in self.names.labels and self.names.index(x) not in bound for x in labels)

    def _hat(self, expr: Expr, bound: tuple[Index, ...]) -> Node:
        use = expr.args[0] if len(expr.args) == 1 and expr.args[0].kind == "name" else None
        if not use or use.name not in self.symbols or self.symbols[use.name].role != "output":
            raise expr.error("hat takes one output, as in hat(y[c]).")
        return self._subscripted(_array(hat(self.symbols[use.name])), use, bound)

    def _subscripted(self, array: Feature, use: Expr, bound: tuple[Index, ...]) -> Node:
        node = array.value
        letters: dict[Index, Index] = {}
        for slot, subscript in zip(array.indices, use.args, strict=True):
            if subscript.kind == "number":
                element = int(subscript.value)
                if element >= self.exact_sizes.get(slot.axis, element + 1):
                    raise subscript.error(f"{spell(use)} is past the end of its list.")
                self.least_sizes[slot.axis] = max(self.least_sizes.get(slot.axis, 0), element + 1)
                node = algebra.pick(node, slot, element)
                if column := self._column(slot):
                    self.numbered.append((use.name, column, element))
            elif subscript.kind == "label":
                node = self._group(node, slot, subscript)
            elif self._are_columns([subscript], bound):
                node = algebra.gather(node, slot, self.symbols[subscript.name])
            elif slot in node.axes:
                index = self._index(subscript, bound)
                twin = next((old for old, new in letters.items() if new == index), None)
                if twin is None:
                    letters[slot] = index
                else:
                    diagonal = algebra.position(slot), algebra.position(twin)
                    node = algebra.total(algebra.only_where(*diagonal, node), [slot])
            else:
                self._index(subscript, bound)
        return algebra.rename(node, letters)

    def _column(self, slot: Index) -> str | None:
        """A column of labels that selects along `slot`."""
        return next((n for n in self.names.labels if self.names.axis(n) == slot.axis), None)

    def _group(self, node: Node, slot: Index, label: Expr) -> Node:
        """The data decide the label's position. It is the length of the groups before it."""
        if not (column := self._column(slot)):
            raise label.error(
                f"{spell(label)} is a label, but no column of labels is used in this place. "
                "List that column in `inputs`, and use it as a subscript of the same name."
            )
        before = self.quoted.setdefault((column, label.name), f"{column}.at{len(self.quoted) + 1}")
        if slot not in node.axes:
            return node
        at = algebra.length(Index(before, before))
        return algebra.total(algebra.only_where(algebra.position(slot), at, node), [slot])


def _array(symbol: Node) -> Feature:
    return Feature(tuple(index for index in symbol.indices if index != POINT), symbol)


def _sum(body: Node, indices: tuple[Index, ...]) -> Node:
    """Sum term by term where that avoids an array larger than any factor."""
    factors = [factor for term in algebra.terms_of(body) for factor in algebra.factors_of(term)]
    if all(len(factor.axes) < len(body.axes) for factor in factors):
        return algebra.add(*(algebra.total(term, indices) for term in algebra.terms_of(body)))
    return algebra.total(body, indices)


def _logsumexp(body: Node, indices: tuple[Index, ...]) -> Node:
    return algebra.apply("log", algebra.total(algebra.apply("exp", body), indices))
