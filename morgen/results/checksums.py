"""A few sums by which to know the rows of a fit again, in spite of rounding."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.statistics.residuals import residual_blocks
from morgen.tables.rowless import RowlessFit, floats

ROUNDING = 1e-13  # by which programs may differ in reading or writing a number


def checksum(values: Array) -> list[float]:
    """Their number, their size, and a sum that depends on their order."""
    waves = 2 + np.sin(np.arange(values.size, dtype=float))
    return [values.size, abs(values).sum(), (values * waves).sum()]


def agree(first: Any, second: Any) -> bool:
    one, other = floats(first, 3), floats(second, 3)
    return bool(one[0] == other[0] and (abs(one - other) <= ROUNDING * 3 * one[1]).all())


def checksums(fit: Any) -> Values:
    """Of the entries that count: each input, the left sides, their weights and their sigma."""
    if isinstance(fit, RowlessFit):
        return dict(fit.recorded("checksums"))
    fit._estimate.seal()
    spec, pieces = fit.spec, dict[str, list[Array]]()
    with np.errstate(all="ignore"):
        for residuals, values, _ in residual_blocks(fit._estimate.regression.data, fit.params):
            for name, each in _counted(spec, residuals, values).items():
                pieces.setdefault(name, []).append(each)
    return {name: checksum(np.concatenate(each)) for name, each in pieces.items()}


def _counted(spec: Any, residuals: list[Array], values: Values) -> Values:
    def side_by_side(arrays: Any) -> Array:
        pairs = zip(arrays, residuals, strict=True)
        return np.hstack([np.broadcast_to(a, r.shape).reshape(len(r), -1) for a, r in pairs])

    left = spec.kernels.get("left")
    found = {"outputs": side_by_side(left(values) if left else map(values.get, spec.outputs))}
    for role in ("weights", "sigma"):
        found[role] = side_by_side(values.get((role, y), 1.0) for y in spec.outputs)
    counts = np.isfinite(side_by_side(residuals) + found["sigma"]) & (found["weights"] > 0)
    inputs = {f"input {x}": 1.0 * values[x][counts.any(axis=1)].ravel() for x in spec.inputs}
    return inputs | {name: each[counts] for name, each in found.items()}
