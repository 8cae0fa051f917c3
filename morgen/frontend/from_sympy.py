"""Read the SymPy spelling, in the order in which SymPy prints it."""

import math
import numbers
from dataclasses import replace
from typing import Any

import sympy as sp

from morgen.errors import MAX_DEPTH, MAX_NODES, DeclarationError
from morgen.frontend.syntax import COMPARISONS, Expr, call
from morgen.functions import ALIASES

_LOGIC = {sp.And: "and", sp.Or: "or", sp.Not: "not"}


def read_sympy(value: Any) -> Expr:
    return _Reader().read(value, 0).shallow()


def _number(value: float) -> Expr:
    return Expr("number", value=value)


def _sign(name: Any) -> int:
    return 1 if name.is_extended_nonnegative else -1 if name.is_extended_nonpositive else 0


class _Reader:
    def __init__(self) -> None:
        self.count = 0

    def read(self, value: Any, depth: int) -> Expr:
        self.count += 1
        if depth > MAX_DEPTH or self.count > 5 * MAX_NODES:
            raise DeclarationError(
                "The SymPy expression is too deep or too large. Name its inner parts as features."
            )
        if isinstance(value, list | tuple | sp.Tuple | sp.MatrixBase | sp.NDimArray):
            return Expr("list", self.each(value, depth))
        # Nothing else may reach sympify, which runs the strings inside a container as Python.
        if not isinstance(value, sp.Basic | numbers.Real):
            raise DeclarationError(
                f"Expected text or a SymPy expression, but got a {type(value).__name__}."
            )
        value = sp.sympify(value, strict=True)
        return self.leaf(value, depth) or self.operation(value, depth)

    def each(self, values: Any, depth: int) -> tuple[Expr, ...]:
        return tuple(self.read(value, depth + 1) for value in values)

    def leaf(self, value: Any, depth: int) -> Expr | None:
        if value is sp.pi:
            return Expr("number", name="pi", value=math.pi)
        if value.is_Number or value.is_NumberSymbol:
            return _number(float(value))
        if value in (sp.true, sp.false):
            return call("equal", _number(1.0), _number(float(bool(value))))
        if isinstance(value, sp.Indexed):
            return Expr("name", self.each(value.indices, depth), value.base.name, sign=_sign(value))
        if isinstance(value, sp.Idx):
            stated = value.lower == 0 and value.upper.is_Integer
            return Expr("name", name=value.name, length=int(value.upper) + 1 if stated else None)
        if isinstance(value, sp.Symbol | sp.IndexedBase):
            return Expr("name", name=value.name, sign=_sign(value))
        if not value.args or isinstance(value, sp.MatrixExpr):
            raise DeclarationError(f"{value} is not a real number, a name or an indexed name.")
        return None

    def operation(self, value: Any, depth: int) -> Expr:
        if value.is_Add:
            return Expr("add", self.each(value.as_ordered_terms(), depth))
        if value.is_Mul:
            return self.product(value, depth)
        if value.is_Pow and isinstance(value.base, sp.exp) and value.exp.is_Rational:
            return call("exp", self.read(value.base.exp * value.exp, depth + 1))
        if value.is_Pow:
            return call("power", *self.each(value.args, depth))
        if value.is_Relational:
            return call(COMPARISONS[value.rel_op], *self.each(value.args, depth))
        if isinstance(value, sp.Sum):
            return self.sum(value, depth)
        if isinstance(value, sp.Piecewise):
            return self.piecewise(value, depth)
        if isinstance(value, sp.ITE):
            return self.read(value.to_nnf(), depth)
        name = _LOGIC.get(value.func, type(value).__name__)
        unordered = isinstance(value, sp.Max | sp.Min | sp.And | sp.Or)
        args = sorted(value.args, key=sp.default_sort_key) if unordered else value.args
        return call(ALIASES.get(name, name), *self.each(args, depth))

    def product(self, value: Any, depth: int) -> Expr:
        coefficient, rest = value.as_coeff_Mul()
        above, below = [], []
        for factor in rest.as_ordered_factors():
            divides = factor.is_Pow and factor.exp.is_Rational and factor.exp.is_negative
            if divides and not isinstance(factor.base, sp.exp):
                below.append(self.read(factor.base**-factor.exp, depth + 1))
            else:
                above.append(self.read(factor, depth + 1))
        size = abs(coefficient)
        if size.is_Rational and 1 < size.q < 2**53:
            below.insert(0, _number(float(size.q)))
            size *= size.q
        if not (size.is_Float and _absorb(size, above)) and (size != 1 or not above):
            above.insert(0, _number(float(size)))
        factors = (*above, *(Expr("invert", (factor,)) for factor in below))
        product = Expr("multiply", factors) if factors[1:] else factors[0]
        return Expr("negate", (product,)) if coefficient.is_negative else product

    def sum(self, value: Any, depth: int) -> Expr:
        indices = []
        for variable, lower, upper in value.limits:
            if lower != 0 or not (upper.is_Integer or (upper + 1).is_Symbol):
                raise DeclarationError(
                    f"The sum over {variable} runs from {lower} to {upper}, but a sum covers a "
                    "whole axis, from 0. Use morgen.where to leave terms out."
                )
            length = int(upper) + 1 if upper.is_Integer else None
            indices.append(replace(self.read(variable, depth + 1), length=length))
        return call("sum", self.read(value.function, depth + 1), *indices)

    def piecewise(self, value: Any, depth: int) -> Expr:
        bound = {variable for inner in value.atoms(sp.Sum) for variable in inner.variables}
        if any(bound & condition.free_symbols for _, condition in value.args):
            raise DeclarationError(
                "SymPy has lifted a Piecewise out of the sum that binds its index. "
                "Use morgen.where(condition, a, b) instead."
            )
        *branches, (otherwise, last) = value.args
        if last is not sp.true:
            raise DeclarationError("A Piecewise needs a last branch whose condition is True.")
        result = self.read(otherwise, depth + len(branches))
        for branch, condition in reversed(branches):
            result = call("where", *self.each((condition, branch), depth), result)
        return result


def _absorb(size: Any, factors: list[Expr]) -> bool:
    """Put an extreme factor back into the exponent that SymPy pulled it from."""
    exponentials = [at for at, factor in enumerate(factors) if factor.calls("exp")]
    if not exponentials or 1e-30 < size < 1e30:
        return False
    shift = _number(float(sp.log(size.evalf(30))))
    factors[exponentials[0]] = call("exp", Expr("add", (*factors[exponentials[0]].args, shift)))
    return True
