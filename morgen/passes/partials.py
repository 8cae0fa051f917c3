"""The derivative of one elementwise function by one argument. SymPy derives it.

The result is kept in the cache, since importing SymPy takes longer than generating a module.
"""

from functools import cache

from morgen.cache import remembered
from morgen.errors import DeclarationError
from morgen.frontend.operations import formula
from morgen.frontend.syntax import Expr, spell
from morgen.frontend.text import parse_expression
from morgen.functions import FUNCTIONS, Function
from morgen.graph.nodes import Node


def partial(call: Node, slot: int) -> Node:
    return formula(_derive(FUNCTIONS[call.name], slot), dict(zip("uvw", call.args, strict=False)))


@cache
def _derive(function: Function, slot: int) -> Expr:
    if function.partials:
        if not function.partials[slot]:
            raise _no_derivative(function, slot)
        return parse_expression(function.partials[slot])
    key = function.in_sympy, function.arity, slot
    return parse_expression(remembered(key, lambda: _by_sympy(function, slot)))


def _by_sympy(function: Function, slot: int) -> str:
    import sympy as sp

    from morgen.frontend.from_sympy import read_sympy

    arguments = sp.symbols("u v w", real=True)[: function.arity]
    derivative = function.symbolic(*arguments).diff(arguments[slot])
    if derivative.has(sp.Derivative, sp.meijerg):
        raise _no_derivative(function, slot)
    return spell(read_sympy(derivative))


def _no_derivative(function: Function, slot: int) -> DeclarationError:
    return DeclarationError(
        f"{function.name} has no closed-form derivative by its argument {slot + 1}. "
        "Make that argument a constant or an input."
    )
