"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

import collections
import re

import numpy as np
from fastnumbers import try_array

from morgen.runtime.aliases import Array
from morgen.tables.grid import CELL, Cells

_MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"}

# This reads as 1.234 under one convention, and as 1234 under the other.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_GROUPING = "'’ \u00a0\u202f"


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GROUPING}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(rf"[+−-]?{digits}(?:[eEdD][+−-]?[0-9]+)?|[+-]?(?i:inf|infinity)")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_ONES = bytes.maketrans(b"023456789\xfd", b"1111111110")


def is_number(cell: str, decimals: str = ".,") -> bool:
    return any(_SPELLINGS[mark].fullmatch(cell) for mark in decimals)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def has_marked_gap(cells: list[str]) -> bool:
    """Whether a cell says that its value is missing, as only a row of data does."""
    return any(cell in ("NA", "NaN", "nan", "#N/A") for cell in cells)


def forms(cells: Cells) -> dict[str, int]:
    """How many cells have each form: 1 for every digit but a leading 0. A column has few."""
    counts = collections.Counter[bytes]()
    for chunk in cells.chunks():
        chunk = CELL + chunk
        for lead in (CELL, CELL + b"-", CELL + b"+"):
            chunk = chunk.replace(lead + b"0", lead + b"\xfd")
        counts.update(chunk.translate(_ONES).split(CELL)[1:])
    return {form.decode().strip(): count for form, count in counts.items()}


def proven_mark(counts: dict[str, int]) -> str | None:
    """The decimal mark without which more of the cells cannot be read, if there is one."""
    points, commas = (sum(n for form, n in counts.items() if is_number(form, m)) for m in ".,")
    return "." if points > commas else "," if commas > points else None


def floats(cells: Cells, decimal: str | None = None) -> Array:
    """NaN for what is no number. Without `decimal`, only Python's own spelling is one."""
    changes = []
    if decimal:
        changes = [(mark, "") for mark in _GROUPING + ".,".replace(decimal, "")]
        changes += [(",", "."), ("−", "-"), ("d", "e"), ("D", "e")]
    parts = [np.empty(0)]
    for chunk in cells.chunks():
        for old, new in changes:
            if old.encode()[0] in chunk:  # far quicker than a search for several bytes
                chunk = chunk.replace(old.encode(), new.encode())
        parts.append(try_array(chunk.split(CELL), on_fail=np.nan))
    return np.concatenate(parts)
