"""A file's cells, before anything is known about its tables.

A million cells as Python strings would take longer than the fit, so they stay in one buffer.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.comments import COMMENT, Role, likeness, role

# These end a cell and a row in the buffer. Neither occurs in UTF-8.
CELL, ROW = b"\xff", b"\xfe"
FORMULA = "\x05"  # starts a workbook's formula that has no value. No workbook can hold it
_CHUNK = 4096  # cells that are handled at once, which then stay in the processor's cache
_PIECE = 2**17  # bytes, likewise


def packed(rows: Iterable[Iterable[str]]) -> bytes:
    return "".join(["\udcff".join(row) + "\udcfe" for row in rows]).encode(errors="surrogateescape")


def ranges(starts: Array, lengths: Array) -> Array:
    """The positions in all of these ranges, one after another."""
    positions = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    positions += np.arange(len(positions))
    return positions


def within(rows: Array, span: range) -> Array:
    """Those of the sorted `rows` that lie in `span`."""
    return rows[slice(*np.searchsorted(rows, [span.start, span.stop]))]


@dataclass(frozen=True)
class Cells:
    """A sequence of texts."""

    buffer: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Any) -> "Cells":
        return Cells(self.buffer, self.starts[chosen], self.ends[chosen])

    def text(self, at: int) -> str:
        return self.buffer[self.starts[at] : self.ends[at]].tobytes().decode().strip()

    def texts(self) -> list[str]:
        return [cell.decode().strip() for chunk in self.chunks() for cell in chunk.split(CELL)]

    def chunks(self) -> Iterator[bytes]:
        """Some cells at a time, joined by CELL."""
        for at in range(0, len(self), _CHUNK):
            part = self[at : at + _CHUNK]
            joined = self.buffer.take(ranges(part.starts, part.ends - part.starts + 1))
            yield joined[:-1].tobytes().replace(ROW, CELL)


class BadCell(ValueError):
    """Its arguments are the cell's position among its `Cells`, and what is wrong with it."""


def cells_of(texts: Iterable[str]) -> Cells:
    return _split(packed([text] for text in texts))


def _split(data: bytes) -> Cells:
    buffer = np.frombuffer(data, np.uint8)
    # A piece at a time, and in the smallest type: fresh memory costs more than the search does.
    kind = np.int32 if len(data) < 2**31 else np.int64
    pieces = range(0, max(len(data), 1), _PIECE)
    ends = np.concatenate(
        [(np.flatnonzero(buffer[at : at + _PIECE] >= ROW[0]) + at).astype(kind) for at in pieces]
    )
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    if b" " in data or b"\t" in data:
        padded = np.flatnonzero(_among(buffer[starts], " \t"))
        while len(padded):
            starts[padded] += 1
            padded = padded[_among(buffer[starts[padded]], " \t")]
    return Cells(buffer, starts, ends)


def _among(codes: Array, characters: str) -> Array:
    found: Array = functools.reduce(np.logical_or, [codes == each for each in characters.encode()])
    return found


def _start_like_numbers(cells: Cells) -> Array:
    """Dates do too, and so do many damaged numbers."""
    first = cells.buffer[cells.starts]
    found: Array = (first - ord("0") < 10) | (first == ord(FORMULA))
    signed = np.flatnonzero(_among(first, "+-.,") | (first == "−".encode()[0]))
    second = cells.buffer[cells.starts[signed] + 1]
    found[signed] = (second - ord("0") < 10) | _among(second, ".") | (second == "−".encode()[1])
    found[signed[(first[signed] == second)]] = False  # an ellipsis
    return found


