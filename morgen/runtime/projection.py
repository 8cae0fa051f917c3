"""A small fit of many channels that share their columns, as a problem in the shared parameters."""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.algebra import invert_each
from morgen.runtime.dense import Dense, Small, balanced
from morgen.runtime.factors import GRAM_FLOOR
from morgen.runtime.spec import Array


class Own(NamedTuple):
    """The parameters that each channel has to itself, at their best for the shared ones."""

    values: Array  # by channel
    gram: Array  # their block of H
    inverse: Array
    response: Array  # how they make up for each column of a shared parameter
    mix: Array
    owners: Any

    def after(self, step: Array) -> Any:
        """Their values after a small step of the shared parameters, and their curvatures."""
        by_column = step if self.owners is None else self.owners.dot(step)
        values = self.values - self.mix.T.dot((self.response * by_column).T)
        return values.ravel(), (self.gram.diagonal() + np.zeros(values.shape)).ravel()

    def inflation(self) -> Any:
        return max(abs((self.gram * self.inverse).diagonal()).tolist())


def linearise_channels(job: Small, x: Array) -> Dense:
    """The model with each channel's own parameters, which are linear, at their best for `x`."""
    own, width, owners = job.output.own, len(job.mix), job.output.owners
    columns, residuals, mix = job.rows[:width], job.rows[width:], job.mix[own:]
    theta = np.concatenate((np.zeros(len(residuals) * own), x))
    job.fill(theta)
    products = job.rows.dot(columns.T)
    gram, coupling = products[:own, :own], products[:own, own:]
    scaled, scale = balanced(gram, gram.diagonal(), 1.0)
    inverse = invert_each(scaled) * scale[:, None].dot(scale[None])
    best, response = products[width:, :own].dot(-inverse), inverse.dot(coupling)

    # The sums are taken anew, since those of a poor fit have lost the digits of a good one.
    theta[: best.size] = best.ravel()
    job.fill(theta)
    slopes = residuals.dot(columns.T)
    back = slopes[:, :own].dot(inverse)
    cost = abs(np.vdot(residuals, residuals) - np.vdot(back, slopes[:, :own]))
    gradient = mix.dot(slopes[:, own:] - back.dot(coupling)).diagonal()
    shares, shared = mix.dot(mix.T), products[own:width, own:]
    whole, matrix = shared * shares, (shared - coupling.T.dot(response)) * shares
    if owners is not None:
        gradient = gradient.dot(owners)
        whole, matrix = owners.T.dot(whole).dot(owners), owners.T.dot(matrix).dot(owners)

    diagonal, size = whole.diagonal(), job.size + np.vdot(best * gram.diagonal(), best)
    left = abs(matrix.diagonal()) + GRAM_FLOOR * diagonal
    if not math.isfinite(cost + size + sum(left.tolist())):
        zeros, unknown = np.zeros(len(x)), np.zeros(gram.shape)
        nothing = Own(
            np.zeros(best.shape),
            unknown,
            unknown,
            np.zeros(response.shape),
            np.zeros(mix.shape),
            owners,
        )
        return Dense(np.float64(np.inf), job.size, zeros, zeros, np.diag(zeros), zeros, nothing)
    followers = Own(best - back, gram, inverse, response, mix.copy(), owners)
    return Dense(cost, size, gradient, diagonal, matrix, left, followers)
