"""Read a file as a table."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from morgen.extras import require
from morgen.tables.comments import COMMENT
from morgen.tables.frames import from_frame
from morgen.tables.grid import Grid, packed
from morgen.tables.header import Header, Sought, named_headers, rank
from morgen.tables.layout import Request, lay_out
from morgen.tables.numbers import is_number
from morgen.tables.table import Table, abridged
from morgen.tables.text import likely_separators, read_text, split
from morgen.tables.workbooks import read_sheets


def read_file(
    path: str | os.PathLike[str],
    sought: Sought,
    *,
    transpose: bool = False,
    header: int | None = None,
    lines: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> Table:
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    suffix, source, span = Path(path).suffix.lower(), str(path), _span(lines)
    notes: list[str] = []

    def searched(grid: Grid) -> tuple[Grid, list[Header]]:
        if transpose:
            grid, notes[:] = _transposed(grid, span)
        return grid, named_headers(grid, sought)

    try:
        if suffix == ".parquet":
            return _parquet(path)
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError("its format is not supported. Save it as .xlsx or .csv")
        if suffix in (".xlsx", ".xlsm"):
            sheets = {title: searched(grid) for title, grid in read_sheets(path).items()}
            sheet = _sheet({title: each[1] for title, each in sheets.items()}, sheet, sought)
            (grid, headers), source, word = sheets[sheet], f"{path}, sheet {sheet!r}", "row"
        else:
            text, word = read_text(path, encoding), "line"
            asked = "\n".join(text.split("\n")[span.start : span.stop]) if span else text
            marks = [separator] if separator else likely_separators(asked)
            grid, headers = _first_named(searched(split(text, mark)) for mark in marks)
        request = Request(sought, header, *((None, "field") if transpose else (span, word)))
        table = lay_out(grid, headers, request)
    except ValueError as error:
        raise ValueError(f"Cannot read {source}: {error}.") from None
    usual = {";": ",", ",": "."}.get(grid.separator)
    return dataclasses.replace(
        table, source=source, decimal=decimal, usual_decimal=usual, notes=table.notes + notes,
        has_date_cells=not grid.separator,
    )  # fmt: skip


def _span(lines: str | None) -> range | None:
    """The rows, from 0, of "FIRST:LAST". Either end may be left out."""
    if lines is None:
        return None
    if found := re.fullmatch(r" *([1-9][0-9]{0,11})? *: *([0-9]{1,12})? *", str(lines)):
        first, last = int(found[1] or 1), int(found[2] or 10**12)
        if first <= last:
            return range(first - 1, last)
    raise ValueError(f'lines must be "FIRST:LAST", counted from 1, as in "5:120", not {lines!r}.')


def _parquet(path: str | os.PathLike[str]) -> Table:
    require("polars", "Reading a Parquet file")
    import polars as pl

    try:
        with open(path, "rb") as file:
            return from_frame(pl.read_parquet(file))
    except pl.exceptions.PolarsError as error:
        raise ValueError(error) from None


def _first_named(readings: Iterable[tuple[Grid, list[Header]]]) -> tuple[Grid, list[Header]]:
    """The first in which the names stand above their columns, or else the first of all."""
    first = next(rest := iter(readings))
    for grid, headers in itertools.chain([first], rest):
        if any(header.agrees and len(header.names) > 1 for header in headers):
            return grid, headers
    return first


def _sheet(sheets: dict[str, list[Header]], name: str | None, sought: Sought) -> str:
    """The sheet that was named, or else the only one that has the names sought."""
    if not sheets:
        raise ValueError("it is empty")
    if name is None:
        ranks = {title: [rank(each, sought) for each in sheets[title]] for title in sheets}
        top = max(itertools.chain(*ranks.values()), default=None)
        best = [title for title in sheets if top is None or top in ranks[title]]
        name = best[0] if len(best) == 1 else None
    if name is None or name not in sheets:
        raise ValueError(f"choose among its sheets {list(sheets)} with --sheet (sheet=...)")
    return name


def _transposed(grid: Grid, span: range | None) -> tuple[Grid, list[str]]:
    """With a column for each row that is no title or comment, and a note of those."""
    rows = {at: grid.row(at) for at in grid.filled.nonzero()[0].tolist() if not span or at in span}
    remarks = [
        at
        for at, row in rows.items()
        if not is_number(row[0]) and (row[0].startswith(COMMENT) or not any(row[1:]))
    ]
    kept = [row for at, row in rows.items() if at not in remarks]
    note = f"Skipped the remarks on lines {abridged([str(at + 1) for at in remarks], 8)}."
    flipped = Grid(packed(itertools.zip_longest(*kept, fillvalue="")), grid.separator)
    return flipped, [note] if remarks else []
