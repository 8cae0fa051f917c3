"""Points where the gradient vanishes, but the model has flat, merged or cancelling terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import (
    EXACT,
    FAINT,
    NEARLY_SINGULAR,
    SINGULAR,
    rounding_error,
)
from morgen.runtime.convergence.runaway import grows_without_limit
from morgen.runtime.convergence.verdict import (
    BLOWN_UP,
    COLLAPSED,
    CONVERGED,
    FLAT,
    RUNAWAY,
    STOPPED,
    Solution,
)
from morgen.runtime.linearize.objective import FULL_MATRIX
from morgen.runtime.linearize.subproblem import subproblem


def without_idle_terms(problem: Any, solution: Solution) -> tuple[Solution, Any]:
    """In an exact fit, set to 0 the amplitudes that are only rounding error; and model the squares.

    Otherwise the parameters inside their terms would seem to be determined, with an error of 0.
    """
    x, model = solution.x, None if problem.loss else solution.model
    model = model or replace(problem, loss=None).linearize(x)
    if not np.count_nonzero(exact := model.cost < EXACT * model.size):
        return solution, model
    idle = (model.diagonal * x**2 <= EXACT * model.size[:, None]) & exact[:, None]
    idle &= problem.linear & (x != 0) & (problem.lower <= 0) & (problem.upper >= 0)
    if not idle.any():
        return solution, model
    squares, zeroed = replace(problem, loss=None), np.where(idle, 0.0, x)
    zeroed = squares.damped_step(zeroed, squares.linearize(zeroed), 0.0, problem.linear & ~idle)[0]
    old, new = squares.linearize(x), squares.linearize(zeroed)
    no_worse = idle.any(axis=1) & (new.cost <= old.cost + rounding_error(problem, zeroed, old)[1])
    x, model = problem.where(no_worse, (zeroed, new), (x, old))
    return solution._replace(x=x, model=None), model


def flat_parameters(problem: Any, x: Array, model: Any) -> Any:
    """Nonlinear parameters that no row feels, although the fit could be better; or None.

    That is no fault if they would be felt but for an amplitude of 0, on its bound for instance.
    """
    if np.count_nonzero(model.diagonal) == model.diagonal.size:
        return None
    dead = (model.diagonal == 0) & problem.nonlinear & (problem.lower < problem.upper)
    dead &= problem.linearize(x + (x == 0) * problem.linear).diagonal == 0
    exact = abs(model.cost) < EXACT * model.size  # not so if both have underflowed
    exact &= not problem.regression.structure.search.scan
    return dead & ~(np.isinf(model.cost) | exact)[:, None]


def has_collapsed(problem: Any, solution: Solution) -> Any:
    """Whether terms have merged or vanished, as when a rate or a width reaches 0."""
    free = (problem.lower < problem.upper) & np.ones(solution.x.shape, bool)
    suspect = ((solution.x == 0) & problem.nonlinear & free).any(axis=1)
    if not (suspect := suspect | (solution.variance_inflation > SINGULAR)).any():
        return suspect
    model = replace(problem, loss=None, roots=True).linearize(solution.x)
    lost = model.factor(0.0, free).variance_inflation() > SINGULAR
    lost |= ((model.diagonal == 0) & free).any(axis=1)
    return suspect & lost & (abs(model.cost) > EXACT * model.size)


def degeneracy(problem: Any, x: Array) -> int:
    """With no search to ask, terms that are flat or nearly merged count as collapsed."""
    movable, linear = problem.lower < problem.upper, problem.linear
    is_flat = problem.linearize(x + (x == 0) * linear).diagonal < FAINT  # with every term on
    inflations = problem.linearize(x).factor(0.0, movable).inflations
    is_merged = inflations > np.where(linear, SINGULAR, NEARLY_SINGULAR)
    return COLLAPSED * bool((is_flat & movable & ~linear | is_merged).any() and not linear.all())


def has_blown_up(problem: Any, x: Array) -> Any:
    """Whether terms far larger than the data have merged, to imitate a shape that they lack.

    Only amplitudes count: the terms of a polynomial may well cancel at a true minimum.
    """
    squares, free = replace(problem, loss=None), (problem.lower < x) & (x < problem.upper)
    here = squares.linearize(x)
    huge = here.diagonal * x * x > 1e6 * (here.size + abs(here.cost))[..., None]
    if (huge := huge & problem.linear & free).any():
        huge &= squares.linearize(x * (1 + 0.05 * ~problem.linear)).diagonal != here.diagonal
        model = replace(squares, roots=True).linearize(x)
        # Amplitudes that are merely redundant are no worse off for the nonlinear parameters.
        alone = model.factor(0.0, free & problem.linear).inflations.max(axis=-1, initial=1.0)
        beside = model.factor(0.0, free).inflations.max(axis=-1, initial=1.0)
        huge &= ((beside > 1e7 * alone) & (abs(here.cost) > EXACT * here.size))[..., None]
    return huge.any(axis=-1)


def diagnosed(problem: Any, solution: Solution, dead: Any, may_search: bool) -> Any:
    """The solution with the faults of a degenerate model; and the arrays that are wholly flat."""
    for place in problem.layout.places.values() if dead is not None else ():
        dead[:, place.ravel()] = dead[:, place.ravel()].all(axis=1, keepdims=True)
        solution = solution.faulted(dead[:, place.ravel()].any(axis=1), FLAT)
    if not may_search:  # nothing has shown whether such a point is a minimum
        solution = solution.faulted(has_collapsed(problem, solution), COLLAPSED)
    if np.count_nonzero(solution.variance_inflation > SINGULAR):
        solution = solution.faulted(has_blown_up(problem, solution.x), BLOWN_UP)
    return solution, dead


def review_first_order(regression: Any, objective: Any, solution: Solution) -> tuple[Solution, Any]:
    """As `diagnosed`, for a method that knows only gradients."""
    theta, structure = solution.x[None].copy(), regression.structure
    for part in structure.parts if structure.search and theta.size <= FULL_MATRIX else ():
        x = (problem := subproblem(regression, part)).layout.gather(theta)
        problem.layout.scatter(without_idle_terms(problem, solution._replace(x=x))[0].x, theta)
        solution = solution.faulted(has_blown_up(problem, x).any(), BLOWN_UP)
    if objective.leave_corner and objective.penalty:  # the steps only near a corner of a norm
        snapped = np.where(abs(theta) < 1e-9 * objective.scatter(theta[0]).scale, 0.0, theta)
        snapped = snapped.clip(objective.lower, objective.upper)
        is_as_good = objective(snapped[0])[0] <= solution.cost + 1e-14 * abs(solution.cost)
        theta = snapped if is_as_good else theta
    solution, x = solution._replace(x=theta[0]), theta[0]
    if (
        solution.status < STOPPED
        and (astray := grows_without_limit(objective, x, solution.cost)).any()
    ):
        return solution.faulted(True, RUNAWAY), astray[None]
    if solution.status != CONVERGED:
        return solution, np.zeros(theta.shape, bool)
    dead = (objective.scatter(x).diagonal() == 0) & (objective.lower < objective.upper)
    dead = (dead & (objective(x + 1e-6 * (1 + abs(x)))[1] == 0))[None]
    linear = () if dead.all() else structure.linear
    for name, view in regression.params(dead).items():
        view[...] = view.all() and name not in linear
    return solution.faulted(dead.any(), FLAT), dead
