"""Read a file as a table."""

import os
from collections.abc import Callable
from pathlib import Path

import polars as pl

from morgen.tables.grid import HEAD, Grid, read_sheets, read_text
from morgen.tables.header import lay_out
from morgen.tables.table import Table, from_frame


def read_file(
    path: str | os.PathLike[str],
    wanted: Callable[[str], bool],
    *,
    transpose: bool = False,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> Table:
    """`wanted` knows the names that are sought, which tells the header from a title."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    suffix, source = Path(path).suffix.lower(), str(path)
    try:
        if suffix == ".parquet":
            with open(path, "rb") as file:
                return from_frame(pl.read_parquet(file))
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError("its format is not supported. Save it as .xlsx or .csv")
        if suffix in (".xlsx", ".xlsm"):
            sheet, grid = _chosen(read_sheets(path, transpose), sheet, wanted)
            source, word = f"{path}, sheet {sheet!r}", "row"
        else:
            grid, word = read_text(path, encoding, separator, transpose), "line"
        word = "field" if transpose else word
        names, columns, lines, notes = lay_out(grid, wanted, header, word)
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"Cannot read {source}: {error}.") from None
    usual_decimal = {";": ",", ",": "."}.get(grid.separator)
    return Table(names, columns, source, lines, word, decimal, usual_decimal, notes)


def _chosen(
    sheets: dict[str, Grid], name: str | None, wanted: Callable[[str], bool]
) -> tuple[str, Grid]:
    """The sheet that was named, or else the only one that has the names sought."""
    if not sheets:
        raise ValueError("it is empty")
    if name is None:
        found = {
            title: len(
                {
                    cell
                    for row in grid.cells.head(HEAD).rows()
                    for cell in row
                    if cell and wanted(cell)
                }
            )
            for title, grid in sheets.items()
        }
        best = [title for title in sheets if found[title] == max(found.values())]
        name = best[0] if len(best) == 1 else None
    if name is None or name not in sheets:
        raise ValueError(f"choose among its sheets {list(sheets)} with --sheet (sheet=...)")
    return name, sheets[name]
