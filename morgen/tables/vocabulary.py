"""What can be known of a declaration's names before it is known which are data."""

from collections.abc import Mapping
from typing import Any

from morgen.frontend.options import by_name, read_inputs
from morgen.frontend.statements import read_statements
from morgen.frontend.syntax import REDUCTIONS


class Vocabulary:
    """`candidates` are the stated inputs or, without those, the names that could be inputs."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        formulas = ("model", "features", "cost", "penalty")
        statements = read_statements(
            **{key: arguments[key] for key in formulas if key in arguments}
        )
        parts = [part for expr in statements.expressions() for part in expr.walk()]
        uses = [part for part in parts if part.kind == "name"]
        targets = [equation.target for equation in statements.equations]
        binders = [*(target.args for target in targets)]
        binders += [part.args[1:] for part in parts if part.calls(*REDUCTIONS)]
        others = {letter.name for letters in binders for letter in letters}
        others |= {target.name for target in targets}
        # Whatever has a value, a start or a bound is no column.
        for key in ("constants", "start", "bounds", "fixed"):
            others |= {name.split("[")[0] for name in by_name(arguments.get(key), key)}

        self.outputs = [each.target.name for each in statements.equations if each.is_output]
        self.ranks = {use.name: len(use.args) for use in uses}
        self.subscripts = {each.name for use in uses for each in use.args}
        self.picked = {use.name for use in uses for each in use.args if each.kind == "number"}
        self.stated = arguments.get("inputs") is not None
        free = [name for name in self.ranks if name not in others]
        self.candidates = read_inputs(arguments["inputs"]) if self.stated else free
        self.needed = [*self.outputs, *self.candidates * self.stated]  # whatever the table holds
