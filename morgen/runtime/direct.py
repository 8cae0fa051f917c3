"""Linear least squares: one solve, refined with exact products where it is ill-conditioned."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.algebra import dot
from morgen.runtime.job import Job
from morgen.runtime.least_squares import converge
from morgen.runtime.optimality import ILL_CONDITIONED
from morgen.runtime.plan import CONVERGED, NOT_FINITE, STALLED
from morgen.runtime.reader import Reader, scaled
from morgen.runtime.spec import Array, Values
from morgen.runtime.steps import rounding
from morgen.runtime.system import System, from_parameters, gradient_from
from morgen.runtime.task import Solution, Watch


def solve_directly(job: Job, x: Array, watch: Watch | None) -> Solution:
    free = None if job.lower is None else job.movable()
    if free is not None:
        x = np.where(free, 0.0, x)
        unbounded = solve_unbounded(job, x, free)
        if (job.clip(unbounded.x) != unbounded.x).any():
            return converge(job, job.clip(unbounded.x), True, watch)
    else:
        unbounded = solve_unbounded(job, np.zeros_like(x), None)
    if watch:
        watch.report(unbounded.x, unbounded.cost)
    return unbounded


def solve_unbounded(job: Job, origin: Array, free: Any) -> Solution:
    first = job.linearise(origin)
    factor = first.factor(0.0, free)
    x, inflation = origin - factor.solve(first.gradient), factor.inflation()
    if inflation.max() > ILL_CONDITIONED:
        job = job.variant(root=True)
        first = job.linearise(origin)
        factor = first.factor(0.0, free)
        x = origin - factor.solve(first.gradient)
    system = moved_system(job, first, origin, x) if inflation.max() < 1e3 else None
    system = system or job.linearise(x)
    back = factor.solve(system.gradient)
    unsure = (np.abs(back) > 1e-11 * np.abs(x)).any(axis=1) & (inflation > 1e4)
    if unsure.any() and not job.reader.loss:
        x = refined(job, origin, x - back, first, factor)
        system = job.linearise(x)
        back = np.zeros_like(x)
    gain = dot(system.gradient, factor.solve(system.gradient))
    optimal = gain <= rounding(system, x)[0] + 1e-12 * np.abs(first.cost) * ~unsure
    status = np.where(np.isfinite(first.cost), np.where(optimal, CONVERGED, STALLED), NOT_FINITE)
    cost = system.cost - dot(system.gradient, back)
    if not job.reader.loss and (cost < 0.5 * system.cost).any():  # a fit that is all but exact
        system = job.linearise(x - back)
        cost = system.cost
    return Solution(x - back, cost, status, inflation, None if job.reader.root else system)


def moved_system(job: Job, first: System, origin: Array, x: Array) -> System | None:
    """The model at `x` without a second pass over the rows, unless that loses too many digits."""
    if not first.sums:
        return None
    moved = []
    for output, sums in zip(job.layout.outputs, first.sums, strict=True):
        step = from_parameters(job.layout, output, sums.mix, x - origin)
        slope = sums.slope + (sums.matrix @ step[..., None])[..., 0]
        cost = sums.cost + ((sums.slope + slope) * step).sum(axis=2)
        if not (cost > 1e-4 * sums.cost).all():
            return None
        moved.append(sums._replace(slope=slope, cost=cost))
    return job.system(x, moved)


def refined(job: Job, origin: Array, x: Array, first: System, factor: Any) -> Array:
    """Iterative refinement, with the gradient summed in twice the precision."""
    sums = first.sums or job.sums(origin)
    for _ in range(8):
        work = functools.partial(exact_slopes, job.reader, x - origin)
        slopes = [high + low for high, low in job.reduce(work, add_pairs, origin)]
        gradient = gradient_from(job.layout, sums, slopes)
        if job.penalty:
            nothing = [each._replace(slope=0 * each.slope) for each in sums]
            gradient = gradient + job.system(x, nothing).gradient
        back = factor.solve(np.nan_to_num(gradient))
        x = x - back
        if (np.abs(back) <= 1e-14 * np.abs(x)).all():
            break
    return x


def exact_slopes(reader: Reader, step: Array, values: Values) -> list[tuple[Array, Array]]:
    """U (hat + U^T step - y) for each output, as a high and a low part."""
    slopes = []
    found = reader.columns(values, len(step))
    for output, (hat, columns, mix) in zip(reader.layout.outputs, found, strict=True):
        factors = from_parameters(reader.layout, output, mix, step)
        high, low = two_sum(hat, -values[f"flat.{output.name}"])
        for at in range(output.width):
            product, error = two_product(columns[:, :, at], factors[:, :, at, None])
            high, carry = two_sum(high, product)
            low = low + (error + carry)
        residual, scale = high + low, values.get(f"scale.{output.name}")
        if scale is not None:
            residual, columns = (
                scaled(residual, scale**2, values),
                scaled(columns, scale > 0, values),
            )
        highs, lows = np.zeros(factors.shape), np.zeros(factors.shape)
        for at in range(output.width):
            product, error = two_product(columns[:, :, at], residual)
            # Adding and removing a large number leaves only digits that sum exactly.
            large = 4 * product.shape[2] * np.abs(product).max(axis=2, keepdims=True)
            large = np.ldexp(1.0, np.frexp(large)[1])
            coarse = (product + large) - large
            highs[..., at], lows[..., at] = (
                coarse.sum(axis=2),
                (product - coarse + error).sum(axis=2),
            )
        slopes.append((highs, lows))
    return slopes


def add_pairs(left: Any, right: Any) -> list[tuple[Array, Array]]:
    summed = [(*two_sum(a[0], b[0]), a[1] + b[1]) for a, b in zip(left, right, strict=True)]
    return [(high, carry + low) for high, carry, low in summed]


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product, and exactly what the rounding lost (Dekker)."""
    product, a_big, b_big = a * b, a * 134217729.0, b * 134217729.0
    a_high, b_high = a_big - (a_big - a), b_big - (b_big - b)
    a_low, b_low = a - a_high, b - b_high
    return product, (a_high * b_high - product + a_high * b_low + a_low * b_high) + a_low * b_low
