"""A dict of columns as a file for a spreadsheet, in which text stays text."""

import csv
import datetime
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from morgen.extras import require

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def check_name(path: Path) -> None:
    """Whatever would stop the writing should do so before a long fit."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"The name of the output must end in .csv or .xlsx, unlike {path}.")
    if path.suffix.lower() == ".xlsx":
        require("openpyxl", "An Excel file")


def write_table(table: Mapping[str, Any], path: Path) -> None:
    rows = [[*table], *([*map(_cell, row)] for row in zip(*table.values(), strict=True))]
    (_write_csv if path.suffix.lower() == ".csv" else _write_workbook)(rows, path)


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _write_csv(rows: list[list[Any]], path: Path) -> None:
    """An apostrophe keeps a spreadsheet from running text, and a byte-order mark tells it UTF-8."""

    def guarded(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_STARTS_A_FORMULA)
        return f"'{cell}" if is_formula else cell

    is_ascii = all(str(cell).isascii() for row in rows for cell in row)
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(guarded, row) for row in rows)


def _write_workbook(rows: list[list[Any]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def typed(value: Any) -> Any:
        """A workbook has no infinity, no time zones and only 15 digits, so those become text."""
        is_zoned = isinstance(value, datetime.datetime) and value.tzinfo
        is_long = isinstance(value, int) and abs(value) >= 10**15
        if not (isinstance(value, str) or is_zoned or is_long or value in (math.inf, -math.inf)):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"
        return cell

    sheet = (book := Workbook(write_only=True)).create_sheet("fit")
    for row in rows:
        sheet.append([*map(typed, row)])
    book.save(path)