class Grid:
    """Rows of any width. Row 0 is line 1 of the file."""

    def __init__(self, data: bytes, separator: str = "", quoted: Array | None = None) -> None:
        self.separator = separator
        self.cells = cells = _split(data or ROW)
        stops = np.flatnonzero(cells.buffer[cells.ends] == ROW[0]) + 1
        self.widths = np.diff(stops, prepend=0)
        self.firsts = stops - self.widths
        # For each row, whether it starts with a quote.
        self.quoted = np.zeros(len(stops), bool) if quoted is None else quoted
        self.numeric = _start_like_numbers(cells)
        self.numbers = np.add.reduceat(self.numeric, self.firsts, dtype=np.int32)
        self.filled = self.widths  # the width without the empty cells at the end
        if (empty := cells.starts == cells.ends).any():
            last = np.maximum.reduceat(
                np.arange(1, len(cells) + 1, dtype=cells.ends.dtype) * ~empty, self.firsts
            )
            self.filled = (last - self.firsts).clip(0)

        roles = self._roles()
        self.comments, self.doubtful = roles == Role.COMMENT, roles == Role.DOUBTFUL
        self.numbers[self.comments] = 0
        self.body = np.flatnonzero((self.filled > 0) & ~self.comments)
        is_data = self.numbers > 0
        lone = np.flatnonzero((self.numbers == 1) & (self.filled > 1))
        label_ends = cells.ends[self.firsts[lone] + self.filled[lone] - 2]
        is_data[lone] = ~_among(cells.buffer[label_ends - 1], ":=")
        self.data = np.flatnonzero(
            is_data
        )  # the rows with numbers, but for settings like `Gain: 3`

    def _roles(self) -> Array:
        """A row with a comment sign is compared with those between the same two lines of words."""
        roles, cells = np.zeros(len(self.widths), np.int8), self.cells
        signed = _among(cells.buffer[cells.starts[self.firsts]], "#%/`")
        rows = np.flatnonzero(signed)
        texts = dict(zip(rows.tolist(), self.column(rows, 0).texts(), strict=True))
        signed[rows] = [t.startswith(COMMENT) and not is_error_value(t) for t in texts.values()]
        signed &= ~self.quoted | (self.numbers == 0)
        roles[signed & (self.filled == 1)] = Role.COMMENT
        if not len(rows := np.flatnonzero(signed & (self.filled > 1))):
            return roles
        plain = np.flatnonzero(~signed & (self.numbers > 0))
        words = np.flatnonzero(~signed & (self.numbers == 0) & (self.filled > 1))
        bounds = [-1, *words.tolist(), len(roles)]
        for stretch in np.unique(np.searchsorted(words, rows)).tolist():
            span = range(bounds[stretch], bounds[stretch + 1])
            own, peers = within(rows, span), within(plain, span)
            most = int(np.count_nonzero(self.numbers[own])) > len(peers)
            peers = peers[:: len(peers) // _CHUNK + 1]
            others = set(map(likeness, self.column(peers, 0).texts()))
            fits = np.isin(self.widths[own], self.widths[peers])
            for at, like_a_row in zip(own.tolist(), fits.tolist(), strict=True):
                roles[at] = role(texts[at], others if self.numbers[at] else set(), like_a_row, most)
        return roles

    def row(self, at: int) -> list[str]:
        return [self.cells.text(self.firsts[at] + column) for column in range(self.widths[at])]

    def column(self, rows: Array, at: int) -> Cells:
        """Where a row is too short, the cell is empty."""
        places = self.firsts[rows] + at
        short = np.flatnonzero(self.widths[rows] <= at)
        places[short] = 0
        cells = self.cells[places]
        cells.starts[short] = cells.ends[short]
        return cells

    def columns(self, rows: Array, count: int) -> list[Cells]:
        """The first few. They are views if the rows are alike and follow each other."""
        widths = self.widths[rows[0] : rows[-1] + 1]
        if len(widths) > len(rows) or (widths != count).any():
            return [self.column(rows, at) for at in range(count)]
        first = self.firsts[rows[0]]
        return [self.cells[first + at : first + count * len(rows) : count] for at in range(count)]


def is_error_value(cell: str) -> bool:
    """Whether it is a spreadsheet's, such as #N/A or #DIV/0!."""
    return cell.startswith("#") and " " not in cell and cell.lower().endswith(("!", "?", "n/a"))
