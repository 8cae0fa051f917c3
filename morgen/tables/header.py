"""Read a row as the names of the columns below it, and find the rows that have the wanted names."""

import collections
import functools
import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from morgen.tables.comments import likeness
from morgen.tables.grid import FORMULA, Grid, is_error_value, ranges
from morgen.tables.numbers import has_marked_gap, is_missing, is_number

_SAMPLE = 20  # rows that show the shape of a block
_FEW = 3  # rows that do so even if empty lines part them
_LABELS = 400  # rows in which a label is likely to recur: a plate has 384 wells
MOST_UNITS = 3  # rows between a header and its data: units, remarks and a rule
RULE = re.compile(r"[-=_*+|: ]{3,}")
_UNIT = re.compile(
    r"[(\[].*[)\]]|([fpnuµμmckMG]?(s|m|g|l|L|V|A|W|J|N|K|M|T|Hz|Pa|eV|mol|bar|[oO]hm|Ω)"
    r"|sec|min|h|°[CF]?|deg|%|ppm|dB|a\.u\.|counts)([/^].+)?"
)
_NO_READING = re.compile(r"(?i)\W*(err(or)?|ove?r\w*|fail\w*|invalid|timeout)\W*|\?+|<.+")
_RDB_FORMATS = re.compile(r"(\d+[sdn]\t)+")  # the width and type of each column, as in `5s 20d`


class Sought(NamedTuple):
    """Tests of whether a cell is a name that the model has."""

    needed: Callable[[str], bool]  # and must find in the table
    possible: Callable[[str], bool]  # as a column or as a parameter


class Shape(NamedTuple):
    """What most rows of a block are like."""

    width: int
    filled: int
    numeric: list[int]  # the columns of numbers


class Header(NamedTuple):
    row: int | None
    names: list[str]
    start: int  # the first row of data
    shape: Shape

    @property
    def agrees(self) -> bool:
        """Whether it is as wide as the rows, and names their numbers. An index needs no name."""
        names, (width, filled, numeric) = self.names, self.shape
        wide = len(names) >= filled and not any(names[width:])
        above = [names[at] for at in numeric[1:] or numeric if at < len(names)]
        return wide and not any(is_missing(name) and name != "Na" for name in above)  # sodium


def shape_at(grid: Grid, first: int) -> Shape:
    """Of the rows with numbers from `first` on, up to the next other row or gap."""
    rows = grid.body[np.searchsorted(grid.body, first) :][:_SAMPLE]
    unbroken = (rows - rows[0] == np.arange(len(rows))) | (np.arange(len(rows)) < _FEW)
    rows = rows[np.logical_and.accumulate((grid.numbers[rows] > 0) & unbroken)]
    width = statistics.mode(grid.widths[rows].tolist())
    rows = rows[grid.widths[rows] == width]
    places = grid.firsts[rows, None] + np.arange(width)
    texts, starts = grid.cells[places.ravel()].texts(), grid.numeric[places]
    values = (starts & ~np.reshape([*map(_is_worded, texts)], places.shape)).sum(axis=0)
    words = len(rows) - values - np.reshape([*map(is_missing, texts)], places.shape).sum(axis=0)
    # One word may be damage. More make a column of labels, even if most of those are numbers.
    sure = (values > words) & (words <= 1)
    numeric = np.flatnonzero(sure if sure.any() else starts.sum(axis=0) == starts.sum(axis=0).max())
    return Shape(width, statistics.mode(grid.filled[rows].tolist()), numeric.tolist())


def _is_worded(cell: str) -> bool:
    """Whether it has letters that no number or ISO date has, as `5mg` does."""
    return bool(re.search(r"[^\W\deEdDTZ]", cell))


def header_at(grid: Grid, row: int) -> Header | None:
    """`row` taken as a header, if any numbers follow it."""
    if not len(data := grid.data[np.searchsorted(grid.data, row + 1) :]):
        return None
    shape = shape_at(grid, data[0])
    below = grid.body[np.searchsorted(grid.body, row + 1) :][: MOST_UNITS + 1].tolist()
    while below[1:] and below[0] < data[-1] and _is_units(grid, below[0], shape):
        if below.pop(0) == data[0]:
            shape = shape_at(grid, (data := data[1:])[0])
    cells, separator = grid.row(row), grid.separator
    # A header that was typed above the data may have spaces for separators.
    if len(cells) == 1 < shape.width and (grid.comments[row] or data[0] == row + 1):
        cells, separator = cells[0].split() or cells, " "
    return _with_row_names(grid, Header(row, _names(cells, separator, shape), below[0], shape))


def _names(cells: list[str], separator: str, shape: Shape) -> list[str]:
    """Without a comment sign in front, as `numpy.savetxt` writes, or a label such as `Data:`."""
    names = [" ".join(cell.split()) for cell in cells]
    names[0] = re.sub(r"^(#+|%(?= |$)|//) *", "", names[0])
    if separator == " ":  # `Time (s)` is one name
        names = re.sub(r"\n(?=[(\[])", " ", "\n".join(filter(None, names))).split("\n")
    extra = len(names) - shape.width
    return names[extra:] if extra > 0 and names[extra - 1].endswith((":", "=")) else names or [""]


