"""The meaning of a graph: a slow evaluator, entry by entry, at mpmath's working precision.

It shares no arithmetic with the printers, so it can judge them and every pass.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from sympy.polys.orthopolys import gegenbauer_poly

from morgen.functions import FUNCTIONS
from morgen.graph.nodes import Index, Node, walk

Place = dict[Index, int]


def _polynomial(family: Any) -> Callable[..., Any]:
    """From SymPy's exact coefficients. A negative degree gives 0."""

    @cache
    def coefficients(*orders: float) -> list[Any]:
        return list(family(*map(sp.Rational, orders), polys=True).all_coeffs())

    def value(n: Any, *rest: Any) -> Any:
        if n % 1 or n < 0:
            return mpmath.nan if n % 1 else 0
        with mpmath.extraprec(3 * int(n)):  # for what cancels
            exact = coefficients(float(n), *map(float, rest[:-1]))
            return mpmath.polyval([mpmath.mpf(c.p) / c.q for c in exact], rest[-1])

    return value


# Where mpmath's own function is complex, missing, or differs at a special point.
_MEANINGS: dict[str, Callable[..., Any]] = {
    "where": lambda condition, a, b: a if condition else b,
    "chain": lambda u, v: u * v if u and v else 0,
    "power": lambda u, v: u**v if u or v >= 0 else mpmath.inf,
    "xlogy": lambda u, v: u * mpmath.log(v) if u or v else 0,
    "heaviside": lambda u, v: v if u == 0 else u > 0,
    "cbrt": lambda u: mpmath.sign(u) * mpmath.cbrt(abs(u)),
    "loggamma": lambda u: mpmath.loggamma(u).real,
    "airyaiprime": lambda u: mpmath.airyai(u, derivative=1),
    "airybiprime": lambda u: mpmath.airybi(u, derivative=1),
    "erfcinv": lambda u: mpmath.erfinv(1 - u),
    "legendre": _polynomial(sp.legendre_poly),
    "chebyshevt": _polynomial(sp.chebyshevt_poly),
    "gegenbauer": _polynomial(gegenbauer_poly),
}


class Evaluation:
    """The nodes under `roots`, given an array for each symbol and a length for each axis."""

    def __init__(
        self, roots: Iterable[Node], arrays: Mapping[Node, Any], sizes: Mapping[str, int]
    ) -> None:
        self.arrays = arrays
        self.sizes = sizes
        self.tables: dict[Node, dict[tuple[int, ...], Any]] = {}
        for node in walk(roots):
            places = self.places(node.axes)
            self.tables[node] = {tuple(at.values()): self.entry(node, at) for at in places}

    def array(self, node: Node, layout: Sequence[Index] = ()) -> Any:
        """`node` as an array of mpmath numbers, with the axes `layout`."""
        entries = np.array([self.value(node, at) for at in self.places(layout)], object)
        return entries.reshape([self.sizes[index.axis] for index in layout])

    def places(self, indices: Sequence[Index]) -> Iterator[Place]:
        for place in itertools.product(*(range(self.sizes[index.axis]) for index in indices)):
            yield dict(zip(indices, place, strict=True))

    def value(self, node: Node, at: Place) -> Any:
        return self.tables[node][tuple(at[index] for index in node.axes)]

    def entry(self, node: Node, at: Place) -> Any:
        def args(at: Place) -> list[Any]:
            return [self.value(arg, at) for arg in node.args]

        match node.op:
            case "number":
                return mpmath.mpf(node.value)
            case "symbol":
                return mpmath.mpf(np.asarray(self.arrays[node], object)[tuple(at.values())])
            case "position":
                return mpmath.mpf(at[node.indices[0]])
            case "length":
                return mpmath.mpf(self.sizes[node.indices[0].axis])
            case "add":
                return mpmath.fsum(args(at))
            case "multiply":
                return mpmath.fprod(args(at))
            case "apply":
                return call(node.name, *args(at))
            case "sum" | "contract" | "logsumexp":
                terms = [args(at | inner) for inner in self.places(node.indices)]
                if node.op == "logsumexp":
                    return mpmath.log(mpmath.fsum(mpmath.exp(*term) for term in terms))
                return mpmath.fsum(
                    call(node.name, *term) if node.name else mpmath.fprod(term) for term in terms
                )
            case "rename":
                return self.tables[node.args[0]][tuple(at.values())]
            case "pick":
                return self.value(node.args[0], at | {node.indices[0]: int(node.value)})
            case "stack":
                return self.value(node.args[at[node.indices[0]]], at)
            case "gather":
                label = int(self.value(node.args[1], at))
                return self.value(node.args[0], at | {node.indices[0]: label})
            case "scatter":
                pairs = (args(at | point) for point in self.places(node.args[1].axes))
                return mpmath.fsum(value for value, label in pairs if label == at[node.indices[0]])


def call(name: str, *args: Any) -> Any:
    """An elementwise function of mpmath numbers. Outside its real domain it is NaN."""
    try:
        value = mpmath.mpmathify(_meaning(name)(*args))
    except (ZeroDivisionError, ValueError):
        return mpmath.nan
    return value.real if not value.imag else mpmath.nan


@cache
def _meaning(name: str) -> Any:
    if name in _MEANINGS:
        return _MEANINGS[name]
    arguments = sp.symbols("u v w")[: FUNCTIONS[name].arity]
    formula = FUNCTIONS[name].symbolic(*arguments)
    formula = formula.expanded() if hasattr(formula, "expanded") else formula
    formula = formula.replace(
        FUNCTIONS["where"].symbolic, lambda test, a, b: sp.Piecewise((a, test), (b, True))
    )
    return sp.lambdify(arguments, formula, "mpmath")
