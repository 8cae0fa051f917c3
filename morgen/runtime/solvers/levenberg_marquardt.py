"""Levenberg-Marquardt (Marquardt, 1963), scaled as in MINPACK (More, 1978).

With `project`, linear parameters are not damped, and are solved for anew when a step falls short:
variable projection (Golub and Pereyra, 1973), in the form of Hong, Zach and Fitzgibbon (2017).
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import ILL_CONDITIONED, rounding_error
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED, Solution

STEP_TOLERANCE = 1e-10  # relative to each parameter
GAIN_TOLERANCE = 1e-21  # relative to the cost: a step of about 1e-10 standard errors


class Settings(NamedTuple):
    project: bool = False
    iterations: int = 400
    rough: float = 0.0  # if not 0, stop once a step would gain less than this share of the cost
    damping: float = 1e-3


class State(NamedTuple):
    x: Any
    model: Any
    damping: Any
    extremes: Any  # of curvature and size so far, which scale the damping
    idle: Any  # the steps that gained only rounding, and no less than the one before
    gain: Any  # of the last step


class Step(NamedTuple):
    trial: Any
    after: State  # with the gain that the model expects
    length: Any
    noise: Any  # the rounding error of the cost
    done: Any
    end: Any  # the point and its cost, if the fit ends now
    last_gain: Any


def first_state(problem: Any, x: Any, settings: Settings) -> State:
    model = problem.linearize(x)
    if settings.project:
        x, model = problem.solve_linear(x, model, True)
    return State(x, model, settings.damping, problem.first_extremes(x), np.float64(0), 0.0)


def plan_step(problem: Any, state: State, settings: Settings) -> Step:
    x, model, damping, extremes, idle, last_gain = state
    trial, gain, length, extremes = problem.scaled_step(
        x, model, extremes, damping, settings.project
    )
    cost, (noise, floor) = model.cost, rounding_error(problem, x, model)
    done, end = gain <= noise + settings.rough * abs(cost), (x, cost)
    if settings.rough == 0 and problem.any(done):
        idle = problem.where(done & (gain >= 0.8 * last_gain), idle + 1, idle)
        # Near the optimum, accept the step unevaluated, and estimate the remaining error from
        # the rate of convergence.
        last = done & (gain <= 1e-8 * cost) & problem.is_near(trial, x, 1e-5)
        rate = problem.where(last & (16 * gain < last_gain), 16 * gain / last_gain, 1.0)
        negligible = gain * rate <= GAIN_TOLERANCE * abs(cost) + floor / 16
        done &= problem.is_near(trial, x, STEP_TOLERANCE / rate**0.5) | negligible | (idle > 3)
        end = problem.where(last, trial, x), problem.where(last, cost - gain, cost)
    done |= gain + noise != gain + noise  # NaN: the model is of no use
    after = State(x, model, damping, extremes, idle, gain)
    return Step(trial, after, length, noise, done, end, last_gain)


def take_step(problem: Any, step: Step, settings: Settings) -> State:
    """Try the step, take it where it helps, and learn from it how much to damp."""
    trial, (x, model, damping, extremes, idle, gain), length, noise = step[:4]
    reached = problem.linearize(trial)
    ratio = (model.cost - reached.cost) / gain
    quiet = gain <= noise
    if problem.any(quiet):
        # The two costs differ by rounding alone, but the two gradients still tell the fall.
        fall = problem.fall_by_slopes(x, model, trial, reached)
        ratio = problem.where(quiet & (reached.cost <= model.cost + noise), fall / gain, ratio)
    short = (gain > noise) & (ratio <= 0.5)
    if settings.project and problem.any(short):
        trial, reached = problem.solve_linear(trial, reached, short)
        ratio = problem.where(short, (model.cost - reached.cost) / gain, ratio)
    # What the step missed of its gain is curvature that the model lacks: damp by that much.
    missed, better = problem.where(ratio > -3, 1 - ratio, 4.0), ratio > 1e-4
    lacking, cut = missed * gain / (length + 1e-300), 10 * abs(missed) + 1e-3
    damping = damping * problem.where(better, problem.where(cut < 0.3, cut, 0.3), 2.0)
    damping = problem.where(lacking > damping, lacking, damping)
    x, model = problem.where(better, (trial, reached), (x, model))
    return State(x, model, problem.where(damping < 1e30, damping, 1e30), extremes, idle, gain)


def levenberg_marquardt(problem: Any, x: Any, settings: Settings) -> Step:
    """Iterate one fit, and return its last plan."""
    state, left = first_state(problem, x, settings), settings.iterations
    while True:
        problem.report(state.x, state.model.cost)
        step, left = plan_step(problem, state, settings), left - 1
        if step.done or left < 0:
            return step
        state = take_step(problem, step, settings)


def finds_nothing_to_do(problem: Any, step: Step, settings: Settings) -> Any:
    """The test of optimality on the normal equations: even an undamped plan would stop here."""
    x, model, _, extremes, idle, _ = step.after
    undamped = State(x, model, 0.0, extremes, 0 * idle, step.last_gain)
    step = plan_step(problem, undamped, settings)
    return step.done & (step.after.gain <= step.noise)


def converge(problem: Any, x: Array, settings: Settings) -> Any:
    """Iterate. If that ends in doubt, go on in square-root form and look more closely."""

    def carefully(some: Any, found: Solution) -> Any:
        # No damping at first: a little would magnify rounding along directions that no row feels.
        some, anew = replace(some, roots=True), Settings(settings.project, 200, 0.0, 0.0)
        found = some.iterate(found.x, anew)
        for refine in some.refinements:
            found = refine(some, found, anew)
        return found

    solution = problem.iterate(x, settings)
    unsure = (solution.status != CONVERGED) | (solution.variance_inflation > ILL_CONDITIONED)
    return problem.retry(unsure & (solution.status < STOPPED), solution, carefully)


def solve_by_marquardt(problem: Any, x: Array) -> Any:
    return converge(problem, x, Settings(damping=1e-3 if problem.nonlinear.any() else 1e-9))


def solve_by_projection(problem: Any, x: Array) -> Any:
    return converge(problem, x, Settings(project=True))
