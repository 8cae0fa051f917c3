"""A file holds blocks of rows of equal width. Find the one that is the table, and its ends.

The table is the block that has the wanted names, or else the one that is clearly largest. It goes
on to the last row that is like its own, unless another header comes first. So a damaged line stays
inside it, and is refused there.
"""

import re
from typing import NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.grid import Grid, is_error_value
from morgen.tables.header import (
    MOST_UNITS,
    RULE,
    Header,
    Sought,
    header_at,
    rank,
    shape_at,
    with_row_names,
)
from morgen.tables.numbers import floats, is_missing

_CLEARLY = 3  # times the rows of any other block
_MOST_LISTED = 8  # blocks in a message
_TREND = 10  # rows that show whether a column rises or falls
_LONGEST_STRIDE = 5  # usual steps, by which a column may go on across a damaged line
_NUMBER_START = re.compile(r"[+−.-]*[0-9]")
_WORD = re.compile(r"(?i)(?!nan|inf)[^\W\d]{3}")


class Block(NamedTuple):
    header: Header
    rows: Array
    doubt: int | None = None  # a comment inside it that may be another table's header


def named_blocks(
    grid: Grid, headers: list[Header], sought: Sought, span: range, whole: bool
) -> list[Block]:
    """The blocks under those headers that no other header surpasses."""
    best = max(rank(header, sought) for header in headers)
    headers = [header for header in headers if rank(header, sought) == best]
    names = [frozenset(filter(sought.possible, header.names)) for header in headers]
    fullest = {own for own in set(names) if not any(own < other for other in set(names))}
    headers = [header for header, own in zip(headers, names, strict=True) if own in fullest]
    stops = [*(header.row or 0 for header in headers[1:]), span.stop]
    return [
        block_under(grid, header, range(span.start, stop), whole)
        for header, stop in zip(headers[:_MOST_LISTED], stops, strict=False)
    ]


def block_under(grid: Grid, header: Header, span: range, whole: bool) -> Block:
    """With `whole`, no header within `span` ends it."""
    start = max(header.start, span.start)
    _, last, doubt = _extent(grid, header, start, range(start, span.stop), whole)
    return Block(header, _within(grid.body, range(start, last + 1)), doubt)


def largest_blocks(grid: Grid, sought: Sought | None, span: range, whole: bool) -> list[Block]:
    """The largest block, and those that come close. Without `sought`, they have no header."""
    rows = _within(grid.data, span)
    weights = (grid.numbers[rows] / grid.filled[rows]) ** 2  # prose with a number counts little
    interrupted = np.diff(np.searchsorted(grid.body, rows), prepend=0) > 1
    starts = np.flatnonzero(np.diff(grid.widths[rows], prepend=-1) | interrupted)
    sizes = np.add.reduceat(weights, starts)
    blocks: list[Block] = []
    for at in np.argsort(-sizes, kind="stable"):
        seed = int(rows[starts[at]])
        if blocks and (sizes[at] * _CLEARLY <= sizes.max() or len(blocks) == _MOST_LISTED):
            break
        if not any(block.rows[0] <= seed <= block.rows[-1] for block in blocks):
            blocks.append(_block_around(grid, seed, sought, span, whole))
    return sorted(blocks, key=lambda block: block.rows[0])


def _block_around(grid: Grid, seed: int, sought: Sought | None, span: range, whole: bool) -> Block:
    shape = shape_at(grid, seed)
    nameless = Header(None, [""] * shape.width, seed, shape)
    first, last, doubt = _extent(grid, nameless, seed, span, whole)
    above = np.flatnonzero(grid.filled[:first])[-MOST_UNITS - 1 :].tolist() if sought else []
    for row in sorted(above, key=lambda row: (grid.comments[row], -row * grid.comments[row])):
        header = header_at(grid, row)
        if sought and header and _is_header(grid, with_row_names(grid, header), first, sought):
            return block_under(
                grid, with_row_names(grid, header), range(span.start, last + 1), whole
            )
    for row in _within(grid.body, range(span.start, first))[::-1].tolist():
        if not _is_stray(grid, nameless, row, first):
            break
        first = row
    return Block(nameless._replace(start=first), _within(grid.body, range(first, last + 1)), doubt)


