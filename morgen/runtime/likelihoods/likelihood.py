"""What a cost says about the noise. Criteria, residuals and bands follow from it."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values


class Likelihood:
    """For a cost that is none: only the residuals tell of the noise."""

    source = ""  # of the errors, in words, unless they are those of least squares
    data = ""  # what the data must be, in words
    support = -np.inf, np.inf
    scatters = False  # whether a new entry's variance is the `scatter` of its channel's `Noise`
    is_stated = False  # whether it is `variance`, so that the residuals need not be asked
    resembles = True  # whether the prediction is in the units of the data
    ties = 0  # the entries of a row that follow from its others

    def mean(self, hat: Array) -> Any:
        """The prediction, from what the solvers linearise."""
        return hat

    def variance(self, mean: Array, noise: Any) -> Any:
        """Of an entry of weight 1, up to its channel's factor. `noise` is the declared one."""
        return 1.0

    def pearson(self, mean: Array, noise: Any) -> Any:
        """What divides a squared residual in chi-squared."""
        return self.variance(mean, noise)

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        """Each entry's share of the log-likelihood, as far as one entry can tell it."""
        return np.nan

    def total(self, goodness: Values, known: Any) -> tuple[Any, int]:
        """By fit, the log-likelihood; and how many parameters it has besides the model's."""
        return sum(each.log_density.sum(axis=1) for each in goodness.values()), 0

    def band(self, mean: Array, width: Array) -> list[Array]:
        """The limits of the curve, which to first order lie `width` to each side."""
        return [(mean + side * width).clip(*self.support) for side in (-1, 1)]


class Normal(Likelihood):
    """Least squares. The outputs that have no sigma share one variance, as they do in the cost."""

    scatters = True

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        return np.log(weights / (2 * np.pi)) / 2

    def total(self, goodness: Values, known: Any) -> tuple[Any, int]:
        total = super().total(goodness, known)[0]
        total = total - sum(goodness[y].misfit.sum(axis=1) for y in known) / 2
        if not (others := [each for y, each in goodness.items() if y not in known]):
            return total, 0
        count = sum(each.entries.sum(axis=1) for each in others)
        misfit = sum(each.misfit.sum(axis=1) for each in others)
        return total - count * (1 + np.log(misfit / count)) / 2, 1


class Resistant(Likelihood):
    """A cost that allows for outliers."""

    source = "errors are sandwich estimates, with the noise estimated per output"
    scatters = True


class Quantiles(Likelihood):
    source = "errors come from the density of the residuals at 0"


class Unspecified(Likelihood):
    """A custom cost, whose prediction may be a logit, say."""

    source = "errors are sandwich estimates from each row's gradient"
    resembles = False
