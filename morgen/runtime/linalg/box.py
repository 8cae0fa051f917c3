"""The lowest point of a damped quadratic model, for steps between `low` and `high`."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array


def active_set_step(model: Any, damping: Any, gradient: Any, low: Any, high: Any, step: Any) -> Any:
    """Take on or let go one bound at a time (Lawson and Hanson, 1974). It is always downhill."""
    size = np.sqrt(model.diagonal + damping + 1e-300)
    held, slope = (step <= low) | (step >= high), gradient + model.times(step) + damping * step
    for _ in range(10 + 5 * min(gradient.shape[-1], 200)):
        move = -model.factor(damping, ~held).solve(slope)
        edge = np.where(move < 0, low, high)
        room = np.where(move != 0, (edge - step) / move, np.inf)
        length = np.minimum(room.min(axis=-1, keepdims=True), 1.0)
        step = np.where(room <= length, edge, np.clip(step + length * move, low, high))
        held, slope = held | (room <= length), gradient + model.times(step) + damping * step
        pull = np.where(step <= low, -slope, slope) / size * (held & (low < high) & (length == 1))
        released = (pull > 0) & (pull == pull.max(axis=-1, keepdims=True))
        if not (released.any() or (length < 1).any()):
            break
        held &= ~released
    return step


def pivoting_step(model: Any, damping: Any, gradient: Any, low: Any, high: Any, best: Any) -> Any:
    """For a batch: guess which bounds hold, solve, and mend the guess (Judice and Pires, 1994)."""

    def slope_after(step: Array) -> Any:
        return gradient + model.times(step) + damping * step if step.any() else gradient

    at_low, at_high = (low >= 0) & (gradient >= 0), (high <= 0) & (gradient < 0)
    fewest, (patience, best_gain) = np.full(len(gradient), np.inf), np.zeros((2, len(gradient)))
    for _ in range(50 + 2 * min(gradient.shape[1], 200)):
        step = np.where(at_low, low, np.where(at_high, high, 0.0))
        step = step - model.factor(damping, ~(at_low | at_high)).solve(slope_after(step))
        slope, inside = slope_after(step), np.clip(step, low, high)
        gain = -((gradient + slope_after(inside)) * inside).sum(axis=1)
        best = np.where((gain > best_gain)[:, None], inside, best)
        best_gain = np.fmax(gain, best_gain)
        flip_low = np.where(at_low, slope < 0, step < low) & (low < high)
        flip_high = np.where(at_high, slope > 0, step > high) & (low < high)
        if not (count := (flip_low | flip_high).sum(axis=1)).any():
            break
        patience, fewest = np.where(count < fewest, 3, patience - 1), np.minimum(count, fewest)
        if (patience[count > 0] < 0).all():  # the guesses go round in circles
            return active_set_step(model, damping, gradient, low, high, best)
        at_low, at_high = at_low ^ flip_low, at_high ^ flip_high
    return best


def unblocked(x: Array, gradient: Array, lower: Any, upper: Any) -> Any:
    """Which parameters are not pressed against a bound."""
    return ~(((x <= lower) & (gradient >= 0)) | ((x >= upper) & (gradient <= 0)))


def one_sided(x: Array, gradient: Array, l1: Array, lower: Any, upper: Any) -> tuple[Array, ...]:
    """Keep each parameter to one side of 0, where its abs is linear: the gradient, and bounds."""
    side = np.where(l1 > 0, np.where(x != 0, np.sign(x), np.where(gradient > 0, -1.0, 1.0)), 0.0)
    lower = np.where(side > 0, np.maximum(lower, 0), lower)
    return gradient + l1 * side, lower, np.where(side < 0, np.minimum(upper, 0), upper)
