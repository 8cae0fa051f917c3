"""Confidence intervals: from the errors (Wald), or from how the best cost rises (profile)."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.box import one_sided
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.student import half_width


class Surroundings:
    """The quadratic model of P * g at a point, over all parts of one fit."""

    def __init__(self, estimate: Estimate, theta: Array) -> None:
        self.estimate, self.theta, regression = estimate, theta, estimate.regression
        self.models = {p: p.model_at(p.layout.gather(theta[None])) for p in estimate.parts}
        self.cost = sum(model.cost.sum() for model in self.models.values())
        gradient = estimate.whole(lambda part: self.models[part].gradient, 0.0)[0]
        l1 = 0 * theta if regression.l1 is None else regression.l1[0] * regression.count[0] / 2
        bounds = regression.lower[0], regression.upper[0]
        self.gradient, self.lower, self.upper = one_sided(theta, gradient, l1, *bounds)

    def solve(self, free: Array, *vectors: Array) -> list[Array]:
        factors = {p: m.factor(0.0, p.layout.gather(free[None])) for p, m in self.models.items()}
        return [solved_by_part(self.estimate, factors, vector) for vector in vectors]


def solved_by_part(estimate: Estimate, factors: Any, vector: Array) -> Any:
    return estimate.whole(lambda p: factors[p].solve(p.layout.gather(vector[None])), 0.0)[0]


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


def profile_limit(estimate: Estimate, quantity: Any, width: float, side: int) -> float:
    """The farthest that `quantity` gets to one `side` while the cost stays under a level.

    Each step goes to the quadratic model's own farthest point (Venzon and Moolgavkar, 1988).
    """
    value, slopes = quantity(estimate.theta[0])
    if not width > 0:
        return float(value + width)
    # The cost may rise as far as at the Wald limit, by the curvature that gave the errors.
    compliance = slopes @ solved_by_part(estimate, {p: p.factor for p in estimate.parts}, slopes)
    here, rise = Surroundings(estimate, estimate.theta[0]), width**2 / compliance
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
        return float(value)
    return side * np.inf if here.cost < level else np.nan


def wald_widths(estimate: Estimate, level: float) -> tuple[Array, Array]:
    """Half the width of the interval, for each parameter and each derived quantity."""
    widths = half_width(level, estimate.parameter_dof()) * estimate.stderr()
    if not estimate.structure.derived:
        return widths, widths[:, :0]
    variance, dof = estimate.structure.derived.spread(estimate)
    return widths, half_width(level, dof) * np.sqrt(variance)


def wald_limits(estimate: Estimate, level: float) -> list[Array]:
    """The lower and upper limits of the parameters, and then of the derived quantities."""
    pairs = zip((estimate.theta, estimate.derived()), wald_widths(estimate, level), strict=True)
    return [centre + side * width for centre, width in pairs for side in (-1, 1)]


def profile_limits(estimate: Estimate, level: float) -> list[Array]:
    """As `wald_limits`, for one fit."""
    estimate.seal()
    is_exact = all(each.is_exact() for each in estimate.goodness.values())
    if is_exact and not estimate.known and not estimate.structure.likelihood.is_stated:
        return wald_limits(estimate, level)  # the cost would rise by no more than its rounding
    # What rests on a bound has no error, but would have one if it could move.
    loose = estimate
    if estimate.on_bound.any():
        loose = estimate.changed()
        loose.on_bound = np.zeros(estimate.theta.shape, bool)

    def parameter(at: int, theta: Array) -> tuple[float, Array]:
        return theta[at], 1.0 * (np.arange(len(theta)) == at)

    limits, derived = [], lambda *at: estimate.structure.derived.quantity(estimate, *at)
    held = wald_widths(estimate, level)
    freed = held if loose is estimate else wald_widths(loose, level)
    for kind, (widths,), (others,) in zip((parameter, derived), held, freed, strict=True):
        cases = [
            (loose, functools.partial(kind, at), others[at])
            if np.isnan(width)
            else (estimate, functools.partial(kind, at), width)
            for at, width in enumerate(widths)
        ]
        for side in (-1, 1):
            found = [profile_limit(*case, side) for case in cases]
            limits.append(np.array([found]))
    return limits
