"""The cost and gradient as functions of one parameter vector, for first-order methods."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import add_each, rows_per_block
from morgen.runtime.evaluation.cost import add_penalty, cost_sums
from morgen.runtime.evaluation.hessian import weighted_block
from morgen.runtime.fitting.progress import silence
from morgen.runtime.inputs.data import Data
from morgen.runtime.linalg.box import one_sided
from morgen.runtime.spec import Key

FULL_MATRIX = 300  # parameters, up to which their rows' gradients are compared with each other


class Scatter(NamedTuple):
    """How the rows' costs and gradients vary. It gives each parameter a natural unit."""

    unit: float  # how much the rows' costs differ
    scale: Array  # a change of each parameter that moves a row's cost by about one unit
    squares: Array  # the sum of the outer products of the rows' gradients, or its diagonal
    stiffness: Array  # what the penalty's curvature amounts to on that diagonal
    misfit: float  # the squared residuals over the squared data

    def diagonal(self) -> Array:
        return self.squares.diagonal() if self.squares.ndim == 2 else self.squares


@dataclass(kw_only=True)
class Objective:
    """P * g for one fit. Its gradient leaves out the abs penalties, which `constraints` adds."""

    evaluate: Any  # from x, and perhaps some rows, to g and its derivatives
    scores: Any  # from x to the sums of `score_sums`
    penalty: Any  # from x to its derivatives; or None
    count: float  # P
    lower: Array
    upper: Array
    l1: Any  # P times the factor of each abs(parameter)
    in_model: Any  # the parameters that are not the cost's own
    pooled: Any = np.asarray  # gives the units of a layer one scale, lest an idle one run wild
    rows: int = 0  # from which mini-batches are drawn
    leave_corner: Any = None
    report: Any = silence
    slack: float = 0.0  # how many times farther than `SETTLED` a fit may stop

    def __call__(self, x: Array, *rows: Any) -> tuple[float, Array]:
        cost, *slopes = self.evaluate(x, *rows)
        return self.count * float(cost), self._smooth(x, slopes)

    def _smooth(self, x: Array, slopes: Any) -> Any:
        return self.count * np.concatenate(slopes, axis=None) - self.l1 * np.sign(x)

    def constraints(self, x: Array, gradient: Array) -> tuple[Array, ...]:
        return one_sided(x, gradient, self.l1, self.lower, self.upper)

    def scatter(self, x: Array, full: bool = False) -> Scatter:
        total, square, squares, misfit, size = self.scores(x, full or len(x) <= FULL_MATRIX)
        mean, mean_square = total / self.count, square / self.count
        unit = np.sqrt(max(mean_square - mean**2, 1e-12 * mean_square))
        diagonal, stiffness = squares.diagonal() if squares.ndim == 2 else squares, 0 * x

        def scale_for(squares: Array) -> Array:
            scale = unit / np.sqrt(self.pooled(squares) / self.count)
            return np.where(np.isfinite(scale) & (scale > 0), scale, np.where(x != 0, abs(x), 1.0))

        if self.penalty:
            shift = scale_for(diagonal)
            after, before = (self._smooth(at, self.penalty(at)) for at in (x + shift, x))
            stiffness = np.nan_to_num(unit * abs((after - before) / shift), posinf=0)
        misfit = np.divide(misfit, size) if misfit else 0.0
        return Scatter(unit, scale_for(diagonal + stiffness), squares, stiffness, misfit)


def score_sums(scores: Any, entries: Any, full: bool) -> list[Any]:
    """From each row's cost and gradient; and each output's prediction, data and weights."""
    cost, *slopes = scores
    rows = np.hstack([each.reshape(len(cost), int(np.prod(each.shape[1:]))) for each in slopes])
    misfit = sum(((hat - y) ** 2).sum(where=weights > 0) for hat, y, weights in entries)
    squares = misfit, sum((y**2).sum(where=weights > 0) for _, y, weights in entries)
    return [cost.sum(), cost @ cost, rows.T @ rows if full else (rows**2).sum(axis=0), *squares]


def block_scores(values: Values, full: bool, data: Data, rows: slice) -> list[Any]:
    spec, values = data.spec, values | weighted_block(data, rows)
    hats = zip(spec.kernels["model"](values), spec.outputs, strict=True)
    entries = [(hat, values[y], values[Key("weights", y)]) for hat, y in hats]
    return score_sums(spec.kernels["scores"](values), entries, full)


def objective_of(regression: Any) -> Objective:
    data, structure, params = regression.data, regression.structure, regression.params
    spec, count, size = data.spec, float(regression.count[0]), regression.start.shape[1]
    known = {axis for axes in (spec.inputs | spec.outputs).values() for axis in axes}
    inner = [axes for name, axes in spec.parameters.items() if name not in structure.linear]
    layers = {axis for axes in inner if axes[1:] for axis in axes} - known - {*spec.labels.values()}

    def scores(x: Array, full: bool) -> Any:
        values = data.shared(spec.kernels["scores"], spec.kernels["model"]) | params(x)
        step = max(1, min(rows_per_block(spec, data.sizes), 300_000 // size))
        return data.fold(functools.partial(block_scores, values, full), add_each, step)

    def pooled(squares: Array) -> Array:
        for name, view in params(squares := squares[None].copy()).items():
            along = [at for at, axis in enumerate(spec.parameters[name], 1) if axis in layers]
            view[...] = view.mean(axis=tuple(along), keepdims=True)
        return squares.ravel()

    def evaluate(x: Array, rows: Any = None) -> Any:
        return cost_sums(data if rows is None else data.pick(rows), params(x))

    def penalty(x: Array) -> Any:
        return add_penalty(data, params(x), [0.0] * (1 + len(fitted)))[1:]

    fitted = [any(name in part.parameters for part in structure.parts) for name in spec.parameters]
    return Objective(
        evaluate=evaluate, penalty="penalty" in spec.kernels and penalty, scores=scores,
        rows=data.rows, pooled=pooled, count=count, leave_corner=structure.leave_corner,
        l1=np.zeros(size) if regression.l1 is None else count * regression.l1[0],
        lower=regression.lower[0], upper=regression.upper[0],
        in_model=np.repeat(fitted, [place.size for place in regression.places.values()]),
    )  # fmt: skip
