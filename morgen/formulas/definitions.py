"""The model as written, cut into named values. Each uses the earlier ones by their symbols."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from morgen.costs import GAUSSIAN
from morgen.declaration import Declaration, hat
from morgen.formulas.links import as_link, logits
from morgen.frontend.operations import formula
from morgen.graph import algebra
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.graph.rewrite import rebuild, replace, replacing
from morgen.passes.objective import Objective, over_points, residual
from morgen.passes.schedule import is_view

_SHORT = 4  # nodes in a function's argument, as in -k t, that is best left in place


class Definition(NamedTuple):
    role: str
    owner: str  # the feature or output that it is, or belongs to
    symbol: Node
    value: Node

    @property
    def reused(self) -> dict[Node, Node]:
        """The value with its symbol, if that can stand for it."""
        is_whole = {*self.value.axes} == {*self.symbol.axes}
        return {self.value: self.symbol} if is_whole and not _is_named(self.value) else {}


class Definitions:
    """`model` leads to the predictions, and `errors` from those to the `cost` of all points."""

    def __init__(self, objective: Objective) -> None:
        declaration = objective.declaration
        self.model: list[Definition] = []
        self.errors: list[Definition] = []
        self._symbols: dict[Node, Node] = {}  # for each declared node, the same in symbols
        self._products: dict[Node, list[tuple[Node, Node]]] = {}  # named ones, by their last factor
        wanted = [*_wanted(declaration)]
        roots = [*(each.value for each in wanted), objective.cost, declaration.penalty]
        roots += [*declaration.lefts.values(), *declaration.noise.values()]
        self._forms = forms = _readable(declaration, roots, {each.value for each in wanted})
        order = {node: at for at, node in enumerate(walk(forms[root] for root in roots))}
        for each in sorted(wanted, key=lambda each: order[forms[each.value]]):
            self._define_argument(each.owner, forms[each.value])
            self._define(each._replace(value=forms[each.value]))

        meanings: dict[Node, Node] = {}
        for y in objective.outputs:
            prediction = next(each for each in self.model if each.symbol is hat(y))
            meanings[hat(y)] = prediction.value if _is_alias(prediction) else hat(y)
            left = declaration.lefts.get(y.name)
            meanings[y] = self._written(left) if left else y
            difference = algebra.subtract(meanings[hat(y)], meanings[y])
            if residual(y) in order:
                meanings[residual(y)] = self._error("residual", y, difference, y.indices)
        terms = []
        for name, noise in declaration.noise.items():
            y, noise = declaration.outputs[name], replace(self._written(noise), meanings)
            layout = [index for index in y.indices if index in noise.axes]
            values = {"r": meanings[residual(y)], "s": self._error("noise", y, noise, layout)}
            terms.append(algebra.total(formula(GAUSSIAN, values), y.indices[1:]))
        cost = algebra.add(*terms) if terms else replace(self._written(objective.cost), meanings)
        self.cost = over_points(cost, objective.outputs)
        self.penalty = self._written(declaration.penalty)

    def _written(self, declared: Node) -> Node:
        return self._in_symbols(self._forms[declared])

    def _in_symbols(self, root: Node) -> Node:
        for node in walk([root], stop=self._symbols.__contains__):
            if node not in self._symbols:
                new = rebuild(node, [self._symbols[arg] for arg in node.args])
                self._symbols[node] = self._regrouped(new) if new.op == "multiply" else new
        return self._symbols[root]

    def _regrouped(self, product: Node) -> Node:
        """A sign or a division dissolves a named product, as k = 2 m in -k t. This restores it."""
        coefficient, rest = algebra.split_coefficient(product)
        factors = Counter(algebra.factors_of(rest))
        for value, symbol in (pair for each in factors for pair in self._products.get(each, ())):
            own, parts = algebra.split_coefficient(value)
            inside = Counter(algebra.factors_of(parts))
            if abs(own) == abs(coefficient) and inside <= factors:
                sign = algebra.number(coefficient / own)
                return algebra.multiply(sign, symbol, *(factors - inside).elements())
        return product

    def _define_argument(self, owner: str, call: Node) -> None:
        argument = logits(call) or _argument(call)
        if argument and _deserves_a_name(self._in_symbols(argument), call):
            symbol = _symbol("argument", owner, argument.axes)
            self._define(Definition("argument", owner, symbol, argument))

    def _define(self, wanted: Definition) -> None:
        self.model.append(wanted._replace(value=self._in_symbols(wanted.value)))
        if self.model[-1].reused:
            self._symbols[wanted.value] = wanted.symbol
            for exponent in (1, -1) if wanted.role in ("feature", "derived") else ():
                value = algebra.power(self.model[-1].value, exponent)
                if value.op == "multiply":
                    symbol = algebra.power(wanted.symbol, exponent)
                    self._products.setdefault(value.args[-1], []).append((value, symbol))

    def _error(self, role: str, output: Node, value: Node, layout: Sequence[Index]) -> Node:
        if _is_named(value) and len(value.axes) == len(layout):
            return value
        self.errors.append(Definition(role, output.name, _symbol(role, output.name, layout), value))
        return self.errors[-1].symbol


def _wanted(declaration: Declaration) -> Iterator[Definition]:
    for name, (indices, value) in declaration.features.items():
        role, layout = (
            ("feature", (POINT, *indices)) if POINT in value.axes else ("derived", indices)
        )
        yield Definition(role, name, _symbol(role, name, layout), value)
    for name, y in declaration.outputs.items():
        yield Definition("prediction", name, hat(y), declaration.predictions[name])


def _readable(declaration: Declaration, roots: list[Node], named: set[Node]) -> dict[Node, Node]:
    """What becomes of each node once links, quantities by group and idle signs are seen."""
    by_group = _by_group(declaration, roots)
    features = [value for _, value in declaration.features.values()]
    new: dict[Node, Node] = {}
    for node in walk([*features, *roots]):
        form = by_group.get(node, node)
        if form.args and form.args[0] not in new:  # the same as a later feature
            form = node
        form = _unsigned(rebuild(form, [new.get(arg, arg) for arg in form.args]))
        new[node] = as_link(form) if node in named else form
    return new


def _by_group(declaration: Declaration, roots: list[Node]) -> dict[Node, Node]:
    """A row computes `ec50[g]` from its own group's parameters. Here it looks the value up."""
    derived = {value for _, value in declaration.features.values() if not is_view(value)}
    found = {}
    for column, axis in declaration.label_axes.items():
        labels, group = declaration.inputs[column], Index(column, axis)
        tables = {
            node: algebra.rename(node.args[0], {node.indices[0]: group})
            for node in walk(roots)
            if node.op == "gather" and node.args[1] is labels and group not in node.axes
        }
        for node, table in replacing(roots, tables).items():
            if table in derived and group in table.axes and POINT in node.axes:
                found[node] = algebra.gather(table, group, labels)
    return found


def _unsigned(node: Node) -> Node:
    """An even function of -r as one of r."""
    base, exponent = algebra.split_power(node)
    if node.calls("abs", "cosh", "logcosh") or (base is not node and exponent % 2 == 0):
        inner = node.args[0]
        if algebra.split_coefficient(inner)[0] < 0:
            return rebuild(node, [algebra.negative(inner), *node.args[1:]])
    return node


def _argument(node: Node) -> Node | None:
    """That of a function such as sin(u) or max(u, 0)."""
    varying = [arg for arg in node.args if arg.op != "number"]
    is_call = node.op == "apply" and not node.calls("power", "where")
    return varying[0] if is_call and len(varying) == 1 else None


def _deserves_a_name(argument: Node, call: Node) -> bool:
    is_long = argument.op == "sum" or len(walk([argument])) > _SHORT
    return not _is_named(argument) and (is_long or logits(call) is not None)


def _is_alias(definition: Definition) -> bool:
    return algebra.unrenamed(definition.value).role == "prepared"


def _is_named(node: Node) -> bool:
    return not algebra.viewed(node).args


def _symbol(role: str, owner: str, layout: Sequence[Index]) -> Node:
    return algebra.symbol(f"{role}.{owner}", "prepared", layout)
