"""The best step under a damped quadratic model, within bounds and with abs penalties."""

from typing import Any

import numpy as np

from morgen.runtime.algebra import dot
from morgen.runtime.job import Job
from morgen.runtime.spec import Array
from morgen.runtime.system import System

EPSILON = float(np.finfo(float).eps)


def magnitude(system: Any, x: Array) -> Any:
    """The squares of the data, and of the terms of the model."""
    return system.size + dot(system.diagonal * x, x)


def rounding(system: Any, x: Any) -> tuple[Array, Array]:
    """The rounding error of the cost, and the part of it that stays at a zero residual."""
    floor = 64 * EPSILON**2 * magnitude(system, x)
    cost = abs(system.cost)
    return cost**0.5 * floor**0.5 + 16 * EPSILON * cost + floor, floor


def one_sided(x: Array, gradient: Array, kinks: Array, lower: Any, upper: Any) -> tuple[Array, ...]:
    """Keep each parameter to one side of 0, where its abs is linear: the gradient, and bounds."""
    side = np.where(kinks > 0, np.where(x != 0, np.sign(x), np.where(gradient > 0, -1.0, 1.0)), 0.0)
    lower, upper = (-np.inf, np.inf) if lower is None else (lower, upper)
    return (
        gradient + kinks * side,
        np.where(side > 0, np.maximum(lower, 0), lower),
        np.where(side < 0, np.minimum(upper, 0), upper),
    )


def constraints(job: Job, x: Array, gradient: Array) -> tuple[Any, ...]:
    if job.kinks is None:
        return gradient, job.lower, job.upper
    return one_sided(x, gradient, job.kinks * job.count[:, None] / 2, job.lower, job.upper)


def unblocked(x: Array, gradient: Array, lower: Any, upper: Any) -> Any:
    """Which parameters are not pressed against a bound; None if there are no bounds."""
    if lower is None:
        return None
    return ~(((x <= lower) & (gradient >= 0)) | ((x >= upper) & (gradient <= 0)))


def propose(
    job: Job, x: Array, system: System, damping: Any, moving: Array | None = None
) -> tuple[Array, Array]:
    """The next point, and the fall in cost that the model expects. Only `moving` ones move."""
    gradient, lower, upper = constraints(job, x, system.gradient)
    if lower is None:
        back = system.factor(damping, moving).solve(gradient)
        return x - back, dot(gradient + damping * back, back)
    if moving is not None:
        lower, upper = np.where(moving, lower, x), np.where(moving, upper, x)
    step, gain = step_in_box(system, damping, gradient, lower - x, upper - x)
    inside = np.clip(x + step, lower, upper)
    return np.where(step <= lower - x, lower, np.where(step >= upper - x, upper, inside)), gain


def step_in_box(
    system: System, damping: Any, gradient: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Block principal pivoting: guess which bounds hold, solve, and mend the guess."""
    extra = damping if system.ridge is None else damping + system.ridge
    fixed = low == high
    at_low, at_high = (low >= 0) & (gradient >= 0), (high <= 0) & (gradient < 0)
    best, best_gain = np.zeros_like(gradient), np.zeros(len(gradient))
    fewest, patience = np.full(len(gradient), np.inf), np.zeros(len(gradient))
    for _ in range(50 + 2 * min(system.layout.size, 200)):
        step = np.where(at_low, low, np.where(at_high, high, 0.0))
        slope = gradient + system.times(step) + extra * step if step.any() else gradient
        step = step - system.factor(damping, ~(at_low | at_high)).solve(slope)
        slope = gradient + system.times(step) + extra * step
        inside = np.clip(step, low, high)
        is_inside = (inside == step).all()
        slope_inside = slope if is_inside else gradient + system.times(inside) + extra * inside
        gain = -dot(gradient + slope_inside, inside)
        best = np.where((gain > best_gain)[:, None], inside, best)
        best_gain = np.fmax(gain, best_gain)
        flip_low = np.where(at_low, slope < 0, step < low) & ~fixed
        flip_high = np.where(at_high, slope > 0, step > high) & ~fixed
        wrong = flip_low | flip_high
        count = wrong.sum(axis=1)
        if not count.any():
            break
        patience = np.where(count < fewest, 3, patience - 1)
        if (patience[count > 0] < 0).all():  # the guesses go round in circles
            best, best_gain = walk_in_box(system, damping, gradient, low, high, best)
            break
        fewest = np.minimum(count, fewest)
        at_low, at_high = at_low ^ flip_low, at_high ^ flip_high
    return best, best_gain + dot(damping * best, best)


def walk_in_box(
    system: System, damping: Any, gradient: Array, low: Array, high: Array, step: Array
) -> tuple[Array, Array]:
    """From `step`, take on or let go one bound at a time. That is slow, but always downhill."""
    extra = damping if system.ridge is None else damping + system.ridge
    held, size = (step <= low) | (step >= high), np.sqrt(system.diagonal + extra + 1e-300)
    slope = gradient + system.times(step) + extra * step
    for _ in range(10 + 5 * min(system.layout.size, 200)):
        move = -system.factor(damping, ~held).solve(slope)
        edge = np.where(move < 0, low, high)
        room = np.where(move != 0, (edge - step) / move, np.inf)
        length = np.minimum(room.min(axis=1, keepdims=True), 1.0)
        met = room <= length
        step, held = np.where(met, edge, np.clip(step + length * move, low, high)), held | met
        slope = gradient + system.times(step) + extra * step
        pull = np.where(step <= low, -slope, slope) / size * (held & (low < high) & (length == 1))
        released = (pull > 0) & (pull == pull.max(axis=1, keepdims=True))
        if not (released.any() or (length < 1).any()):
            break
        held &= ~released
    return step, -dot(gradient + slope, step)


def solve_linear(job: Job, x: Array, system: System, moving: Any = True) -> tuple[Array, System]:
    """With the linear parameters at their best for the others."""
    x = propose(job, x, system, 0.0, job.layout.linear & moving)[0]
    return x, job.linearise(x)
