"""Turn a column's cells into numbers or labels, or name the cell that is neither."""

import re
import unicodedata
from typing import Any

import numpy as np
import polars as pl

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.arrays import all_finite, numeric
from morgen.tables.numbers import AMBIGUOUS, is_missing, parsed, proven_mark
from morgen.tables.table import Table

_SAMPLE = 200  # the rows that are asked first which decimal mark they use
_OMIT = "Fill it in, or leave out what is missing with --missing omit (missing='omit')."


def numbers(table: Table, column: int, omit: bool) -> Array:
    """A column of finite numbers, with NaN for the missing ones if those may be omitted."""
    cells = table.cells(column)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and _holds_text(cells):
        cells = pl.Series([None if cell is None else str(cell) for cell in cells.tolist()])
    if isinstance(cells, pl.Series):
        values = _from_text(table, column, cells)
    else:
        values = numeric(f"The column {table.names[column]!r}", cells)
    if (
        not all_finite(values)
        and (wrong := np.isinf(values) if omit else ~np.isfinite(values)).any()
    ):
        place = tuple(np.argwhere(wrong)[0])
        fault = "is infinite." if np.isinf(values[place]) else f"has no value. {_OMIT}"
        raise ValueError(f"{table.place(int(place[0]), column)} {fault}")
    return values


def _holds_text(cells: Array) -> bool:
    kind = cells.dtype.kind
    return kind == "U" or (kind == "O" and any(isinstance(cell, str) for cell in cells))


def _from_text(table: Table, column: int, cells: pl.Series) -> Array:
    plain = cells.cast(pl.Float64, strict=False)
    if not plain.has_nulls() or is_missing(cells.filter(plain.is_null())).all():
        has_points = (table.decimal or proven_mark(cells.head(_SAMPLE))) == "."
        if has_points or not cells.str.contains(".", literal=True).any():
            return plain.to_numpy()
    mark = table.decimal or _decimal_mark(table, column, cells)
    values = parsed(cells, mark)
    wrong = values.is_null() & ~is_missing(cells) & ~plain.is_infinite().fill_null(False)
    if wrong.any():
        row = wrong.arg_true()[0]
        fault = "is not a number"
        if proven_mark(cells[row : row + 1]):
            fault += f" if the decimal mark is {mark!r}"
        raise ValueError(f"{table.place(row, column)}: {cells[row]!r:.60} {fault}.")
    return values.fill_null(plain).to_numpy()


def _decimal_mark(table: Table, column: int, cells: pl.Series) -> str:
    """The mark that the column's cells prove, or else those of the table. It is never a guess."""
    mark = proven_mark(cells)
    ambiguous = cells.str.strip_chars().str.contains(AMBIGUOUS).fill_null(False)
    if not ambiguous.any():
        return mark or "."
    if mark is None and table.lines is not None:
        marks = {proven_mark(other.head(_SAMPLE)) for other in table.columns} - {None}
        mark = marks.pop() if len(marks) == 1 else None
    if mark is None and table.usual_decimal != "," and not cells.str.contains(",").any():
        return "."
    if mark is not None:
        # One cell with the wrong mark must not make all the others a thousand times larger.
        ambiguous &= ~cells.str.contains(mark, literal=True)
        shows_both = cells.str.contains(r"[.].*,|,.*[.]").any()
        if mark == table.usual_decimal or shows_both or not ambiguous.any():
            return mark
    row = ambiguous.arg_true()[0]
    cell = cells[row].strip()
    raise ValueError(
        f"{table.place(row, column)}: {cell!r} could be {cell.replace(',', '.')} or "
        f"{cell.replace(',', '').replace('.', '')}. State the decimal mark, with --decimal . or "
        "--decimal , (decimal=...)."
    )


def labels(table: Table, column: int, omit: bool, levels: list[Any] | None) -> Array:
    """A column of group labels, with None for the missing ones if those may be omitted."""
    cells = table.cells(column)
    if isinstance(cells, np.ndarray):
        return cells
    if table.lines is None:
        return cells.to_numpy()
    cells = cells.fill_null("")
    distinct = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
    texts = [unicodedata.normalize("NFC", cell.strip()) for cell in distinct]
    found = _typed_labels(texts)
    if levels is not None:
        stated = dict(zip(_typed_labels([str(level) for level in levels]), levels, strict=True))
        stated |= {str(level): level for level in levels}
        found = [
            stated.get(text, stated.get(each, each))
            for text, each in zip(texts, found, strict=True)
        ]

    def place(code: int) -> str:
        return table.place(int(np.argmax(codes == code)), column)

    if None in found and not omit:
        raise ValueError(f"{place(found.index(None))} has no label. {_OMIT}")
    spellings: dict[str, str] = {}
    for code, label in enumerate(found):
        if levels is not None or not isinstance(label, str):
            continue
        if (first := spellings.setdefault(_essence(label), label)) != label:
            raise ValueError(
                f"{place(code)}: {label!r} is nearly the label {first!r}. Spell them alike or, "
                "if they are different groups, list all with --levels (levels=...)."
            )
    return np.array(found, dtype=object).take(codes)


def _essence(label: str) -> str:
    """What is left without case, a final stop, colour codes and whatever does not show."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", unicodedata.normalize("NFKC", label)).casefold()
    return "".join(filter(str.isprintable, " ".join(plain.split()))).rstrip(".")


def _typed_labels(texts: list[str]) -> list[Any]:
    """Labels as numbers if all are, so that 2 sorts before 10, and nothing is lost by that."""
    cells = pl.Series(texts, dtype=pl.String)
    present = cells.filter(~is_missing(cells))
    if len(present) and not present.str.contains("^0[0-9]").any():
        for kind in (pl.Int64, pl.Float64):
            values = present.cast(kind, strict=False)
            finite = not values.has_nulls() and values.is_finite().all()
            if finite and values.n_unique() == present.n_unique():
                number = dict(zip(present, values, strict=True))
                return [number.get(text) for text in texts]
    return [text or None for text in texts]
