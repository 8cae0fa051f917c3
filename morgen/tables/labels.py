"""Turn a column's cells into the labels of groups, or name the cell that is none."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
from fastnumbers import try_float, try_int

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.labels import coded, distinct_labels
from morgen.tables.frames import as_array
from morgen.tables.grid import CELL, FORMULA
from morgen.tables.numbers import is_missing
from morgen.tables.table import Table
from morgen.tables.times import as_date
from morgen.tables.values import OMIT, UNCALCULATED


def labels(table: Table, column: int, omit: bool, levels: list[Any] | None) -> Array:
    """A column of group labels, with None for the missing ones if those may be omitted."""
    name, cells = repr(table.names[column]), table.cells(column)
    if table.lines is None:
        given: Array = table.in_range(name, as_array(cells))
        return given
    seen: dict[bytes, int] = {}
    chunks = (chunk.split(CELL) for chunk in table.in_range(name, cells).chunks())
    codes = np.array([seen.setdefault(cell, len(seen)) for chunk in chunks for cell in chunk])
    texts = [unicodedata.normalize("NFC", cell.decode().strip()) for cell in seen]
    found = _typed_labels(texts, table.has_date_cells)
    if levels is not None:
        typed = _typed_labels([str(level) for level in levels], table.has_date_cells)
        stated = dict(zip(typed, levels, strict=True))
        stated |= {str(level): level for level in levels}
        found = [
            stated.get(text, stated.get(each, each))
            for text, each in zip(texts, found, strict=True)
        ]

    def place(code: int) -> str:
        return table.place(int(np.argmax(codes == code)), column)

    if FORMULA in texts:
        raise ValueError(f"{place(texts.index(FORMULA))} {UNCALCULATED}")
    if None in found and not omit:
        raise ValueError(f"{place(found.index(None))} has no label. {OMIT}")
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


def classes_in(table: Table, column: int, omit: bool, levels: list[Any] | None) -> list[Any]:
    """The classes that a column names, in order."""
    title = f"The column {table.names[column]!r}"
    classes = coded(title, distinct_labels(labels(table, column, omit, levels))[0], levels)[1]
    if len(classes) < 2 or any(isinstance(each, float) and each % 1 for each in classes):
        raise ValueError(
            f"{title} must hold the labels of two or more classes, but has {classes!r:.60}. "
            "For shares, give one column for each class, with --columns (columns=...)."
        )
    return classes


def one_hot(table: Table, column: int, omit: bool, classes: list[Any]) -> Array:
    """A row for each label, with 1 at its class; or with NaN, if the label is missing."""
    distinct, places = distinct_labels(labels(table, column, omit, classes))
    codes = coded(f"The column {table.names[column]!r}", distinct, classes)[0][places, None]
    if not omit and np.isnan(codes).any():
        raise ValueError(
            f"{table.place(int(np.isnan(codes).argmax()), column)} has no label. {OMIT}"
        )
    return np.where(np.isnan(codes), np.nan, codes == np.arange(len(classes)))


def _essence(label: str) -> str:
    """What is left without case, a final stop, colour codes and whatever does not show."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", unicodedata.normalize("NFKC", label)).casefold()
    return "".join(filter(str.isprintable, " ".join(plain.split()))).rstrip(".")


def _date_cell(text: str) -> Any:
    return date if str(date := as_date(text)) == text else None


def _typed_labels(texts: list[str], dates: bool) -> list[Any]:
    """Labels as numbers if all are, so that 2 sorts before 10, and nothing is lost by that."""
    present = {text for text in texts if not is_missing(text)}
    if present and not any(re.match("0[0-9]", text) or not text.isascii() for text in present):
        kinds: list[Any] = [try_int, try_float, _date_cell] if dates else [try_int, try_float]
        for kind in kinds:
            values = {text: kind(text) for text in present}
            distinct = set(values.values()) - {None, math.inf, -math.inf} - present
            if len(distinct) == len(present):
                return [values.get(text) for text in texts]
    return [text or None for text in texts]
