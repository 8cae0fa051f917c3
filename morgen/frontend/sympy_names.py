"""What SymPy's symbols are called in a declaration. This needs no import of SymPy."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from morgen.frontend.syntax import Expr, call

_FONTS = re.compile(r"\\(?:math[a-z]+|text[a-z]*|boldsymbol|operatorname|bm|rm|bf|it)(?![a-zA-Z])")
_SIGNS = str.maketrans({"-": " minus ", "+": " plus ", "*": " star ", "'": " prime "})


def plain_name(name: str) -> str:
    r"""A name in TeX as an identifier: `\alpha` is alpha, and `k_{\mathrm{on}}` is k_on."""
    if not re.search(r"[\\{^']", name):
        return name
    plain = "_".join(re.findall(r"[^\W_]+", _FONTS.sub(" ", name).translate(_SIGNS)))
    return "π" if plain == "pi" else plain or name  # in text, pi is the number


def quoted_label(name: str) -> str | None:
    """The label in the name of a symbol that `morgen.label` made."""
    found = re.fullmatch(r"""'([^'\n]*)'|"([^"\n]*)\"""", name)
    return found[0][1:-1] if found else None


def array_name(array: Any) -> str:
    """The name of a symbol or a matrix, or of the array that an element belongs to."""
    if isinstance(array, str):
        return array
    return plain_name(str(getattr(array, "base", getattr(array, "parent", array))))


def key_text(key: Any) -> str:
    """SymPy's `W[b, c]` stands for all of W, and its `W[0, 1]` for one element."""
    subscripts = key.indices if getattr(key, "is_Indexed", False) else ()
    if type(key).__name__ == "MatrixElement":
        subscripts = [at for at, n in zip(key.indices, key.parent.shape, strict=True) if n != 1]
    if all(type(each).__name__ == "Idx" for each in subscripts):
        return array_name(key) if hasattr(key, "name") or hasattr(key, "parent") else str(key)
    return f"{array_name(key)}[{', '.join(quoted_label(str(s)) or str(s) for s in subscripts)}]"


def stand_in(size: Any, count: int) -> Expr:
    """An index along a matrix's axis, until `chosen_letters` knows which letters are free."""
    name = plain_name(str(size))
    length = int(size) if size.is_Integer else None
    return Expr("name", name=f"{name}′{count}", length=length, size=name)


def chosen_letters(parts: Iterable[Expr]) -> dict[str, Expr]:
    """What takes the place of each stand-in, and of a matrix's size where that is a value."""
    uses = [part for part in parts if part.kind == "name"]
    taken = {use.name for use in uses}
    subscripts = {each.name for use in uses for each in use.args}
    chosen: dict[str, Expr] = {}
    stand_ins = (use for use in uses if use.size and "′" in use.name)
    for use in sorted(stand_ins, key=lambda use: not use.name.endswith("′0")):
        if use.name not in chosen:
            letter = chosen[use.name] = replace(use, name=_free_letter(use.size, taken))
            taken.add(letter.name)
            if use.size not in subscripts:
                chosen.setdefault(use.size, call("sum", Expr("number", value=1.0), letter))
    return chosen


def _free_letter(size: str, taken: Collection[str]) -> str:
    own = [size.lower()] if size.isidentifier() and size.lower() != "pi" else []
    choices = itertools.chain(own, "ijklmn", (f"i{count}" for count in itertools.count(2)))
    return next(letter for letter in choices if letter not in taken)
