"""A dense problem with a penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compact.dense import DenseProblem, by_entry, dense_model, values_at
from morgen.runtime.linalg.box import one_sided
from morgen.runtime.linalg.roots import gram_root


@dataclass(kw_only=True)
class PenalizedProblem(DenseProblem):
    count: int  # P
    penalty: Any = None  # the kernel of the smooth terms, then of each derivative and its own

    def linearize(self, x: Array) -> Any:
        return self.penalized(super().linearize(x), x)

    def penalized(self, model: Any, x: Array) -> Any:
        if not self.penalty:
            return model
        value, *derivatives = self.penalty(**values_at(self, x))
        table = self.count / 2 * by_entry(derivatives, len(self.places) + 1)
        cost, root = model.cost + self.count * value, gram_root(table[:, 1:])
        return dense_model(cost, model.size, model.gradient + table[:, 0], np.r_[model.rows, root])


@dataclass(kw_only=True)
class Lasso:
    """Goes before a `PenalizedProblem` among the bases of a class."""

    l1: Array  # the factor of each abs(parameter) in g

    def penalized(self: Any, model: Any, x: Array) -> Any:
        cost = model.cost + self.count * (self.l1 * abs(x)).sum()
        return PenalizedProblem.penalized(self, model._replace(cost=cost), x)

    def constraints(self: Any, x: Array, gradient: Array) -> tuple[Any, ...]:
        return one_sided(x, gradient, self.l1 * self.count / 2, self.lower, self.upper)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        smooth: Any = super()
        factor, covariance, dof = smooth.errors(x, free & ((self.l1 == 0) | (x != 0)))
        return factor, np.where(np.add.outer(self.l1, self.l1) > 0, np.nan, covariance), dof
