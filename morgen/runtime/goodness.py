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
    chi_squared: Array  # the same, but for counts each over its rate
    poisson_deviance: Array  # for counts: twice their cost

    def r_squared(self) -> Array:
        return np.asarray(1 - self.misfit / self.variation)

    def is_exact(self) -> bool:
        return bool((self.misfit <= 1e-20 * (self.variation + self.weight * self.mean**2)).all())

    def gaussian_deviance(self, sigma_is_known: bool) -> Array:
        """Twice the negative log-likelihood of Gaussian noise, less its constants."""
        if sigma_is_known:
            return self.misfit
        return np.where(self.entries > 0, self.entries * np.log(self.misfit / self.entries), 0.0)


def measure_goodness(job: Job, x: Array) -> dict[str, Goodness]:
    work = functools.partial(block_goodness, job.reader, len(x), job.task.plan.loss == "poisson")
    found = job.reduce(work, merge_goodness, x)
    return {
        output.name: Goodness(*(array.reshape(job.task.fits, -1) for array in each))
        for output, each in zip(job.layout.outputs, found, strict=True)
    }


def block_goodness(reader: Reader, fits: int, are_counts: bool, values: Values) -> list[Goodness]:
    found = []
    predictions = (hat for hat, _, _ in reader.columns(values, fits))
    for output, hat in zip(reader.layout.outputs, predictions, strict=True):
        y, scale = values[f"flat.{output.name}"], values.get(f"scale.{output.name}", 1.0)
        weights = np.broadcast_to(scale**2, (fits, *y.shape[1:]))
        weight, counted = weights.sum(axis=2), weights > 0
        mean = np.nan_to_num((weights * y).sum(axis=2) / weight)
        misfit = weights * (y - hat) ** 2
        chi_squared, deviance = misfit, misfit
        if are_counts:
            chi_squared = np.where(misfit > 0, misfit / hat, 0.0)
            deviance = 2 * weights * (hat - y * np.log(np.where(y > 0, hat, 1.0)))
        terms = (counted, weights * (y - mean[..., None]) ** 2, misfit, chi_squared, deviance)
        entries, *squares = (each.sum(axis=2, where=counted) for each in terms)
        found.append(Goodness(entries, weight, mean, *squares))
    return found


def merge_goodness(left: list[Goodness], right: list[Goodness]) -> list[Goodness]:
    merged = []
    for a, b in zip(left, right, strict=True):
        both = Goodness(*map(np.add, a, b))
        share, apart = np.nan_to_num(b.weight / both.weight), b.mean - a.mean
        variation = both.variation + apart**2 * a.weight * share
        merged.append(both._replace(mean=a.mean + share * apart, variation=variation))
    return merged
