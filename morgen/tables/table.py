"""Named columns, from a file or a frame, that can say where each cell came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from morgen.runtime.aliases import Array


@dataclass(frozen=True)
class Table:
    names: list[str]
    columns: list[Any]  # from a file, series of text; from a frame, whatever it holds
    source: str = "the table"
    lines: Array | None = None  # of a file: the line of each row, counted from 1
    row_word: str = "line"
    decimal: str | None = None  # the decimal mark, if it was stated
    usual_decimal: str | None = None  # the mark that goes with the separator
    notes: list[str] = field(default_factory=list)  # what was left out
    kept: Array | None = None  # the rows in use, if not all

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each name stands. A name can stand twice."""
        positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            positions.setdefault(name, []).append(at)
        return positions

    def cells(self, column: int) -> pl.Series | Array:
        """A column's text as a series, or whatever else it holds as an array."""
        cells = self.columns[column]
        return self.in_range(
            repr(self.names[column]), cells if _is_text(cells) else _as_array(cells)
        )

    def in_range(self, name: str, cells: pl.Series | Array) -> pl.Series | Array:
        if self.kept is None:
            return cells
        if len(cells) != len(self.kept):
            raise ValueError(f"{name} has {len(cells)} rows, but the table has {len(self.kept)}.")
        return cells.filter(self.kept) if isinstance(cells, pl.Series) else cells[self.kept]

    def only(self, kept: Array, note: str) -> Self:
        return replace(self, kept=kept, notes=[*self.notes, note])

    def place(self, row: int, column: int) -> str:
        row = row if self.kept is None else int(np.flatnonzero(self.kept)[row])
        where = f"row {row}" if self.lines is None else f"{self.row_word} {self.lines[row]}"
        return f"In {self.source}, {where}, column {self.names[column]!r}"

    def listing(self) -> str:
        return f"The columns are {abridged([repr(name) for name in self.names], 20)}."


def abridged(names: list[str], most: int) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ..., {names[-1]} ({len(names)} in all)"


def from_frame(frame: Any) -> Table:
    """A pandas or Polars frame, a dict of arrays or a structured array."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        named = list(frame.to_dict().items())
    elif isinstance(frame, np.ndarray) and frame.dtype.names:
        named = [(name, frame[name]) for name in frame.dtype.names]
    elif isinstance(frame, Mapping):
        named = list(frame.items())
    elif hasattr(frame, "iloc") and frame.ndim == 2:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        named = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    else:
        raise TypeError(
            "The table must be a path, a pandas or Polars frame, or a dict of arrays, "
            f"but it is a {type(frame).__name__}."
        )
    return Table([str(name).strip() for name, _ in named], [cells for _, cells in named])


def _is_text(cells: Any) -> bool:
    return isinstance(cells, pl.Series) and cells.dtype == pl.String


def _as_array(cells: Any) -> Array:
    """With None for what is missing, where NaN would make floats or text of the other cells."""
    if isinstance(cells, pl.Series):
        has_gaps = cells.has_nulls() and not cells.dtype.is_float()
        return np.array(cells.to_list(), dtype=object) if has_gaps else cells.to_numpy()
    if hasattr(cells, "hasnans") and cells.dtype.kind != "f" and cells.hasnans:
        return np.asarray(cells.astype(object).to_numpy(na_value=None))
    array = np.atleast_1d(np.asanyarray(cells))
    is_listed_text = array.dtype.kind == "U" and isinstance(cells, list | tuple)
    return np.array(cells, dtype=object) if is_listed_text else array
