"""Check that the left side of each equation has values that the cost can take."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.evaluation.blocks import first_words
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import ROWS, Key

SHARE_ROUNDING = 1e-5  # by which the shares of a row may miss 1, as in single precision


def faults(likelihood: Any, data: Data, rows: slice) -> str:
    """Words for the first value that is wrong."""
    spec, (low, high) = data.spec, likelihood.support
    block = {key: array[rows].astype(float, copy=False) for key, array in data.arrays.items()}
    block = data.filled(block)[0] if data.holes else block
    lefts, total = [block[y] for y in spec.outputs], np.zeros(1)
    if kernel := spec.kernels.get("left"):
        labels = {name: block[name].astype(np.intp) for name in spec.labels}
        with np.errstate(all="ignore"):
            lefts = kernel(
                data.shared(kernel) | block | labels | {Key("length", ROWS): len(lefts[0])}
            )
    for y, left in zip(spec.outputs, lefts, strict=True):
        counted = np.broadcast_to(block.get(Key("weights", y), 1) > 0, left.shape)
        for at in np.argwhere(counted & ~(np.isfinite(left) & (low <= left) & (left <= high)))[:1]:
            value, row = left[*at], data.first_row + rows.start + at[0]
            name = f"{y}[{', '.join(map(str, [row, *at[1:]]))}]"
            name = f"In row {row}, the left side of {y}" if kernel else name
            rule = likelihood.data if np.isfinite(value) else "it must be finite"
            return f"{name} is {value:g}, but {rule}."
        total = total + np.where(counted, left, np.nan).reshape(len(left), -1).sum(axis=1)
    for row in np.flatnonzero(abs(total - 1) > SHARE_ROUNDING)[: likelihood.ties]:
        words = f"The classes of row {data.first_row + rows.start + row} add up to {total[row]:g}"
        return f"{words}, not to 1. Divide counts by their sum, and pass that sum as weights."
    return ""


def require_support(likelihood: Any, data: Data) -> None:
    if words := data.fold(functools.partial(faults, likelihood), first_words):
        raise ValueError(words)
