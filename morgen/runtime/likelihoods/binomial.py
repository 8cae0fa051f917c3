"""Shares of trials, in two classes or in several. An entry's weight is its number of trials."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.kernels.elementwise import xlogy
from morgen.runtime.likelihoods.poisson import Counts, Poisson, log_factorial
from morgen.runtime.linearize.rows import Observed


class Multinomial(Poisson):
    """Shares and probabilities both add up to 1, so the Poisson cost is theirs too (Baker, 1994).

    Steps use the Fisher information, which for a softmax is the exact curvature.
    """

    most = 1

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        cost, slope, _, information = super().entries(observed, hat, declared)
        return [cost, slope, information, information]

    def offset(self, observed: Observed) -> Any:
        return observed.times(observed.weights, -xlogy(observed.y, observed.y))

    def noise(self, sums: Any, leverage: Array, known: Array) -> Any:
        """One class of each row follows from the others."""
        found = super().noise(sums, leverage, known)
        return found._replace(dof=found.dof - sums[0] / leverage.shape[-1])


class Binomial(Poisson):
    """The successes and the failures, as two counts."""

    most = 1

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        yes = super().entries(observed, hat, declared)
        no = super().entries(observed._replace(y=1 - observed.y), 1 - hat, declared)
        return [yes[0] + no[0], yes[1] - no[1], yes[2] + no[2], yes[3] + no[3]]

    def offset(self, observed: Observed) -> Any:
        y = observed.y
        return observed.times(observed.weights, -xlogy(y, y) - xlogy(1 - y, 1 - y))


class Logistic(Poisson):
    """In the log-odds, which are linear and keep their digits where a probability rounds to 1."""

    most = 1

    def entries(self, observed: Observed, hat: Array, declared: Any) -> list[Any]:
        odds = np.exp(-abs(hat))  # of the less likely outcome
        share = np.where(hat > 0, 1 - observed.y, observed.y)  # which it has in the data
        rare = odds / (1 + odds)
        slope, curvature = np.where(hat > 0, share - rare, rare - share) / 2, rare * (1 - rare) / 2
        return [np.log1p(odds) + share * abs(hat), slope, curvature, curvature]

    def offset(self, observed: Observed) -> Any:
        return 0 * observed.y


def log_ways(share: Array, trials: Any) -> Any:
    """One class's term of the logarithm of the multinomial coefficient."""
    return share * log_factorial(trials) - log_factorial(trials * share)


class Trials(Counts):
    data = "the binomial cost is for 0 or 1, or for shares with their trials as weights"
    support = 0, 1

    def variance(self, mean: Array, noise: Any) -> Any:
        return mean * (1 - mean)

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        return self.log_chance(y, hat) * weights + log_ways(y, weights) + log_ways(1 - y, weights)

    def log_chance(self, y: Array, hat: Array) -> Any:
        return xlogy(y, hat) + xlogy(1 - y, 1 - hat)

    def band(self, mean: Array, width: Array) -> list[Array]:
        """Symmetric in the log-odds, and so within 0 and 1."""
        factor = np.exp(np.where(width == 0, 0.0, width / (mean * (1 - mean))).clip(max=700))
        return [mean / (mean + (1 - mean) * each) for each in (factor, 1 / factor)]


class LogOdds(Trials):
    def mean(self, hat: Array) -> Any:
        return np.exp(-np.logaddexp(0, -hat))

    def log_chance(self, y: Array, hat: Array) -> Any:
        return -y * np.logaddexp(0, -hat) - (1 - y) * np.logaddexp(0, hat)


class Classes(Trials):
    data = "the multinomial cost is for one-hot rows, or for shares with their trials as weights"
    ties = 1

    def pearson(self, mean: Array, noise: Any) -> Any:
        return mean

    def log_density(self, y: Array, hat: Array, weights: Any, variance: Any) -> Any:
        return weights * xlogy(y, hat) + log_ways(y, weights)
