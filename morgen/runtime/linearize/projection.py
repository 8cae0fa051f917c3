"""A small fit of many channels that share their columns, as a problem in the shared parameters.

Each channel's own parameters are linear, and are solved for at every point. The model is that of
Kaufman (1975).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.gram import GRAM_FLOOR, GramFactor, on_each
from morgen.runtime.linearize.small import SmallCurve


class Projected(NamedTuple):
    """As `GramModel`. `matrix` is H less what the own parameters absorb."""

    cost: Any
    size: Any
    gradient: Array
    diagonal: Array
    matrix: Array
    reduced_diagonal: Array
    own: Any  # their values, block of H and its inverse, response to each column, and the factors

    def times(self, vector: Array) -> Any:
        return self.matrix.dot(vector)

    def factor(self, damping: Any, free: Any) -> GramFactor:
        return GramFactor(self.matrix, self.reduced_diagonal + damping, free)


class SmallChannels(SmallCurve):
    def linearize(self, x: Array) -> Projected:
        own, width, owners = self.output.own, len(self.factors), self.output.owners
        columns, residuals, factors = self.rows[:width], self.rows[width:], self.factors[own:]
        self.fill(theta := np.concatenate((np.zeros(len(residuals) * own), x)))
        products = self.rows.dot(columns.T)
        gram, coupling = products[:own, :own], products[:own, own:]
        factor = GramFactor(gram, gram.diagonal(), 1.0)
        scales = factor.scale[:, None].dot(factor.scale[None])
        inverse = on_each(np.linalg.inv, factor.matrix) * scales
        best, response = products[width:, :own].dot(-inverse), inverse.dot(coupling)

        # The sums are taken anew, since those of a poor fit have lost the digits of a good one.
        theta[: best.size] = best.ravel()
        self.fill(theta)
        slopes = residuals.dot(columns.T)
        back = slopes[:, :own].dot(inverse)
        cost = abs(np.vdot(residuals, residuals) - np.vdot(back, slopes[:, :own]))
        gradient = factors.dot(slopes[:, own:] - back.dot(coupling)).diagonal()
        shares, shared = factors.dot(factors.T), products[own:width, own:]
        whole, matrix = shared * shares, (shared - coupling.T.dot(response)) * shares
        if owners is not None:
            gradient = gradient.dot(owners)
            whole, matrix = owners.T.dot(whole).dot(owners), owners.T.dot(matrix).dot(owners)

        diagonal, size = whole.diagonal(), self.size + np.vdot(best * gram.diagonal(), best)
        reduced = abs(matrix.diagonal()) + GRAM_FLOOR * diagonal
        followers = [best - back, gram, inverse, response, factors.copy()]
        if math.isfinite(cost + size + sum(reduced.tolist())):
            return Projected(cost, size, gradient, diagonal, matrix, reduced, followers)
        zeros, nothing = np.zeros(len(x)), [np.zeros(each.shape) for each in followers]
        infinite = np.float64(np.inf)
        return Projected(infinite, self.size, zeros, zeros, np.diag(zeros), zeros, nothing)

    def completed(self, x: Array, state: Any) -> tuple[Array, Array, Any]:
        (values, gram, inverse, response, factors), owners = state.model.own, self.output.owners
        by_column = x - state.x if owners is None else owners.dot(x - state.x)
        values = values - factors.T.dot((response * by_column).T)
        diagonal = np.concatenate(((gram.diagonal() + 0 * values).ravel(), state.model.diagonal))
        inflation = max(abs((gram * inverse).diagonal()).tolist())
        return np.concatenate((values.ravel(), x)), diagonal, inflation
