"""The noise and the curvature of one part at its optimum, for plain squares."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linalg.covariance import Sandwich
from morgen.runtime.linalg.roots import gram_root
from morgen.runtime.statistics.noise import residual_noise, residual_variance


class PartErrors:
    """`rows` is the model of the data, and `curved` that of the whole cost, both as roots.

    `noise_for` goes from each channel's leverage to its `Noise`, and `model_at` from x to a model.
    """

    kinked: Any = False  # the parameters that turn out to rest on a kink
    problem: Any = None  # if the cost is a sum over entries, which can be looked at again
    is_aligned = False  # whether all channels have the same rows in `rows`, up to their factors
    most_freedom: Any = None  # of an error, if the meat is not that of independent entries

    def __init__(
        self, layout: Any, rows: Any, curved: Any, free: Array, noise_for: Any, model_at: Any
    ):
        self.layout, self.model_at, self.factor = layout, model_at, curved.factor(0.0, free)
        self.sandwich = Sandwich(self.factor, rows)
        self.noise = noise_for(leverage := layout.of_channels(*self.sandwich.leverage))
        # A channel that has no say in any parameter cannot make an error unknown.
        self.variance = np.where(leverage > 0, self.noise.variance, 0.0)
        self.meat = self.sandwich.meat(layout.of_rows(self.variance))
        self.freedom = np.maximum(self.noise.freedom, 1e-6)

    def on_rows(self, problem: Any, x: Array, bend: Any = 1.0) -> "PartErrors":
        """`bend` is the mean curvature of each channel's cost, compared with its weights."""
        self.problem, self.x, self.bend = problem, x, bend * np.ones(self.freedom.shape)
        if correlate := problem.regression.structure.correlate:
            self.meat, self.most_freedom = correlate(self)
        return self

    def corrected(self, variance: Array, doubt: Array, variance_for: Any) -> tuple[Any, Any]:
        """From a variance and its doubt for independent entries, to those under the meat."""
        if self.most_freedom is None:
            return variance, doubt
        found = variance_for(self.meat)
        return found, found * np.fmax(doubt / variance, self.most_freedom[:, None] ** -0.5)


def data_model(estimate: Any, problem: Any, x: Array, sums: Any) -> tuple[Any, Any]:
    """The model of the data in square-root form, and its `sums`: those given, if they will do."""
    if estimate.careful or problem.layout.form.labels:
        sums = replace(problem, roots=True).sums(x)
    else:
        sums = [each._replace(matrix=gram_root(each.matrix)) for each in sums or problem.sums(x)]
    return problem.layout.model(sums, True), sums


def known_channels(problem: Any) -> Array:
    outputs, known = problem.layout.outputs, problem.data.known_sigma
    counts = [each.channels.stop - each.channels.start for each in outputs]
    return np.repeat([each.name in known for each in outputs], counts)


def count_entries(jacobian: Any) -> Any:
    shape = len(jacobian.columns), *jacobian.observed.y.shape[1:]
    return np.broadcast_to(jacobian.observed.weights > 0, shape).sum(axis=2)


def squares_errors(estimate: Any) -> Any:
    for problem, x, free, sums in estimate.at_optimum():
        rows, sums = data_model(estimate, squares := replace(problem, loss=None), x, sums)
        data = problem.data
        count = np.hstack(problem.reduce(count_entries, add_each, x)) if data.holes else data.rows
        known, costs = known_channels(problem), np.hstack([each.cost for each in sums])
        noise_for = functools.partial(residual_noise, count, costs, known=known)
        model_at = replace(squares, roots=estimate.careful).linearize
        curved = problem.penalized(rows, x)
        errors = PartErrors(problem.layout, rows, curved, free, noise_for, model_at)
        is_plain = len(sums) == 1 and not problem.layout.form.labels
        errors.is_aligned = is_plain and sums[0].matrix.shape[1] == 1
        yield errors.on_rows(squares, x)


def curve_errors(estimate: Any) -> Any:
    """For one plain curve, the sandwich is the noise times the inverse of H. Otherwise None."""
    data, (problem, model) = estimate.regression.data, estimate.problems()[0]
    if (
        estimate.careful
        or problem.bounded
        or problem.layout.width
        or data.holes
        or np.count_nonzero(estimate.astray)
    ):
        return None
    model = model or problem.linearize(problem.layout.gather(estimate.theta))
    if np.count_nonzero(model.diagonal) < model.diagonal.size or hasattr(model, "own"):
        return None
    is_small, used = hasattr(model, "inflations"), estimate.theta.shape[1]
    inflations = model.inflations if is_small else model.factor(0.0, True).inflations()
    noise, dof = residual_variance(data.rows, model.cost[:, None], used, bool(estimate.known))
    return np.sqrt(noise * inflations / model.diagonal), dof + 0 * model.cost
