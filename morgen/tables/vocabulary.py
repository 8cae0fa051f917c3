"""What can be known of a declaration's names before it is known which are data."""

from collections.abc import Iterable, Mapping
from typing import Any

from morgen.costs import CATALOGUE
from morgen.frontend.options import by_name, data_names, read_inputs
from morgen.frontend.statements import Statements, read_statements
from morgen.frontend.syntax import REDUCTIONS, Expr


class Vocabulary:
    """`candidates` are the stated inputs or, without those, the names that could be inputs."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        statements = statements_of(arguments)
        uses = _uses(statements.expressions())
        others = _indices(statements) | {each.target.name for each in statements.equations}
        others |= {*CATALOGUE[statements.cost_name].constants} if statements.cost_name else set()
        # Whatever has a value, a start or a bound is no column.
        for key in ("constants", "start", "bounds", "fixed"):
            others |= {name.split("[")[0] for name in by_name(arguments.get(key), key)}

        outputs = [each for each in statements.equations if each.is_output]
        on_left = {use.name for use in _uses(each.left or each.target for each in outputs)}
        self.outputs = [each.target.name for each in outputs if each.target.name in on_left]
        self.ranks = {use.name: len(use.args) for use in uses}
        self.picked = {use.name for use in uses for each in use.args if each.kind == "number"}
        self.stated = arguments.get("inputs") is not None
        free = [name for name in self.ranks if name not in others]
        self.candidates = read_inputs(arguments["inputs"]) if self.stated else free
        self.needed = [*self.outputs, *self.candidates * self.stated]  # whatever the table holds
        # A left side holds only data, and a subscript that is no index is a column of labels.
        self.required = {*self.needed, *on_left, *(each.name for use in uses for each in use.args)}


def statements_of(arguments: Mapping[str, Any]) -> Statements:
    """Unless the inputs are stated, an output is the first name that only its left side has."""
    keys = ("model", "features", "cost", "penalty", "noise")
    formulas = {key: arguments[key] for key in keys if key in arguments}
    constants = by_name(arguments.get("constants"), "constants")
    found = read_statements(**formulas, data=data_names(arguments.get("inputs"), constants))
    if not any(each.left and each.target.name in constants for each in found.equations):
        return found
    data = {*constants, *(use.name for use in _uses(each.body for each in found.equations))}
    for left in (each.left for each in found.equations if each.left):
        data |= {*[*dict.fromkeys(use.name for use in _uses([left]) if use.name not in data)][1:]}
    return read_statements(**formulas, data=data)


def _uses(expressions: Iterable[Expr]) -> list[Expr]:
    return [part for expr in expressions for part in expr.walk() if part.kind == "name"]


def _indices(statements: Statements) -> set[str]:
    """A feature's subscript is one, unless it also stands where nothing binds it."""
    parts = (part for expr in statements.expressions() for part in expr.walk())
    indices = {each.name for part in parts if part.calls(*REDUCTIONS) for each in part.args[1:]}
    of_features, unbound = set[str](), {use.name for use in _uses([statements.cost])}
    for equation in statements.equations:
        own = {each.name for each in equation.target.args}
        (indices if equation.is_output else of_features).update(own)
        unbound |= {use.name for use in _uses([equation.body])} - own
    return indices | (of_features - unbound)
