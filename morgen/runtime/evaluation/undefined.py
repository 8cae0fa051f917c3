"""Say where a model is undefined."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.evaluation.blocks import first_words


class Suspects(NamedTuple):
    kernel: Any  # the cost of each row, then the value of each operation
    operations: list[str]

    def first_fault(self, data: Any, params: Values) -> str:
        """A sentence on the first row whose cost is not finite, if an operation is to blame."""

        def in_block(data: Any, rows: slice) -> str:
            block, raw = (
                data.block(rows, counted=True),
                {k: a[rows] for k, a in data.arrays.items()},
            )
            counted = np.flatnonzero(data.filled(raw)[1]) if data.holes else range(data.rows)
            with np.errstate(all="ignore"):
                cost, *values = self.kernel(data.shared(self.kernel) | params | block)
            for row in np.flatnonzero(~np.isfinite(cost))[:1]:
                for words, value in zip(self.operations, values, strict=True):
                    for wrong in np.extract(~np.isfinite(value[row]), value[row]):
                        at = data.first_row + rows.start + counted[row]
                        return f" In row {at}, {words} is {wrong}."
            return ""

        return str(data.fold(in_block, first_words))
