"""Split a file into a grid of text cells, before anything is known about its header."""

import csv
import itertools
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from morgen.extras import require
from morgen.runtime.aliases import Array
from morgen.tables.numbers import AMBIGUOUS, is_number

COMMENT = ("#", "%", "//", "```")
HEAD = 500  # the lines that tell the separator and hold the header

Rows = dict[int, list[str]]  # by line


class Grid(NamedTuple):
    cells: pl.DataFrame  # text, and null past the end of a short row
    lines: Array  # on which each row starts, counted from 1
    separator: str = ""
    remarks: Sequence[int] = ()  # the lines that were left out before transposing


def read_text(
    path: str | os.PathLike[str], encoding: str, separator: str | None, transpose: bool
) -> Grid:
    try:
        with open(path, encoding=encoding) as file:
            head, rest = list(itertools.islice(file, HEAD)), file.read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not text in {encoding.removesuffix('-sig')} ({error}). Name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16 (encoding=...)"
        ) from None
    separator = separator or _likeliest_separator(head)
    if len(separator) != 1 or not separator.isascii() or separator in '"\n\r':
        raise ValueError(f"the separator must be one ASCII character, not {separator!r}")
    if separator == " ":
        head, rest = [_single_spaced(line) for line in head], _single_spaced(rest)
    if rest and not transpose and not "".join(head).count('"') % 2:
        top = _grid(_split(head, separator))
        if (body := _split_regular(rest, separator, top.cells.width)) is not None:
            lines = np.concatenate([top.lines, np.arange(body.height) + len(head) + 1])
            return Grid(pl.concat([top.cells, body]), lines, separator)
    rows = _split([*head, *(line + "\n" for line in rest.split("\n"))], separator)
    return _grid(rows, separator, transpose)


def _single_spaced(text: str) -> str:
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]{2,}|\t", " ", text))


def _likeliest_separator(head: list[str]) -> str:
    """Of those that split most rows of numbers, the one that leaves the most numbers whole."""
    lines = [line[:2000].strip(" \n") for line in head if not line.startswith(COMMENT)]
    rows = [line for line in lines if re.search(r'(^|[\t;,| ])"?[+−.-]*[0-9]', line)][-3:]
    rows = rows or list(filter(None, lines))[-3:]

    def digits(separator: str) -> int:
        cells = [cell.strip().strip('"') for row in rows for cell in row.split(separator)]
        return sum(len(cell) for cell in cells if _is_intact_number(cell))

    found = [mark for mark in "\t;,| " if 2 * sum(mark in row for row in rows) > len(rows)]
    # Names and notes have spaces too, so these separate only where nothing else does.
    words = [word for row in rows for word in row.split()]
    if found == [",", " "] and all(_is_intact_number(word) for word in words if "," in word):
        return " "
    return max([mark for mark in found if mark != " "] or found or ["\t"], key=digits)


def _is_intact_number(cell: str) -> bool:
    return is_number(cell) and not cell.startswith(",") and not cell.endswith(",")


def _split(lines: list[str], separator: str) -> Rows:
    """Split lines of any width, whose quoted cells may run over several lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = {}, 1
    try:
        for row in reader:
            if reader.line_num > line or (row and "\n" in row[-1]):
                # Only a strict reader notices a quote that swallows the lines below it.
                spanned = lines[line - 1 : reader.line_num]
                next(csv.reader(spanned, delimiter=separator, skipinitialspace=True, strict=True))
            rows[line] = row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has an unclosed quote or an endless cell ({error})"
        ) from None
    return rows


def _split_regular(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """Split at full speed, if each line is one row and none is wider than those above."""
    if '"' in text and ' "' in text and separator != " ":
        return None
    # Polars takes the width from the first line.
    first = separator.join(map(str, range(width))) + "\n"
    try:
        cells = pl.read_csv((first + text).encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if cells.height != text.count("\n") + (not text.endswith("\n")):
        return None
    if not cells.to_series(-1).has_nulls():
        return cells
    # To Polars, an empty cell and an absent one are both null.
    lines = pl.Series([text]).str.split("\n")[0][: cells.height]
    marks = lines.str.count_matches(separator, literal=True)
    return cells.select(
        pl.when(marks >= at).then(pl.col(name).fill_null("")).alias(name)
        for at, name in enumerate(cells.columns)
    )


def _grid(rows: Rows, separator: str = "", transpose: bool = False) -> Grid:
    columns: Iterable[Sequence[str | None]]
    remarks = []
    if transpose:
        rows = {line: row for line, row in rows.items() if any(map(str.strip, row))}
        width = max(map(len, rows.values()), default=0)
        remarks = [
            line
            for line, row in rows.items()
            if not is_number(row[0]) and (row[0].startswith(COMMENT) or not any(row[1:]))
        ]
        columns = [
            row + [None] * (width - len(row)) for at, row in rows.items() if at not in remarks
        ]
        lines = np.arange(width) + 1
    else:
        columns, lines = list(itertools.zip_longest(*rows.values())), np.array(list(rows), int)
    columns = columns or [[None] * len(lines)]
    cells = pl.DataFrame([pl.Series(str(at), each, pl.String) for at, each in enumerate(columns)])
    return Grid(cells, lines, separator, remarks)


def read_sheets(path: str | os.PathLike[str], transpose: bool) -> dict[str, Grid]:
    """Each worksheet of an Excel workbook that has any content."""
    require("openpyxl", "Reading a workbook")
    import openpyxl

    with open(path, "rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                sheets[sheet.title] = [list(map(_as_text, row)) for row in sheet.values]
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise ValueError(f"it is not an Excel workbook ({error})") from None
    return {
        name: _grid(dict(enumerate(rows, 1)), "", transpose)
        for name, rows in sheets.items()
        if any(map(any, rows))
    }


def _as_text(value: Any) -> str:
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true number from looking like a group of thousands.
    return text + "0" if isinstance(value, float) and re.match(AMBIGUOUS, text) else text
