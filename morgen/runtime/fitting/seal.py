"""A large fit keeps no copy of its data, so it must notice if the caller changes them."""

from typing import Any

import numpy as np

from morgen.runtime.inputs.data import unrepeated

SAMPLED_ROWS = 1_000  # which show a change of order, as the sum of the bits does not


def checksums(data: Any) -> list[Any]:
    arrays = [unrepeated(array) for array in data.arrays.values()] if data.is_local else []
    bits = [array.view(f"u{min(array.itemsize, 8)}") for array in arrays]
    samples = [a.flat[:: a.size // SAMPLED_ROWS + 1].tobytes() for a in arrays]
    return [*samples, *(each.sum(dtype=np.uint64) for each in bits)]


class Seal:
    """Call it before the rows are read again. Small data are copied instead."""

    def __init__(self, data: Any) -> None:
        self.data, self.sums = data, None if data.own_if_small() else checksums(data)

    def __call__(self) -> None:
        if self.sums and self.sums != checksums(self.data):
            raise ValueError(
                "The data have changed since the fit, and were too large to be copied. "
                "Ask for this before you change them, or fit a copy."
            )
