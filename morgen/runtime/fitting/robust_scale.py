"""Fit under a robust cost whose `delta` follows the scale of the residuals (Huber, 1964)."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.verdict import STOPPED
from morgen.runtime.fitting.solve import restarted, solve_once
from morgen.runtime.fitting.strategy import FIRST_ORDER
from morgen.runtime.inputs.deltas import with_deltas
from morgen.runtime.inputs.shapes import shape_of
from morgen.runtime.linearize.rows import side_by_side
from morgen.runtime.linearize.subproblem import subproblem
from morgen.runtime.solvers.careful import Settings
from morgen.runtime.solvers.irls import with_loss
from morgen.runtime.statistics.estimate import evenly_sampled
from morgen.runtime.statistics.uneven import QUARTILE, middle

STEADY = 1e-3  # a relative change of the scale, far below its own error
LEAST_SCALE = 1e-7  # of the data's, for a model that fits most of them exactly
MOST_ROUNDS = 25


class RobustScale(NamedTuple):
    tuning: float  # `delta`, in standard deviations

    def __call__(self, regression: Any, strategy: Any, monitor: Any) -> Any:
        """It leaves the deltas in the data of `regression`."""
        data = regression.data
        if "delta" in data.stated or len(data.known_sigma) == len(data.spec.outputs):
            return solve_once(regression, strategy, monitor)
        sample = restarted(regression, regression.start, data=evenly_sampled(data))
        scales = spreads = channel_scales(sample, None, 0.0)

        def solved_with(scales: Values, start: Array, strategy: Any, **fields: Any) -> Any:
            deltas = {y: self.tuning * (s if data.lead else s[0]) for y, s in scales.items()}
            deltas |= {y: np.ones_like(deltas[y]) for y in data.known_sigma}
            regression.data = with_deltas(data, deltas)
            return solve_once(restarted(regression, start, **fields), strategy, monitor)

        # The rounds between the first and the last only serve the scale, and need no verdict.
        quick = strategy if strategy.method in FIRST_ORDER else strategy._replace(solve=roughly)
        unreviewed = regression.structure._replace(search=None)
        first = solved = solved_with(scales, regression.start, strategy)
        for _ in range(MOST_ROUNDS):
            if (solved.solution.status >= STOPPED).all():
                return solved
            found = channel_scales(sample, solved.solution.x, sample.data.rows / data.rows)
            found = {y: np.fmax(found[y], LEAST_SCALE * spreads[y]) for y in found}
            moving = {y: abs(found[y] / scales[y] - 1) > STEADY for y in found}
            if not any(each.any() for each in moving.values()):
                break
            scales = {y: np.where(moving[y], found[y], scales[y]) for y in found}
            solved = solved_with(scales, solved.solution.x, quick, structure=unreviewed)
        solved = solved_with(scales, solved.solution.x, strategy)
        return solved._replace(votes=np.where(solved.votes[:, 1:] > 0, solved.votes, first.votes))

    def gathered(self, batch: Any, found: Any) -> Any:
        """The data of a whole batch, with the deltas that were `found` for each block of fits."""
        deltas, data = {}, batch.data
        for y, axes in data.spec.outputs.items():
            whole = np.ones((batch.size, *shape_of(axes, data.sizes)))
            for fits, each in found:
                whole[fits] = each["delta"][y] if isinstance(each["delta"], dict) else each["delta"]
            deltas[y] = batch.shaped(whole)
        return with_deltas(data, deltas)


def roughly(problem: Any, x: Array) -> Any:
    return with_loss(problem, caution=1e-2).iterate(
        x, Settings(damping=1e-6, iterations=30, rough=1e-8)
    )


def counted_entries(jacobian: Any) -> Array:
    """The prediction and the data, with NaN for what does not count."""
    y = np.where(jacobian.observed.weights > 0, jacobian.observed.y, np.nan)
    shape = len(jacobian.columns), *y.shape[1:]
    return np.stack([np.broadcast_to(each, shape) for each in (jacobian.hat, y)], axis=1)


def channel_scales(regression: Any, theta: Any, share: float) -> Values:
    """By output, fit and channel: that of the residuals at `theta`, or else of the data.

    A fit can draw one residual to 0 for each parameter, so as many are left out (Maronna, Martin
    and Yohai, Robust Statistics, 2006, section 4.4). These rows are a `share` of all.
    """
    scales, data = {}, regression.data
    at = np.zeros((data.fits, regression.start.shape[1])) if theta is None else theta
    for part in regression.structure.parts:
        layout = (problem := subproblem(regression, part, False)).layout
        found = problem.reduce(counted_entries, side_by_side, layout.gather(at))
        for output, (hat, y) in zip(layout.outputs, (a.swapaxes(0, 1) for a in found), strict=True):
            if theta is None:
                sizes = abs(y - middle(y)), abs(y)
                tried = [middle(sizes[0]), *(np.fmax.reduce(a, -1, keepdims=True) for a in sizes)]
                scale = np.select([each > 0 for each in tried], tried, 1.0)
            else:
                fitted = (problem.lower < problem.upper).sum(axis=1)[:, None, None]
                scale = middle(abs(hat - y), share * fitted / layout.channels)
            shape = shape_of(data.spec.outputs[output.name], data.sizes)
            scales[output.name] = scale.reshape(data.fits, *shape) / QUARTILE
    return scales
