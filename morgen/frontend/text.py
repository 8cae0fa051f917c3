"""Read the text spelling: a tokenizer and a recursive-descent parser."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from morgen.errors import MAX_NESTING, MAX_TEXT, DeclarationError
from morgen.frontend.syntax import COMPARISONS, Equation, Expr, Place, call
from morgen.functions import ALIASES

_TOKEN = re.compile(
    r"""(?P<space>[^\S\n]+|\#[^\n]*|\ufeff|\\\r?\n)
      | (?P<end>[\n;])
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[^\W\d][\w\u0300-\u036f]*)
      | (?P<label>'[^'\n]*'|"[^"\n]*")
      | (?P<sign>\*\*|[<>=!]=|[-+*/^()\[\],<>=~&|])""",
    re.VERBOSE,
)
_MODELS = re.compile(r"""(?:[^\n;#~'"]|'[^'\n]*'|"[^"\n]*")*~""")  # the rest of such a line
_TYPESET = str.maketrans("−–×·⋅", "--***")


class _Token(NamedTuple):
    kind: str
    text: str
    place: Place


def parse_equations(text: str) -> list[Equation]:
    parser = _Parser(text)
    equations = []
    while parser.skip_ends():
        target, sign = parser.sum().shallow(), parser.accept("~", "=")
        if not sign:
            raise parser.unexpected("'~' (to model an output) or '=' (to define a feature)")
        if target.kind != "name" and sign.text == "=":
            raise target.error("A definition starts with a name, as in 'f = a*x'.")
        equations.append(Equation(target, parser.complete(), sign.text == "~"))
    return equations


def parse_expression(text: str) -> Expr:
    parser = _Parser(text)
    parser.skip_ends()
    expr = parser.complete()
    if parser.skip_ends():
        raise parser.unexpected("one expression only")
    return expr


def _tokens(text: str) -> Iterator[_Token]:
    """A line goes on inside brackets, and where it ends or the next begins with an operator.

    But a line with its own `~` starts an equation.
    """
    plain = text.translate(_TYPESET)
    offset, depth, is_open = 0, 0, False
    line_end = None
    while offset < len(text):
        match, place = _TOKEN.match(plain, offset), Place(text, offset)
        if not match:
            raise DeclarationError(f"Unexpected character {text[offset]!r}.{place.caret()}")
        token, offset = _Token(match.lastgroup or "", match.group(), place), match.end()
        if token.kind == "name" and not token.text.isidentifier():
            raise DeclarationError(
                f"{token.text!r} is not a name. Write a power as x^2.{place.caret()}"
            )
        if token.kind == "end" and not depth and not is_open:
            line_end = token
        elif token.kind not in ("space", "end") or token.text == ";":
            if line_end and (token.text not in "+-*/" or _MODELS.match(plain, offset)):
                yield line_end
            depth += (token.text in "([") - (token.text in ")]")
            line_end, is_open = None, token.kind == "sign" and token.text not in ")]"
            yield token
    yield _Token("stop", "", Place(text, len(text.rstrip())))


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT:
            raise DeclarationError(f"The text has {len(text)} characters; the limit is {MAX_TEXT}.")
        self.tokens = _tokens(text)
        self.next = next(self.tokens)
        self.depth = 0

    def advance(self) -> _Token:
        token, self.next = self.next, next(self.tokens)
        return token

    def accept(self, *texts: str) -> _Token | None:
        return self.advance() if self.next.text in texts else None

    def skip_ends(self) -> bool:
        """Go to the start of the next statement, and say whether there is one."""
        while self.next.kind == "end":
            self.advance()
        return self.next.kind != "stop"

    def unexpected(self, wanted: str) -> DeclarationError:
        found = "the end" if self.next.kind in ("end", "stop") else repr(self.next.text)
        return DeclarationError(f"Expected {wanted}, but found {found}.{self.next.place.caret()}")

    def complete(self) -> Expr:
        expr = self.disjunction()
        if self.next.kind not in ("end", "stop"):
            raise self.unexpected("an operator, such as '*'")
        return expr.shallow()

    def disjunction(self) -> Expr:
        return self.joined("or", "|", lambda: self.joined("and", "&", self.comparison))

    def joined(self, name: str, sign: str, operand: Callable[[], Expr]) -> Expr:
        operands = [operand()]
        while self.accept(name, sign):
            operands.append(operand())
        return call(name, *operands, place=operands[0].place) if operands[1:] else operands[0]

    def comparison(self) -> Expr:
        left, tests = self.sum(), []
        while sign := self.accept(*COMPARISONS):
            right = self.sum()
            tests.append(call(COMPARISONS[sign.text], left, right, place=sign.place))
            left = right
        return call("and", *tests, place=tests[0].place) if tests[1:] else (tests or [left])[0]

    def sum(self) -> Expr:
        terms = [self.product()]
        while sign := self.accept("+", "-"):
            term = self.product()
            terms.append(term if sign.text == "+" else Expr("negate", (term,), place=sign.place))
        return Expr("add", tuple(terms), place=terms[0].place) if terms[1:] else terms[0]

    def product(self) -> Expr:
        factors = [self.signed()]
        while sign := self.accept("*", "/"):
            factor = self.signed()
            inverted = Expr("invert", (factor,), place=sign.place)
            factors.append(factor if sign.text == "*" else inverted)
        if len(factors) == 1:
            return factors[0]
        return Expr("multiply", tuple(factors), place=factors[0].place)

    def signed(self) -> Expr:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise DeclarationError(
                f"The formula is nested more than {MAX_NESTING} deep. "
                f"Name its inner parts as features.{self.next.place.caret()}"
            )
        if sign := self.accept("-", "+"):
            expr = self.signed()
            expr = Expr("negate", (expr,), place=sign.place) if sign.text == "-" else expr
        else:
            expr = self.atom()
            if sign := self.accept("^", "**"):
                expr = call("power", expr, self.signed(), place=sign.place)
        self.depth -= 1
        return expr

    def atom(self) -> Expr:
        place = self.next.place
        if self.next.kind == "number":
            return Expr("number", value=float(self.advance().text), place=place)
        if self.next.kind == "label":  # from the text itself, in which a dash stays a dash
            end = place.offset + len(self.advance().text) - 1
            return Expr("label", name=place.text[place.offset + 1 : end], place=place)
        if self.accept("("):
            inner = self.disjunction()
            if not self.accept(")"):
                raise self.unexpected("an operator or ')'")
            return inner
        if self.accept("["):
            return Expr("list", self.items("]"), place=place)
        if self.next.kind != "name":
            raise self.unexpected("a number, a name or '('")
        name = self.advance().text
        if self.accept("("):
            return call(ALIASES.get(name, name), *self.items(")"), place=place)
        if name == "pi":
            return Expr("number", name="pi", value=math.pi, place=place)
        return Expr("name", self.items("]") if self.accept("[") else (), name, place=place)

    def items(self, closing: str) -> tuple[Expr, ...]:
        items = [self.disjunction()]
        while self.accept(",") and self.next.text != closing:
            items.append(self.disjunction())
        if not self.accept(closing):
            raise self.unexpected(f"an operator, ',' or {closing!r}")
        return tuple(items)
