"""Run the interior-point method on each fit of a subproblem."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import Solution
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.channels import Jacobian, Sums
from morgen.runtime.linearize.hinges import HingeRows, Programme
from morgen.runtime.linearize.losses import hinge_slopes
from morgen.runtime.linearize.reweighting import counted_columns
from morgen.runtime.linearize.rows import Block, mapped
from morgen.runtime.solvers.interior_point import interior_point, interior_point_on_kinks


def solve_by_interior_point(problem: Any, x: Array, method: Any = interior_point) -> Solution:
    if problem.nonlinear.any():
        x = problem.regression.structure.search.approach(problem, x)
    found = []
    for at in range(len(x)):
        one = problem.take(np.array([at]))
        l1 = np.zeros(x.shape[1]) if one.l1 is None else one.l1[0] * one.count[0] / 2
        report = problem.report if len(x) == 1 else silence
        rows_at = functools.partial(hinge_rows, one, one.whole())
        limits, smooth = (one.lower[0], one.upper[0]), bool(one.layout.part.penalty)
        programme = Programme(rows_at, one.nonlinear, *limits, l1, smooth, report)
        found.append(method(programme, x[at].copy()))
    solution = Solution(*map(np.array, list(zip(*found, strict=True))[:4]))
    if len(x) > 1:
        problem.report(solution.x, solution.cost)
    return solution


def hinge_rows(problem: Any, block: Block, x: Array) -> HingeRows:
    layout, weigh = problem.layout, problem.regression.structure.weigh
    jacobians = layout.jacobians(block, problem.values | layout.params(x[None]), 1)
    outputs, pieces = [], []
    for jacobian in jacobians:
        observed, columns = jacobian.observed, counted_columns(jacobian)
        slopes = hinge_slopes(observed.y, observed.sigma, weigh.declared(jacobian))
        y, low, high = np.broadcast_arrays(observed.y, *(s * observed.weights / 2 for s in slopes))
        arrays = jacobian.hat - y, low, high, (high - low) * abs(y)
        pieces.append([array[high > low] for array in arrays])
        no_slope = layout.projected(jacobian, columns, 0 * y, None)
        nothing = Sums(None, no_slope, 0 * y[..., 0], np.zeros(1), jacobian.factors)
        outputs.append((jacobian, columns, high > low, nothing))
    residual, low, high, sizes = map(np.concatenate, zip(*pieces, strict=True))

    def by_output(flat: Array) -> Any:
        for jacobian, columns, counted, nothing in outputs:
            array, count = np.zeros(counted.shape), np.count_nonzero(counted)
            array[counted], flat = flat[:count], flat[count:]
            yield jacobian, columns, array, nothing

    def model(weights: Array) -> Any:
        rows = [(j, u * w[:, :, None], s) for j, u, w, s in by_output(np.sqrt(weights))]
        sums = [s._replace(matrix=layout.squared(j, u, True, None)) for j, u, s in rows]
        return mapped(lambda array: array[0], problem.penalized(layout.model(sums, True), x[None]))

    def pull(slopes: Array) -> Any:
        rows = by_output(slopes)
        sums = [s._replace(slope=layout.projected(j, u, w, None)) for j, u, w, s in rows]
        return layout.gradient(sums)[0]

    def change(step: Array) -> Array:
        return np.concatenate([along(layout, j, u, step)[counted] for j, u, counted, _ in outputs])

    return HingeRows(residual, low, high, sizes.sum(), change, pull, model)


def along(layout: Any, jacobian: Jacobian, columns: Array, step: Array) -> Any:
    """J . step, by fit, channel and row."""
    if not layout.form.labels:
        shares = layout.coefficients(jacobian.output, jacobian.factors, step[None])
        return (shares[:, :, None] @ columns)[:, :, 0]
    own = step[: layout.owned].reshape(layout.blocks, -1)[jacobian.values[layout.form.labels][0]]
    change = (columns[:, :, : layout.width] * own.T).sum(axis=2)
    change += step[layout.owned :] @ columns[:, :, layout.width :]
    return np.broadcast_to(change, jacobian.observed.y.shape)


def solve_on_kinks(problem: Any, x: Array) -> Solution:
    return solve_by_interior_point(problem, x, interior_point_on_kinks)
