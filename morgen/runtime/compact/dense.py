"""One fit by least squares, with one dense Jacobian that has a row for each entry of the data."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.optimality import has_lost_rank, is_optimal
from morgen.runtime.convergence.verdict import (
    COLLAPSED,
    CONVERGED,
    MESSAGES,
    ConvergenceWarning,
    Solution,
    check_termination,
)
from morgen.runtime.inputs.limits import read_limits
from morgen.runtime.inputs.vectors import flatten, unflatten
from morgen.runtime.linalg.covariance import DRIFT, sandwich
from morgen.runtime.linalg.roots import RootModel
from morgen.runtime.linearize.problem import LeastSquares
from morgen.runtime.solvers.levenberg_marquardt import Settings, levenberg_marquardt
from morgen.runtime.statistics.noise import residual_noise

LARGEST_JACOBIAN = 20_000_000  # elements, or 160 MB
FULL_MODULE = 'Or generate the full module, with include="fit".'


def by_entry(results: Any, count: int) -> Array:
    """`count` arrays for each output, side by side, with a row for each entry of the first."""
    outputs = [results[at : at + count] for at in range(0, len(results), count)]
    flat = [[a.reshape(y.size, math.prod(a.shape[y.ndim :])) for a in (y, *d)] for y, *d in outputs]
    return np.block(flat)


@dataclass(kw_only=True)
class DenseProblem(LeastSquares):
    evaluate: Any  # from x to a table of the prediction and the Jacobian
    entries: Array  # its rows are y, weights, sigma, whether that is known, and the channel

    def weighted(self, x: Array) -> tuple[Array, Array, Any]:
        """The residuals and the Jacobian in units of their noise, and the size of the data."""
        (y, weights, sigma, _, _), table = self.entries, self.evaluate(x)
        scale, table[:, 0] = np.sqrt(weights) / sigma, table[:, 0] - y
        table = np.where(scale > 0, table.T * scale, 0.0)
        return table[0], table[1:].T, (scale * y) @ (scale * y)

    def linearize(self, x: Array) -> Any:
        residual, jacobian, size = self.weighted(x)
        return dense_model(residual @ residual, size, residual @ jacobian, jacobian)

    def is_degenerate(self, x: Array) -> Any:
        model, movable = self.linearize(x), self.lower < self.upper
        flat = (movable & self.nonlinear & (model.diagonal == 0)).any()
        return flat | (self.nonlinear.any() & has_lost_rank(model, movable))

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        """The factor of H, the covariance and the degrees of freedom. Each channel has its noise."""
        factor, (residual, jacobian, _) = self.linearize(x).factor(0.0, free), self.weighted(x)
        whitened, (_, weights, _, known, channel) = jacobian @ factor.whitening, self.entries
        terms = weights > 0, residual**2, (whitened**2).sum(axis=1), known
        noise = residual_noise(*(np.bincount(channel.astype(int), each) for each in terms))
        variance = np.where(terms[2] > 0, noise.variance[channel.astype(int)], 0.0)
        moves = whitened @ factor.whitening.T
        return factor, sandwich(moves, variance, moves), noise.dof.sum()


def dense_model(cost: Any, size: Any, gradient: Array, rows: Array) -> RootModel:
    """With infinite cost and no slope, if anything is not finite."""
    if not np.isfinite(cost + np.vdot(rows, rows) + gradient.sum()):
        cost, gradient, rows = np.float64(np.inf), np.zeros(len(gradient)), np.zeros(rows.shape)
    return RootModel(cost, size, gradient, (rows**2).sum(axis=0), np.linalg.qr(rows, mode="r"))


def iterate_dense(problem: DenseProblem, x: Array, settings: Settings) -> Solution:
    step = levenberg_marquardt(problem, x, settings)
    optimal, inflation = is_optimal(problem, step.after.x, step.after.model, step.done)
    x, cost = step.end
    return Solution(x, cost, check_termination(optimal, step.done, cost), inflation)


def entries_of(values: Values, outputs: Values, sigma: Any) -> Array:
    """`outputs` has the keys of each y, its weights and its sigma. Those that are absent become 1."""
    tables, first = [], 0
    for name, keys in outputs.items():
        y, known = values[keys[0]], sigma.get(name) if isinstance(sigma, Mapping) else sigma
        channels, first = first + np.arange(y[0].size).reshape(y.shape[1:]), first + y[0].size
        arrays = [values.setdefault(key, np.ones(y.shape)) for key in keys]
        tables += np.broadcast_arrays(*arrays, known is not None, channels)
    return by_entry(tables, 5).T


def dense_start(like: Values, labels: Values, linear: Any, limits: Any, entries: Array) -> Any:
    """The start as a vector; and the fields of a problem that describe its parameters and data."""
    size, ticks = len(flatten(like)), {name: [*map(range, like[name].shape)] for name in like}
    if size * max(size, entries.shape[1]) > LARGEST_JACOBIAN:
        raise ValueError(
            f"The Jacobian would exceed {LARGEST_JACOBIAN:,} elements. Fit fewer rows. {FULL_MODULE}"
        )
    places = unflatten(np.arange(size), {name: like[name].shape for name in like})
    start, lower, upper = read_limits(
        limits[0], limits[1], limits[2], limits[3], places, ticks | labels
    )
    if lacking := [
        name for name in like if name not in linear and np.isnan(start[places[name]]).any()
    ]:
        raise ValueError(
            f"Give a start for {', '.join(lacking)}: this file makes no search. {FULL_MODULE}"
        )
    mask = np.concatenate([np.full(places[name].size, name in linear) for name in like])
    return start, {
        "linear": mask,
        "nonlinear": ~mask,
        "lower": lower,
        "upper": upper,
        "entries": entries,
    }


def fit_dense(problem: Any, start: Array, method: Any, count: int) -> tuple[Any, ...]:
    """Where the fit ends, its history, message and verdict, and its covariance and freedom."""
    costs: list[float] = []
    problem.monitor, squares = lambda _, cost: costs.append(cost), replace(problem, loss=None)
    x, movable = (
        np.nan_to_num(start).clip(problem.lower, problem.upper),
        problem.lower < problem.upper,
    )
    solution = method(
        problem, squares.damped_step(x, squares.linearize(x), 0.0, np.isnan(start))[0]
    )
    solution = solution.faulted(squares.is_degenerate(x := solution.x), COLLAPSED)
    factor, covariance, dof = problem.errors(x, (problem.lower < x) & (x < problem.upper))
    unknown = ~factor.active | (((factor.directions * ~factor.seen) ** 2).sum(axis=1) > DRIFT)
    covariance = np.where(unknown | unknown[:, None], np.nan, covariance)
    covariance = np.where(movable & movable[:, None], covariance, 0.0)
    history = np.fmax(np.fmin.accumulate([*costs[:-1], solution.cost]), solution.cost) / count
    message, converged = MESSAGES[int(solution.status)], bool(solution.status == CONVERGED)
    if not converged:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return (
        x,
        history,
        message,
        converged,
        covariance,
        round(dof) if abs(dof - np.rint(dof)) < 1e-5 else dof,
    )
