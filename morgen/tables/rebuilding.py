"""A whole `Fit` from an optimum that was found elsewhere, and its rows."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.fitting.fit import regression_of
from morgen.runtime.fitting.regression import Options, Regression
from morgen.runtime.fitting.result import Fit
from morgen.runtime.fitting.seal import Seal
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.deltas import with_deltas
from morgen.runtime.inputs.shapes import shape_of
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.robust_errors import with_errors
from morgen.tables.dataset import Dataset
from morgen.tables.result import TableFit


def unchecked_data(dataset: Dataset) -> Data:
    """Good for the lengths of the axes, and for the levels."""
    spec, arrays = dataset.module.SPEC, dataset.arrays
    shaped = Options(spec, dataset.module.STRUCTURE, None, None, None).shaped
    with_data = spec._replace(outputs={y: at for y, at in spec.outputs.items() if y in arrays})
    return Data(with_data, arrays.values(), shaped, None, dataset.options["levels"])


def regression_for(dataset: Dataset, errors: str = "model") -> Regression:
    """As the module's `fit` makes it, and with the same complaints about the data."""
    spec, arrays = dataset.module.SPEC, dict(dataset.arrays)
    for y in spec.implicit:
        data = unchecked_data(dataset)
        arrays[y] = np.zeros((data.rows, *shape_of(spec.outputs[y], data.sizes)))
    given = [arrays[name] for name in spec.inputs | spec.outputs]
    structure = with_errors(dataset.module.STRUCTURE, errors)
    return regression_of(spec, structure, given, (None, None, None), dataset.options)


def on_rows(fit: Any, regression: Regression, dataset: Dataset) -> TableFit:
    """`fit` with the rows of `regression` in the place of its own, which are padded or absent."""
    theta, data = fit._estimate.theta, regression.data
    seal = Seal(data)
    if "delta" in dataset.problem.declaration.implied:
        delta = fit.constants["delta"]
        regression.data = data if np.all(delta == 1) else with_deltas(data, delta)
    estimate = Estimate(regression, theta, np.ones(1))
    estimate.astray, estimate.careful = fit._estimate.astray, fit._estimate.careful
    estimate.seal, regression.twins = seal, [*fit._estimate.regression.twins]
    params: Values = regression.params(theta[0].copy())
    history: Array = fit.history
    whole = Fit(estimate, params, history, fit.converged, fit.message, fit.method)
    whole.reason, whole.restarts = fit.reason, tuple(map(int, fit.restarts))
    return TableFit(whole, dataset)