def _is_header(grid: Grid, header: Header, first: int, sought: Sought) -> bool:
    """Whether a row without a needed name heads the rows from `first`."""
    known = set(filter(sought.possible, header.names))
    # In a sentence, `a` is no name. And `b 5` is a setting, while `t 626 630` names columns.
    if known == {"a"} and (grid.separator == " " or grid.comments[header.row]):
        return False
    worded = not grid.numbers[header.row] or (bool(known) and len(header.names) > 2)
    between = _within(grid.body, range(header.start, first))
    reaches = (grid.widths[between] == header.shape.width).all()
    return header.agrees and worded and reaches and not all(map(is_missing, header.names))


def _within(rows: Array, span: range) -> Array:
    return rows[slice(*np.searchsorted(rows, [span.start, span.stop]))]


def least_width(grid: Grid, header: Header) -> int:
    """A row may end before its notes. If it lacks a number, others may have slipped to the left."""
    width = len(header.names)
    return width if grid.separator == " " else min(width, header.shape.numeric[-1] + 1)


def _extent(
    grid: Grid, header: Header, seed: int, span: range, whole: bool
) -> tuple[int, int, int | None]:
    """The first and last row of the block around `seed`, and any doubt about it."""
    shape, rows = header.shape, _within(grid.data, span)
    widths = grid.widths[rows]
    fits = (grid.filled[rows] <= len(header.names)) & (widths >= least_width(grid, header))
    fits = (fits | (widths == shape.width)) & (widths > shape.numeric[0])
    rows = rows[fits]
    rows = rows[grid.numeric[grid.firsts[rows] + shape.numeric[0]]]

    low, high, doubt = 0, len(rows), None
    worded = np.flatnonzero((grid.filled > 1) & (grid.numbers == 0) | grid.comments)
    for gap in [] if whole else np.unique(np.searchsorted(rows, worded)).tolist():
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
        between = _within(grid.body, range(min(row, neighbour) + 1, max(row, neighbour)))
        return bool(len(between) and grid.numbers[row] < min(2, len(shape.numeric)))

    rows = rows[low:high]
    while len(rows) > 1 and is_prose(rows[-1], rows[-2]):
        rows = rows[:-1]
    while len(rows) > 1 and is_prose(rows[0], rows[1]):
        rows = rows[1:]
    first, last = (int(rows[0]), int(rows[-1])) if len(rows) else (seed, seed)
    for row in _within(grid.body, range(last + 1, span.stop)):
        if not _is_stray(grid, header, row, last):
            break
        last = int(row)
    return first, last, doubt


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
        if len(set(names)) == len(names) > 1 and all(re.search(r"\w", name) for name in names):
            key = grid.column(rows[max(gap - _TREND, 0) : gap + 2], header.shape.numeric[0])
            return None if _goes_on(floats(key), min(gap, _TREND)) else row
    return None


def _goes_on(values: Array, gap: int) -> bool:
    """Whether values that rise or fall keep their pace from position `gap` on."""
    if gap < 2 or not np.isfinite(values).all():
        return False
    steps = np.diff(values) * np.sign(values[gap - 1] - values[0])
    return bool(steps.min() >= 0 and steps[gap - 1] < _LONGEST_STRIDE * steps[: gap - 1].mean())


def _is_stray(grid: Grid, header: Header, row: int, end: int) -> bool:
    """Whether a row beyond the `end` of a block belongs to it, though incomplete or damaged."""
    cells, shape = grid.row(row), header.shape
    if RULE.fullmatch("".join(cells)) or any(cell.endswith((":", "=")) for cell in cells[:2]):
        return False
    values = [cells[at] for at in shape.numeric if at < len(cells)]
    touches, excess = abs(row - end) == 1, len(cells) - shape.width
    if len(values) == len(shape.numeric) and not any(cells[len(header.names) :]):
        gaps = [is_missing(cell) or is_error_value(cell) for cell in values]
        if all(gaps) or (gaps[0] and grid.numbers[row]):
            return bool(touches or any(values))
        nearly = grid.numbers[row] >= max(1, len(values) - 1) or len(set(values)) == 1 < len(values)
        if touches and nearly:
            return True
    if not grid.numbers[row]:
        return False
    numeric = bool(values and _NUMBER_START.match(values[0])) and not _WORD.search("|".join(values))
    if row < end:  # above a block, whole numbers are its size, and a long row holds its settings
        return touches and numeric and excess <= 1 and not "".join(cells).isdecimal()
    if touches:
        return numeric or grid.numbers[row] >= max(2, len(shape.numeric))
    return numeric and excess <= 1 and row == grid.body[-1]
