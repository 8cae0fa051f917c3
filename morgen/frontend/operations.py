"""Turn the operations of a syntax tree into nodes. What a name means is the caller's business."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

from morgen.errors import MAX_FACTORS, suggestion
from morgen.frontend.syntax import REDUCTIONS, Expr, spell
from morgen.frontend.text import parse_expression
from morgen.functions import ALIASES, FUNCTIONS, SHORTHANDS, Trait
from morgen.graph import algebra
from morgen.graph.nodes import Node

_parsed = cache(parse_expression)
_VARIADIC = ("max", "min", "and", "or")
_POLYNOMIALS = ("legendre", "chebyshevt", "chebyshevu", "gegenbauer")
_OTHER_POLYNOMIALS = ("hermite", "laguerre", "jacobi", "assoc_l")  # how their names begin


def formula(source: str | Expr, values: Mapping[str, Node]) -> Node:
    """One of morgen's own formulas, with `values` for its names."""

    def build(expr: Expr) -> Node:
        return values[expr.name] if expr.kind == "name" else operation(expr, build)

    return build(_parsed(source) if isinstance(source, str) else source)


def is_condition(node: Node) -> bool:
    node = algebra.unrenamed(node)
    return node.op == "apply" and Trait.CONDITION in FUNCTIONS[node.name].traits


def as_value(node: Node) -> Node:
    """A condition counts as 1 or 0 where a number is needed."""
    return algebra.apply("where", node, algebra.ONE, algebra.ZERO) if is_condition(node) else node


def operation(expr: Expr, build: Callable[[Expr], Node]) -> Node:
    if expr.kind == "list":
        raise expr.error("A list must be the whole right side of an equation, as in f[b] = [x, 1].")
    if expr.kind == "label":
        raise expr.error(f"A label in quotes can only be a subscript, as in k[{spell(expr)}].")
    if expr.kind == "call":
        node = _call(expr, [build(arg) for arg in expr.args])
    else:
        node = _arithmetic(expr, [as_value(build(arg)) for arg in expr.args])
    numbers = [part.value for part in (node, *node.args) if part.op == "number"]
    if not all(map(math.isfinite, numbers)):
        raise expr.error(f"{spell(expr)[:60]} does not give a finite real number in float64.")
    return node


def _arithmetic(expr: Expr, args: list[Node]) -> Node:
    match expr.kind:
        case "number":
            return algebra.number(expr.value)
        case "add":
            return algebra.add(*args)
        case "negate":
            return algebra.negative(args[0])
        case "invert":
            if args[0] is algebra.ZERO:
                raise expr.error("Division by zero.")
            return algebra.power(args[0], -1)
    # Brackets in a product mean nothing, but a feature stays whole.
    factors = [
        factor
        for written, arg in zip(expr.args, args, strict=True)
        for factor in ((arg,) if written.kind == "name" else algebra.factors_of(arg))
    ]
    if len(factors) > MAX_FACTORS:
        raise expr.error(f"A product may have {MAX_FACTORS} factors. Name parts of it as features.")
    powers = [algebra.split_power(factor) for factor in factors]
    if all(base.op == "number" for base, _ in powers):
        value = 1.0
        for base, exponent in powers:
            value = value * base.value if exponent == 1 else value / base.value
        return algebra.number(value)
    return algebra.multiply(*factors)


def _call(expr: Expr, args: Sequence[Node]) -> Node:
    name = expr.name
    conditions = len(args) if name in ("and", "or", "not") else int(name == "where")
    for written, arg in zip(expr.args[:conditions], args, strict=False):
        if not is_condition(arg):
            raise written.error(f"{name} needs a condition here, such as x > 0.")
    args = [*args[:conditions], *map(as_value, args[conditions:])]
    if name in _POLYNOMIALS and args[0].value % 1:
        raise expr.error(f"The degree of {name} comes first, and must be a whole number.")
    if (name, len(args)) in SHORTHANDS:
        return formula(SHORTHANDS[name, len(args)], dict(zip("uvw", args, strict=False)))
    if name in _VARIADIC:
        return reduce(lambda left, right: algebra.apply(name, left, right), args)
    return algebra.apply(name, *args)


def call_fault(expr: Expr) -> str:
    """Why a call cannot be made, or nothing if it can."""
    name, count = expr.name, len(expr.args)
    public = [record for record in FUNCTIONS.values() if Trait.INTERNAL not in record.traits]
    known = [*SHORTHANDS, *((record.name, record.arity) for record in public)]
    counts = sorted(arity for other, arity in known if other == name)
    if count in counts or (name in _VARIADIC and count > 2):
        return ""
    if counts:
        return f"{name} takes {' or '.join(map(str, counts))} argument(s), but got {count}."
    names = [*ALIASES, *(other for other, _ in known), *REDUCTIONS, "hat"]
    hint = ""  # the name of a SymPy function is no slip of the pen
    if name.startswith(_OTHER_POLYNOMIALS):
        hint = (
            f" Its polynomials are {', '.join(_POLYNOMIALS)}. "
            "SymPy writes out the others if the degree is a number, so list their terms."
        )
    elif expr.place is not None:
        hint = suggestion(name, names) or f" To multiply, write {name}*(...)."
    return f"morgen does not know the function {name!r}.{hint}"
