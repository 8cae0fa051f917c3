"""A dense problem with a penalty."""

import math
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
    penalty: Any = None  # from x to the smooth terms, then each derivative and its own

    def linearize(self, x: Array) -> Any:
        return self.penalized(super().linearize(x), x)

    def penalized(self, model: Any, x: Array) -> Any:
        value, *derivatives = self.penalty(x) if self.penalty else (0.0, 0 * x, np.diag(0 * x))
        table = self.count / 2 * by_entry(derivatives, math.isqrt(len(derivatives)) + 1)
        cost = model.cost + self.count * value
        rows = np.vstack([model.rows, gram_root(table[:, 1:])])
        return dense_model(cost, model.size, model.gradient + table[:, 0], rows)


@dataclass(kw_only=True)
class LassoProblem(PenalizedProblem):
    l1: Any = 0.0  # the factor of each abs(parameter) in g

    def penalized(self, model: Any, x: Array) -> Any:
        return super().penalized(
            model._replace(cost=model.cost + self.count * (self.l1 * abs(x)).sum()), x
        )

    def constraints(self, x: Array, gradient: Array) -> tuple[Any, ...]:
        return one_sided(x, gradient, self.l1 * self.count / 2, self.lower, self.upper)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        return self.beside_kinks(
            *super().errors(x, free & ((self.l1 == 0) | (x != 0))), self.l1 > 0
        )

    def beside_kinks(self, factor: Any, covariance: Array, dof: Any, kinked: Any) -> Any:
        return factor, np.where(np.logical_or.outer(kinked, kinked), np.nan, covariance), dof
