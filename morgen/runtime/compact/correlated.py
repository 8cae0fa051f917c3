"""Errors for a dense problem whose outputs share parameters."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.covariance import sandwich
from morgen.runtime.statistics.correlation import LIKELY


def with_correlation(moves: Array, noise: Array, entries: Array, scores: Array, dof: Any) -> Any:
    """With the covariances between outputs, if those change an error by more than chance."""
    at = entries[4].argsort(kind="stable").reshape(int(entries[4].max()) + 1, -1)
    pairs = (seen := 1.0 * (entries[1][at] > 0)) @ seen.T * (1 - np.eye(len(at)))
    between = scores[at] @ scores[at].T / np.where(pairs >= 10, pairs * dof / seen.sum(), np.inf)
    added = np.tensordot(moves[at], np.tensordot(between, moves[at], 1), ((0, 1), (0, 1)))
    plain = sandwich(moves, noise, moves)
    is_clear = (added**2 * dof > 2 * LIKELY**2 * (len(at) - 1) * plain**2).diagonal().any()
    return plain + added * is_clear
