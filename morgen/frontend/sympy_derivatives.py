"""Carry out an unevaluated `Derivative`, where SymPy's own `doit` could be silently wrong."""

from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from morgen.errors import DeclarationError
from morgen.frontend.sympy_names import array_name

_ATOMS = (sp.Symbol, sp.Indexed, MatrixElement)
_STEPS = (sp.Heaviside, sp.sign, sp.floor, sp.ceiling)


class power(sp.Function):  # type: ignore[misc]
    """SymPy's derivative of t^b is b t^b / t, which is undefined at 0."""

    def fdiff(self, argindex: int = 1) -> Any:
        base, exponent = self.args
        if argindex == 2:
            return self * sp.log(base)
        lowered = sp.Max(exponent - 1, 0, evaluate=False) if _is_count(exponent) else exponent - 1
        return exponent * power(base, lowered)


def _is_count(value: Any) -> bool:
    return isinstance(value, sp.Idx) or (isinstance(value, sp.Max) and 0 in value.args)


class gegenbauer(sp.Function):  # type: ignore[misc]
    """SymPy's derivatives of the orthogonal polynomials are 0 / 0 at 1 and -1."""

    def fdiff(self, argindex: int = 3) -> Any:
        n, a, t = self.args
        return 2 * a * gegenbauer(n - 1, a + 1, t) if argindex == 3 else super().fdiff(argindex)


class chebyshevt(sp.Function):  # type: ignore[misc]
    def fdiff(self, argindex: int = 2) -> Any:
        n, t = self.args
        return n * gegenbauer(n - 1, 1, t) if argindex == 2 else super().fdiff(argindex)


_REGULAR: dict[Any, Any] = {
    sp.Pow: power,
    sp.gegenbauer: gegenbauer,
    sp.legendre: lambda n, t: gegenbauer(n, sp.S.Half, t),
    sp.chebyshevt: chebyshevt,
    sp.chebyshevu: lambda n, t: gegenbauer(n, 1, t),
}


def with_features(value: Any, features: Mapping[Any, Any], variables: Any) -> Any:
    """`value` with the features written out, since SymPy takes a symbol for a constant."""
    kept = {*map(array_name, variables)}
    known = {array_name(left): (left, right) for left, right in features.items()}

    def meaning(use: Any) -> Any:
        left, right = known[array_name(use)]
        return right.xreplace(dict(zip(_subscripts(left), _subscripts(use), strict=False)))

    for _ in known:
        uses = [use for use in _values(value) if array_name(use) in known.keys() - kept]
        if not uses:
            break
        value = value.xreplace({use: meaning(use) for use in uses})
    return value


def names_in(value: Any) -> set[str]:
    return {*map(array_name, _values(value))}


def differentiated(value: Any, variable: Any) -> Any:
    if isinstance(value, sp.MatrixBase):
        return value.applyfunc(lambda entry: differentiated(entry, variable))
    matrices = value.atoms(sp.MatrixExpr) - value.atoms(sp.MatrixSymbol)
    if matrices or isinstance(value, sp.MatrixExpr) or not isinstance(variable, _ATOMS):
        raise DeclarationError(
            f"morgen cannot take the derivative of {value} by {variable}. It takes that of a "
            "number or an explicit Matrix, by a name or one of its elements."
        )
    uses = _values(value)
    own = [use for use in uses if array_name(use) == array_name(variable)]
    summed = {str(index) for inner in value.atoms(sp.Sum) for index in inner.variables}
    subscripts = {tuple(map(str, _subscripts(use))) for use in (variable, *own)}
    letters = {each for found in subscripts for each in found if not each.isdigit()}
    if letters and (len(subscripts) > 1 or letters & summed):
        raise DeclarationError(
            f"morgen cannot take a derivative by {variable} where {array_name(variable)} is "
            "summed over or has other indices. Write the derivative out."
        )
    # Real stand-ins, so that Abs has its real derivative, and names match by their spelling.
    real = {use: sp.Dummy(real=True) for use in uses}
    by = sp.Dummy(real=True)
    real |= {use: by for use in own if str(use) == str(variable)}
    # A step has derivative 0, so it stands as a constant.
    real |= {step: sp.Dummy(real=True) for step in value.atoms(*_STEPS)}
    value = value.xreplace(real | {index: index for index in value.atoms(sp.Idx)})
    value = value.replace(
        lambda part: part.func in _REGULAR and not (part.is_Pow and part.exp.is_Number),
        lambda part: _REGULAR[part.func](*part.args),
    )
    slope = value.diff(by).xreplace({new: old for old, new in real.items()})
    if left := slope.atoms(sp.Derivative):
        raise DeclarationError(f"SymPy finds no formula for {min(map(str, left))}.")
    return slope


def _subscripts(use: Any) -> tuple[Any, ...]:
    return tuple(getattr(use, "indices", ()))


def _values(value: Any) -> list[Any]:
    """The names in `value`, each with its subscripts."""
    found, parts = [], sp.preorder_traversal(value)
    for part in parts:
        if isinstance(part, (*_ATOMS, sp.Idx)):
            parts.skip()
            found.append(part)
    return [use for use in dict.fromkeys(found) if not isinstance(use, sp.Idx)]
