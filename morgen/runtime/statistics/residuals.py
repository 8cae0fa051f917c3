"""The data less the prediction."""

import functools
import operator
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import ROWS, Key
from morgen.runtime.statistics.bands import noises


def rows_with_holes(data: Data, rows: slice) -> tuple[Values, Any]:
    """As `Data.block`, with group 0 for a missing label; and the rows that lack an input."""
    block = {key: array[rows].astype(float) for key, array in data.arrays.items()}
    count, spec = len(range(data.rows)[rows]), data.spec
    lacking = sum(np.isnan(block[x]).reshape(count, -1).any(axis=1) for x in spec.inputs)
    labels = {name: np.nan_to_num(block[name]).astype(np.intp) for name in spec.labels}
    return block | labels | {Key("length", ROWS): count}, np.asarray(lacking) > 0


def block_residuals(shared: Values, data: Data, rows: slice) -> list[Any]:
    (block, lacking), kernels = rows_with_holes(data, rows), data.spec.kernels
    hats = kernels["model"](values := shared | block)
    lefts = kernels["left"](values) if "left" in kernels else [block[y] for y in data.spec.outputs]
    found = [np.where(lacking, np.nan, (y - hat).T).T for y, hat in zip(lefts, hats, strict=True)]
    return [(found, values, hats)]


def residual_blocks(data: Data, params: Values) -> list[Any]:
    """For each block of rows: the residuals, the kernels' arguments, and the predictions."""
    used = filter(None, map(data.spec.kernels.get, ("model", "left", "noise")))
    return list(
        data.fold(functools.partial(block_residuals, data.shared(*used) | params), operator.add)
    )


def residuals(estimate: Any, standardized: bool = False) -> list[Array]:
    """For each output of one fit."""
    estimate.seal()
    regression, pieces = estimate.regression, []
    for found, values, hats in residual_blocks(
        regression.data, regression.params(estimate.theta[0])
    ):
        if standardized:
            variances = noises(estimate, values, hats).values()
            pairs = zip(found, variances, strict=True)
            found = [np.where(v < np.inf, r / np.sqrt(v), np.nan) for r, (v, _) in pairs]
        pieces.append(found)
    return [np.concatenate(each)[None] for each in zip(*pieces, strict=True)]
