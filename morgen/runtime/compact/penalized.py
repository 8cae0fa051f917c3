"""A dense problem with a penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem, by_entry, dense_model
from morgen.runtime.linalg.box import one_sided
from morgen.runtime.linalg.roots import gram_root


@dataclass(kw_only=True)
class PenalizedProblem(DenseProblem):
    count: int  # P
    penalty: Any = None  # the kernel of the smooth terms, then of each derivative and its own
    l1: Any = 0.0  # the factor of each abs(parameter) in g

    def linearize(self, x: Array) -> Any:
        return self.penalized(super().linearize(x), x)

    def penalized(self, model: Any, x: Array) -> Any:
        cost = model.cost + self.count * (self.l1 * abs(x)).sum()
        if not self.penalty:
            return model._replace(cost=cost)
        value, *derivatives = self.penalty(**self.at(x))
        table = self.count / 2 * by_entry(derivatives, len(self.places) + 1)
        rows, gradient = np.vstack([model.rows, gram_root(table[:, 1:])]), table[:, 0]
        return dense_model(cost + self.count * value, model.size, model.gradient + gradient, rows)

    def constraints(self, x: Array, gradient: Array) -> tuple[Any, ...]:
        return one_sided(x, gradient, self.l1 * self.count / 2, self.lower, self.upper)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        factor, covariance, dof = self.smooth_errors(x, free & ((self.l1 == 0) | (x != 0)))
        return factor, np.where(np.add.outer(self.l1, self.l1) > 0, np.nan, covariance), dof

    smooth_errors = DenseProblem.errors
