"""A kernel of a full module that is written as loops."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.compiled.compiler import call_compiled, import_numba
from morgen.runtime.evaluation.blocks import MOST_PARTS, element_counts, slices
from morgen.runtime.evaluation.threads import map_on_threads
from morgen.runtime.spec import ROWS, Kernel, Key

WORTH_A_THREAD = 400_000  # values worked out in a call, which take some 0.2 ms


class CompiledKernel(Kernel):
    compiled = True

    def __init__(self, function: Any, *keys: Any, kinds: str, exposes: Any = ()) -> None:
        super().__init__(function, *keys, exposes=exposes)
        self.kinds = kinds
        import_numba()

    def __call__(self, values: Values) -> Any:
        return call_compiled(self.function, self.kinds, *map(values.__getitem__, self.keys))

    def quietly(self, arguments: Iterable[Any]) -> Any:
        return call_compiled(self.function, self.kinds, *arguments)

    def in_parts(self, data: Any, step: int) -> Any:
        """As `quietly`, on a few large parts of the rows; or None, unless it sums over them."""
        if Key("count") not in self.keys or Key("length", ROWS) in self.keys or not data.rows:
            return None
        count = min(2 ** ((-(-data.rows // step)).bit_length() - 1), MOST_PARTS)
        temporaries = data.spec.temporaries
        held = np.dot(element_counts(temporaries, data.sizes), [*temporaries.values()])
        parts = [*slices(data.rows, -(-data.rows // count))]
        has_rows = [key in data.axes for key in self.keys]
        return functools.partial(self._summed, parts, has_rows, data.rows * held > WORTH_A_THREAD)

    def _summed(self, parts: Any, has_rows: Any, threaded: bool, arguments: Iterable[Any]) -> Any:
        pairs = list(zip(arguments, has_rows, strict=True))

        def work(rows: slice) -> Any:
            return self.quietly([each[rows] if cut else each for each, cut in pairs])

        shares = map_on_threads(work, parts) if threaded else list(map(work, parts))
        with np.errstate(all="ignore"):
            return [sum(each[1:], each[0]) for each in zip(*shares, strict=True)]
