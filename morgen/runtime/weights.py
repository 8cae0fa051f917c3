"""Weights, known errors and missing values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.checks import first_place, numeric, require_known
from morgen.runtime.data import Data, not_finite
from morgen.runtime.spec import Array, Spec, Values


def attach_weights(data: Data, weights: Any, sigma: Any, batched: bool = False) -> None:
    """Add "weights.y" and "sigma.y" to the arrays, as views in the shape of each output y."""
    spec = data.spec
    if sigma is not None and not spec.takes_sigma:
        raise ValueError(
            "sigma needs a cost of the residual hat(y) - y alone. Use weights instead."
        )
    for kind, given in (("weights", weights), ("sigma", sigma)):
        if isinstance(given, Mapping):
            require_known(kind, given, spec.outputs)
        for output, axes in spec.outputs.items():
            value = given.get(output) if isinstance(given, Mapping) else given
            array = numeric(kind, 1.0 if value is None else value)
            shape = (data.rows, *(data.sizes[axis] for axis in axes))
            if array.shape == shape[:1]:
                array = array.reshape(-1, *(1,) * len(axes))
            elif array.ndim and (array.shape[-len(shape) :] if batched else array.shape) != shape:
                raise ValueError(
                    f"{kind} should be one number, one for each row {shape[:1]}, or shaped like "
                    f"{output} {shape}, but has shape {array.shape}."
                )
            by_entry = isinstance(given, Mapping) or (axes and array.shape[-len(shape) :] == shape)
            if kind == "weights" and by_entry and not spec.separable and array.size > data.rows:
                raise ValueError("This cost is not a sum over entries, so weights must be by row.")
            key = f"{kind}.{output}"
            data.arrays[key] = np.broadcast_to(array, array.shape[: -len(shape)] + shape)
            data.axes[key] = axes
            if kind == "sigma" and value is not None:
                data.known_sigma.append(output)
    if isinstance(weights, Mapping) and not spec.separable and len(spec.outputs) > 1:
        raise ValueError(
            "This cost is not a sum over outputs, so they cannot have their own weights."
        )
    data.weighted = True


def check_missing(missing: str) -> None:
    if missing not in ("raise", "omit"):
        raise ValueError(f"missing must be 'raise' or 'omit', not {missing!r}.")


def scan(data: Data, missing: str) -> None:
    """Check every value, find any holes, and count the rows that remain."""
    check_missing(missing)
    data.scanned = True
    for rows in data.blocks():
        block = data.block(rows)
        holes = [check_values(key, array, rows.start, missing) for key, array in block.items()]
        if any(holes):
            data.holes = True
            if not data.weighted:
                attach_weights(data, None, None)
            data.count -= int(np.count_nonzero(~fill_holes(data.spec, data.block(rows))[1]))


def check_values(key: str, array: Array, offset: int, missing: str) -> bool:
    """Raise for a value that can never be right, and say whether any is missing or weightless."""
    kind, is_weight, output = key.partition(".")
    name = f"{kind}[{output!r}]" if is_weight else key
    finite = np.isfinite(array)
    holes = np.count_nonzero(finite) < array.size
    if holes and (wrong := np.isinf(array) if missing == "omit" else ~finite).any():
        raise not_finite(name, array, wrong, offset)
    if not is_weight:
        return bool(holes)
    if (wrong := array <= 0 if kind == "sigma" else array < 0).any():
        rule = "be positive" if kind == "sigma" else "not be negative"
        raise ValueError(f"{first_place(name, array, wrong, offset)[0]}, but {kind} must {rule}.")
    return bool(holes or not array.all())


def fill_holes(spec: Spec, block: Values, lead: int = 0) -> tuple[Values, Array]:
    """The block with zero weight wherever something is missing, and which rows still count.

    The rows are axis `lead` of each array.
    """

    def by_row(mask: Array) -> Array:
        return np.asarray(mask.any(axis=tuple(range(lead + 1, mask.ndim))))

    absent = {
        y: np.isnan(block[y]) | np.isnan(block[f"weights.{y}"]) | np.isnan(block[f"sigma.{y}"])
        for y in spec.outputs
    }
    lost: Any = np.zeros(block[next(iter(spec.outputs))].shape[: lead + 1], bool)
    for mask in (
        *(np.isnan(block[x]) for x in spec.inputs),
        *(() if spec.separable else absent.values()),
    ):
        lost = lost | by_row(mask)
    # What fills a hole has no weight. A half is inside the domain of log(y), log(1 - y) and 1/y.
    filled = {key: np.where(np.isnan(array), 0.5, array) for key, array in block.items()}
    counted: Any = False
    for y, axes in spec.outputs.items():
        dropped = absent[y] | lost.reshape(*lost.shape, *(1,) * len(axes))
        filled[f"weights.{y}"] = np.where(dropped, 0.0, block[f"weights.{y}"])
        counted = counted | by_row(filled[f"weights.{y}"] > 0)
    return filled, counted
