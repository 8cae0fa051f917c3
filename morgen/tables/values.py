"""Turn a column's cells into numbers or dates, or name the cell that is neither."""

import re
from collections.abc import Callable

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.arrays import all_finite
from morgen.tables import times
from morgen.tables.frames import content
from morgen.tables.grid import FORMULA, BadCell, Cells
from morgen.tables.numbers import AMBIGUOUS, floats, forms, is_missing, is_number, proven_mark
from morgen.tables.table import Table
from morgen.tables.times import Dates

_SAMPLE = 200  # the rows that are asked first which decimal mark they use
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
OMIT = "Fill it in, or leave out what is missing with --missing omit (missing='omit')."
UNCALCULATED = (
    "holds a formula that was never calculated. Open the workbook in a spreadsheet program, "
    "let it calculate, and save it."
)


def numbers(table: Table, column: int, omit: bool) -> Array:
    """A column of finite numbers, with NaN for the missing ones if those may be omitted."""
    if isinstance(values := numbers_or_dates(table, column, omit), Dates):
        raise ValueError(f"The column {table.names[column]!r} holds dates. Only an input may.")
    return values


def numbers_or_dates(table: Table, column: int, omit: bool) -> Array | Dates:
    name, cells = f"The column {table.names[column]!r}", table.cells(column)
    whole = cells if isinstance(cells, Cells) else content(name, cells)
    cells = table.in_range(name, whole)
    if isinstance(whole, Cells):
        try:
            values = _from_text(table, cells, whole)
        except BadCell as error:
            row, fault = error.args
            place, text = table.place(row, column), cells.text(row)
            said = f" {UNCALCULATED}" if text == FORMULA else f": {text!r:.60} {fault}."
            raise ValueError(place + said) from None
    else:
        values = times.from_array(cells) if cells.dtype.kind in "mM" else cells
    array = values.instants if isinstance(values, Dates) else values
    if not all_finite(array) and (wrong := np.isinf(array) if omit else ~np.isfinite(array)).any():
        at = tuple(np.argwhere(wrong)[0])
        fault = "is infinite." if np.isinf(array[at]) else f"has no value. {OMIT}"
        raise ValueError(f"{table.place(int(at[0]), column)} {fault}")
    return values


def _from_text(table: Table, cells: Cells, whole: Cells) -> Array | Dates:
    first = next((row for row in range(len(cells)) if not is_missing(cells.text(row))), 0)
    if len(cells) and (found := times.from_text(cells, first, whole)) is not None:
        return found
    if len(cells) and cells.text(first).lower() in _TRUTHS:
        return _truths(cells)
    sampled = table.decimal or proven_mark(forms(cells[:_SAMPLE]))
    if sampled != ",":
        plain = floats(cells)
        is_plain = all(map(is_missing, forms(cells[np.flatnonzero(np.isnan(plain))])))
        if is_plain and (sampled or not any(b"." in chunk for chunk in cells.chunks())):
            return plain
    counts = forms(cells)
    mark = table.decimal or _decimal_mark(table, cells, counts)

    def is_wrong(text: str) -> bool:
        return not is_number(text, mark) and not is_missing(text)

    if any(map(is_wrong, counts)):
        row = _first(cells, is_wrong)
        condition = f" if the decimal mark is {mark!r}" * is_number(cells.text(row))
        raise BadCell(row, f"is not a number{condition}")
    return floats(cells, mark)


def _truths(cells: Cells) -> Array:
    found = np.array([_TRUTHS.get(text.lower(), np.nan) for text in cells.texts()])
    for row in np.flatnonzero(np.isnan(found)).tolist():
        if not is_missing(cells.text(row)):
            raise BadCell(row, "is not true or false, as the cells above are")
    return found


def _first(cells: Cells, test: Callable[[str], object]) -> int:
    return next(row for row, text in enumerate(cells.texts()) if test(text))


def _decimal_mark(table: Table, cells: Cells, counts: dict[str, int]) -> str:
    """The mark that the column's cells prove, or else those of the table. It is never a guess."""
    mark = proven_mark(counts)
    if not any(re.match(AMBIGUOUS, form) for form in counts):
        return mark or "."
    if mark is None and table.lines is not None:
        marks = {proven_mark(forms(other[:_SAMPLE])) for other in table.columns} - {None}
        mark = marks.pop() if len(marks) == 1 else None
    if mark is None and table.usual_decimal != "," and not any("," in form for form in counts):
        return "."

    def is_doubtful(text: str) -> bool:
        # One cell with the wrong mark must not make all the others a thousand times larger.
        return bool(re.match(AMBIGUOUS, text)) and (mark is None or mark not in text)

    shows_both = any("." in form and "," in form for form in counts)
    if mark and (mark == table.usual_decimal or shows_both or not any(map(is_doubtful, counts))):
        return mark
    cell = cells.text(row := _first(cells, is_doubtful))
    raise BadCell(
        row,
        f"could be {cell.replace(',', '.')} or {cell.replace(',', '').replace('.', '')}. State the "
        "decimal mark, with --decimal . or --decimal , (decimal=...)",
    )
