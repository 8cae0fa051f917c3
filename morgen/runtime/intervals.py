"""Confidence intervals: from the errors (Wald), or from how the best cost rises (profile)."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.estimate import Estimate
from morgen.runtime.spec import Array
from morgen.runtime.steps import one_sided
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
        task = estimate.task
        self.lower, self.upper = task.lower[0], task.upper[0]
        if task.kinks is not None:
            kinks = task.kinks[0] * task.count[0] / 2
            self.gradient, self.lower, self.upper = one_sided(
                theta, self.gradient, kinks, self.lower, self.upper
            )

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


def allowed_rise(estimate: Estimate, slopes: Array, width: float) -> float:
    """How far P * g rises at a Wald limit, by the curvature that gave the errors.

    For one output, this is the threshold of the usual F or likelihood-ratio test.
    """
    compliance = 0.0
    for piece in estimate.pieces:
        own = slopes[piece.layout.positions]
        compliance += np.vdot(own, piece.uncertainty.factor.solve(own))
    return float(width**2 / compliance)


def outward_step(here: Surroundings, slopes: Array, level: float) -> tuple[Array, float]:
    """To where the model is at `level`, as far along `slopes` as it gets; and the multiplier."""
    at_lower, at_upper = here.theta <= here.lower, here.theta >= here.upper
    free = here.lower < here.upper
    while True:
        downhill, outward = here.solve(free, here.gradient, slopes)
        room = max(level - here.cost + here.gradient @ downhill, 0)
        pull = np.sqrt(room / (slopes @ outward)) if outward.any() else 0.0
        step = pull * outward - downhill
        blocked = free & ((at_lower & (step < 0)) | (at_upper & (step > 0)))
        if not blocked.any():
            return step, pull
        free = free & ~blocked


def profile_limit(estimate: Estimate, quantity: Quantity, side: int, width: float) -> float:
    """The farthest that `quantity` gets to one `side` while the cost stays under a level.

    Each step goes to the quadratic model's own farthest point (Venzon and Moolgavkar, 1988).
    """
    value, slopes = quantity(estimate.theta[0])
    if not width > 0:
        return value + width
    here, rise = Surroundings(estimate, estimate.theta[0]), allowed_rise(estimate, slopes, width)
    level, length = here.cost + rise, 1.0
    for _ in range(300):
        step, pull = outward_step(here, side * slopes, level)
        promise = (pull * side * slopes - here.gradient) @ step
        if promise <= 1e-12 * rise or (not pull and here.cost <= level):
            return float(value + slopes @ step)
        for _ in range(60):
            wanted = here.theta + length * step
            trial = np.clip(wanted, here.lower, here.upper)
            there, reached = Surroundings(estimate, trial), quantity(trial)
            gain = here.cost - there.cost + 2 * pull * side * (reached[0] - value)
            enough = 0.2 * length * promise if np.array_equal(trial, wanted) else 0.0
            if gain > enough and there.cost <= max(level + rise / 2, here.cost):
                break
            length /= 2
        else:
            break
        here, (value, slopes), length = there, reached, min(1.0, 2 * length)
    if abs(here.cost - level) <= 1e-3 * rise:
        return value
    return side * np.inf if here.cost < level else np.nan


def wald_widths(estimate: Estimate, level: float) -> tuple[Array, Array]:
    """Half the width of the interval, for each parameter and each derived quantity."""
    widths = half_width(level, estimate.parameter_dof()) * estimate.stderr()
    values, slopes = estimate.derived(estimate.theta)
    if not values.size:
        return widths, values
    variance, dof = estimate.spread(slopes)
    return widths, half_width(level, dof) * np.sqrt(variance)


def wald_limits(estimate: Estimate, level: float) -> list[Array]:
    """The lower and upper limits of the parameters, and then of the derived quantities."""
    centres = estimate.theta, estimate.derived(estimate.theta)[0]
    pairs = zip(centres, wald_widths(estimate, level), strict=True)
    return [centre + side * width for centre, width in pairs for side in (-1, 1)]


def profile_limits(estimate: Estimate, level: float) -> list[Array]:
    """As `wald_limits`, for one fit."""
    is_exact = all(each.is_exact() for each in estimate.goodness.values())
    if is_exact and not estimate.known and estimate.task.plan.loss != "poisson":
        return wald_limits(estimate, level)  # the cost would rise by no more than its rounding

    def parameter(at: int, theta: Array) -> tuple[float, Array]:
        return theta[at], 1.0 * (np.arange(len(theta)) == at)

    def derived(at: int, theta: Array) -> tuple[float, Array]:
        values, slopes = estimate.derived(theta[None])
        return values[0, at], slopes[0, at]

    limits = []
    for kind, (widths,) in zip((parameter, derived), wald_widths(estimate, level), strict=True):
        pairs = [(functools.partial(kind, at), width) for at, width in enumerate(widths)]
        for side in (-1, 1):
            found = [profile_limit(estimate, quantity, side, width) for quantity, width in pairs]
            limits.append(np.array([found]))
    return limits
