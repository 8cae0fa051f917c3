"""Pieces of mathematics, each spelled as plain text and as LaTeX at once."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

# How tightly a piece binds. A SERIES is a big sum, which takes in the product to its right.
CONDITION, SUM, NEGATIVE, SERIES, ENTRYWISE, QUOTIENT, PRODUCT, POWER, ATOM = range(9)

# TeX cannot break a line inside a fraction, a root or an exponent, so wider ones are set flat.
_UNBROKEN = 48

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True))

_OPERATORS = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "max", "min")


class Math(NamedTuple):
    text: str
    latex: str
    binding: int = ATOM
    stacked: bool = False  # a built-up fraction, which needs no brackets in a product

    def within(self, binding: int) -> "Math":
        if self.binding >= binding:
            return self
        bracketed = fenced(self)
        return (
            bracketed._replace(latex=self.latex) if self.stacked and binding < POWER else bracketed
        )


ONES = Math("1", r"\mathbf{1}")
PI = Math("π", r"\pi")


def word(name: str) -> Math:
    """Any name, letter for letter."""

    def kind(char: str) -> str:
        return "ascii" if char.isascii() else "symbol" if char in {*GREEK, "′"} else "other"

    parts = []
    for group, chars in groupby(unicodedata.normalize("NFC", name), kind):
        run = "".join(chars)
        if group == "symbol":
            parts += [rf"\{GREEK[char]}" if char in GREEK else "'" for char in run]
        elif group == "other":
            parts.append(rf"\textit{{{run}}}")
        elif run.isdigit() or (run.isalpha() and len(run) == 1):
            parts.append(run)
        else:
            parts.append(r"\mathit{" + run.replace("_", r"\_") + "}")
    return Math(name, "{" + " ".join(parts) + "}" if parts[1:] else parts[0])


def quoted(label: str) -> Math:
    """A label, in which a sign that TeX or Markdown would act on is set as its code point."""
    safe = re.sub(r"[^\w .,:+/()=-]", lambda found: f"(U+{ord(found[0]):04X})", label)
    return Math(repr(label), rf"\text{{'{safe}'}}".replace("_", r"}\_\text{"))


def numeral(value: float) -> Math:
    """A number that is not negative, with all its digits."""
    text = repr(value).removesuffix(".0")
    digits, _, exponent = text.partition("e")
    if not exponent:
        return Math(text, text)
    scale = f"10^{{{int(exponent)}}}"
    return Math(text, scale if digits == "1" else rf"{digits} \cdot {scale}", PRODUCT)


def joined(pieces: Sequence[Math], text: str, latex: str, binding: int = CONDITION) -> Math:
    return Math(
        text.join(piece.text for piece in pieces),
        latex.join(piece.latex for piece in pieces),
        binding,
    )


def listed(pieces: Sequence[Math]) -> Math:
    return joined(pieces, ", ", r",\allowbreak " if _is_wide(*pieces) else ", ")


def fenced(inner: Math, text: str = "()", left: str = "(", right: str = ")") -> Math:
    if re.search(r"\\(frac|sum|begin)", inner.latex):
        # Unlike \left and \right, brackets of a fixed size let the line break between them.
        sizes = (r"\biggl", r"\biggr") if _is_wide(inner) else (r"\left", r"\right")
        left, right = sizes[0] + left, sizes[1] + right
    return Math(text[0] + inner.text + text[1], left + inner.latex + right)


def _is_wide(*pieces: Math) -> bool:
    return sum(len(piece.text) for piece in pieces) > _UNBROKEN


def call(name: str, args: Sequence[Math]) -> Math:
    head = rf"\{name}" if name in _OPERATORS else r"\mathrm{" + name.replace("_", r"\_") + "}"
    brackets = fenced(listed(args))
    return Math(name + brackets.text, head + brackets.latex)


def negated(piece: Math) -> Math:
    piece = piece.within(SERIES)
    return Math(f"−{piece.text}", f"-{piece.latex}", NEGATIVE)


def added(terms: Sequence[Math]) -> Math:
    rest = [term.within(SUM) for term in terms]
    first = next((at for at, term in enumerate(rest) if not term.text.startswith("−")), 0)
    text, latex, *_ = rest.pop(first)
    for term in rest:
        minus = term.text.startswith("−")
        text += f" − {term.text[1:]}" if minus else f" + {term.text}"
        latex += f" - {term.latex[1:]}" if minus else f" + {term.latex}"
    return Math(text, latex, SUM)


def product(factors: Sequence[Math]) -> Math:
    """Factors side by side: a product of numbers, or of matrices."""
    if len(factors) < 2:
        return factors[0] if factors else numeral(1)
    *front, last = factors
    is_open = last.binding == SERIES
    pieces = [*(each.within(PRODUCT) for each in front), last if is_open else last.within(PRODUCT)]
    for at, piece in enumerate(pieces[:-1]):
        if piece != ONES and piece.text[0].isdigit() and pieces[at + 1].text[0].isdigit():
            pieces[at + 1] = fenced(pieces[at + 1])  # 2 1ᵀ r would read as 21
    space = r"\,\allowbreak " if _is_wide(*pieces) else r"\, "
    return joined(pieces, " ", space, SERIES if is_open else PRODUCT)


def entrywise(factors: Sequence[Math]) -> Math:
    if len(factors) == 1:
        return factors[0]
    pieces = [each if each.binding == ENTRYWISE else each.within(POWER) for each in factors]
    return joined(pieces, " ⊙ ", r" \odot ", ENTRYWISE)


def quotient(above: Math, below: Math) -> Math:
    sides = above.within(PRODUCT), below.within(POWER)
    flat = joined(sides, " / " if " " in above.text + below.text else "/", " / ", QUOTIENT)
    if _is_wide(above) or _is_wide(below):
        return flat
    return flat._replace(latex=rf"\frac{{{above.latex}}}{{{below.latex}}}", stacked=True)


def raised(base: Math, exponent: Math) -> Math:
    if exponent.text == "0.5" and not _is_wide(base):
        return Math(f"sqrt({base.text})", rf"\sqrt{{{base.latex}}}")
    if _is_wide(exponent):
        return call("power", [base, exponent])
    text = {"2": "²", "3": "³"}.get(exponent.text, f"^{exponent.within(ATOM).text}")
    base = base.within(ATOM)
    return Math(base.text + text, f"{base.latex}^{{{exponent.latex}}}", POWER)


def transposed(piece: Math) -> Math:
    piece = piece.within(ATOM)
    return Math(f"{piece.text}ᵀ", rf"{piece.latex}^{{\top}}", POWER)


def series(over: Math, term: Math) -> Math:
    term = term.within(SERIES)
    limits = over.text if over.binding == ATOM else f"{{{over.text}}}"
    return Math(f"Σ_{limits} {term.text}", rf"\sum_{{{over.latex}}} {term.latex}", SERIES)


def cases(condition: Math, if_true: Math, if_false: Math) -> Math:
    first = joined([if_true, condition], " if ", r" \allowbreak\text{ if } ")
    flat = fenced(joined([first, if_false], " else ", r" \allowbreak\text{ else } "))
    if _is_wide(condition, if_true) or _is_wide(condition, if_false):
        return flat
    rows = rf"{if_true.latex} & \text{{if }} {condition.latex} \\ {if_false.latex} & \text{{else}}"
    return flat._replace(latex=rf"\left\{{\begin{{array}}{{ll}} {rows} \end{{array}}\right\}}")
