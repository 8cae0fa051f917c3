"""Evaluate the model, its features and its Jacobian."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import rows_per_block
from morgen.runtime.evaluation.repeats import checked_call
from morgen.runtime.inputs.arrays import read_params
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.shapes import shape_of, shapes_of
from morgen.runtime.inputs.vectors import size_of_all, unflatten
from morgen.runtime.spec import ROWS, Spec


def by_rows(data: Data, kernel: Any, params: Values, axes: Any, results: Any = None) -> Any:
    """Run a kernel over all rows, for results with these `axes`."""
    values, sizes = data.shared(kernel) | params, data.sizes | {ROWS: data.rows}
    if not results and data.rows <= rows_per_block(data.spec, data.sizes):
        with np.errstate(all="ignore"):
            return kernel(values | data.block(slice(0, data.rows)))
    results = results or [np.empty(shape_of(along, sizes)) for along in axes]

    def store(data: Data, rows: slice) -> None:
        parts = kernel(values | data.block(rows))
        for result, along, part in zip(results, axes, parts, strict=True):
            result[rows if ROWS in along else ...] = part

    data.fold(store, lambda *_: None)
    return [result[()] for result in results]


def evaluate_model(spec: Spec, params: Any, inputs: Any, constants: Any, levels: Any) -> Any:
    kernel = spec.kernels["model"]
    call = checked_call(spec, kernel, params, inputs) if constants is levels is None else None
    if not (hats := call and call.results(params, inputs)):
        params, axes = read_params(spec.parameters, params), spec.outputs.values()
        data = Data(spec, inputs, params, constants, levels)
        hats = by_rows(data, kernel, params, [(ROWS, *along) for along in axes])
    return hats[0] if len(hats) == 1 else tuple(hats)


def evaluate_features(spec: Spec, params: Any, inputs: Any, constants: Any, levels: Any) -> Values:
    params, axes = read_params(spec.parameters, params), spec.features.values()
    data = Data(spec, inputs, params, constants, levels)
    found = by_rows(data, spec.kernels["features"], params, axes) if axes else []
    return dict(zip(spec.features, found, strict=True))


def evaluate_jacobian(spec: Spec, params: Any, inputs: Any, constants: Any, levels: Any) -> Array:
    params = read_params(spec.parameters, params)
    data = Data(spec, inputs, params, constants, levels)
    outputs = {y: (data.rows, *shape) for y, shape in shapes_of(spec.outputs, data.sizes).items()}
    shapes = {name: value.shape for name, value in params.items()}
    whole = np.empty((size_of_all(outputs), size_of_all(shapes)))
    # A view for each output and parameter, so that each block is copied once.
    by_output = [np.moveaxis(rows, 0, -1) for rows in unflatten(whole.T, outputs).values()]
    views = [view for rows in by_output for view in unflatten(rows, shapes).values()]
    by_rows(data, spec.kernels["jacobian"], params, [(ROWS,)] * len(views), views)
    return whole
