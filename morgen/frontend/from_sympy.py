"""Read the SymPy spelling, in the order in which SymPy prints it."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from morgen.errors import MAX_DEPTH, MAX_NODES, DeclarationError
from morgen.frontend.sympy_derivatives import differentiated, names_in, with_features
from morgen.frontend.sympy_matrices import Matrices, is_matrix, lengths, written_out
from morgen.frontend.sympy_names import array_name, plain_name, quoted_label
from morgen.frontend.syntax import COMPARISONS, Expr, call, spell
from morgen.functions import ALIASES

_LOGIC = {sp.And: "and", sp.Or: "or", sp.Not: "not"}


def read_sympy(value: Any) -> Expr:
    return SympyReader().expression(value)


def _number(value: float) -> Expr:
    size = Expr("number", value=abs(value))
    return Expr("negate", (size,)) if value < 0 else size  # as its text would be read


def _sign(name: Any) -> int:
    return 1 if name.is_extended_nonnegative else -1 if name.is_extended_nonpositive else 0


class SympyReader:
    """Reads the formulas of one declaration, whose `features` are pairs of sides."""

    def __init__(self, features: Sequence[tuple[Any, Any]] = ()) -> None:
        self.features = {
            left: right
            for left, right in features
            if isinstance(left, sp.Symbol | sp.Indexed) and isinstance(right, sp.Expr)
            if not is_matrix(right) and not any(at.is_Number for at in left.args[1:])
        }
        self.held: set[str] = set()  # the names that a Derivative took for constants
        self.matrices = Matrices(self)
        self._parts = 0
        self._meanings: dict[Any, Expr] = {}
        self._spellings: dict[str, str] = {}

    def expression(self, value: Any, subscripts: Sequence[Expr] | None = None) -> Expr:
        """A matrix stands for its entry at `subscripts`, or else at indices of its own."""
        self._parts = 0
        if not is_matrix(value):
            return self.read(value, 0).shallow()
        with self.matrices.indices(lengths(value)) as own:
            return self.matrices.at(value, own if subscripts is None else subscripts, 0).shallow()

    def entries(self, left: Any, right: Any) -> list[tuple[Any, Any]]:
        """The sides of an equation; or of several, if the left one lists its entries."""
        if isinstance(right, sp.Derivative) and is_matrix(right.expr):
            right = self.derivative(right)
        if is_matrix(left) and is_matrix(right) and lengths(left) != lengths(right):
            raise DeclarationError(f"{left} has shape {left.shape}, but {right} has {right.shape}.")
        if not isinstance(left, sp.MatrixBase | sp.ZeroMatrix):
            return [(left, right)]
        if not is_matrix(right):
            raise DeclarationError(f"{left} is a matrix, so the right side must be one too.")
        left, right = written_out(left), right if left.shape == right.shape else right.T
        places = ((i, j) for i in range(left.rows) for j in range(left.cols))
        return [(left[place], _element(right, *place)) for place in places]

    def sides(self, target: Expr, right: Any) -> tuple[Expr, Expr]:
        """The right side of an equation, and its `target` with the subscripts that that needs."""
        if not is_matrix(right) or target.kind != "name":
            return target, self.expression(right)
        if not target.args:
            with self.matrices.indices(lengths(right)) as own:
                target = replace(target, args=tuple(own))
        if isinstance(right, sp.MatrixBase) and len(target.args) == 1:
            return target, self.expression([*right])
        if len(lengths(right)) not in (0, len(target.args)):
            raise DeclarationError(f"{spell(target)} cannot be a matrix of shape {right.shape}.")
        pairs = zip(target.args, lengths(right), strict=False)
        along = [replace(index, size=plain_name(str(size))) for index, size in pairs]
        return target, self.expression(right, along)

    def count(self, depth: int) -> None:
        self._parts += 1
        if depth > MAX_DEPTH or self._parts > 5 * MAX_NODES:
            raise DeclarationError(
                "The SymPy expression is too deep or too large. Name its inner parts as features."
            )

    def read(self, value: Any, depth: int) -> Expr:
        self.count(depth)
        if isinstance(value, list | tuple | sp.Tuple | sp.NDimArray):
            return Expr("list", self.each(value, depth))
        # Nothing else may reach sympify, which runs the strings inside a container as Python.
        if not isinstance(value, sp.Basic | sp.MatrixBase | numbers.Real):
            raise DeclarationError(
                f"Expected text or a SymPy expression, but got a {type(value).__name__}."
            )
        value = sp.sympify(value, strict=True)
        return (
            self.matrices.number(value, depth)
            or self.leaf(value, depth)
            or self.operation(value, depth)
        )

    def read_with(self, value: Any, meanings: Mapping[Any, Expr], depth: int) -> Expr:
        """`value`, in which some symbols are bound to `meanings`."""
        outer, self._meanings = self._meanings, {**self._meanings, **meanings}
        expr, self._meanings = self.read(value, depth), outer
        return expr

    def name(self, symbol: Any, subscripts: Sequence[Expr] = ()) -> Expr:
        written = getattr(symbol, "base", symbol).name
        name = plain_name(written)
        if self._spellings.setdefault(name, written) != written:
            raise DeclarationError(
                f"The symbols {self._spellings[name]} and {written} would both be called {name}. "
                "Rename one of them."
            )
        return Expr("name", tuple(subscripts), name, sign=_sign(symbol))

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
            return self.name(value, self.each(value.indices, depth))
        if isinstance(value, sp.Idx):
            length = _length(value.upper) if value.lower == 0 else None
            return Expr("name", name=plain_name(value.name), length=length)
        if isinstance(value, sp.Symbol | sp.IndexedBase):
            if (label := quoted_label(value.name)) is not None:
                return Expr("label", name=label)
            return self._meanings.get(value) or self.name(value)
        if not value.args:
            raise DeclarationError(f"{value} is not a real number, a name or an indexed name.")
        return None

    def operation(self, value: Any, depth: int) -> Expr:
        if isinstance(value, sp.Poly):
            return self.read(value.as_expr(), depth)
        if isinstance(value, sp.Derivative | sp.Subs):
            return self.read(self.derivative(value), depth + 1)
        if isinstance(value, sp.Integral | sp.Product | sp.Limit):
            raise DeclarationError(f"morgen needs {value} in closed form. Try its method doit.")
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

    def derivative(self, value: Any) -> Any:
        """A `Derivative`, or a `Subs` into one, carried out."""
        inner = with_features(value.expr, self.features, value.variables)
        inner = inner.replace(
            lambda part: isinstance(part, sp.Derivative | sp.Subs), self.derivative
        )
        inner = inner.replace(lambda part: isinstance(part, sp.Poly), lambda part: part.as_expr())
        names, by = names_in(inner), {*map(array_name, value.variables)}
        self.held |= names - by
        if isinstance(value, sp.Subs):
            return inner.subs([*zip(value.variables, value.point, strict=True)], simultaneous=True)
        for variable in value.variables:
            inner = differentiated(inner, variable)
        if absent := by - names:
            raise DeclarationError(f"{value} is 0, since {value.expr} has no {min(absent)} in it.")
        return inner

    def product(self, value: Any, depth: int) -> Expr:
        coefficient, rest = value.as_coeff_Mul()
        above, below = [], []
        for factor in _with_cube_roots(rest.as_ordered_factors()):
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
        for variable, lower, upper in value.limits:
            is_whole = upper.is_Integer or (upper + 1).is_Symbol or variable.is_Dummy
            if lower != 0 or not is_whole:
                raise DeclarationError(
                    f"The sum over {variable} runs from {lower} to {upper}, but a sum covers a "
                    "whole axis, from 0. Use morgen.where to leave terms out."
                )
        # An entry of a matrix product sums over dummies, whose names repeat along other axes.
        sizes = {variable: upper + 1 for variable, _, upper in value.limits if variable.is_Dummy}
        with self.matrices.indices([*sizes.values()]) as letters:
            meanings = dict(zip(sizes, letters, strict=True))
            indices = (
                meanings.get(variable)
                or replace(self.read(variable, depth + 1), length=_length(upper))
                for variable, _, upper in value.limits
            )
            return call("sum", self.read_with(value.function, meanings, depth + 1), *indices)

    def piecewise(self, value: Any, depth: int) -> Expr:
        if any(condition.has(sp.im) for _, condition in value.args):  # as in real_root
            return self.read(value.replace(sp.im, lambda _: sp.S.Zero), depth)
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


def _with_cube_roots(factors: list[Any]) -> list[Any]:
    """`real_root(u, 3)` comes as sign(u) |u|^(1/3), which would be taken for a kink."""
    for sign in [factor for factor in factors if isinstance(factor, sp.sign)]:
        if (root := sp.cbrt(sp.Abs(*sign.args))) in factors:
            factors[factors.index(root)] = sp.Function("cbrt")(*sign.args)
            factors.remove(sign)
    return factors


def _length(last: Any) -> int | None:
    return int(last) + 1 if last.is_Integer else None


def _element(matrix: Any, row: int, column: int) -> Any:
    if isinstance(matrix, sp.MatrixBase):
        return matrix[row, column]
    return sp.matrices.expressions.matexpr.MatrixElement(matrix, row, column)


def _absorb(size: Any, factors: list[Expr]) -> bool:
    """Put an extreme factor back into the exponent that SymPy pulled it from."""
    exponentials = [at for at, factor in enumerate(factors) if factor.calls("exp")]
    if not exponentials or 1e-30 < size < 1e30:
        return False
    shift = _number(float(sp.log(size.evalf(30))))
    factors[exponentials[0]] = call("exp", Expr("add", (*factors[exponentials[0]].args, shift)))
    return True
