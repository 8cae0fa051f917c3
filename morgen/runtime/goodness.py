"""How closely the model follows each output."""

import functools
from typing import NamedTuple

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.reader import Reader
from morgen.runtime.spec import Array, Values


class Goodness(NamedTuple):
    """By fit and channel. Each entry has its weight over its sigma squared."""

    entries: Array
    weight: Array
    mean: Array
    variation: Array  # the squares about the mean
    misfit: Array  # the squared residuals


def measure_goodness(job: Job, x: Array) -> dict[str, Goodness]:
    found = job.reduce(functools.partial(block_goodness, job.reader, len(x)), merge_goodness, x)
    return {
        output.name: Goodness(*(array.reshape(job.task.fits, -1) for array in each))
        for output, each in zip(job.layout.outputs, found, strict=True)
    }


def block_goodness(reader: Reader, fits: int, values: Values) -> list[Goodness]:
    found = []
    for output, (hat, _, _) in zip(
        reader.layout.outputs, reader.columns(values, fits), strict=True
    ):
        y = values[f"flat.{output.name}"]
        weights = np.broadcast_to(
            values.get(f"scale.{output.name}", 1.0) ** 2, (fits, *y.shape[1:])
        )
        weight = weights.sum(axis=2)
        mean = np.nan_to_num((weights * y).sum(axis=2) / weight)
        squares = (
            (weights * (y - at) ** 2).sum(axis=2, where=weights > 0)
            for at in (mean[..., None], hat)
        )
        found.append(Goodness((weights > 0).sum(axis=2), weight, mean, *squares))
    return found


def merge_goodness(left: list[Goodness], right: list[Goodness]) -> list[Goodness]:
    merged = []
    for a, b in zip(left, right, strict=True):
        share, apart = np.nan_to_num(b.weight / (a.weight + b.weight)), b.mean - a.mean
        variation = a.variation + b.variation + apart**2 * a.weight * share
        mean, misfit = a.mean + share * apart, a.misfit + b.misfit
        merged.append(Goodness(a.entries + b.entries, a.weight + b.weight, mean, variation, misfit))
    return merged
