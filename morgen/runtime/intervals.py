"""Confidence intervals: from the errors (Wald), or from how the best cost rises (profile)."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.estimate import Estimate, effective_dof
from morgen.runtime.spec import Array
from morgen.runtime.student import half_width

Quantity = Callable[[Array], tuple[float, Array]]  # from the parameters to a value and its slopes


class Surroundings:
    """The quadratic model of P * g at a point, over all parts of one fit."""

    def __init__(self, estimate: Estimate, theta: Array) -> None:
        self.theta = theta
        self.places = [piece.layout.positions for piece in estimate.pieces]
        models = [
            piece.model(theta[at]) for piece, at in zip(estimate.pieces, self.places, strict=True)
        ]
        costs, gradients, self.factors = zip(*models, strict=True)
        self.cost, self.gradient = sum(costs), self._joined(gradients)

    def _joined(self, parts: Any) -> Array:
        whole = np.zeros_like(self.theta)
        for at, part in zip(self.places, parts, strict=True):
            whole[at] = part
        return whole

    def solve(self, free: Array, *vectors: Array) -> list[Array]:
        factors = [
            (factor(free[at]), at) for factor, at in zip(self.factors, self.places, strict=True)
        ]
        return [self._joined(f.solve(vector[at]) for f, at in factors) for vector in vectors]


def profile_limit(estimate: Estimate, quantity: Quantity, wald: float) -> float:
    """The limit on the side of `wald`, the signed distance to the limit of a Wald interval.

    The rise allowed is that which the quadratic model has at the Wald limit. For one output this
    is the usual F or likelihood-ratio test. Each step goes to the model's own farthest point
    on that level (Venzon and Moolgavkar, 1988).
    """
    lower, upper, movable = estimate.task.lower[0], estimate.task.upper[0], ~estimate.fixed[0]
    here = Surroundings(estimate, estimate.theta[0])
    value, slopes = quantity(here.theta)
    if not wald or np.isnan(wald):
        return value + wald
    rise = wald**2 / (slopes @ here.solve(estimate.free[0], slopes)[0])
    level, length = here.cost + rise, 1.0
    for _ in range(300):
        free = movable & (estimate.free[0] | ~estimate.kinked[0])
        while True:
            downhill, outward = here.solve(free, here.gradient, slopes)
            room = max(level - here.cost + here.gradient @ downhill, 0)
            pull = np.sign(wald) * np.sqrt(room / (slopes @ outward)) if outward.any() else 0.0
            step = pull * outward - downhill
            blocked = free & (
                ((here.theta <= lower) & (step < 0)) | ((here.theta >= upper) & (step > 0))
            )
            if not blocked.any():
                break
            free = free & ~blocked
        size = (pull * slopes - here.gradient) @ step
        if size <= 1e-12 * rise or (not pull and here.cost <= level):
            return float(value + slopes @ step)
        for _ in range(60):
            there = Surroundings(estimate, np.clip(here.theta + length * step, lower, upper))
            new_value, new_slopes = quantity(there.theta)
            fall = here.cost - there.cost + 2 * pull * (new_value - value)
            if fall > 0.2 * length * size * np.array_equal(
                there.theta, here.theta + length * step
            ) and there.cost <= max(level + rise / 2, here.cost):
                break
            length /= 2
        else:
            break
        here, value, slopes, length = there, new_value, new_slopes, min(1.0, 2 * length)
    if abs(here.cost - level) <= 1e-3 * rise:
        return value
    return float(np.sign(wald) * np.inf) if here.cost < level else np.nan


def wald_widths(estimate: Estimate, level: float) -> tuple[Array, Array]:
    """Half the width of the interval, for each parameter and each derived quantity."""
    widths = half_width(level, estimate.parameter_dof()) * estimate.stderr()
    values, slopes = estimate.derived(estimate.theta)
    if not values.size:
        return widths, values
    variance, doubt = estimate.spread(slopes)
    return widths, half_width(level, effective_dof(variance, doubt)) * np.sqrt(variance)


def wald_limits(estimate: Estimate, level: float) -> list[Array]:
    centres = estimate.theta, estimate.derived(estimate.theta)[0]
    pairs = zip(centres, wald_widths(estimate, level), strict=True)
    return [centre + side * width for centre, width in pairs for side in (-1, 1)]


def profile_limits(estimate: Estimate, level: float) -> list[Array]:
    def parameter(at: int, theta: Array) -> tuple[float, Array]:
        return theta[at], 1.0 * (np.arange(len(theta)) == at)

    def derived(at: int, theta: Array) -> tuple[float, Array]:
        values, slopes = estimate.derived(theta[None])
        return values[0, at], slopes[0, at]

    return [
        np.array(
            [
                [
                    profile_limit(estimate, functools.partial(quantity, at), side * width)
                    for at, width in enumerate(widths[0])
                ]
            ]
        )
        for quantity, widths in zip((parameter, derived), wald_widths(estimate, level), strict=True)
        for side in (-1, 1)
    ]
