"""Turn an objective and its derivatives into titled lists of equations."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from morgen.formulas.backward import derivatives
from morgen.formulas.definitions import Definition, Definitions
from morgen.formulas.index import IndexPrinter, Subscripts
from morgen.formulas.links import as_quotient
from morgen.formulas.matrix import Layout, MatrixPrinter, NoMatrixForm
from morgen.formulas.names import Array, Name, Names
from morgen.formulas.notation import Math, added, joined, negated, numeral, product, word
from morgen.formulas.simplify import split_scalars
from morgen.formulas.tidy import Tidy
from morgen.graph.algebra import factors_of
from morgen.graph.nodes import POINT, Node, walk
from morgen.passes.objective import COUNT, Objective
from morgen.passes.schedule import Result, Schedule, schedule

_SHORT = 3  # symbols in a repeated value that is easier to read in place than to look up
_LINE = 20  # symbols that fit into a line

# The letters to choose from, by role.
_STEMS = {
    "argument": "zsa",
    "prediction": "fmh",  # of a left side such as log(y), which hat(y) would misname
    "residual": "red",
    "noise": "στν",
    "sensitivity": "δγε",
    "intermediate": "uqtm",
}


class Equation(NamedTuple):
    left: Math
    right: Math
    sign: Math = Math("=", "=")


class Entry(NamedTuple):
    """A line of the table of names."""

    array: Array
    role: str
    declared: str = ""  # the user's name, if it is not one that morgen added


class Sheet:
    def __init__(self, objective: Objective, matrices: bool) -> None:
        self._declaration = declaration = objective.declaration
        self.matrices = matrices
        self.names = names = Names(declaration, capitals=matrices)
        self.entries: list[Entry] = []
        self._known = {COUNT: Array(names.size(POINT), ())}
        self._index = IndexPrinter(names, self._known)
        self._matrix = MatrixPrinter(names, self._known)
        self._intermediates = 0
        for name, symbol in names.symbols.items():
            if name not in declaration.implicit:
                self._known[symbol] = Array(names.declared(name, symbol.indices), symbol.indices)
                self.entries.append(Entry(self._known[symbol], str(symbol.role), name))

        written = Definitions(objective)
        definitions = written.model + written.errors
        self._declared = {
            each.symbol: names.declared(each.owner, each.symbol.indices)
            for each in definitions
            if each.role in ("feature", "derived")
        }
        self.cost = word(names.fresh("gJL"))
        is_one_table = len(objective.outputs) == 1 and not declaration.lefts
        is_multinomial = declaration.cost_name == "multinomial" and is_one_table
        self.shares = objective.outputs if is_multinomial else []  # whose rows add up to 1
        self._values, (cost, *gradient) = self._scheduled(written, objective.parameters)

        parameters = [self._known[parameter] for parameter in objective.parameters]
        self.sections = {
            "Model": self._defined(written.model),
            "Cost": self._defined(written.errors) + self._derive(Array(Name(self.cost), ()), cost),
            "Gradient": self._steps(gradient),
            "Descent step": [self._descent(parameter) for parameter in parameters],
        }
        for parameter, node in zip(parameters, gradient, strict=True):
            self.sections["Gradient"] += self._equations(parameter, node, is_slope=True)

    def _scheduled(
        self, written: Definitions, parameters: list[Node]
    ) -> tuple[dict[Node, Node], list[Node]]:
        """The value of each defined symbol; and g with its gradient. This chooses the steps."""
        definitions = written.model + written.errors
        nodes = [as_quotient(each.value) for each in definitions]
        owners: dict[Node, str] = {}  # of the back-propagated errors
        for root in (written.cost, written.penalty):
            slopes = derivatives(root, definitions, parameters, self.shares)
            nodes += [root, *(slopes[parameter] for parameter in parameters)]
            for role, owner, symbol, _ in definitions:
                if symbol in slopes:
                    label = self.names.stem(_STEMS[role]).text if role == "noise" else owner
                    owners.setdefault(split_scalars(slopes[symbol])[1], label)
        plan = schedule([Result("", node, ()) for node in nodes], {}, owners)
        room = _room(plan)
        errors = {step.node: step.name for step in plan.steps if step.name and step.node in room}
        self._tidy = tidy = Tidy(self._declaration.quoted, room | dict.fromkeys(errors, 0))
        nodes = [tidy(result.node) for result in plan.results]
        self._roles = {tidy(node): ("sensitivity", owner) for node, owner in errors.items()}
        self._roles |= {each.symbol: (each.role, each.owner) for each in definitions}
        values = {each.symbol: nodes.pop(0) for each in definitions}
        return values, tidy.objective(nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :])

    def _defined(self, definitions: Iterable[Definition]) -> list[Equation]:
        equations = []
        for definition in definitions:
            entry, node = self._entry(definition), self._values[definition.symbol]
            equations += self._derive(entry.array, node)
            self.entries.append(entry)
            self._known[definition.symbol] = entry.array
            if node in self._tidy.kept and len(node.axes) == len(entry.array.layout):
                self._known.setdefault(node, entry.array)
        return equations

    def _entry(self, definition: Definition) -> Entry:
        role, owner, symbol, _ = definition
        if symbol in self._declared:
            return Entry(Array(self._declared[symbol], symbol.indices), role, owner)
        if role == "prediction" and owner not in self._declaration.lefts:
            output = self._known[self._declaration.outputs[owner]]
            return Entry(Array(self.names.predicted(output.name), symbol.indices), role)
        entry = self._added(symbol)
        return entry._replace(role="left side") if role == "prediction" else entry

    def _derive(self, array: Array, node: Node) -> list[Equation]:
        below = [] if node in self._known else node.args
        return self._steps(below) + self._equations(array, node)

    def _steps(self, roots: Iterable[Node]) -> list[Equation]:
        """Equations for the values under `roots` that need a symbol and have none yet."""
        equations = []
        for node in walk(roots, stop=self._known.__contains__):
            if node not in self._known and (node in self._tidy.kept or node.op == "stack"):
                entry = self._added(node)
                equations += self._equations(entry.array, node)
                self.entries.append(entry)
                self._known[node] = entry.array
        return equations

    def _added(self, node: Node) -> Entry:
        role, label = self._roles.get(node, ("intermediate", ""))
        peers = [other for each, other in self._roles.values() if each == role]
        if peers.count(label) != 1:
            self._intermediates += 1
            label = str(self._intermediates)
        elif len(peers) == 1:
            label = ""
        return Entry(Array(self.names.added(_STEMS[role], label, node), node.axes), role)

    def _equations(self, array: Array, node: Node, is_slope: bool = False) -> list[Equation]:
        def left(subscripts: Iterable[Math] = ()) -> Math:
            symbol = array.name.at(list(subscripts))
            return self._slope(symbol) if is_slope else symbol

        place = self._index.bound(array.layout, Subscripts())
        elements = [(node, place)]
        if node.op == "stack" and node not in self._known:
            elements = [
                (element, place.setting({node.indices[0]: numeral(at)}))
                for at, element in enumerate(node.args)
            ]
        forms = [
            [
                Equation(left(own.of[i] for i in array.layout), self._index.show(element, own))
                for element, own in elements
            ]
        ]
        if self.matrices and (node.axes or not array.layout):
            with suppress(NoMatrixForm):
                forms.insert(0, [Equation(left(), self._matrix.show(node, array.layout))])
        return min(forms, key=_ink)

    def _slope(self, symbol: Math) -> Math:
        latex = rf"\frac{{\partial {self.cost.latex}}}{{\partial {symbol.latex}}}"
        return Math(f"∂{self.cost.text}/∂{symbol.text}", latex)

    def _descent(self, parameter: Array) -> Equation:
        layout: Layout = () if self.matrices else parameter.layout
        symbol = parameter.name.at(list(self._index.bound(layout, Subscripts()).of.values()))
        move = product([self.step_length, self._slope(symbol)])
        return Equation(symbol, added([symbol, negated(move)]), Math("←", r"\leftarrow"))

    @property
    def step_length(self) -> Math:
        return self.names.stem("αηλ")

    def shape(self, array: Array) -> Math:
        sizes = [self.names.size(index).at() for index in array.layout]
        return joined(sizes, " × ", r" \times ") if sizes else Math("scalar", r"\text{scalar}")


def _ink(equations: Iterable[Equation]) -> int:
    return sum(len((left.text + right.text).replace(" ", "")) for left, right, _ in equations)


def _room(plan: Schedule) -> dict[Node, int]:
    """How many symbols a step may have, and still be left in its place."""
    roots = [result.node for result in plan.results]
    uses = Counter(roots) + Counter(arg for node in walk(roots) for arg in node.args)
    sums = [each for root in roots for each in factors_of(root) if each.op in ("sum", "contract")]
    whole = {node for node in (*roots, *sums) if uses[node] == 1}  # these need no second name
    steps = (step.node for step in plan.steps if step.node not in whole)
    return {node: _SHORT if uses[node] > 1 else _LINE for node in steps}
