"""The data of a dense problem whose left sides are expressions."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Values


def with_left_sides(values: Values, outputs: Values, kernel: Any) -> Values:
    """`values` with each output replaced by its left side."""
    with np.errstate(all="ignore"):
        lefts = zip(outputs.values(), kernel(**values), strict=True)
    sides = {y: np.where(values.get(weights, 1) > 0, left, 0.0) for (y, weights, _), left in lefts}
    if wrong := [y for y, side in sides.items() if not np.isfinite(side).all()]:
        raise ValueError(f"The left side of {wrong[0]} is not finite in every row.")
    return values | sides
