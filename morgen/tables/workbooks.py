"""Read the sheets of an Excel workbook as cells of text."""

import datetime
import io
import os
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from morgen.extras import require
from morgen.tables.grid import FORMULA, Grid, packed
from morgen.tables.numbers import AMBIGUOUS

_DAY_ZERO = datetime.datetime(1899, 12, 31)


def read_sheets(path: str | os.PathLike[str]) -> dict[str, Grid]:
    """Each worksheet that has any content."""
    require("openpyxl", "Reading a workbook")
    content = Path(path).read_bytes()
    book = _opened(content, data_only=False)
    # The public ways to the cells would create each empty one, down to the last formatted row.
    formulas = [
        (sheet.title, place, cell)
        for sheet in book.worksheets
        for place, cell in sheet._cells.items()
        if cell.data_type == "f"
    ]
    if formulas:
        saved = _opened(content, data_only=True)
        results = [saved[title].cell(*place) for title, place, _ in formulas]
        # Programs that cannot calculate save no value, or 0 for all and a request to calculate.
        all_zero = book.calculation.fullCalcOnLoad and all(each.value == 0 for each in results)
        for (*_, cell), result in zip(formulas, results, strict=True):
            absent = all_zero or (result.value is None and result.data_type == "n")
            cell._value = FORMULA if absent else result.value
    grids = {sheet.title: _grid(sheet) for sheet in book.worksheets}
    return {title: grid for title, grid in grids.items() if grid.filled.any()}


def _opened(content: bytes, data_only: bool) -> Any:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about what saving would lose
            return openpyxl.load_workbook(io.BytesIO(content), data_only=data_only)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not an Excel workbook ({error})") from None


def _grid(sheet: Any) -> Grid:
    texts = {
        at: _as_text(cell.value) for at, cell in sheet._cells.items() if cell.value is not None
    }
    for merged in sheet.merged_cells.ranges:
        if text := texts.get((merged.min_row, merged.min_col)):
            texts |= dict.fromkeys(merged.left, text)
    height, width = (max((at[axis] for at in texts), default=0) for axis in (0, 1))
    rows = [[""] * width for _ in range(height)]
    for (row, column), text in texts.items():
        rows[row - 1][column - 1] = text
    return Grid(packed(rows))


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and (value - _DAY_ZERO).days in range(60):
        value -= _DAY_ZERO  # a time of 24 hours or more, formatted as a time of day
    text = str(value)
    # A fourth decimal keeps a true number from looking like a group of thousands.
    return text + "0" if isinstance(value, float) and re.match(AMBIGUOUS, text) else text
