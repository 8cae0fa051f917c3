"""Where a block ends.

It goes on to the last row that is like its own, unless another header comes first. So a damaged
line stays inside it, and is refused there.
"""

import collections
import re

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.grid import Grid, is_error_value, within
from morgen.tables.header import MOST_UNITS, RULE, Header, header_at
from morgen.tables.numbers import floats, has_marked_gap, is_missing

_TREND = 10  # rows that show whether a column rises or falls
_LONGEST_STRIDE = 5  # usual steps, by which a column may go on across a damaged line
_MOST_SETTINGS = 2  # rows of numbers under one heading
_NUMBER_START = re.compile(r"[+−.-]*[0-9]")
_NAME = re.compile(r"(?=.*\w)\S+( \S+){0,2}")  # a sentence has more words
_WORD = re.compile(r"(?i)(?!nan|inf)[^\W\d]{3}")


def least_width(grid: Grid, header: Header) -> int:
    """A row may end before its notes. If it lacks a number, others may have slipped to the left."""
    width = len(header.names)
    return width if grid.separator == " " else min(width, header.shape.numeric[-1] + 1)


def extent(
    grid: Grid, header: Header, seed: int, span: range, whole: bool
) -> tuple[int, int, int | None]:
    """The first and last row of the block around `seed`, and any doubt about it."""
    shape, rows = header.shape, _rows_alike(grid, header, span)
    low, high, doubt = 0, len(rows), None
    worded = np.flatnonzero((grid.filled > 1) & (grid.numbers == 0) | grid.comments)
    for gap in [] if whole else sorted(set(np.searchsorted(rows, worded).tolist())):
        if not 0 < gap < len(rows) or (row := _next_header(grid, header, rows, gap)) is None:
            continue
        if grid.comments[row]:
            doubt = row
        elif rows[gap] <= seed:
            low, doubt = gap, None
        else:
            high = gap
            break

    def is_prose(row: int, neighbour: int) -> bool:  # such as `2024 Acme`, away from the rest
        between = within(grid.body, range(min(row, neighbour) + 1, max(row, neighbour)))
        return bool(len(between) and grid.numbers[row] < min(2, len(shape.numeric)))

    rows = rows[low:high]
    if header.row is None and not whole:
        rows = _without_settings(grid, rows, shape.numeric[0])
    while len(rows) > 1 and is_prose(rows[-1], rows[-2]):
        rows = rows[:-1]
    while len(rows) > 1 and is_prose(rows[0], rows[1]):
        rows = rows[1:]
    first, last = (int(rows[0]), int(rows[-1])) if len(rows) else (seed, seed)
    for row in within(grid.body, range(last + 1, span.stop)):
        if not is_stray(grid, header, row, last):
            break
        last = int(row)
    return first, last, doubt


def _without_settings(grid: Grid, rows: Array, key: int) -> Array:
    """Settings may have a table's width. They are few, under a heading, and unlike its rows."""
    cuts = np.flatnonzero(np.diff(np.searchsorted(grid.body, rows)) > 1) + 1
    pieces = np.split(rows, cuts)
    long = [at for at, piece in enumerate(pieces) if len(piece) > _MOST_SETTINGS]
    if len(long) != 1:
        return rows
    core = pieces[long[0]]
    for side, inner in ((pieces[: long[0]][::-1], core[::-1]), (pieces[long[0] + 1 :], core)):
        if not side:
            continue
        outer, ends = np.concatenate(side), sorted([inner[-1], side[0][0]])
        between = within(grid.body, range(ends[0] + 1, ends[1]))
        headed = len(between) > MOST_UNITS or any(
            cell.endswith(":") for cell in grid.column(between, 0).texts()
        )
        # The nearest row is left aside, since it may be the table's size.
        if not headed or not _are_foreign(grid, outer, inner[:-1], key):
            return rows
    return core


def _are_foreign(grid: Grid, outer: Array, inner: Array, key: int) -> bool:
    """Whether they turn back from the steady course of `inner`, or are the only whole numbers."""
    inner = inner[-_TREND:]
    values = floats(grid.column(np.append(inner, outer[0]), key))
    if len(inner) == _TREND and _goes_on(values[:-1], _TREND - 1):
        if (values[-1] - values[-2]) * (values[-2] - values[0]) < 0:
            return True
        if _goes_on(values, _TREND):
            return False
    whole = ["".join(grid.row(row)).isdecimal() for row in [*inner, *outer]]
    return whole == [False] * len(inner) + [True] * len(outer)


def is_size(grid: Grid, rows: Array, key: int) -> bool:
    """Whether the first row counts the others, from 0 or from 1, as in `200 2` or `0 199`."""
    cells, others = grid.row(rows[0]), rows[1:]
    counts = len(others) >= _TREND and {str(len(others)), str(len(others) - 1)} & {*cells}
    decimals = counts and not any("".join(grid.row(row)).isdecimal() for row in others[:_TREND])
    whole = decimals and "".join(cells).isdecimal()
    return bool(whole) and _are_foreign(grid, rows[:1], others[::-1], key)