def _is_units(grid: Grid, row: int, shape: Shape) -> bool:
    """Whether words stand above the numbers. Some may be whole numbers, as 1 is for no unit."""
    if RULE.fullmatch("".join(cells := grid.row(row))):
        return True
    if _RDB_FORMATS.fullmatch(grid.separator.join([*cells, ""])):
        return True
    above = [cells[at] for at in shape.numeric if at < len(cells) and not is_missing(cells[at])]
    if not above or not min(2, shape.width) <= len(cells) <= 2 * shape.width:
        return False
    words = [cell for cell in above if not _is_like_data(cell)]
    if any(is_number(cell) and not cell.isdecimal() for cell in above):
        return False
    numbers = len(above) - len(words)
    worded = above[0] in words and numbers < len(words) and not has_marked_gap(cells)
    return any(map(_UNIT.fullmatch, words)) or (worded and not _has_label(grid, row, shape))


def _has_label(grid: Grid, row: int, shape: Shape) -> bool:
    """Whether a word beside the numbers is like one in the rows below, as no unit is."""
    below = grid.data[np.searchsorted(grid.data, row + 1) :][:_LABELS]
    return any(
        likeness(cell) in map(likeness, grid.column(below, at).texts())
        for at, cell in enumerate(grid.row(row))
        if at not in shape.numeric and cell[:1].isalpha() and not is_missing(cell)
    )


def _is_like_data(cell: str) -> bool:
    """`1/s`, `10^3 Pa` and `25 °C` are units."""
    number = re.match(r"[<>+−.,-]*[0-9]", cell) and not re.match(r"[0-9]+(/\D|\^| \D)", cell)
    return bool(number or _NO_READING.fullmatch(cell)) or cell == FORMULA or is_error_value(cell)


def _with_row_names(grid: Grid, header: Header) -> Header:
    """R gives no name to its first column, whose cells are distinct words or count the rows."""
    if len(header.names) + 1 != header.shape.filled or not header.names[0]:
        return header
    rows = grid.body[np.searchsorted(grid.body, header.start) :][:_SAMPLE]
    rows = rows[np.logical_and.accumulate(grid.widths[rows] == header.shape.width)]
    cells = grid.column(rows, 0).texts()
    counting = grid.separator in " \t" and cells == [str(at + 1) for at in range(len(cells))]
    quoted = grid.quoted[rows].all() and all(map(str.isdecimal, cells))
    if len(set(cells)) == len(cells) > 1 and (counting or quoted or header.shape.numeric[0]):
        return header._replace(names=["", *header.names])
    return header


def named_headers(grid: Grid, sought: Sought) -> list[Header]:
    """For each block that has a needed name above it, the likeliest header."""
    found = collections.defaultdict(list)
    for row in _mentions(grid, sought.needed):
        if header := header_at(grid, row):
            # Beside numbers, a name must stand above numbers. Else it is a row's label.
            names = [name for at, name in enumerate(header.names) if at in header.shape.numeric]
            if any(map(sought.needed, names if grid.numbers[row] else header.names)):
                found[np.searchsorted(grid.data, header.start)].append(header)

    def preference(header: Header) -> tuple[object, ...]:
        return rank(header, sought), not grid.comments[header.row], header.row

    return [max(headers, key=preference) for headers in found.values()]


def rank(header: Header, sought: Sought) -> tuple[bool, int, bool]:
    """A row of the model's names alone is a header even if the rows below it are damaged."""
    needed = set(filter(sought.needed, header.names))
    others = set(filter(sought.possible, header.names)) - needed
    only_names = len(header.names) == len(needed | others) > 1
    return header.agrees or only_names, len(needed), bool(others)


def _mentions(grid: Grid, wanted: Callable[[str], bool]) -> list[int]:
    """The rows that have a wanted word, and fewer numbers than a row just below."""
    numbers = grid.numbers[grid.body]
    fewer = numbers == 0
    for step in range(1, MOST_UNITS + 2):
        fewer[:-step] |= numbers[:-step] < numbers[step:]
    rows = np.concatenate([grid.body[fewer], np.flatnonzero(grid.comments)])
    cells, rows = ranges(grid.firsts[rows], grid.widths[rows]), rows.repeat(grid.widths[rows])
    worded = ~grid.numeric[cells]

    @functools.cache
    def mentions(cell: str) -> bool:
        return any(map(wanted, {cell, *cell.lstrip("#%/ ").split(), cell.lstrip("#%/ ")}))

    hits = np.fromiter(map(mentions, grid.cells[cells[worded]].texts()), bool)
    return sorted(set(rows[worded][hits].tolist()))
