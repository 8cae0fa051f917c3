"""What a SymPy declaration needs beyond SymPy: axes, and functions that are never rewritten."""

from typing import Any

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction


def axes(names: str) -> Any:
    """Indices of symbolic length, as in `n, b, c = axes("n b c")`. One name gives one index."""
    indices = tuple(
        sp.Idx(name, sp.Symbol(name.upper(), integer=True, positive=True))
        for name in names.replace(",", " ").split()
    )
    return indices[0] if len(indices) == 1 else indices


def label(name: object) -> Any:
    """One group by its label, as in `Vm[label("treated")]`."""
    quote = '"' if "'" in str(name) else "'"
    return sp.Symbol(f"{quote}{name}{quote}")


class _Whole(sp.Function):  # type: ignore[misc]
    """A real function that stays as written, and takes its numeric value from `expanded`."""

    is_real = True

    @classmethod
    def eval(cls, *args: Any) -> Any:
        """Of a matrix, the function of each entry."""
        if len(args) != 1 or not args[0].is_Matrix:
            return None
        if isinstance(args[0], sp.MatrixBase):
            return args[0].applyfunc(cls)
        # Not `applyfunc`, which would call this again for a 1 × 1 matrix.
        u = sp.Dummy("u")
        return sp.MatrixExpr.__new__(ElementwiseApplyFunction, sp.Lambda(u, cls(u)), args[0])

    def expanded(self) -> Any:
        return self

    def _eval_evalf(self, precision: int) -> Any:
        expanded = self.expanded()
        return None if expanded is self else expanded._eval_evalf(precision)


class hat(_Whole):
    """The prediction of an output, for use in a cost."""

    nargs = 1


class where(_Whole):
    """`where(condition, a, b)`: a branch that, unlike `Piecewise`, stays inside its sum."""

    nargs = 3

    @classmethod
    def eval(cls, condition: Any, if_true: Any, if_false: Any) -> Any:
        return {sp.true: if_true, sp.false: if_false}.get(condition)

    def _eval_derivative(self, variable: Any) -> Any:
        condition, *branches = self.args
        return where(condition, *(branch.diff(variable) for branch in branches))


class sigmoid(_Whole):
    """1 / (1 + exp(-u))"""

    nargs = 1

    def expanded(self) -> Any:
        return 1 / (1 + sp.exp(-self.args[0]))

    def fdiff(self, argindex: int = 1) -> Any:
        return self * sigmoid(-self.args[0])


class softplus(_Whole):
    """log(1 + exp(u))"""

    nargs = 1

    def expanded(self) -> Any:
        return sp.log(1 + sp.exp(self.args[0]))

    def fdiff(self, argindex: int = 1) -> Any:
        return sigmoid(self.args[0])


class relu(_Whole):
    """max(u, 0)"""

    nargs = 1

    def expanded(self) -> Any:
        return sp.Max(self.args[0], 0)

    def fdiff(self, argindex: int = 1) -> Any:
        return sp.Heaviside(self.args[0])


class logsumexp(_Whole):
    """`logsumexp(u, index)`: log(sum(exp(u), index))"""
