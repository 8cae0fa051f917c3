"""How closely the model follows each output."""

import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.data import unrepeated


class Goodness(NamedTuple):
    """By fit and channel. Each entry has its weight over its sigma squared."""

    entries: Array
    weight: Array
    mean: Array
    variation: Array  # the squares about the mean
    misfit: Array  # the squared residuals
    chi_squared: Array  # the same, each over the variance that the likelihood gives it
    log_density: Array

    def r_squared(self) -> Any:
        return 1 - self.misfit / self.variation

    def is_exact(self) -> bool:
        return bool((self.misfit <= 1e-20 * (self.variation + self.weight * self.mean**2)).all())


def measure_goodness(problem: Any, x: Array) -> dict[str, Goodness]:
    structure, fits = problem.regression.structure, problem.data.fits
    noise = structure.weigh if "noise" in problem.data.spec.kernels else None
    work = functools.partial(block_goodness, structure.likelihood, noise)
    found = zip(problem.layout.outputs, problem.reduce(work, merge_goodness, x), strict=True)
    kept = ((output.name, each) for output, each in found if not output.is_noise)
    return {y: Goodness(*(a.reshape(fits, -1) for a in each)) for y, each in kept}


def block_goodness(likelihood: Any, noise: Any, jacobian: Any) -> Goodness:
    hat, y, scale = likelihood.mean(jacobian.hat), jacobian.observed.y, jacobian.observed.scale
    shape = len(jacobian.columns), *y.shape[1:]
    weights = np.broadcast_to(1.0 if scale is None else scale**2, shape)
    weight, counted = weights.sum(axis=2), weights > 0
    mean = np.nan_to_num((weights * y).sum(axis=2) / weight)
    misfit = weights * (y - hat) ** 2
    variance = likelihood.pearson(hat, noise and noise.declared(jacobian)[1])
    density = likelihood.log_density(y, jacobian.hat, unrepeated(weights), variance)
    chi_squared = np.where(misfit == 0, 0.0, misfit / variance)
    terms = (counted, weights * (y - mean[..., None]) ** 2, misfit, chi_squared, density)
    entries, *squares = (np.broadcast_to(a, shape).sum(axis=2, where=counted) for a in terms)
    return Goodness(entries, weight, mean, *squares)


def merge_goodness(left: list[Goodness], right: list[Goodness]) -> list[Goodness]:
    merged = []
    for a, b in zip(left, right, strict=True):
        both = Goodness(*map(np.add, a, b))
        share, apart = np.nan_to_num(b.weight / both.weight), b.mean - a.mean
        variation = both.variation + apart**2 * a.weight * share
        merged.append(both._replace(mean=a.mean + share * apart, variation=variation))
    return merged
