"""The rules of Levenberg-Marquardt, with or without variable projection.

With `project`, the linear parameters are not damped, and they are solved for anew whenever a step
falls short of what the model promised. These functions compute only with a number for each fit,
and leave all vectors to `moves`. So the same code runs a batch, a fit alone, and compiled fits.
"""

from typing import Any, NamedTuple

from morgen.runtime.moves import (
    accepted,
    damped_step,
    fall_by_slopes,
    first_extremes,
    is_near,
    linearised,
    projected_where,
)
from morgen.runtime.optimality import STEP_TOLERANCE, is_negligible
from morgen.runtime.per_fit import at_least, at_most, choose, for_each, no, some
from morgen.runtime.steps import rounding, solve_linear


class Descent(NamedTuple):
    """The fits that are still going."""

    x: Any
    system: Any
    strength: Any  # of the damping
    extremes: Any  # what `damped_step` remembers
    idle: Any  # the steps that gained only rounding, and no less than the one before
    gain: Any  # of the last step


class Step(NamedTuple):
    trial: Any
    gain: Any  # the fall in cost that the model expects
    length: Any  # what a damping of strength 1 charges for it
    extremes: Any
    noise: Any  # the rounding error of the cost
    quiet: Any  # whether the gain is no more than that
    idle: Any
    done: Any  # whether the fit needs no more steps
    final: Any  # where it ends, if it ends now
    cost: Any  # there


def begin_descent(job: Any, x: Any, project: bool, strength: float) -> Descent:
    system, zero = linearised(job, x), for_each(x, 0.0)
    if project:
        x, system = solve_linear(job, x, system)
    return Descent(x, system, zero + strength, first_extremes(job, x), zero, zero)


def plan_step(job: Any, going: Descent, damped: Any, rough: float) -> Step:
    """With `rough`, a fit is done once it would gain less than that share of its cost."""
    x, system, strength, extremes, idle, last_gain = going
    trial, gain, length, extremes = damped_step(job, x, system, extremes, strength, damped)
    cost, (noise, floor) = system.cost, rounding(system, x)
    quiet = no(gain > noise + rough * abs(cost))
    if rough > 0 or not some(quiet):
        return Step(trial, gain, length, extremes, noise, quiet, idle, quiet, x, cost)
    idle = choose(quiet & no(gain < 0.8 * last_gain), idle + 1, idle)
    # A last step needs no trial, and the way in which steps shrink tells what it would leave.
    last = quiet & (gain <= 1e-8 * cost) & is_near(job, trial, x, 1e-5)
    shrink = choose(last, at_most(16 * gain / last_gain, 1.0), 1.0)
    settled = is_near(job, trial, x, STEP_TOLERANCE / shrink**0.5)
    done = quiet & (settled | is_negligible(gain * shrink, cost, floor) | (idle > 3))
    final, cost = choose(last, trial, x), choose(last, cost - gain, cost)
    return Step(trial, gain, length, extremes, noise, quiet, idle, done, final, cost)


def take_step(job: Any, going: Descent, step: Step, project: bool) -> Descent:
    """Try the step, take it where it helps, and learn from it how much to damp."""
    x, system, strength, _, _, _ = going
    trial, gain, length, extremes, noise, quiet, idle, _, _, _ = step
    reached = linearised(job, trial)
    ratio = (system.cost - reached.cost) / gain
    if some(quiet):
        # The two costs differ by rounding alone, but the two gradients still tell the fall.
        fall = fall_by_slopes(job, x, system, trial, reached)
        ratio = choose(quiet & (reached.cost <= system.cost + noise), fall / gain, ratio)
    short = no(quiet | (ratio > 0.5))
    if project and some(short):
        trial, reached = projected_where(job, trial, reached, short)
        ratio = choose(short, (system.cost - reached.cost) / gain, ratio)

    # What the step missed of its gain is curvature that the model lacks: damp by that much.
    missed, better = at_most(1 - ratio, 4.0), ratio > 1e-4
    lacking = missed * gain / (length + 1e-300)
    factor = choose(better, at_most(10 * abs(missed) + 1e-3, 0.3), 2.0)
    strength = at_most(at_least(lacking, factor * strength), 1e30)
    x, system = accepted(better, (trial, reached), (x, system))
    return Descent(x, system, strength, extremes, idle, gain)
