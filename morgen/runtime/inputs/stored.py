"""Stored values as the start of a fit whose groups may differ from theirs."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array


def regrouped(values: Array, axis: int, stored: list[Any], levels: list[Any]) -> Array:
    """Each of `levels` gets its stored values, or else the median of all."""
    known = {label: at for at, label in enumerate(stored)}
    table = np.concatenate([values, np.median(values, axis, keepdims=True)], axis)
    return table.take([known.get(label, -1) for label in levels], axis)
