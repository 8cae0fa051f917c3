"""Find the header and the data in a grid of cells, and account for every other line."""

import re
import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from morgen.runtime.aliases import Array
from morgen.tables.grid import COMMENT, HEAD, Grid
from morgen.tables.numbers import MISSING, is_number
from morgen.tables.table import abridged

_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average)\W*", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    columns: list[pl.Series]
    lines: Array
    notes: list[str]


def lay_out(grid: Grid, wanted: Callable[[str], bool], header: int | None, word: str) -> Layout:
    """`wanted` knows the names that the model seeks. `header` is a line, or 0 if there is none."""
    notes = _skipped("line", grid.remarks, "remarks")
    grid = _without(grid, _blank(grid.cells))
    if not grid.cells.height:
        raise ValueError("it is empty")
    head = [_trimmed(row) for row in grid.cells.head(HEAD).rows()]
    if header is None:
        names, first = _find_header(head, wanted, grid.separator)
    elif header == 0:
        names, first = [], 0
    elif header in (top := grid.lines[:HEAD].tolist()):
        names, first = _as_names(head[top.index(header)], grid.separator), top.index(header) + 1
    else:
        raise ValueError(f"{word} {header} is empty or too far down to be the header")

    notes += _skipped(word, grid.lines[: first - bool(names)], "above the table")
    if names and _is_units(head[first : first + 1], head[first + 1 :]):
        notes += _skipped(word, grid.lines[first : first + 1], "units")
        first += 1
    grid = Grid(grid.cells[first:], grid.lines[first:], grid.separator)
    comments = _comments(grid)
    notes += _skipped(word, grid.lines[comments], "comments")
    grid = _without(grid, comments)
    if not grid.cells.height:
        raise ValueError("it has no rows of data")

    width = len(names) or statistics.mode(map(len, head[first:] or head))
    _check_widths(grid, width, word)
    _check_total(grid, word)
    columns = grid.cells.get_columns()[:width]
    names = names or [""] * width
    return Layout([name or str(at) for at, name in enumerate(names)], columns, grid.lines, notes)


def _skipped(word: str, lines: Iterable[int], why: str) -> list[str]:
    listed = [str(line) for line in lines]
    note = f"Skipped {word}{'s' * (len(listed) > 1)} {abridged(listed, 8)} ({why})."
    return [note] if listed else []


def _without(grid: Grid, dropped: Array) -> Grid:
    if not dropped.any():
        return grid
    return Grid(grid.cells.filter(~dropped), grid.lines[~dropped], grid.separator)


def _empty(cells: pl.Series) -> Array:
    return (cells.str.strip_chars_start() == "").fill_null(True).to_numpy()


def _blank(cells: pl.DataFrame) -> Array:
    """Which rows are empty. Nearly all are settled by their first cell."""
    blank = _empty(cells.to_series(0)).copy()
    for column in cells.get_columns()[1:]:
        if blank.any():
            blank[blank] = _empty(column.filter(blank))
    return blank


def _trimmed(row: tuple[str | None, ...]) -> list[str]:
    """A row without the nulls that pad it."""
    length = max(at for at, cell in enumerate(row) if cell is not None) + 1
    return [(cell or "").strip() for cell in row[:length]]


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(COMMENT) and row[0].lower() not in MISSING


def _as_names(row: list[str], separator: str) -> list[str]:
    """A row's cells without a comment sign in front, as `numpy.savetxt` writes one."""
    names = [" ".join(cell.split()) for cell in row]
    names[0] = re.sub(r"^(#+|%$) *", "", names[0])
    if separator == " ":  # `Time (s)` is one name
        return re.sub(r"\n(?=[(\[])", " ", "\n".join(filter(None, names))).split("\n")
    return names


