"""How closely the model follows each output."""

import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array


class Goodness(NamedTuple):
    """By fit and channel. Each entry has its weight over its sigma squared."""

    entries: Array
    weight: Array
    mean: Array
    variation: Array  # the squares about the mean
    misfit: Array  # the squared residuals
    chi_squared: Array  # the same, but for counts each over its rate
    deviance: Array  # for counts: twice their cost

    def r_squared(self) -> Any:
        return 1 - self.misfit / self.variation

    def is_exact(self) -> bool:
        return bool((self.misfit <= 1e-20 * (self.variation + self.weight * self.mean**2)).all())


def measure_goodness(problem: Any, x: Array) -> dict[str, Goodness]:
    work = functools.partial(block_goodness, problem.regression.structure.kind == "poisson")
    found = zip(problem.layout.outputs, problem.reduce(work, merge_goodness, x), strict=True)
    fits = problem.data.fits
    return {y.name: Goodness(*(a.reshape(fits, -1) for a in each)) for y, each in found}


def block_goodness(are_counts: bool, jacobian: Any) -> Goodness:
    hat, y, scale = jacobian.hat, jacobian.observed.y, jacobian.observed.scale
    shape = len(jacobian.columns), *y.shape[1:]
    weights = np.broadcast_to(1.0 if scale is None else scale**2, shape)
    weight, counted = weights.sum(axis=2), weights > 0
    mean = np.nan_to_num((weights * y).sum(axis=2) / weight)
    chi_squared = deviance = misfit = weights * (y - hat) ** 2
    if are_counts:
        chi_squared = np.where(misfit > 0, misfit / hat, 0.0)
        deviance = 2 * weights * (hat - y * np.log(np.where(y > 0, hat, 1.0)))
    terms = (counted, weights * (y - mean[..., None]) ** 2, misfit, chi_squared, deviance)
    entries, *squares = (each.sum(axis=2, where=counted) for each in terms)
    return Goodness(entries, weight, mean, *squares)


def merge_goodness(left: list[Goodness], right: list[Goodness]) -> list[Goodness]:
    merged = []
    for a, b in zip(left, right, strict=True):
        both = Goodness(*map(np.add, a, b))
        share, apart = np.nan_to_num(b.weight / both.weight), b.mean - a.mean
        variation = both.variation + apart**2 * a.weight * share
        merged.append(both._replace(mean=a.mean + share * apart, variation=variation))
    return merged
