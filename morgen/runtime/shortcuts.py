"""Spare a call the checks of names and shapes, if an earlier call just like it passed them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import all_finite, read_params
from morgen.runtime.data import Data
from morgen.runtime.spec import Spec, Values


class Shortcut:
    """What is left to do for arguments of known names, types and shapes."""

    def __init__(self, data: Data, kernel: str, named: Values) -> None:
        self.data, self.kernel = data, data.spec.kernels[kernel]
        self.names = list(data.arrays)
        self.shared: Values = data.shared(kernel) | {"#points": data.rows}
        data.arrays = {}  # they are the caller's, and must not be kept alive
        hidden = [name for name in named if name not in self.kernel.exposes]
        self.tests = [
            (name, all_finite if np.ndim(named[name]) else math.isfinite) for name in hidden
        ]
        # Python's own floats raise where NumPy's overflow, unless they are compiled.
        compiled = all(each.compiled for each in data.spec.kernels.values())
        self.casts = [
            (name, np.float64 if type(value) is float else as_floats)
            for name, value in named.items()
            if (not compiled if type(value) is float else value.dtype != float)
        ]

    def values(self, params: Values, given: Sequence[Any]) -> Values | None:
        """The values for the kernel, unless one that it would not expose is not finite."""
        values = self.shared | params
        values.update(zip(self.names, given))  # noqa: B905 (a keyword doubles the time)
        for name, cast in self.casts:
            values[name] = cast(values[name])
        for name, is_finite in self.tests:
            if not is_finite(values[name]):
                return None
        return values


def as_floats(array: Any) -> Any:
    return array.astype(float)


SHORTCUTS: dict[tuple[Any, ...], Shortcut | None] = {}


def find_shortcut(spec: Spec, kernel: str, params: Any, given: Sequence[Any]) -> Shortcut | None:
    """There is one for floats and arrays of numbers that make a single block."""
    if type(params) is not dict or spec.labels:
        return None
    arguments, array = (*params.values(), *given), np.ndarray
    forms = [(each.shape, each.dtype) if type(each) is array else type(each) for each in arguments]
    key = (spec.kernels[kernel], *params, *forms)
    if (shortcut := SHORTCUTS.get(key)) or key in SHORTCUTS:
        return shortcut
    if all(
        form[0] and form[1].kind in "fiub"
        if isinstance(form, tuple)
        else form in (float, np.float64)
        for form in forms
    ):
        data = Data(spec, given, read_params(spec, params), None, None)
        if data.rows and len(data.blocks()) == 1:
            shortcut = Shortcut(data, kernel, params | data.arrays)
    if len(SHORTCUTS) > 100:
        SHORTCUTS.clear()
    SHORTCUTS[key] = shortcut
    return shortcut
