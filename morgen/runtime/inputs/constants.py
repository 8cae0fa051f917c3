"""Known values that a call may override."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.inputs.arrays import finite_floats, require_known


def require_between(name: str, value: Any, low: float, high: float) -> None:
    if not np.all((low < value) & (value < high)):
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, not at {value}.")


class Constants(NamedTuple):
    defaults: Values
    ranges: dict[str, tuple[float, float]] = {}

    def __call__(self, given: Any) -> Values:
        require_known("constants", given, self.defaults)
        values = {name: finite_floats(name, v) for name, v in {**self.defaults, **given}.items()}
        for name, (low, high) in self.ranges.items():
            require_between(name, values[name], low, high)
        return values
