"""Spell elementwise nodes as C in double precision, and turn such code into single precision."""

import math
import re

import numpy as np

from morgen.functions import FUNCTIONS, Trait
from morgen.graph.nodes import Node
from morgen.printers.arithmetic import (
    ATOM,
    COMPARISON,
    PRODUCT,
    SUM,
    UNARY,
    Code,
    Language,
    Operand,
)

CHOICE = COMPARISON - 1  # how tightly ?:, && and || bind
# The functions of <math.h> that a header may call. Each has a twin for float.
MATH = {"sqrt", *re.findall(r"(?<![$\w])(\w+)\(", " ".join(f.c for f in FUNCTIONS.values()))}
MATH |= {"fmod", "fmax", "fmin"}
_TOKEN = re.compile(r'/\*.*?\*/|"[^"\n]*"|\d[\d.]*(?:e[-+]?\d+)?|[.>]?[A-Za-z_]\w*\(?', re.DOTALL)


def number(value: float) -> Code:
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return Code(special.get(text := repr(float(value)), text), UNARY if value < 0 else ATOM)


def _power(base: Code, exponent: float) -> Code:
    if exponent == 1:
        return base
    if exponent == 2 and base.binding == ATOM and "(" not in base.text:
        return Code(f"{base.text} * {base.text}", PRODUCT)
    if exponent == 2:
        return Code(f"$square({base.text})")
    if exponent in (3, 4, 5):
        return Code(f"$whole_power({base.text}, {int(exponent)})")
    if abs(exponent) == 0.5:
        root = f"sqrt({base.text})"
        return Code(root) if exponent > 0 else Code(f"1 / {root}", PRODUCT)
    return Code(f"pow({base.text}, {number(exponent).text})")


def _call(node: Node, operand: Operand) -> Code:
    function = FUNCTIONS[node.name]
    if not function.c:
        raise ValueError(
            f"C has no function {node.name}, which the formulas or their derivatives need. "
            "Use a Python target."
        )
    binding, least = ATOM, CHOICE
    if node.calls("where", "and", "or"):
        binding, least = CHOICE, COMPARISON
    elif Trait.CONDITION in function.traits:
        binding, least = COMPARISON, SUM
    args = (operand(arg).within(least) for arg in node.args)
    return Code(function.c.format(**dict(zip("uvw", args, strict=False))), binding)


C = Language(number, _power, _call)


def in_double_precision(code: str) -> str:
    """NAN and INFINITY are floats, and compilers can warn where one silently becomes a double."""
    return _TOKEN.sub(lambda m: "(double)" * (m[0] in ("NAN", "INFINITY")) + m[0], code)


def in_single_precision(code: str) -> str:
    """With no `double` left in types, numbers or calls. Comments and strings stay as they are."""

    def single(match: re.Match[str]) -> str:
        token = match.group()
        if token[0].isdigit() and not token.isdigit():
            return _single_number(float(token))
        if token[-1] == "(" and token[:-1] in MATH:
            return f"{token[:-1]}f("
        return {"double": "float", "DBL_EPSILON": "FLT_EPSILON"}.get(token, token)

    return _TOKEN.sub(single, code)


def _single_number(value: float) -> str:
    with np.errstate(all="ignore"):
        rounded = np.float32(value)
    if value and not math.isclose(rounded, value, rel_tol=1e-6):
        raise ValueError(
            f"The number {value:g} is outside the range of float32. Use other units, or float64."
        )
    spellings = repr(float(str(rounded))), np.format_float_scientific(rounded, trim="-")
    return min(spellings, key=len) + "f"
