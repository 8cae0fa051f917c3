"""Lay out the parts of a derivation as terminal text, a LaTeX document or Markdown."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from morgen.formulas.notation import GREEK, Math
from morgen.formulas.sheet import Equation

_COLUMNS = 100
_HEADINGS = ("symbol", "shape", "role")


class Row(NamedTuple):
    symbol: Math
    shape: Math
    role: str


class Part(NamedTuple):
    title: str
    equations: Sequence[Equation] = ()
    rows: Sequence[Row] = ()
    sentences: Sequence[str] = ()


def as_text(parts: Sequence[Part]) -> str:
    return "\n\n".join("\n".join([part.title, *_text_lines(part)]) for part in parts) + "\n"


def _text_lines(part: Part) -> Iterator[str]:
    def wrapped(head: str, body: str) -> list[str]:
        indent = " " * len(head)
        return textwrap.TextWrapper(
            _COLUMNS, head, indent, break_long_words=False, break_on_hyphens=False
        ).wrap(body)

    width = max((len(equation.left.text) for equation in part.equations), default=0)
    for left, right, sign in part.equations:
        yield from wrapped(f"  {left.text:>{width}} {sign.text} ", right.text)
    cells = [(row.symbol.text, row.shape.text) for row in part.rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for symbol, shape, role in part.rows:
        yield from wrapped(f"  {symbol.text:{widths[0]}}  {shape.text:{widths[1]}}  ", role)
    for sentence in part.sentences:
        yield from wrapped("  - ", sentence)


def as_markdown(parts: Sequence[Part], fences: tuple[str, str], inline: tuple[str, str]) -> str:
    """Viewers differ in what goes around displayed and `inline` mathematics."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~]", lambda found: f"&#{ord(found[0])};", text)

    blocks = []
    for part in parts:
        blocks.append(f"### {part.title}")
        # Renderers limit the size of one formula.
        for start in range(0, len(part.equations), 12):
            equations = part.equations[start : start + 12]
            lines = " \\\\\n".join(f"{a.latex} &{sign.latex} {b.latex}" for a, b, sign in equations)
            lines = lines.replace(r"\allowbreak", "")  # MathJax 3 lacks it; rows cannot break
            blocks.append(
                "\n".join([fences[0], r"\begin{aligned}", lines, r"\end{aligned}", fences[1]])
            )
        if part.rows:
            cells = [
                (symbol.latex.join(inline), shape.latex.join(inline), escaped(role))
                for symbol, shape, role in part.rows
            ]
            table = (_HEADINGS, ["---"] * 3, *cells)
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table))
        if part.sentences:
            blocks.append("\n".join(f"- {escaped(sentence)}" for sentence in part.sentences))
    return "\n\n".join(blocks) + "\n"


# A formula is a paragraph of its own, so that TeX breaks a long one at the margin.
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,array,longtable}
\setlength{\parindent}{0pt}
\setcounter{LTchunksize}{200}
\newcommand{\formula}[2]{{\raggedright\lineskiplimit=4pt\lineskip=4pt\hangindent=7em
  \sbox0{$\displaystyle #1$}\ifdim\wd0<5em\hspace*{\dimexpr5em-\wd0}\fi
  $\displaystyle #1 #2$\par}\medskip}
"""


def as_latex(parts: Sequence[Part]) -> str:
    body = "\n\n".join("\n".join(_latex_lines(part)) for part in parts)
    characters = "".join(
        rf"\DeclareUnicodeCharacter{{{ord(char):04X}}}{{{_drawn(char)}}}" + "\n"
        for char in sorted(set(body))
        if not char.isascii()
    )
    # Only pdfLaTeX needs these, and only it has the command.
    characters = characters and f"\\ifdefined\\DeclareUnicodeCharacter\n{characters}\\fi\n"
    return f"{_PREAMBLE}{characters}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def _latex_lines(part: Part) -> Iterator[str]:
    def escaped(text: str) -> str:
        composed = unicodedata.normalize("NFC", text)
        safe = re.sub(r'[\\{}_^~#$%&"]', lambda c: rf"\texttt{{\char{ord(c[0])}}}", composed)
        return re.sub("[<>|]", r"$\g<0>$", safe)

    yield rf"\subsection*{{{part.title}}}"
    for left, right, sign in part.equations:
        yield rf"\formula{{{left.latex}}}{{{sign.latex} {right.latex}}}"
    if part.rows:
        yield r"\begin{longtable}[l]{ll>{\raggedright\arraybackslash}p{0.4\linewidth}}"
        yield " & ".join(_HEADINGS) + r" \\* \hline\noalign{\nobreak}"
        for symbol, shape, role in part.rows:
            yield rf"\rule{{0pt}}{{2.6ex}}${symbol.latex}$ & ${shape.latex}$ & {escaped(role)} \\"
        yield r"\end{longtable}"
    if part.sentences:
        yield r"\begin{itemize}\raggedright"
        yield from (rf"\item{{}} {escaped(sentence)}" for sentence in part.sentences)
        yield r"\end{itemize}"


_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc", strict=True)
)  # fmt: skip
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_SYMBOLS = {char: rf"\{name}" for char, name in GREEK.items()} | {
    "µ": r"\mu", "⊙": r"\odot", "‖": r"\|", "×": r"\times", "′": "'", "−": "-", "²": "^2",
    "·": r"\cdot", "ℓ": r"\ell", "ς": r"\varsigma", "ϕ": r"\phi", "ϵ": r"\epsilon",
    "ϑ": r"\vartheta",
}  # fmt: skip


def _drawn(char: str) -> str:
    """`char` in TeX's own fonts, or its code point if they lack it."""
    if char in _SYMBOLS:
        return rf"\ensuremath{{{_SYMBOLS[char]}}}"
    if char in _LETTERS:
        return rf"\{_LETTERS[char]}{{}}"
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return rf"{{\upshape\scriptsize[U+{ord(char):04X}]}}"
