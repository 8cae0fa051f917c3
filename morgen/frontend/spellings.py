"""Read formulas and equations in either spelling, text or SymPy, or in a mixture of the two."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from morgen.errors import DeclarationError
from morgen.frontend.syntax import Equation, Expr, spell
from morgen.frontend.text import parse_equations, parse_expression

if TYPE_CHECKING:
    from morgen.frontend.from_sympy import SympyReader

Sides = tuple[Any, Any]


class Reader:
    """Reads the arguments of one declaration, given its `features`."""

    def __init__(self, features: Any) -> None:
        self._features = [item for item in _items(features, "features") if isinstance(item, tuple)]

    @cached_property
    def _sympy(self) -> "SympyReader":
        from morgen.frontend.from_sympy import SympyReader  # text does without SymPy's slow import

        return SympyReader(self._features)

    def expression(self, value: Any) -> Expr:
        if isinstance(value, list | tuple):
            return Expr("list", tuple(map(self._element, value)))
        return self._element(value)

    def _element(self, value: Any) -> Expr:
        return parse_expression(value) if isinstance(value, str) else self._sympy.expression(value)

    def equations(self, given: Any, argument: str) -> list[Equation]:
        equations = []
        for item in _items(given, argument):
            if isinstance(item, str):
                equations += parse_equations(item)
            else:
                entries = [item] if _is_text(item) else self._sympy.entries(*item)
                equations += [self._equation(*sides, argument) for sides in entries]
        return equations

    def _equation(self, left: Any, right: Any, argument: str) -> Equation:
        target = self.expression(left)
        if target.kind != "name" and argument != "model":
            raise target.error(f"A left side in `{argument}` must be a name, not {spell(target)}.")
        if isinstance(right, str | list | tuple):
            return Equation(target, self.expression(right), argument == "model")
        return Equation(*self._sympy.sides(target, right), argument == "model")

    def check_derivatives(self, equations: Iterable[Equation]) -> None:
        held = self._sympy.held if "_sympy" in vars(self) else ()
        for name in (each.target.name for each in equations if each.target.name in held):
            raise DeclarationError(
                f"A Derivative would take {name!r} for a constant. Write its formula there. "
                "That is done for you if it is a feature in SymPy, and no list or matrix."
            )


def _is_text(value: Any) -> bool:
    return all(map(_is_text, value)) if isinstance(value, list | tuple) else isinstance(value, str)


def _items(given: Any, argument: str) -> list[str | Sides]:
    """Pieces of text, and the two sides of every other equation."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        return list(given.items())
    is_several = isinstance(given, list | tuple) or type(given).__name__ == "Tuple"
    items: list[str | Sides] = []
    for is_text, run in groupby(given if is_several else [given], lambda x: isinstance(x, str)):
        lines = list(run)
        items += ["\n".join(lines)] if is_text else [_sides(each, argument) for each in lines]
    return items


def _sides(equation: Any, argument: str) -> Sides:
    if getattr(equation, "is_Equality", False):
        return equation.lhs, equation.rhs
    if type(equation).__name__ in ("BooleanTrue", "BooleanFalse"):
        raise DeclarationError(
            f"SymPy has already decided that an equation in `{argument}` is {equation}, as it does "
            "if only one side is a matrix. Use a dict, {left: right}, or Eq(..., evaluate=False). "
            "For a function of each entry of a matrix, use its method applyfunc."
        )
    raise DeclarationError(
        f"`{argument}` must be text, a SymPy Eq, a list of those, or a dict from names to "
        f"expressions, but it has a {type(equation).__name__}."
    )
