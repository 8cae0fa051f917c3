"""A dense problem under a cost other than plain squares, and its errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem, dense_model
from morgen.runtime.linearize.rows import Observed
from morgen.runtime.statistics.bandwidth import bandwidth, smoothed


@dataclass(kw_only=True)
class LossProblem(DenseProblem):
    declared: Any = None  # from each entry's residual to its cost and two derivatives
    exact: Any = None  # the loss for the errors, if the solver has none

    def penalized(self, model: Any, x: Array) -> Any:
        return model

    def observed(self, x: Array) -> tuple[Observed, Array, Array]:
        """The data, the prediction and the Jacobian."""
        (y, weights, sigma, _, _), table = self.entries, self.table(x)
        observed = Observed(y, 0.0, weights, sigma, np.sqrt(weights) / sigma, True)
        return observed, table[0], np.where(weights > 0, table[1:], 0.0).T

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        (observed, hat, jacobian), loss = self.observed(x), self.exact or self.loss
        channel, residual = self.entries[4].astype(int), (hat - observed.y) / observed.sigma
        own = (channel == np.unique(channel)[:, None]) & (observed.weights > 0)
        width = bandwidth(residual, own)[channel, 0]
        weight, terms = loss.moments(observed, hat, lambda at: smoothed(self.declared, width, at))
        *sums, known = (np.bincount(channel, each) for each in (*terms, self.entries[3]))
        rows, bend = np.sqrt(weight)[:, None] * jacobian, np.sqrt(loss.bend(sums))[channel, None]
        factor = self.penalized(dense_model(0, 0, 0 * x, bend * rows), x).factor(0.0, free)
        leverage = ((whitened := rows @ factor.whitening) ** 2).sum(axis=1)
        noise = loss.noise(sums, np.bincount(channel, leverage), known)
        moves, variance = whitened @ factor.whitening.T, noise.variance[channel]
        rest = self.entries, np.sqrt(terms[1]) * np.sign(residual), (dof := noise.dof.sum())
        return factor, self.covariance(moves, np.where(leverage > 0, variance, 0), *rest), dof
