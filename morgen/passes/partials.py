"""The derivative of one elementwise function by one argument. SymPy derives it."""

from functools import cache

import sympy as sp

from morgen.errors import DeclarationError
from morgen.frontend.from_sympy import read_sympy
from morgen.frontend.operations import formula
from morgen.frontend.syntax import Expr
from morgen.frontend.text import parse_expression
from morgen.functions import FUNCTIONS, Function
from morgen.graph.nodes import Node


def partial(call: Node, slot: int) -> Node:
    return formula(_derive(FUNCTIONS[call.name], slot), dict(zip("uvw", call.args, strict=False)))


@cache
def _derive(function: Function, slot: int) -> Expr:
    if function.partials:
        return parse_expression(function.partials[slot])
    arguments = sp.symbols("u v w", real=True)[: function.arity]
    derivative = function.symbolic(*arguments).diff(arguments[slot])
    if derivative.has(sp.Derivative, sp.meijerg):
        raise DeclarationError(
            f"{function.name} has no closed-form derivative by its argument {slot + 1}. "
            "Make that argument a constant or an input."
        )
    return read_sympy(derivative)
