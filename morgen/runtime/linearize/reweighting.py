"""The sums over a block of rows, under a cost other than plain squares."""

import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linearize.channels import Channels, Jacobian, Sums
from morgen.runtime.linearize.rows import by_channel
from morgen.runtime.spec import Key


class Reweighting(NamedTuple):
    kernels: dict[str, Any] = {}  # by output: the declared cost of an entry, and two derivatives

    def declared(self, jacobian: Jacobian) -> Any:
        return functools.partial(self._evaluate, jacobian)

    def _evaluate(self, jacobian: Jacobian, at: Array) -> list[Array]:
        output, at = jacobian.output, np.broadcast_to(at, (len(at), *jacobian.observed.y.shape[1:]))
        entry = {Key("prepared", f"at_{output.name}"): at.reshape(len(at), *output.shape, -1)}
        found = self.kernels[output.name](jacobian.values | entry)
        return [by_channel(each, output) for each in found]

    def __call__(
        self, layout: Channels, loss: Any, jacobian: Jacobian, roots: bool, products: Any
    ) -> Sums:
        observed, columns = jacobian.observed, counted_columns(jacobian)
        cost, slope, weight = loss.weighted(observed, jacobian.hat, self.declared(jacobian))
        shape = (len(columns), *observed.y.shape[1:])
        size = np.broadcast_to(weight * observed.y**2, shape).sum(axis=(1, 2))
        matrix = layout.squared(jacobian, columns * np.sqrt(weight)[:, :, None], roots, products)
        slope = layout.projected(jacobian, columns, np.broadcast_to(slope, shape), products)
        return Sums(matrix, slope, np.broadcast_to(cost, shape).sum(axis=2), size, jacobian.factors)

    def offset(self, problem: Any) -> Any:
        """What the loss leaves out of P * g, for each fit."""
        if not hasattr(problem.loss, "offset"):
            return 0.0
        x = np.zeros((problem.data.fits * problem.layout.copies, problem.layout.size))
        return sum(problem.reduce(functools.partial(offset_sum, problem.loss), add_each, x))


def offset_sum(loss: Any, jacobian: Jacobian) -> Any:
    return loss.offset(jacobian.observed).sum(axis=(1, 2)) + np.zeros(len(jacobian.columns))


def counted_columns(jacobian: Jacobian) -> Any:
    """With 0 in the holes, whatever the model gives there."""
    observed, columns = jacobian.observed, jacobian.columns[:, :, :-1]
    return np.where(observed.weights[:, :, None] > 0, columns, 0.0) if observed.holes else columns
