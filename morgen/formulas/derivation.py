"""The model, its cost, the gradient and the descent step, as a textbook would give them."""

from morgen.formulas.pages import Part, Row, as_latex, as_markdown, as_text
from morgen.formulas.sheet import Entry, Sheet
from morgen.graph.nodes import POINT, Index
from morgen.passes.objective import Objective
from morgen.passes.structure import Structure

_ROLES = {
    "labels": "input: group labels",
    "derived": "derived quantity",
    "argument": "argument of a function",
    "left side": "prediction of a left side",
    "noise": "standard deviation of the noise",
    "sensitivity": "back-propagated error",
}


class Derivation:
    """The formulas of a problem, its names and its structure. `Problem.derivation` makes one."""

    def __init__(self, objective: Objective, notation: str = "matrix") -> None:
        if notation not in ("matrix", "index"):
            raise ValueError(f"notation must be 'matrix' or 'index', but got {notation!r}.")
        self._objective = objective
        self._sheet = sheet = Sheet(objective, matrices=notation == "matrix")
        rows = [
            Row(entry.array.name.at(), sheet.shape(entry.array), self._role(entry))
            for entry in sheet.entries
        ]
        self._parts = [
            *(Part(title, equations) for title, equations in sheet.sections.items()),
            Part("Names", rows=rows, sentences=self._conventions()),
            Part("Structure", sentences=Structure(objective).describe()),
        ]

    def text(self) -> str:
        """For a terminal."""
        return as_text(self._parts)

    def latex(self) -> str:
        """A complete document for pdfLaTeX."""
        return as_latex(self._parts)

    def markdown(self) -> str:
        """With mathematics as GitHub writes it."""
        return as_markdown(self._parts, ("```math", "```"), ("$`", "`$"))

    def notebook(self, *titles: str) -> str:
        """Markdown with mathematics as Jupyter writes it: the parts with `titles`, or all."""
        parts = [part for part in self._parts if part.title in titles or not titles]
        return as_markdown(parts, ("$$", "$$"), ("$", "$"))

    def _repr_markdown_(self) -> str:
        return self.notebook()

    def __repr__(self) -> str:
        return self.text()

    def _role(self, entry: Entry) -> str:
        role = _ROLES.get(entry.role, entry.role)
        if entry.declared not in ("", entry.array.name.at().text):
            role += f" {entry.declared}"
        default = self._objective.declaration.constant_values.get(entry.declared)
        return f"{role}, by default {default:g}" if isinstance(default, int | float) else role

    def _conventions(self) -> list[str]:
        sheet, declaration = self._sheet, self._objective.declaration
        names = sheet.names

        def size(index: Index) -> str:
            return names.size(index).at().text

        letters = [i for i in names.indices if not i.copy and i.axis not in declaration.quoted]
        letters = [i for i in letters if i == POINT or i.name not in declaration.inputs]
        ranges = [f"{names.letter(i, ())} < {size(i)}" for i in letters]
        lengths = [
            f"{size(Index(axis, axis))} = {length}"
            for axis, length in (declaration.sizes | declaration.exact_sizes).items()
        ]
        sentences = [
            f"{sheet.cost.text} is the cost of {size(POINT)} points, all of weight 1, "
            f"and {sheet.step_length.text} is the step length.",
            f"Indices count from 0: {', '.join(ranges)}.",
        ]
        if lengths:
            sentences.append(f"Declared sizes: {', '.join(lengths)}.")
        sentences += [
            f"As an index, {size(Index(axis, axis))} is the position of {label!r} among the levels "
            f"of {column}."
            for axis, (column, label) in declaration.quoted.items()
        ]
        if sheet.shares:
            sentences.append("The observed shares of each point's classes add up to 1.")
        if sheet.matrices:
            sentences.append(
                "Vectors are columns, and 1 in a product is a column of ones. Functions, powers, "
                "quotients and ⊙ act entry by entry. ‖·‖² is the sum of the squared entries."
            )
        return [*sentences, "A product with a factor of 0 is 0."]
