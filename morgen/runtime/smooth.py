"""A whole problem as a plain function of one vector, for costs and sizes that allow no more."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.blocks import add_each, rows_per_block, threads_pay
from morgen.runtime.data import Data
from morgen.runtime.objective import add_penalty, counted_rows
from morgen.runtime.spec import Array, Values
from morgen.runtime.steps import one_sided, unblocked
from morgen.runtime.task import Task

FULL_MATRIX = 300  # parameters, up to which their rows' gradients are compared with each other
SETTLED = 1e-5  # the distance from the optimum, in standard errors, that counts as none


class Spread(NamedTuple):
    """How the rows' costs and gradients scatter. It gives each parameter a natural unit."""

    unit: float  # how much the rows' costs differ
    scale: Array  # a change of each parameter that moves a row's cost by about one unit
    squares: Array  # the sum of the outer products of the rows' gradients, or its diagonal
    stiffness: Array  # what the penalty's curvature amounts to on that diagonal
    misfit: float  # the squared residuals over the squared data

    def diagonal(self) -> Array:
        return self.squares.diagonal() if self.squares.ndim == 2 else self.squares


class Smooth:
    """P * g for one fit. Its gradient leaves out the abs penalties, which `constraints` adds."""

    def __init__(self, task: Task, seed: Any = 0) -> None:
        self.task, self.seed, self.count = task, seed, float(task.count[0])
        self.lower, self.upper = task.lower[0, :-1], task.upper[0, :-1]
        self.kinks = 0.0 if task.kinks is None else self.count * task.kinks[0, :-1]
        self.step = rows_per_block(task.spec, task.sizes)

    def __call__(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        source = self.task.source if rows is None else self.task.source.pick(rows)
        data, params = source.data, self.task.params(x)
        kernel = "weighted_cost_and_gradient" if data.weighted else "cost_and_gradient"
        work = functools.partial(run_on_rows, kernel, data.shared(kernel) | params)
        sums = source.fold(work, add_each, self.step, threads_pay(data.spec, data.sizes, data.rows))
        cost, *slopes = add_penalty(data, params, sums)
        gradient = self.count * np.concatenate(slopes, axis=None) - self.kinks * np.sign(x)
        return self.count * float(cost), gradient

    def of_the_cost_alone(self, x: Array) -> "Smooth | None":
        """This problem with the model's parameters held at `x`, if that leaves any."""
        held = np.zeros((1, len(x)), bool)
        for name, view in self.task.params(held).items():
            view[...] = any(name in part.parameters for part in self.task.plan.parts)
        if held.all():
            return None
        other = copy.copy(self)
        other.lower, other.upper = np.where(held[0], x, [self.lower, self.upper])
        return other

    def constraints(self, x: Array, gradient: Array) -> tuple[Array, ...]:
        return one_sided(x, gradient, self.kinks + 0 * x, self.lower, self.upper)

    def spread(self, x: Array, full: bool = False) -> Spread:
        data, full = self.task.source.data, full or len(x) <= FULL_MATRIX
        values = data.shared("scores") | data.shared("model") | self.task.params(x)
        work = functools.partial(score_sums, values, full)
        step = max(1, min(self.step, 300_000 // len(x)))
        total, square, squares, misfit, size = self.task.source.fold(work, add_each, step)
        mean, mean_square = total / self.count, square / self.count
        unit = np.sqrt(max(mean_square - mean**2, 1e-12 * mean_square))
        diagonal, stiffness = squares.diagonal() if full else squares, np.zeros(len(x))
        if "penalty" in data.spec.kernels:
            shift = self._scale(x, unit, diagonal)
            bend = (self._penalty_slope(x + shift) - self._penalty_slope(x)) / shift
            stiffness = np.nan_to_num(unit * np.abs(bend), posinf=0)
        scale = self._scale(x, unit, diagonal + stiffness)
        return Spread(unit, scale, squares, stiffness, np.divide(misfit, size) if misfit else 0.0)

    def spread_at_rest(self, x: Array, gradient: Array) -> Spread:
        """A parameter that one row decides has no scatter at the optimum. Take its curvature."""
        spread = self.spread(x)
        shift = 1e-6 * x * (gradient**2 > 0.8 * spread.diagonal())
        if not shift.any():
            return spread
        beside = self.spread(np.clip(x + shift, self.lower, self.upper)).diagonal()
        is_smooth = (shift != 0) & (beside > 4 * spread.diagonal())
        curvature = np.where(is_smooth, np.sqrt(beside) / np.abs(shift), 0.0)
        return spread._replace(stiffness=spread.stiffness + spread.unit * curvature)

    def _scale(self, x: Array, unit: float, squares: Array) -> Array:
        """The units of a layer share one scale: an idle one would else take wild steps."""
        spec, squares = self.task.spec, squares.copy()
        known = {axis for axes in (spec.inputs | spec.outputs).values() for axis in axes}
        inner = spec.parameters.keys() - self.task.plan.linear
        layers = {a for name in inner if spec.parameters[name][1:] for a in spec.parameters[name]}
        layers -= known | {*spec.labels.values()}
        for name, view in self.task.params(squares[None]).items():
            along = [at for at, axis in enumerate(spec.parameters[name], 1) if axis in layers]
            view[...] = view.mean(axis=tuple(along), keepdims=True)
        scale = unit / np.sqrt(squares / self.count)
        return np.where(np.isfinite(scale) & (scale > 0), scale, np.where(x != 0, np.abs(x), 1.0))

    def _penalty_slope(self, x: Array) -> Array:
        nothing = [0.0] * (1 + len(self.task.shapes))
        slopes = add_penalty(self.task.source.data, self.task.params(x), nothing)[1:]
        return np.asarray(self.count * np.concatenate(slopes, axis=None) - self.kinks * np.sign(x))

    def is_optimal(self, x: Array, gradient: Array, spread: Spread, tightness: float = 1.0) -> bool:
        """Whether the rows' gradients cancel; or, where they have none, the rows fit exactly."""
        exact = spread.misfit <= 1e-22 * tightness**2 and "penalty" not in self.task.spec.kernels
        return exact or Yardstick(self, x, gradient, spread).distance() <= SETTLED * tightness

    def curvature(self, x: Array, steps: Array, free: Array) -> Array:
        """The Hessian among the `free` parameters, row by row from central differences."""
        hessian = np.zeros((len(x), len(x)))
        for at in np.flatnonzero(free):
            shift = steps * (np.arange(len(x)) == at)
            below, above = (np.clip(x + side * shift, self.lower, self.upper) for side in (-1, 1))
            hessian[at] = (self(above)[1] - self(below)[1]) * free / (above - below)[at]
        return np.asarray(np.nan_to_num(hessian, posinf=0, neginf=0))


class Yardstick:
    """Measures gradients against the scatter of the rows' own: in standard errors, without units.

    It sees only the parameters that `gradient` does not press against a bound.
    """

    def __init__(self, problem: Smooth, x: Array, gradient: Array, spread: Spread) -> None:
        self.slope, self.lower, self.upper = problem.constraints(x, gradient)
        squares, full = spread.squares, spread.squares.ndim == 2
        size = np.sqrt(spread.diagonal() + spread.stiffness)
        self.free = free = unblocked(x, self.slope, self.lower, self.upper)
        free &= (size != 0) | (self.slope != 0)
        self.size, self.whitening = size[free], None
        if full:
            correlation = squares[np.ix_(free, free)] / self.size / self.size[:, None]
            np.fill_diagonal(correlation, 1.0)
            values, vectors = np.linalg.eigh(np.nan_to_num(correlation))
            self.whitening = vectors / np.sqrt(np.maximum(values, 1e-12))

    def whitened(self, slopes: Array) -> Array:
        scaled = slopes[..., self.free] / self.size
        return np.asarray(scaled if self.whitening is None else scaled @ self.whitening)

    def distance(self) -> float:
        """To the optimum. Of many parameters, only the farthest counts."""
        order = np.inf if self.whitening is None else 2
        return float(np.linalg.norm(np.append(self.whitened(self.slope), 0.0), order))

    def direction(self, slope: Array) -> Array:
        """Where the cost rises most, for a step that a gradient of length 1 turns into 1."""
        unit, step = self.whitened(slope), np.zeros_like(slope)
        unit = unit / np.linalg.norm(unit)
        step[self.free] = (unit if self.whitening is None else self.whitening @ unit) / self.size
        return step


def run_on_rows(kernel: str, values: Values, data: Data, rows: slice) -> Any:
    return data.spec.kernels[kernel](values | counted_rows(data, rows))


def score_sums(values: Values, full: bool, data: Data, rows: slice) -> list[Any]:
    spec, values = data.spec, values | counted_rows(data, rows)
    count = values["#points"]
    if not data.weighted:
        values["weights."] = np.ones(count)
        for name in spec.outputs:
            values[f"weights.{name}"] = values[f"sigma.{name}"] = np.ones(values[name].shape)
    cost, *slopes = spec.kernels["scores"](values)
    scores = np.concatenate([s.reshape(count, int(np.prod(s.shape[1:]))) for s in slopes], axis=1)
    squares = scores.T @ scores if full else np.einsum("pn,pn->n", scores, scores)
    misfit = size = 0.0
    for name, hat in zip(spec.outputs, spec.kernels["model"](values), strict=True):
        counts = values[f"weights.{name}"] > 0
        misfit += float(((hat - values[name]) ** 2).sum(where=counts))
        size += float((values[name] ** 2).sum(where=counts))
    return [cost.sum(), cost @ cost, squares, misfit, size]
