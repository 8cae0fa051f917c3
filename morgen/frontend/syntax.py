"""The tree that both spellings, text and SymPy, are read into."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from morgen.errors import MAX_DEPTH, DeclarationError

COMPARISONS = {
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
    "==": "equal", "!=": "not_equal",
}  # fmt: skip
REDUCTIONS = ("sum", "logsumexp")


class Place(NamedTuple):
    """Where something stands in a text."""

    text: str
    offset: int

    def caret(self) -> str:
        start = self.text.rfind("\n", 0, self.offset) + 1
        start = max(start, self.offset - 70)
        line = self.text[start : self.offset + 30].split("\n")[0]
        shown = "".join(letter if letter.isprintable() else " " for letter in line)
        return f"\n    {shown}\n    {' ' * (self.offset - start)}^"


@dataclass(frozen=True)
class Expr:
    """A number, a name with subscripts, a quoted label, a call, a list, or an operation."""

    kind: Literal["number", "name", "label", "call", "list", "add", "multiply", "negate", "invert"]
    args: tuple[Expr, ...] = ()
    name: str = ""
    value: float = 0.0
    place: Place | None = field(default=None, compare=False)
    length: int | None = None  # of an index, where SymPy states it
    sign: int = field(default=0, compare=False)  # of a name, likewise
    size: str = field(default="", compare=False)  # of an index along a matrix, as SymPy names it

    def error(self, message: str) -> DeclarationError:
        return DeclarationError(message + (self.place.caret() if self.place else ""))

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.name in names

    def walk(self) -> Iterator[Expr]:
        """This expression and all inside it, in reading order."""
        pending = [self]
        while pending:
            expr = pending.pop()
            yield expr
            pending.extend(reversed(expr.args))

    def shallow(self) -> Expr:
        """This expression, unless it is too deep for the stages that read it recursively."""
        level = [self]
        for _ in range(MAX_DEPTH):
            if not (level := [arg for expr in level for arg in expr.args]):
                return self
        raise level[0].error(
            f"The formula has operations more than {MAX_DEPTH} deep. "
            "Name its inner parts as features."
        )

    def replaced(self, old: Expr, new: Expr) -> Expr:
        args = tuple(arg.replaced(old, new) for arg in self.args)
        return new if self == old else replace(self, args=args)

    def substitute(self, values: Mapping[str, Expr]) -> Expr:
        if self.kind == "name" and self.name in values and not self.args:
            return values[self.name]
        return replace(self, args=tuple(arg.substitute(values) for arg in self.args))


class Equation(NamedTuple):
    """`target ~ body` models an output, and `target = body` defines a feature."""

    target: Expr
    body: Expr
    is_output: bool
    left: Expr | None = None  # as written, if it is more than the output's name

    def substitute(self, values: Mapping[str, Expr]) -> Equation:
        target, body = self.target.substitute(values), self.body.substitute(values)
        return Equation(target, body, self.is_output, self.left and self.left.substitute(values))

    def __str__(self) -> str:
        sign = "~" if self.is_output else "="
        return f"{spell(self.left or self.target)} {sign} {spell(self.body)}"


def call(name: str, *args: Expr, place: Place | None = None) -> Expr:
    return Expr("call", args, name, place=place)


def spell_number(value: float) -> str:
    return repr(value).removesuffix(".0")


_INFIX = {name: sign for sign, name in COMPARISONS.items()} | {"and": "&", "or": "|"}


def spell(expr: Expr, context: int = 0) -> str:
    """`expr` as text, in brackets if it binds less tightly than `context` asks."""
    text, binding = _spelled(expr)
    return f"({text})" if binding < context else text


def _spelled(expr: Expr) -> tuple[str, int]:
    args = expr.args
    match expr.kind:
        case "number":
            return expr.name or spell_number(expr.value), 3 if expr.value < 0 else 5
        case "label":
            quote = '"' if "'" in expr.name else "'"
            return f"{quote}{expr.name}{quote}", 5
        case "add":
            rest = (
                f" - {spell(arg.args[0], 2)}" if arg.kind == "negate" else f" + {spell(arg, 2)}"
                for arg in args[1:]
            )
            return spell(args[0], 1) + "".join(rest), 1
        case "multiply":
            rest = (
                f"/{spell(arg.args[0], 4)}" if arg.kind == "invert" else f"*{spell(arg, 4)}"
                for arg in args[1:]
            )
            return spell(args[0], 2) + "".join(rest), 2
        case "negate":
            return f"-{spell(args[0], 2)}", 2
        case "invert":
            return f"1/{spell(args[0], 4)}", 2
        case "call" if expr.name == "power" and len(args) == 2:
            return f"{spell(args[0], 5)}^{spell(args[1], 5)}", 4
        case "call" if expr.name in _INFIX:
            return f" {_INFIX[expr.name]} ".join(spell(arg, 1) for arg in args), 0
    listed = ", ".join(spell(arg) for arg in args)
    if expr.kind == "call":
        return f"{expr.name}({listed})", 5
    return f"{expr.name}[{listed}]" if args else expr.name, 5
