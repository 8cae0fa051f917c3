"""Levenberg-Marquardt (Marquardt, 1963), scaled as in MINPACK (Moré, 1978).

With `project`, linear parameters are not damped, and are solved for anew when a step falls short:
variable projection (Golub and Pereyra, 1973), in the form of Hong, Zach and Fitzgibbon (2017).
"""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.convergence.optimality import rounding_error

STEP_TOLERANCE = 1e-10  # relative to each parameter
GAIN_TOLERANCE = 1e-21  # relative to the cost: a step of about 1e-10 standard errors


class Step(NamedTuple):
    x: Any
    model: Any
    memory: Any  # the damping, its metric so far, the steps that gained nothing, and the last gain
    trial: Any  # the next point, the gain that the model expects, and the squared length
    noise: Any  # the rounding error of the cost
    done: Any
    end: Any  # the point and its cost, if the fit ends now


def plan_step(problem: Any, x: Any, model: Any, memory: Any, project: Any, rough: float) -> Step:
    """With `rough`, a fit is done once a step would gain less than that share of its cost."""
    damping, extremes, idle, last_gain = memory
    trial, gain, length, extremes = problem.scaled_step(x, model, extremes, damping, project)
    cost, (noise, floor) = model.cost, rounding_error(problem, x, model)
    done, end = gain <= noise + rough * abs(cost), (x, cost)
    if rough == 0 and problem.any(done):
        idle = problem.where(done & (gain >= 0.8 * last_gain), idle + 1, idle)
        # Near the optimum, accept the step unevaluated. The rate of convergence tells what is left.
        last = done & (gain <= 1e-8 * cost) & problem.is_near(trial, x, 1e-5)
        rate = problem.where(last & (16 * gain < last_gain), 16 * gain / last_gain, 1.0)
        negligible = gain * rate <= GAIN_TOLERANCE * abs(cost) + floor / 16
        done &= problem.is_near(trial, x, STEP_TOLERANCE / rate**0.5) | negligible | (idle > 3)
        end = problem.where(last, trial, x), problem.where(last, cost - gain, cost)
    memory, is_nan = (damping, extremes, idle, last_gain), np.isnan(gain + noise)
    return Step(x, model, memory, (trial, gain, length), noise, done | is_nan, end)


def take_step(problem: Any, step: Step, project: bool, rough: float) -> Step:
    """Try the step, take it where it helps, learn from it how much to damp, and plan the next."""
    x, model, (damping, extremes, idle, _), (trial, gain, length), noise = step[:5]
    reached, is_faint = problem.linearize(trial), gain <= noise
    fall = model.cost - reached.cost
    if problem.any(is_faint):  # the costs differ by rounding alone, but the slopes still tell
        by_slopes = problem.fall_by_slopes(x, model, trial, reached)
        fall = problem.where(is_faint & (fall >= -noise), by_slopes, fall)
    is_short = (gain > noise) & (fall <= gain / 2)
    if project and problem.any(is_short):
        trial, reached = problem.solve_linear(trial, reached, is_short)
        fall = problem.where(is_short, model.cost - reached.cost, fall)
    # What the step missed of its gain is curvature that the model lacks: damp by that much.
    missed, better = problem.where(fall / gain > -3, 1 - fall / gain, 4.0), fall / gain > 1e-4
    lacking, cut = missed * gain / (length + 1e-300), 10 * abs(missed) + 1e-3
    damping = damping * problem.where(better, problem.where(cut < 0.3, cut, 0.3), 2.0)
    damping = problem.where(lacking > damping, lacking, damping)
    memory = problem.where(damping < 1e30, damping, 1e30), extremes, idle, gain
    x, model = problem.where(better, (trial, reached), (x, model))
    return plan_step(problem, x, model, memory, project, rough)


def levenberg_marquardt(
    problem: Any, x: Any, project: Any, damping: float, iterations: int = 400, rough: float = 0.0
) -> Step:
    model = problem.linearize(x)
    x, model = problem.solve_linear(x, model, project) if project else (x, model)
    step = plan_step(problem, x, model, (damping, (0.0, 0.0), np.float64(0), 0.0), project, rough)
    for _ in range(iterations):
        if problem.report(step.x, step.model.cost) or step.done:
            break
        step = take_step(problem, step, project, rough)
    return step


def finds_nothing_to_do(problem: Any, step: Step) -> Any:
    """The test of optimality on the normal equations: even an undamped plan would stop here."""
    _, extremes, idle, last_gain = step.memory
    memory = 0.0, extremes, 0 * idle, last_gain
    step = plan_step(problem, step.x, step.model, memory, np.False_, 0.0)
    return step.done & (step.trial[1] <= step.noise)