def _find_header(
    head: list[list[str]], wanted: Callable[[str], bool], separator: str
) -> tuple[list[str], int]:
    """The names, if there are any, and the row at which the data begin."""
    sample = [row for row in head if not _is_comment(row) and any(map(is_number, row))][-30:]
    width = statistics.mode([len(row) for row in reversed(sample or head)])
    numeric = {at for row in sample for at, cell in enumerate(row) if is_number(cell)}

    def names_in(at: int) -> list[str]:
        names = _as_names(head[at], separator)
        # A header that was typed above the data may have spaces for separators.
        return names[0].split() if len(names) == 1 and len(names[0].split()) == width else names

    def rank(at: int) -> tuple[bool, bool, int, bool, bool]:
        names = names_in(at)
        sought = {name for column, name in enumerate(names) if column in numeric and wanted(name)}
        plain = not _is_comment(head[at]), len(head[at]) == width
        return bool(sought), len(names) == width, len(sought), *plain

    worded = [at for at, row in enumerate(head) if not all(map(is_number, row))]
    if worded and rank(best := max(worded, key=rank))[0]:
        return names_in(best), best + 1

    def is_preamble(row: list[str]) -> bool:
        worded = any(cell.lower() not in MISSING and not is_number(cell) for cell in row)
        unlike = not any(map(is_number, row)) or len(row) != width
        return _is_comment(row) or (worded and unlike)

    first = next((at for at, row in enumerate(head) if not is_preamble(row)), len(head))
    names = _as_names(head[first - 1], separator) if first else []
    return (names if len(names) == width and all(names[1:2]) else []), first


def _is_units(row: list[list[str]], below: list[list[str]]) -> bool:
    """Whether a row has words, and nothing like a number, above rows of numbers."""
    cells = [cell for each in row for cell in each]
    numeric = [at for each in below[:5] for at, cell in enumerate(each) if is_number(cell)]
    words = [cells[at] for at in numeric if at < len(cells) and cells[at].lower() not in MISSING]
    has_digits = any(re.match(r"[+−.,-]*[0-9](?!/\D)", cell) for cell in cells)
    return bool(words) and not has_digits and not _is_comment(cells)


def _comments(grid: Grid) -> Array:
    """Which rows are remarks. `#3` and `#N/A` are cells, and `# 3` is a remark."""
    marked = grid.cells.to_series(0).str.contains(f"^ *({'|'.join(COMMENT)})")
    comments = marked.fill_null(False).to_numpy().copy()
    for at in np.flatnonzero(comments).tolist():
        cell, *others = grid.cells.row(at)
        alone = not any(others) and cell.lower() not in MISSING and not cell.endswith("!")
        comments[at] = alone or not cell.split()[0].strip("".join(COMMENT))
    return comments


def _check_widths(grid: Grid, width: int, word: str) -> None:
    columns = grid.cells.get_columns()
    for cells in columns[width:]:
        if cells.null_count() < len(cells) and (extra := ~_empty(cells)).any():
            row = int(extra.argmax())
            hint = " Are decimal commas mixed with separating ones?" * (grid.separator == ",")
            raise ValueError(
                f"{word} {grid.lines[row]} has the cell {cells[row]!r:.40} beyond the table's "
                f"{width} columns.{hint} Mend the {word}, or state --separator or --header"
            )
    # A row may end before its notes. If it lacks a number, others may have slipped to the left.
    last = columns[width - 1]
    if grid.separator and last.has_nulls():
        numeric = any(is_number(cell.strip()) for cell in last.drop_nulls().head(HEAD))
        if numeric or grid.separator == " ":
            row = last.is_null().arg_true()[0]
            text = grid.separator.join(_trimmed(grid.cells.row(row)))
            raise ValueError(
                f"{word} {grid.lines[row]} has fewer than {width} cells: {text!r:.60}. Write NaN "
                "for a missing value, start a remark with #, and quote a name that has a space"
            )


def _check_total(grid: Grid, word: str) -> None:
    for cells in grid.cells:
        last = (cells[-1] or "").strip()
        if _TOTAL.fullmatch(last) and (cells == cells[-1]).sum() == 1:
            raise ValueError(
                f"{word} {grid.lines[-1]} is marked {last!r}, so it may be a summary and not data. "
                "Remove it or, if it is data, give it another label"
            )
