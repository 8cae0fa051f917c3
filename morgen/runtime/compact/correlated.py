"""A dense problem whose outputs share parameters."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem
from morgen.runtime.statistics.correlation import LIKELY


class CorrelatedProblem(DenseProblem):
    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        """With the covariances between outputs, if those change an error by more than chance."""
        (factor, plain, dof), (residual, jacobian, _) = super().errors(x, free), self.weighted(x)
        at = self.entries[4].argsort(kind="stable").reshape(int(self.entries[4].max()) + 1, -1)
        moves, seen = (jacobian @ factor.whitening @ factor.whitening.T)[at], self.entries[1] > 0
        pairs, scores = (seen[at] * 1.0) @ seen[at].T * (1 - np.eye(len(at))), residual[at]
        between = scores @ scores.T / np.where(pairs >= 10, pairs * dof / seen.sum(), np.inf)
        added = np.tensordot(moves, np.tensordot(between, moves, 1), ((0, 1), (0, 1)))
        is_clear = (added**2 * dof > 2 * LIKELY**2 * (len(at) - 1) * plain**2).diagonal().any()
        return factor, plain + added * is_clear, dof
