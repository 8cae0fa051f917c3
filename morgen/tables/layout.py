"""Choose a file's table, check its rows, and account for every other line."""

from typing import NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.blocks import Block, block_under, largest_blocks, named_blocks
from morgen.tables.extent import least_width
from morgen.tables.grid import Grid, within
from morgen.tables.header import Header, Sought, header_at
from morgen.tables.summaries import summary
from morgen.tables.table import Table, abridged


class Request(NamedTuple):
    sought: Sought
    header: int | None  # its line, or 0 if there is none
    lines: range | None  # as rows, from 0
    word: str  # for a row in messages


def lay_out(grid: Grid, headers: list[Header], request: Request) -> Table:
    """`headers` are those that have a needed name."""
    block, word = _only(_blocks(grid, headers, request), request.word), request.word
    header, rows = block.header, block.rows
    under = "no header" if header.row is None else f"the header on {word} {header.row + 1}"
    if fault := _fault(grid, block, word, stated=request.lines is not None):
        raise ValueError(
            f"{fault}. The table was taken to have {under}, and to end on {word} {rows[-1] + 1}. "
            "If that is wrong, state --lines FIRST:LAST, --header or --separator (lines=...)"
        )
    top = rows[0] if header.row is None else header.row
    others = np.flatnonzero(grid.filled)
    inside = others[(others > top) & (others <= rows[-1])]
    unread = inside[: np.searchsorted(inside, rows[0])]
    notes = [
        f"Read {word}s {rows[0] + 1} to {rows[-1] + 1}, with {under}.",
        *_skipped(word, others[others < top], "above the table"),
        *_skipped(word, unread[(unread < header.start) & ~grid.comments[unread]], "units"),
        *_skipped(word, inside[grid.comments[inside]], "comments"),
        *_skipped(word, others[others > rows[-1]], "below the table"),
    ]
    names = [name or str(at) for at, name in enumerate(header.names)]
    columns = grid.columns(rows, len(names))
    return Table(names, columns, lines=rows + 1, row_word=word, notes=notes, heading=under)


def _blocks(grid: Grid, headers: list[Header], request: Request) -> list[Block]:
    sought, line, lines, word = request
    span, whole = lines or range(len(grid.widths)), lines is not None
    if not grid.filled.any():
        raise ValueError("it is empty")
    if not len(within(grid.data, span)):
        raise ValueError(f"{f'those {word}s have' if whole else 'it has'} no rows of data")
    if line:
        filled = line <= len(grid.filled) and grid.filled[line - 1]
        if not filled or not (header := header_at(grid, line - 1)) or header.start >= span.stop:
            raise ValueError(f"{word} {line} is no header: it is empty, or no data follow it")
        return [block_under(grid, header, span, whole)]
    if line is None and (inside := [each for each in headers if each.start in span]):
        return named_blocks(grid, inside, sought, span, whole)
    if line is None and (above := [each for each in headers if each.start < span.start]):
        return [block_under(grid, above[-1], span, whole)]
    return largest_blocks(grid, sought if line is None else None, span, whole)


def _only(blocks: list[Block], word: str) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    listed = [
        f"{word}s {rows[0] + 1}:{rows[-1] + 1} (no header)"
        if header.row is None
        else f"{word}s {header.row + 1}:{rows[-1] + 1} "
        f"(header on {word} {header.row + 1}: {abridged(header.names, 6)})"
        for header, rows, _ in blocks
    ]
    raise ValueError(
        f"several blocks could be the table: {'; '.join(listed)}. "
        "Choose one with --lines FIRST:LAST (lines=...)"
    )


def _skipped(word: str, rows: Array, why: str) -> list[str]:
    runs = np.split(rows + 1, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
    listed = [f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    return [f"Skipped {word}{'s' * (len(rows) > 1)} {abridged(listed, 8)} ({why})."] if runs else []


def _fault(grid: Grid, block: Block, word: str, stated: bool) -> str | None:
    """What is wrong with the block's shape. Its values are checked as they are read."""
    header, rows, doubt = block
    width = len(header.names)
    wrong = (grid.filled[rows] > width) | (grid.widths[rows] < least_width(grid, header))
    if wrong.any():
        cells = grid.row(row := rows[wrong.argmax()])
        if extra := next(filter(None, cells[width:]), None):
            hint = ". Are decimal commas mixed with separating ones? If not, mend it"
            return (
                f"{word} {row + 1} has the cell {extra!r:.40} beyond the table's {width} columns"
                + hint * (grid.separator == ",")
            )
        return (
            f"{word} {row + 1} has fewer than {width} cells: {grid.separator.join(cells)!r:.60}. "
            "Write NaN for a missing value, start a remark with #, and quote names with spaces"
        )
    if doubt is not None:
        return f"the comment on {word} {doubt + 1} may be the header of another table"
    if len(signed := rows[grid.doubtful[rows]]):
        return (
            f"{word} {signed[0] + 1} starts with {grid.row(signed[0])[0]!r:.40}, which could be a "
            "label or a comment. Quote or rename a label, and start a comment with '# '"
        )
    if not stated and (found := summary(grid, rows, width)):
        return f"{word} {found[0] + 1} {found[1]}, so it may be a summary"
    return None
