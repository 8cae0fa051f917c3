"""Read a SymPy matrix as one of its entries, in index notation.

An axis of length 1 gets no subscript, so a column is a vector and a 1 × 1 matrix is a number.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from morgen.errors import DeclarationError
from morgen.frontend.sympy_names import stand_in
from morgen.frontend.syntax import Expr, call

FIRST, _ONE = Expr("number"), Expr("number", value=1.0)
_MOST_ENTRIES = 400  # of a block matrix or a slice, which is written out
_LARGEST_INVERSE = 3  # its formula grows with the factorial of the size


class Scalars(Protocol):
    """The reader of everything that is no matrix."""

    def read(self, value: Any, depth: int) -> Expr: ...
    def name(self, symbol: Any, subscripts: Sequence[Expr]) -> Expr: ...
    def read_with(self, value: Any, meanings: dict[Any, Expr], depth: int) -> Expr: ...
    def count(self, depth: int) -> None: ...


def is_matrix(value: Any) -> bool:
    return isinstance(value, sp.MatrixBase | sp.MatrixExpr)


def lengths(matrix: Any) -> list[Any]:
    """The lengths of the axes that get a subscript."""
    return [sp.sympify(length) for length in matrix.shape if length != 1]


class Matrices:
    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self._busy: list[Expr] = []

    @contextmanager
    def indices(self, sizes: Sequence[Any]) -> Iterator[list[Expr]]:
        """An index along each of `sizes` that is not in use further out."""
        before = len(self._busy)
        for size in map(sp.sympify, sizes):
            choices = (stand_in(size, count) for count in range(len(self._busy) + 1))
            self._busy.append(next(each for each in choices if each not in self._busy))
        yield self._busy[before:]
        del self._busy[before:]

    def at(self, matrix: Any, subscripts: Sequence[Expr], depth: int) -> Expr:
        """The entry with one subscript for each of `lengths(matrix)`."""
        given = iter(subscripts)
        row, column = (FIRST if length == 1 else next(given) for length in matrix.shape)
        return self.entry(matrix, row, column, depth)

    def entry(self, matrix: Any, row: Expr, column: Expr, depth: int) -> Expr:
        self.scalars.count(depth := depth + 1)

        def same(part: Any) -> Expr:
            if is_matrix(part):
                return self.entry(part, row, column, depth)
            return self.scalars.read(part, depth)

        match matrix:
            case sp.MatrixBase():
                rows = [_chosen(column, [*map(same, each)]) for each in matrix.tolist()]
                return _chosen(row, rows)
            case sp.MatrixSymbol():
                pairs = zip((row, column), matrix.shape, strict=True)
                return self.scalars.name(matrix, [at for at, length in pairs if length != 1])
            case sp.Transpose() | sp.Adjoint():
                return self.entry(matrix.arg, column, row, depth)
            case sp.MatAdd():
                return Expr("add", tuple(map(same, matrix.args)))
            case sp.MatMul():
                return self._product(matrix.args, row, column, depth)
            case sp.HadamardProduct():
                return Expr("multiply", tuple(map(same, matrix.args)))
            case sp.HadamardPower():
                return call("power", *map(same, matrix.args))
            case sp.MatPow() if matrix.shape == (1, 1):
                return call("power", same(matrix.base), same(matrix.exp))
            case sp.MatPow() if matrix.exp.is_Integer and 0 < matrix.exp < 8:
                return self._product([matrix.base] * int(matrix.exp), row, column, depth)
            case ElementwiseApplyFunction():
                meanings = {matrix.function.variables[0]: same(matrix.expr)}
                return self.scalars.read_with(matrix.function.expr, meanings, depth)
            case sp.FunctionMatrix():
                meanings = dict(zip(matrix.lamda.variables, (row, column), strict=True))
                return self.scalars.read_with(matrix.lamda.expr, meanings, depth)
            case sp.ZeroMatrix():
                return FIRST
            case sp.OneMatrix():
                return _ONE
            case sp.Identity():
                return call("KroneckerDelta", row, column)
            case sp.DiagMatrix():
                diagonal = self.at(matrix.args[0], [row], depth)
                return Expr("multiply", (call("KroneckerDelta", row, column), diagonal))
        return same(written_out(matrix))

    def number(self, value: Any, depth: int) -> Expr | None:
        """`value`, if it is a number that is made from matrices."""
        match value:
            case sp.matrices.expressions.matexpr.MatrixElement():
                row, column = (self.scalars.read(at, depth + 1) for at in value.indices)
                return self.entry(value.parent, row, column, depth)
            case sp.Trace():
                with self.indices(lengths(value.arg)[:1]) as summed:
                    return _summed(self.at(value.arg, summed * 2, depth), summed)
            case sp.DotProduct():
                left, right = (side if side.shape[1] == 1 else side.T for side in value.args)
                return self._product([left.T, right], FIRST, FIRST, depth)
            case sp.Determinant():
                return self.scalars.read(_small(value.arg, value).det(), depth + 1)
        if is_matrix(value) and lengths(value):
            raise DeclarationError(
                f"{value} is a matrix, but a number is needed here. For a function of each "
                "entry, use its method applyfunc."
            )
        return self.at(value, (), depth) if is_matrix(value) else None

    def _product(self, args: Sequence[Any], row: Expr, column: Expr, depth: int) -> Expr:
        """One sum over all inner indices, since the order of contraction is chosen later."""
        matrices = [arg for arg in args if is_matrix(arg)]
        scale = sp.Mul(*(arg for arg in args if not is_matrix(arg)))
        # A diagonal matrix shares its index with its neighbour, and so adds no sum.
        chain = [each for each in matrices if not isinstance(each, sp.DiagMatrix)] or matrices[:1]
        inner = [matrix.shape[1] for matrix in chain[:-1]]
        with self.indices([length for length in inner if length != 1]) as summed:
            fresh = iter(summed)
            ends = [row, *(FIRST if length == 1 else next(fresh) for length in inner), column]
            factors = []
            for matrix in matrices:
                if chain and matrix is chain[0]:
                    factors.append(self.entry(chain.pop(0), ends.pop(0), ends[0], depth))
                else:
                    factors.append(self.at(matrix.args[0], ends[:1], depth))
        factors = [factor for factor in factors if factor != _ONE] or [_ONE]
        if len(factors) == 2 and factors[0] == factors[1]:
            factors = [call("power", factors[0], Expr("number", value=2.0))]
        whole = _summed(Expr("multiply", tuple(factors)) if factors[1:] else factors[0], summed)
        if scale == -1:
            return Expr("negate", (whole,))
        return Expr("multiply", (self.scalars.read(scale, depth), whole)) if scale != 1 else whole


def written_out(matrix: Any) -> Any:
    """`matrix` with each entry in its place."""
    if isinstance(matrix, sp.Inverse):
        explicit = _small(matrix.arg, matrix)
        return explicit.adjugate() / explicit.det()
    if isinstance(matrix, sp.MatrixBase):
        return matrix
    count = sp.Mul(*matrix.shape)
    if isinstance(matrix, sp.MatPow) or not count.is_Integer or count > _MOST_ENTRIES:
        raise DeclarationError(
            f"morgen cannot write {matrix} ({type(matrix).__name__}, {count} entries) in index "
            "notation. Use sums, products, transposes and applyfunc."
        )
    return matrix.as_explicit()


def _small(matrix: Any, use: Any) -> Any:
    if matrix.shape[0] not in range(_LARGEST_INVERSE + 1):
        raise DeclarationError(
            f"{use} needs a matrix of at most {_LARGEST_INVERSE} rows, given as a number."
        )
    return written_out(matrix)


def _chosen(subscript: Expr, elements: Sequence[Expr]) -> Expr:
    if subscript.kind == "number":
        return elements[int(subscript.value)]
    return call("choose", subscript, *elements)


def _summed(term: Expr, indices: Sequence[Expr]) -> Expr:
    return call("sum", term, *indices) if indices else term
