"""Named columns, from a file or a frame, that can say where each cell came from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from morgen.runtime.aliases import Array


@dataclass(frozen=True)
class Table:
    names: list[str]
    columns: list[Any]  # from a file, `Cells`; from a frame, whatever it holds
    source: str = "the table"
    lines: Array | None = None  # of a file: the line of each row, counted from 1
    row_word: str = "line"
    decimal: str | None = None  # the decimal mark, if it was stated
    usual_decimal: str | None = None  # the mark that goes with the separator
    notes: list[str] = field(default_factory=list)  # what was left out
    kept: Array | None = None  # the rows in use, if not all
    heading: str = ""  # of a file: where its header is
    has_date_cells: bool = False  # whether text such as 2024-01-31 00:00:00 stands for a date
    faults: dict[int, str] = field(default_factory=dict)  # of columns that have other rows

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each name stands. A name can stand twice."""
        positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            positions.setdefault(name, []).append(at)
        return positions

    def cells(self, column: int) -> Any:
        if fault := self.faults.get(column):
            raise ValueError(f"The column {self.names[column]!r} {fault}")
        return self.columns[column]

    def in_range(self, name: str, cells: Any) -> Any:
        if self.kept is None:
            return cells
        if len(cells) != len(self.kept):
            raise ValueError(f"{name} has {len(cells)} rows, but the table has {len(self.kept)}.")
        return cells[self.kept]

    def is_flat(self, column: int) -> bool:
        """Whether it has one cell for each row. In a dict, a column may be a matrix."""
        return self.lines is not None or np.ndim(self.columns[column]) <= 1

    def only(self, kept: Array, note: str) -> Self:
        return replace(self, kept=kept, notes=[*self.notes, note])

    def place(self, row: int, column: int) -> str:
        row = row if self.kept is None else int(np.flatnonzero(self.kept)[row])
        where = f"row {row}" if self.lines is None else f"{self.row_word} {self.lines[row]}"
        return f"In {self.source}, {where}, column {self.names[column]!r}"

    def listing(self) -> str:
        names = abridged([repr(name) for name in self.names], 20)
        return f"The columns are {names}{f', with {self.heading}' * bool(self.heading)}."


def abridged(names: list[str], most: int) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ..., {names[-1]} ({len(names)} in all)"
