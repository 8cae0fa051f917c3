"""The table that a caller gives to plot, and which of its rows belong to a fit."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from morgen.runtime.inputs.labels import coded, distinct_labels
from morgen.tables.dataset import FILE_OPTIONS
from morgen.tables.files import read_file
from morgen.tables.frames import from_frame, named_columns
from morgen.tables.header import Sought
from morgen.tables.labels import labels
from morgen.tables.result import like_levels
from morgen.tables.selection import named, seeker
from morgen.tables.table import Table

_PICTURES = (".png", ".svg", ".pdf", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")  # meant as path=


class Given:
    """The data in a call of `plot`: none, arrays, a frame, or the path of a file."""

    def __init__(self, data: Sequence[Any]) -> None:
        self.data, self._files = data, dict[str, Table]()

    def table(self, fit: Any, names: list[str]) -> Table | None:
        """A file is read as the fit read its own. `names` are those of the model's data."""
        source = self.data[0] if len(self.data) == 1 else None
        if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() in _PICTURES:
            return None if named_columns(source) is None else from_frame(source)
        reading, columns = getattr(fit, "_reading", {}), getattr(fit, "columns", {})
        options = {name: reading[name] for name in FILE_OPTIONS if name in reading}
        needed = [columns or names, reading.get("by")]
        if (key := repr((needed, options))) not in self._files:
            sought = Sought(seeker(needed), seeker([needed, names]))
            self._files[key] = read_file(source, sought, **options)
        return self._files[key]


def own_rows(table: Table | None, by: str | None, label: Any) -> Any:
    """A mask of the label's rows, or None if there is no column `by`."""
    if table is None or by is None or (column := named(table, by)) is None:
        return None
    distinct, places = distinct_labels(labels(table, column, True, [label]))
    codes, levels = coded(by, distinct, None)
    (label,) = like_levels([label], levels) if levels else [None]
    return codes[places] == (levels.index(label) if label in levels else np.nan)