def _is_sentence(grid: Grid, header: Header, rows: Array | int) -> Array:
    """Where spaces part the cells, its words outnumber its numbers, not counting any labels."""
    labels = header.shape.width - len(header.shape.numeric)
    found: Array = (2 * grid.numbers[rows] < grid.filled[rows] - labels) & (grid.separator == " ")
    return found


def _rows_alike(grid: Grid, header: Header, span: range) -> Array:
    """Those of the block's width that have a number where its first is, or else several."""
    rows, key = within(grid.data, span), header.shape.numeric[0]
    widths = grid.widths[rows]
    fits = (grid.filled[rows] <= len(header.names)) & (widths >= least_width(grid, header))
    rows = rows[(fits | (widths == header.shape.width)) & (widths > key)]
    alike = grid.numeric[grid.firsts[rows] + key]
    alike |= (header.row is not None) & (grid.numbers[rows] > 1) & ~_is_sentence(grid, header, rows)
    # A word that repeats there is a label, such as `control` among doses.
    words = grid.column(rows[~alike], key).texts()
    counts = collections.Counter(words)
    alike[~alike] = [bool(word) and counts[word] > 1 for word in words]
    found: Array = rows[alike]
    return found


def _next_header(grid: Grid, header: Header, rows: Array, gap: int) -> int | None:
    """The header of another table between `rows[gap - 1]` and `rows[gap]`, if there is one.

    A damaged line can look like one. So it must be set apart by an empty line or a title, and the
    first column must not simply go on.
    """
    before, after = rows[gap - 1], rows[gap]
    for row in range(after - 1, max(before, after - 2 * MOST_UNITS - 2), -1):
        apart = (grid.filled[before + 1 : row] != grid.filled[row]).any()
        if grid.comments[row] and (header.row is None or grid.comments[header.row]):
            apart = True  # in this file, comments hold the names
        other = header_at(grid, row) if apart and grid.filled[row] else None
        if not other or grid.numbers[row] or not other.agrees or other.start < after:
            continue
        names = [name for name in other.names if name]
        if len(set(names)) == len(names) > 1 and all(map(_NAME.fullmatch, names)):
            key = grid.column(rows[max(gap - _TREND, 0) : gap + 2], header.shape.numeric[0])
            return None if _goes_on(floats(key), min(gap, _TREND)) else row
    return None


def _goes_on(values: Array, gap: int) -> bool:
    """Whether values that rise or fall keep their pace from position `gap` on."""
    if gap < 2 or not np.isfinite(values).all():
        return False
    steps = np.diff(values) * np.sign(values[gap - 1] - values[0])
    return bool(steps.min() >= 0 and steps[gap - 1] < _LONGEST_STRIDE * steps[: gap - 1].mean())


def is_stray(grid: Grid, header: Header, row: int, end: int) -> bool:
    """Whether a row beyond the `end` of a block belongs to it, though incomplete or damaged."""
    cells, shape = grid.row(row), header.shape
    if RULE.fullmatch("".join(cells)) or any(cell.endswith((":", "=")) for cell in cells[:2]):
        return False
    values = [cells[at] for at in shape.numeric if at < len(cells)]
    touches, excess = abs(row - end) == 1, len(cells) - shape.width
    if len(values) == len(shape.numeric) and not any(cells[len(header.names) :]):
        gaps = [is_missing(cell) or is_error_value(cell) for cell in values]
        if has_marked_gap(cells):
            return True
        if all(gaps) or (gaps[0] and grid.numbers[row]):
            return bool(touches or any(values))
        nearly = grid.numbers[row] >= max(1, len(values) - 1)
        if touches and row > end and not excess and grid.numbers[row] > 1:
            return True
        if nearly and (touches or grid.numbers[row] > 1):
            return True
        # Without a number, a row still has its label, or the same mark of failure in each cell.
        labelled = shape.numeric[0] > 0 and not excess
        if touches and (labelled or len(set(values)) == 1 < len(values)):
            return bool(row > end)
    if not grid.numbers[row]:
        return False
    numeric = bool(values and _NUMBER_START.match(values[0])) and not _WORD.search("|".join(values))
    if row < end:  # above a block, whole numbers are its size, and a long row holds its settings
        return touches and numeric and excess <= 1 and not "".join(cells).isdecimal()
    if touches:
        enough = grid.numbers[row] >= max(2, len(shape.numeric))
        return numeric or (enough and not _is_sentence(grid, header, row))
    return numeric and excess <= 1 and row == grid.body[-1]
