"""A dict of columns as aligned text."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def aligned(table: Mapping[str, Any], digits: int = 6) -> str:
    columns = []
    for title, cells in table.items():
        is_number = isinstance(cells, np.ndarray) and cells.dtype.kind in "fi"
        texts = [title, *(f"{x:.{digits}g}" if is_number else _visible(x) for x in cells)]
        width = max(map(len, texts))
        columns.append([text.rjust(width) if is_number else text.ljust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _visible(cell: Any) -> str:
    """A label must not break its row, nor steer the terminal."""
    return text if (text := str(cell)).isprintable() else repr(text)
