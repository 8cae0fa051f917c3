"""Turn the schedules of an objective into titled lists of equations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from morgen.formulas.index import IndexPrinter, Subscripts
from morgen.formulas.matrix import Layout, MatrixPrinter, NoMatrixForm
from morgen.formulas.names import Array, Name, Names
from morgen.formulas.notation import Math, added, joined, negated, numeral, product, word
from morgen.formulas.tidy import Tidy
from morgen.graph.algebra import factors_of
from morgen.graph.nodes import POINT, Node, walk
from morgen.passes.objective import COUNT, Objective
from morgen.passes.schedule import Result, schedule

# The letters to choose from, by role.
_STEMS = {
    "argument": "zsa",
    "residual": "red",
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
        declaration = objective.declaration
        self.matrices = matrices
        self.names = names = Names(declaration, capitals=matrices)
        self.entries: list[Entry] = []
        self._known = {COUNT: Array(names.size(POINT), ())}
        self._index = IndexPrinter(names, self._known)
        self._matrix = MatrixPrinter(names, self._known)
        self._intermediates = 0
        for name, symbol in names.symbols.items():
            self._known[symbol] = Array(names.declared(name, symbol.indices), symbol.indices)
            self.entries.append(Entry(self._known[symbol], str(symbol.role), name))

        wanted = self._model_entries(objective)
        self.cost = word(names.fresh("gJL"))
        model = schedule([Result("", node, ()) for node in wanted.values()], objective.names)
        mean = objective.mean_cost(weighted=False, with_gradient=True)
        penalty = objective.penalty_schedule
        steps = {step.node: step.name for each in (model, mean, penalty) for step in each.steps}
        roles = {node: role for node, name in steps.items() if (role := _role(name, objective))}
        for node in _unshared(mean.results + penalty.results):
            steps.pop(node, None)
            roles.pop(node, None)
        self._tidy = tidy = Tidy({*roles, *(result.node for result in model.results)}, steps)
        values = [tidy(result.node) for result in model.results]
        cost, *gradient = tidy.objective(mean, penalty)
        self._roles = {tidy(node): role for node, role in roles.items()}
        self._declared = dict(zip(wanted, values, strict=True))
        for node in values:
            self._roles.pop(node, None)

        parameters = [self._known[parameter] for parameter in objective.parameters]
        self.sections = {
            "Model": [line for entry in wanted for line in self._declare(entry)],
            "Cost": self._derive(Array(Name(self.cost), ()), cost),
            "Gradient": self._steps(gradient),
            "Descent step": [self._descent(parameter) for parameter in parameters],
        }
        for parameter, node in zip(parameters, gradient, strict=True):
            self.sections["Gradient"] += self._equations(parameter, node, is_slope=True)

    def _model_entries(self, objective: Objective) -> dict[Entry, Node]:
        wanted = {}
        for name, node in objective.features.items():
            indices = objective.declaration.features[name].indices
            layout = (POINT, *indices) if POINT in node.axes else indices
            role = "feature" if POINT in node.axes else "derived"
            wanted[Entry(Array(self.names.declared(name, layout), layout), role, name)] = node
        for output in objective.outputs:
            array = Array(self.names.predicted(self._known[output].name), output.indices)
            wanted[Entry(array, "prediction")] = objective.predictions[output.name]
        return wanted

    def _declare(self, entry: Entry) -> list[Equation]:
        node = self._declared[entry]
        equations = self._derive(entry.array, node)
        self.entries.append(entry)
        if node in self._tidy.kept and len(node.axes) == len(entry.array.layout):
            self._known.setdefault(node, entry.array)
        return equations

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

        if self.matrices and (node.axes or not array.layout):
            with suppress(NoMatrixForm):
                return [Equation(left(), self._matrix.show(node, array.layout))]
        place = self._index.bound(array.layout, Subscripts())
        elements = [(node, place)]
        if node.op == "stack" and node not in self._known:
            elements = [
                (element, place.setting({node.indices[0]: numeral(at)}))
                for at, element in enumerate(node.args)
            ]
        return [
            Equation(left(own.of[index] for index in array.layout), self._index.show(element, own))
            for element, own in elements
        ]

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


def _role(step: str, objective: Objective) -> tuple[str, str] | None:
    """What the schedule's name for a step says that it is, and of which feature or output."""
    features, outputs = objective.features, objective.predictions
    for prefix, role, owners in (
        ("z_", "argument", features),
        ("r_", "residual", outputs),
        ("d_z_", "sensitivity", features),
        ("d_r_", "sensitivity", outputs),
        ("d_hat_", "sensitivity", outputs),
        ("d_", "sensitivity", features),
    ):
        if step.startswith(prefix) and step.removeprefix(prefix) in owners:
            return role, step.removeprefix(prefix)
    return None


def _unshared(results: Sequence[Result]) -> set[Node]:
    """The results, and the sums in them, that nothing else uses: they need no second name."""
    roots = [result.node for result in results]
    uses = Counter(roots) + Counter(arg for node in walk(roots) for arg in node.args)
    sums = [each for root in roots for each in factors_of(root) if each.op in ("sum", "contract")]
    return {node for node in (*roots, *sums) if uses[node] == 1}
