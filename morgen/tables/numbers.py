"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

import re

import polars as pl

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none")

# This reads as 1.234 under one convention, and as 1234 under the other.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _spelling(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}'’ \u00a0\u202f][0-9]{{3}})+)"
    return rf"^[+−-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eEdD][+−-]?[0-9]+)?$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_EITHER = re.compile("|".join(_SPELLINGS.values()))


def is_number(cell: str) -> bool:
    return bool(_EITHER.match(cell))


def proven_mark(cells: pl.Series) -> str | None:
    """The decimal mark without which more of the cells cannot be read, if there is one."""
    cells = cells.str.strip_chars()
    points, commas = (int(cells.str.contains(_SPELLINGS[mark]).sum()) for mark in ".,")
    return "." if points > commas else "," if commas > points else None


def parsed(cells: pl.Series, decimal: str) -> pl.Series:
    """Each cell as a float, or null if it is no number under this convention."""
    cell = pl.col("cell").str.strip_chars()
    plain = cell.str.replace_all(f"[^0-9eEdD+−{decimal}-]", "")
    plain = plain.str.replace_many([",", "−", "d", "D"], [".", "-", "e", "e"])
    number = pl.when(cell.str.contains(_SPELLINGS[decimal])).then(plain.cast(float, strict=False))
    return cells.to_frame("cell").select(number).to_series()


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.fill_null("").str.strip_chars().str.to_lowercase().is_in(MISSING)
