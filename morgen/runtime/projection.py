"""A small fit of many channels that share their columns, as a problem in the shared parameters."""

import math

import numpy as np

from morgen.runtime.dense import Dense, Small
from morgen.runtime.factors import GRAM_FLOOR, unit_diagonal
from morgen.runtime.spec import Array


def linearise_channels(job: Small, x: Array) -> Dense:
    """The model with each channel's own parameters, which are linear, at their best for `x`."""
    own, width, owners = job.space.output.own, len(job.mix), job.space.output.owners
    columns, residuals, mix = job.rows[:width], job.rows[width:], job.mix[own:]
    theta = np.concatenate((job.space.own_zeros, x))
    job.fill(theta)
    products = job.rows.dot(columns.T)
    gram, coupling = products[:own, :own], products[:own, own:]
    scale = (gram.diagonal() + 1e-300) ** -0.5
    inverse = np.linalg.inv(unit_diagonal(gram, scale)) * scale * scale[:, None]
    best = -products[width:, :own].dot(inverse)

    # The sums are taken anew, since those of a poor fit have lost the digits of a good one.
    theta[: best.size] = best.ravel()
    job.fill(theta)
    slopes = residuals.dot(columns.T)
    back = slopes[:, :own].dot(inverse)
    cost = abs(np.vdot(residuals, residuals) - np.vdot(back, slopes[:, :own]))
    gradient = mix.dot(slopes[:, own:] - back.dot(coupling)).diagonal()
    shares, shared = mix.dot(mix.T), products[own:width, own:]
    whole, matrix = shared * shares, (shared - coupling.T.dot(inverse.dot(coupling))) * shares
    if owners is not None:
        gradient = gradient.dot(owners)
        whole, matrix = owners.T.dot(whole).dot(owners), owners.T.dot(matrix).dot(owners)

    diagonal, size = whole.diagonal(), job.size + np.vdot(best * gram.diagonal(), best)
    left = abs(matrix.diagonal()) + GRAM_FLOOR * diagonal
    if not math.isfinite(cost + size + sum(left.tolist())):
        zeros, nothing = np.zeros(len(x)), (np.zeros(best.shape), np.eye(own), np.eye(own))
        return Dense(np.float64(np.inf), job.size, zeros, zeros, np.diag(zeros), zeros, nothing)
    return Dense(cost, size, gradient, diagonal, matrix, left, (best - back, gram, inverse))
