"""Read the formula arguments of `Problem`, in either spelling, into syntax trees."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from morgen.costs import CATALOGUE, GAUSSIAN
from morgen.errors import MAX_OUTPUTS, DeclarationError, suggestion
from morgen.frontend.left_sides import in_left_units, with_outputs
from morgen.frontend.spellings import Reader
from morgen.frontend.sympy_names import chosen_letters
from morgen.frontend.syntax import Equation, Expr, call, spell
from morgen.frontend.text import parse_expression


@dataclass(frozen=True)
class Statements:
    equations: list[Equation]
    cost: Expr  # in which an output's name stands for its left side
    cost_name: str | None
    penalty: Expr | None
    noise: dict[str, Expr]  # by output
    written_cost: Expr | None  # unless it is from the catalogue

    def expressions(self) -> Iterator[Expr]:
        for equation in self.equations:
            yield from filter(None, (equation.target, equation.left, equation.body))
        yield self.cost
        if self.penalty:
            yield self.penalty

    def substitute(self, values: Mapping[str, Expr]) -> "Statements":
        return Statements(
            [equation.substitute(values) for equation in self.equations],
            self.cost.substitute(values),
            self.cost_name,
            self.penalty and self.penalty.substitute(values),
            {name: noise.substitute(values) for name, noise in self.noise.items()},
            self.written_cost and self.written_cost.substitute(values),
        )

    def lines(self) -> Iterator[str]:
        yield from map(str, self.equations)
        for name, noise in self.noise.items():
            yield f"noise{f' of {name}' * (len(self.noise) > 1)}: {spell(noise)}"
        if not self.noise:
            yield f"cost: {spell(self.written_cost) if self.written_cost else self.cost_name}"
        if self.penalty:
            yield f"penalty: {spell(self.penalty)}"


def read_statements(
    model: Any,
    features: Any = None,
    cost: Any = "least_squares",
    penalty: Any = None,
    noise: Any = None,
    data: Collection[str] | None = None,
) -> Statements:
    """`data` are the names of the inputs and constants, if they are known."""
    reader = Reader(features)
    defined = reader.equations(features, "features")
    for equation in defined:
        if equation.is_output:
            raise equation.target.error("`features` defines with '='; outputs belong in `model`.")
    equations = _merge_elements([*with_outputs(defined + reader.equations(model, "model"), data)])
    outputs = [equation.target for equation in equations if equation.is_output]
    if not outputs:
        raise DeclarationError("The model has no output. Declare one with '~', as in 'y ~ a*x'.")
    if len(outputs) > MAX_OUTPUTS:
        raise DeclarationError(
            f"The model has {len(outputs)} outputs; the limit is {MAX_OUTPUTS}. "
            "One output with an index, as in y[c], can have any length."
        )
    name = cost if isinstance(cost, str) and cost in CATALOGUE else None
    written = None if name else reader.expression(cost)
    if written and written.kind == "name":
        raise DeclarationError(
            f"Unknown cost {written.name!r}.{suggestion(written.name, CATALOGUE)} "
            f"Give one of {', '.join(CATALOGUE)}, or an expression in hat({spell(outputs[0])})."
        )
    if noise is not None and name != "least_squares":
        raise DeclarationError("`noise` makes the cost a Gaussian likelihood. Leave `cost` out.")
    noises = {} if noise is None else _noise(noise, outputs, reader)
    if written:
        whole = in_left_units(written, equations)
    else:
        whole = _summed(GAUSSIAN if noises else CATALOGUE[cost].term, outputs, noises)
    penalty = None if penalty is None else reader.expression(penalty)
    reader.check_derivatives(equations)
    statements = Statements(equations, whole, None if noises else name, penalty, noises, written)
    letters = chosen_letters(part for expr in statements.expressions() for part in expr.walk())
    return statements.substitute(letters) if letters else statements


def _noise(given: Any, outputs: list[Expr], reader: Reader) -> dict[str, Expr]:
    names = [output.name for output in outputs]
    by_name = given if isinstance(given, Mapping) else {names[0]: given}
    by_name = {reader.expression(key).name: reader.expression(by_name[key]) for key in by_name}
    if by_name.keys() != {*names}:
        example = ", ".join(f"{name!r}: ..." for name in names[:3])
        raise DeclarationError(f"`noise` needs one formula for each output: {{{example}}}.")
    return {name: by_name[name] for name in names}


def _merge_elements(equations: list[Equation]) -> list[Equation]:
    """Read `y[0] ~ a` and `y[1] ~ b` as `y[i] ~ [a, b]`."""
    groups: dict[tuple[str, bool] | int, list[Equation]] = {}
    for at, equation in enumerate(equations):
        target = equation.target
        numbered = not equation.left and len(target.args) == 1 and target.args[0].kind == "number"
        groups.setdefault((target.name, equation.is_output) if numbered else at, []).append(
            equation
        )
    return [group[0] if isinstance(key, int) else _as_list(group) for key, group in groups.items()]


def _as_list(elements: list[Equation]) -> Equation:
    elements = sorted(elements, key=lambda equation: equation.target.args[0].value)
    target = elements[0].target
    if [equation.target.args[0].value for equation in elements] != list(range(len(elements))):
        raise target.error(f"Give each element of {target.name!r} once, counting from 0.")
    return Equation(
        replace(target, args=(Expr("name", name=f"{target.name}_index"),)),
        Expr("list", tuple(equation.body for equation in elements), place=target.place),
        elements[0].is_output,
    )


def _summed(entry: str, outputs: list[Expr], noise: Mapping[str, Expr]) -> Expr:
    """The cost of one entry, over all entries of all outputs."""
    template = parse_expression(entry)
    terms = []
    for output in outputs:
        predicted = call("hat", output)
        residual = Expr("add", (predicted, Expr("negate", (output,))))
        values = {"h": predicted, "y": output, "r": residual, "s": noise.get(output.name, output)}
        term = template.substitute(values)
        terms.append(call("sum", term, *output.args) if output.args else term)
    return Expr("add", tuple(terms))
