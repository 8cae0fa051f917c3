"""A file holds blocks of rows of equal width. Find those that could be the table.

That is the block that has the wanted names, or else the one that is clearly largest.
"""

from typing import NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.extent import extent, is_size, is_stray
from morgen.tables.grid import Grid, within
from morgen.tables.header import (
    MOST_UNITS,
    Header,
    Sought,
    header_at,
    rank,
    shape_at,
)
from morgen.tables.numbers import is_missing

_CLEARLY = 3  # times the rows of any other block
_MOST_LISTED = 8  # blocks in a message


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
    _, last, doubt = extent(grid, header, start, range(start, span.stop), whole)
    return Block(header, within(grid.body, range(start, last + 1)), doubt)


def largest_blocks(grid: Grid, sought: Sought | None, span: range, whole: bool) -> list[Block]:
    """The largest block, and those that come close. Without `sought`, they have no header."""
    rows = within(grid.data, span)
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
    first, last, doubt = extent(grid, nameless, seed, span, whole)
    above = np.flatnonzero(grid.filled[:first])[-MOST_UNITS - 1 :].tolist()
    # Units come below their header, and of several comments the last has the names.
    comments = [row for row in reversed(above) if grid.comments[row]]
    for row in [*(row for row in above if row not in comments), *comments]:
        header = header_at(grid, row)
        covers = header and len(header.names) > shape.numeric[-1]
        if sought and header and covers and _is_header(grid, header, first, sought):
            return block_under(grid, header, range(span.start, last + 1), whole)
    for row in within(grid.body, range(span.start, first))[::-1].tolist():
        if not is_stray(grid, nameless, row, first):
            break
        first = row
    rows = within(grid.body, range(first, last + 1))
    rows = rows[1:] if not whole and is_size(grid, rows, shape.numeric[0]) else rows
    return Block(nameless._replace(start=rows[0]), rows, doubt)


def _is_header(grid: Grid, header: Header, first: int, sought: Sought) -> bool:
    """Whether a row without a needed name heads the rows from `first`."""
    known = set(filter(sought.possible, header.names))
    # In a sentence, `a` is no name. And `b 5` is a setting, while `t 626 630` names columns.
    if known == {"a"} and (grid.separator == " " or grid.comments[header.row]):
        return False
    worded = not grid.numbers[header.row] or (bool(known) and len(header.names) > 2)
    between = within(grid.body, range(header.start, first))
    reaches = (grid.widths[between] == header.shape.width).all()
    return header.agrees and worded and reaches and not all(map(is_missing, header.names))
