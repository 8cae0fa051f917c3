"""One fit by least squares, with one dense Jacobian that has a row for each entry of the data."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.degeneracy import degeneracy
from morgen.runtime.convergence.optimality import EPSILON
from morgen.runtime.convergence.verdict import (
    CONVERGED,
    MESSAGES,
    ConvergenceWarning,
    check_termination,
)
from morgen.runtime.linalg.covariance import DRIFT, sandwich
from morgen.runtime.linalg.roots import RootModel
from morgen.runtime.linearize.problem import LeastSquares
from morgen.runtime.solvers.levenberg_marquardt import levenberg_marquardt
from morgen.runtime.statistics.noise import residual_variance

LARGEST_JACOBIAN = 20_000_000  # elements, or 160 MB


def by_entry(results: Any, count: int) -> Array:
    """`count` arrays for each output, side by side, with a row for each entry of the first."""
    outputs = [results[at : at + count] for at in range(0, len(results), count)]
    flat = [[a.reshape(y.size, math.prod(a.shape[y.ndim :])) for a in (y, *d)] for y, *d in outputs]
    return np.concatenate([np.concatenate(each, axis=1) for each in flat])


@dataclass(kw_only=True)
class DenseProblem(LeastSquares):
    jacobian: Any  # the kernel
    values: Values
    places: Values  # of each parameter in x
    entries: Array  # by row: y, weights, sigma, whether that is known, and which output it is
    covariance: Any = lambda moves, noise, *_: sandwich(moves, noise, moves)

    def table(self, x: Array) -> Array:
        """The prediction, then its derivative by each parameter."""
        params = {key: x[place] for key, place in self.places.items()}
        return by_entry(self.jacobian(**self.values | params), len(params) + 1).T

    def weighted(self, x: Array) -> tuple[Array, Array, Any]:
        """The residuals and the Jacobian in units of their noise, and the size of the data."""
        table, y, scale = self.table(x), self.entries[0], self.entries[1] ** 0.5 / self.entries[2]
        residual, jacobian = (np.where(scale > 0, a * scale, 0) for a in (table[0] - y, table[1:]))
        return residual, jacobian.T, (scale * y) @ (scale * y)

    def linearize(self, x: Array) -> Any:
        residual, jacobian, size = self.weighted(x)
        return dense_model(residual @ residual, size, residual @ jacobian, jacobian)

    def errors(self, x: Array, free: Array) -> tuple[Any, Array, Any]:
        """The factor of H, the covariance for each output's noise, and the degrees of freedom."""
        factor, (residual, jacobian, _) = self.linearize(x).factor(0.0, free), self.weighted(x)
        whitened, channel = jacobian @ factor.whitening, self.entries[4].astype(int)
        terms = self.entries[1] > 0, residual**2, (whitened**2).sum(axis=1), self.entries[3]
        variance, dof = residual_variance(*(np.bincount(channel, each) for each in terms))
        moves, noise = whitened @ factor.whitening.T, np.where(terms[2] > 0, variance[channel], 0)
        return factor, self.covariance(moves, noise, self.entries, residual, dof.sum()), dof.sum()


def values_at(problem: DenseProblem, x: Array) -> Values:
    return problem.values | {key: x[place] for key, place in problem.places.items()}


def dense_model(cost: Any, size: Any, gradient: Array, rows: Any) -> RootModel:
    if not np.isfinite(cost + np.vdot(rows, rows) + gradient.sum()):
        cost, gradient, rows = np.float64(np.inf), np.zeros(len(gradient)), np.zeros(rows.shape)
    return RootModel(cost, size, gradient, (rows**2).sum(axis=0), np.linalg.qr(rows, mode="r"))


def solve_squares(problem: DenseProblem, x: Array) -> tuple[Array, Any, Any]:
    for damping in 1e-3, 0.0:  # a little can hide a weak direction, so the second run has none
        x, cost = (step := levenberg_marquardt(problem, x, bool(problem.linear.any()), damping)).end
    is_idle = problem.linear & (step.model.diagonal * x * x < EPSILON**1.5 * step.model.size)
    x = np.where(is_idle, 0.0, x).clip(problem.lower, problem.upper)  # what is only rounding error
    optimal = problem.damped_step(step.x, step.model, 0.0)[1] <= step.noise
    return x, cost, max(check_termination(optimal, step.done, cost), degeneracy(problem, x))


def entries_of(values: Values, outputs: Values, sigma: Any) -> Array:
    """`outputs` has the keys of each y, and of its weights and sigma, which are 1 if absent."""
    tables, first = list[Array](), 0
    for name, keys in outputs.items():
        y, known = values[keys[0]], sigma.get(name) if isinstance(sigma, Mapping) else sigma
        channels, first = first + np.arange(y[0].size).reshape(y.shape[1:]), first + y[0].size
        arrays = [values.setdefault(key, np.ones(y.shape)) for key in keys]
        tables += np.broadcast_arrays(*arrays, known is not None, channels)
    return by_entry(tables, 5).T


def fit_dense(problem: Any, start: Array, method: Any, count: int, places: Values) -> Any:
    """The fields of a `Fit`, from `params` to `dof`. The data have `count` rows."""
    advice, costs = 'Or generate the full module, with include="fit".', list[float]()
    if len(start) * max(len(start), problem.entries.shape[1]) > LARGEST_JACOBIAN:
        raise ValueError(f"The Jacobian has over {LARGEST_JACOBIAN:,} elements. Cut rows. {advice}")
    if names := ", ".join(k for k in places if (np.isnan(start) > problem.linear)[places[k]].any()):
        raise ValueError(f"Give a start for {names}, since this file makes no search. {advice}")
    x = np.nan_to_num(start).clip(problem.lower, problem.upper)
    x = problem.damped_step(x, replace(problem, loss=None).linearize(x), 0.0, np.isnan(start))[0]
    x, cost, status = method(replace(problem, report=lambda _, cost: costs.append(cost)), x)[:3]
    if not (converged := (status := int(status)) == CONVERGED):
        warnings.warn(MESSAGES[status], ConvergenceWarning, stacklevel=3)
    factor, covariance, dof = problem.errors(x, (problem.lower < x) & (x < problem.upper))
    unknown = ~factor.active | (((factor.directions * ~factor.seen) ** 2).sum(axis=1) > DRIFT)
    covariance[unknown | unknown[:, None]] = np.nan
    covariance[(fixed := problem.lower == problem.upper) | fixed[:, None]] = 0.0
    history = np.fmax(np.fmin.accumulate([*costs[:-1], cost]), cost) / count
    params, errors = ({k: a[places[k]] for k in places} for a in (x, covariance.diagonal() ** 0.5))
    dof = round(dof) if abs(dof - np.rint(dof)) < 1e-5 else dof
    return params, history[-1], history, MESSAGES[status], converged, errors, covariance, dof
