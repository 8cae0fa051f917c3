"""The test of optimality for first-order methods: the gradients of the rows must cancel.

It is Rao's score test, so the distance to the optimum is in standard errors and has no units.
"""

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.box import unblocked
from morgen.runtime.linearize.objective import Objective, Scatter

SETTLED = 1e-5  # the distance from the optimum that counts as none


class ScoreTest:
    """It sees only the parameters that `gradient` does not press against a bound."""

    def __init__(self, problem: Objective, x: Array, gradient: Array, scatter: Scatter) -> None:
        self.slope, self.lower, self.upper = problem.constraints(x, gradient)
        size = np.sqrt(scatter.diagonal() + scatter.stiffness)
        free = unblocked(x, self.slope, self.lower, self.upper) & ((size != 0) | (self.slope != 0))
        self.free, self.size, self.whitening = free, size[free], None
        if scatter.squares.ndim == 2:
            correlation = scatter.squares[np.ix_(free, free)] / self.size / self.size[:, None]
            np.fill_diagonal(correlation, 1.0)
            values, vectors = np.linalg.eigh(np.nan_to_num(correlation))
            self.whitening = vectors / np.sqrt(np.maximum(values, 1e-12))

    def whitened(self, slopes: Array) -> Array:
        scaled = slopes[..., self.free] / self.size
        return np.asarray(scaled if self.whitening is None else scaled @ self.whitening)

    def distance(self) -> float:
        """Of many parameters, only the farthest counts."""
        order = np.inf if self.whitening is None else 2
        return float(np.linalg.norm(np.append(self.whitened(self.slope), 0.0), order))


def scores_cancel(
    problem: Objective, x: Array, gradient: Array, scatter: Scatter, strictness: float = 1.0
) -> bool:
    """Where the rows have no gradients, they must fit exactly."""
    exact = scatter.misfit <= 1e-22 / strictness**2 and not problem.penalty
    return exact or ScoreTest(problem, x, gradient, scatter).distance() <= SETTLED / strictness


def scatter_at_rest(problem: Objective, x: Array, gradient: Array) -> Scatter:
    """A parameter that one row decides has no scatter at the optimum. Take its curvature."""
    scatter = problem.scatter(x)
    if not (shift := 1e-6 * x * (gradient**2 > 0.8 * scatter.diagonal())).any():
        return scatter
    beside = problem.scatter(np.clip(x + shift, problem.lower, problem.upper)).diagonal()
    grows = (shift != 0) & (beside > 4 * scatter.diagonal())
    curvature = np.where(grows, beside**0.5 / abs(shift), 0)
    return scatter._replace(stiffness=scatter.stiffness + scatter.unit * curvature)
