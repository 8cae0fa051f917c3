"""Evaluate the model, row by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.runtime.checks import read_params, require_sizes
from morgen.runtime.data import Data, kernel_rows
from morgen.runtime.shortcuts import find_shortcut
from morgen.runtime.spec import Array, Spec, Values


def on_rows(data: Data, kernel: str, values: Values, rows: slice) -> Any:
    block = kernel_rows(data.spec, data.block(rows), len(range(data.rows)[rows]))
    return data.spec.kernels[kernel](values | block)


def by_rows(data: Data, kernel: str, params: Values, shapes: list[tuple[str, ...]]) -> list[Array]:
    """Run a kernel over all rows. `shapes` are the axes of its results."""
    if len(data.blocks()) == 1:
        with np.errstate(all="ignore"):
            return list(on_rows(data, kernel, data.shared(kernel) | params, data.blocks()[0]))
    sizes = data.sizes | {"#points": data.rows}
    require_sizes(sizes, [axis for axes in shapes for axis in axes])
    results = [np.empty([sizes[axis] for axis in axes]) for axes in shapes]
    fill_by_rows(data, kernel, params, results, ["#points" in axes for axes in shapes])
    return [result[()] for result in results]


def fill_by_rows(
    data: Data, kernel: str, params: Values, results: list[Array], have_rows: list[bool]
) -> None:
    values = data.shared(kernel) | params

    def store(rows: slice) -> None:
        parts = on_rows(data, kernel, values, rows)
        for result, has_rows, part in zip(results, have_rows, parts, strict=True):
            result[rows if has_rows else ...] = part

    data.fold(store, lambda *_: None)


def evaluate_model(
    spec: Spec, params: Any, inputs: Sequence[Any], constants: Any, levels: Any
) -> Any:
    if spec.tuned and constants is levels is None:
        shortcut = find_shortcut(spec, "model", params, inputs)
        if shortcut and (predictions := shortcut.results(params, inputs)):
            return one_or_all(predictions)
    params = read_params(spec, params)
    data = Data(spec, inputs, params, constants, levels)
    shapes = [("#points", *axes) for axes in spec.outputs.values()]
    return one_or_all(by_rows(data, "model", params, shapes))


def one_or_all(predictions: Sequence[Array]) -> Any:
    return predictions[0] if len(predictions) == 1 else tuple(predictions)


def evaluate_features(
    spec: Spec, params: Any, inputs: Sequence[Any], constants: Any, levels: Any
) -> Values:
    params = read_params(spec, params)
    data = Data(spec, inputs, params, constants, levels)
    values = by_rows(data, "features", params, [*spec.features.values()]) if spec.features else []
    return dict(zip(spec.features, values, strict=True))
