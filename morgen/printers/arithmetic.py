"""Spell elementwise nodes as expressions, by default in Python. All code printers share this."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.nodes import Index, Node

# How tightly an expression binds. `@` is set below `*` so that mixed products get brackets.
COMPARISON, SUM, MATMUL, PRODUCT, UNARY, POWER, ATOM = range(7)

Layout = tuple[Index, ...]


class Code(NamedTuple):
    text: str
    binding: int = ATOM
    layout: Layout = ()

    def within(self, binding: int) -> str:
        return f"({self.text})" if self.binding < binding else self.text


class Operand(Protocol):
    def __call__(self, node: Node) -> Code:
        """The code of an argument."""

    def is_step(self, node: Node) -> bool:
        """Whether `node` already has a variable."""


class Language(NamedTuple):
    """What languages spell differently. Sums and products they spell alike."""

    number: Callable[[float], Code]
    power: Callable[[Code, float], Code]
    call: Callable[[Node, Operand], Code]


_FAMILIAR = {
    math.pi: Code("np.pi"),
    2 * math.pi: Code("2 * np.pi", PRODUCT),
    2**0.5: Code("2**0.5", POWER),
    math.pi**0.5: Code("np.pi**0.5", POWER),
    (2 * math.pi) ** 0.5: Code("(2 * np.pi) ** 0.5", POWER),
}


def number(value: float) -> Code:
    if value in _FAMILIAR:
        return _FAMILIAR[value]
    text = repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return Code(text.removesuffix(".0") if abs(value) < 1e9 else text, UNARY if value < 0 else ATOM)


def _call(node: Node, operand: Operand) -> Code:
    function = FUNCTIONS[node.name]
    compares = Trait.CONDITION in function.traits and "(" not in function.code
    # Calls get floats, since NumPy's integer arithmetic overflows and refuses negative powers.
    args = [
        repr(arg.value) if arg.op == "number" and arg.value % 1 == 0 else operand(arg).text
        for arg in node.args
    ]
    template = function.code
    if compares and _fixedness(args[0]) > _fixedness(args[1]):
        sign = template.split()[1].translate(str.maketrans("<>", "><"))
        template = f"{{v}} {sign} {{u}}"
    text = template.format(**dict(zip("uvw", args, strict=False)))
    return Code(text, COMPARISON if compares else ATOM)


def _fixedness(text: str) -> int:
    """How much `text` looks like a constant, which linters want on the right of a comparison."""
    names = re.findall(r"\b[^\W\d]\w*", text)
    return 0 if "[" in text or not all(map(str.isupper, names)) else 1 if names else 2


def _sum(node: Node, operand: Operand) -> Code:
    first, second, *rest = map(operand, node.args)
    if first.text.startswith("-") and first.binding >= PRODUCT and second.text[0] != "-":
        first, second = second, first
    text = first.within(SUM)
    for code in (second, *rest):
        negated = code.text.startswith("-") and code.binding >= PRODUCT
        text += f" - {code.text[1:]}" if negated else f" + {code.within(MATMUL)}"
    return Code(text, SUM)


def _product(factors: Sequence[Node], operand: Operand, language: Language) -> Code:
    sign = "-" if factors[0].op == "number" and factors[0].value < 0 else ""
    above, below = [], []
    for factor in factors:
        base, exponent = algebra.split_power(factor)
        if factor.op == "number":
            above += [language.number(abs(factor.value))] if abs(factor.value) != 1 else []
        elif exponent < 0 and exponent % 1 == 0 and not operand.is_step(factor):
            below.append(language.power(operand(base), -exponent))
        else:
            above.append(operand(factor))
    first, *rest = above or [Code("1")]
    text = " * ".join(
        [
            first.within(UNARY if rest and "/" in first.text else PRODUCT),
            *(c.within(POWER) for c in rest),
        ]
    )
    if below:
        joined = " * ".join(code.within(POWER) for code in below)
        text += f" / ({joined})" if below[1:] else f" / {joined}"
    return Code(f"-({text})" if sign and text.startswith("-") else sign + text, PRODUCT)


def _power(base: Code, exponent: float) -> Code:
    if exponent == 1:
        return base
    if exponent in (3, 4, 5):
        return Code(f"whole_power({base.text}, {int(exponent)})")
    if exponent == 0.5:
        return Code(f"np.sqrt({base.text})")
    if exponent == -0.5:
        return Code(f"1 / np.sqrt({base.text})", PRODUCT)
    if exponent % 1:
        return Code(f"np.power({base.text}, {number(exponent).text})")
    sign = "**" if base.text.isidentifier() else " ** "
    return Code(f"{base.within(ATOM)}{sign}{number(exponent).within(UNARY)}", POWER)


PYTHON = Language(number, _power, _call)


def arithmetic(node: Node, operand: Operand, language: Language = PYTHON) -> Code:
    """An elementwise node, given the code of its operands."""
    if node.op == "add":
        return _sum(node, operand)
    if node.op == "multiply" or algebra.split_power(node)[1] < 0 and node.args[1].value % 1 == 0:
        return _product(algebra.factors_of(node), operand, language)
    if node.calls("power") and node.args[1].op == "number":
        return language.power(operand(node.args[0]), node.args[1].value)
    return language.call(node, operand)
