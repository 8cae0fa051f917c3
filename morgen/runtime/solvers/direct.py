"""Linear least squares: one solve, with iterative refinement if ill-conditioned (Bjorck, 1967)."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import ILL_CONDITIONED, rounding_error
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.linalg.extended import exact_slopes, two_sum
from morgen.runtime.linalg.roots import matvec
from morgen.runtime.solvers.careful import solve_by_projection
from morgen.runtime.spec import Key

STEP = Key("prepared", "step")


def refined(problem: Any, x: Array, model: Any, gradient_at: Any) -> Array:
    """Repeat the step of the one `model`, with a gradient that has more digits."""
    for _ in range(8):
        last, gradient = x, np.nan_to_num(gradient_at(x))
        x = problem.damped_step(x, model._replace(gradient=gradient), 0.0)[0]
        if (abs(x - last) <= 1e-14 * abs(x)).all():
            break
    return x


def solve_directly(problem: Any, x: Array) -> Any:
    free, unbounded = problem.lower < problem.upper, problem
    if problem.bounded:
        lower, upper = np.where(free, -np.inf, x), np.where(free, np.inf, x)
        unbounded = replace(problem, lower=lower, upper=upper)
    solution = solve_unbounded(unbounded, np.where(free, 0.0, x), free)
    if problem.bounded and ((solution.x < problem.lower) | (solution.x > problem.upper)).any():
        return solve_by_projection(problem, solution.x.clip(problem.lower, problem.upper))
    problem.report(solution.x, solution.cost)
    return solution


def solve_unbounded(problem: Any, origin: Array, free: Array) -> Solution:
    factor = (first := problem.linearize(origin)).factor(0.0, free)
    inflation = factor.variance_inflation()
    if not inflation.max() <= ILL_CONDITIONED:
        problem = replace(problem, roots=True)
        factor = (first := problem.linearize(origin)).factor(0.0, free)
    x = origin - factor.solve(first.gradient)
    model = inflation.max() < 1e3 and moved_model(problem, first, origin, x)
    model = model or problem.linearize(x)
    back = factor.solve(model.gradient)
    unsure = (abs(back) > 1e-11 * abs(x)).any(axis=1) & ~(inflation <= 1e4)
    if unsure.any() and not problem.loss:
        x = refined(problem, x - back, first, functools.partial(exact_gradient, problem, origin))
        model, back = problem.linearize(x), np.zeros_like(x)
    gain = problem.dot(model.gradient, factor.solve(model.gradient))
    optimal = gain <= rounding_error(problem, x, model)[0] + 1e-12 * abs(first.cost) * ~unsure
    cost = model.cost - problem.dot(model.gradient, back)
    if not problem.loss and (cost < 0.5 * model.cost).any():  # a fit that is all but exact
        cost = (model := problem.linearize(x - back)).cost
    return Solution(x - back, cost, check_termination(optimal, True, first.cost), inflation, model)


def moved_model(problem: Any, first: Any, origin: Array, x: Array) -> Any:
    """The model at `x` without a second pass over the rows, unless that loses too many digits."""
    moved = []
    for output, sums in zip(problem.layout.outputs, first.sums or (), strict=False):
        step = problem.layout.coefficients(output, sums.factors, x - origin)
        slope = sums.slope + matvec(sums.matrix, step)
        cost = sums.cost + ((sums.slope + slope) * step).sum(axis=2)
        if not (cost > 1e-4 * sums.cost).all():
            return None
        moved.append(sums._replace(slope=slope, cost=cost))
    return moved and problem.penalized(problem.layout.model(moved, False), x)


def exact_gradient(problem: Any, origin: Array, x: Array) -> Any:
    layout, sums = problem.layout, problem.sums(x)
    if not layout.form.labels:  # sums by group keep the usual precision
        stepped = replace(problem, values=problem.values | {STEP: x - origin})
        slopes = stepped.reduce(functools.partial(block_slopes, layout), add_pairs, origin)
        sums = [each._replace(slope=sum(slopes[at])) for at, each in enumerate(sums)]
    return problem.penalized(layout.model(sums, problem.roots), x).gradient


def block_slopes(layout: Any, jacobian: Any) -> Any:
    output, observed, values, hat, columns, factors = jacobian
    weight = np.float64(1) if observed.scale is None else observed.scale**2
    step = layout.coefficients(output, factors, values[STEP])
    return exact_slopes(columns, step, hat, observed.y, weight)


def add_pairs(left: Any, right: Any) -> list[tuple[Array, Array]]:
    summed = [(*two_sum(a[0], b[0]), a[1] + b[1]) for a, b in zip(left, right, strict=True)]
    return [(high, carry + low) for high, carry, low in summed]
