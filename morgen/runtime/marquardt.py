"""Levenberg-Marquardt for a batch of fits, with or without variable projection."""

from typing import Any

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.plan import CONVERGED, EXHAUSTED, NOT_FINITE, STALLED, STOPPED
from morgen.runtime.spec import Array
from morgen.runtime.steps import constraints, dot, propose, rounding, solve_linear, unblocked
from morgen.runtime.system import System
from morgen.runtime.task import Solution, Watch

STEP_TOLERANCE = 1e-10  # relative to each parameter
GAIN_TOLERANCE = 1e-21  # relative to the cost: a step of about 1e-10 standard errors
ILL_CONDITIONED = 1e8  # an inflation beyond which the blocks of H have lost too many digits


def iterate(
    job: Job,
    x: Array,
    project: bool,
    iterations: int = 400,
    rough: float = 0.0,
    damping: float = 1e-3,
    watch: Watch | None = None,
) -> Solution:
    """Descend until nothing is left to gain; or with `rough`, only that share of the cost.

    With `project`, the linear parameters are not damped, and they are solved for anew whenever
    a step falls short. A fit that has finished leaves the batch.
    """
    system = job.linearise(x)
    if project:
        x, system = solve_linear(job, x, system)
    fits = len(x)
    ended = Solution(x.copy(), system.cost.copy(), np.full(fits, EXHAUSTED), np.ones(fits))
    damped = job.layout.nonlinear if project else True
    active, strength, metric = np.arange(fits), np.full(fits, damping), system.diagonal * damped
    idle, last_gain = np.zeros(fits), np.full(fits, np.inf)
    for left in range(iterations, -1, -1):
        if watch:
            ended.x[active], ended.cost[active] = x, system.cost
            watch.report(ended.x, ended.cost)
        trial, gain = propose(job, x, system, strength[:, None] * metric)
        step = trial - x
        noise, floor = rounding(system, x)
        quiet = ~(gain > (noise + rough * np.abs(system.cost) if rough else noise))
        stopping = not left or (watch and watch.stopped)
        any_quiet = np.count_nonzero(quiet)
        if any_quiet or stopping:
            idle += quiet & ~(gain < 0.8 * last_gain)
            done = (
                quiet if rough else quiet & ((idle > 3) | is_settled(system, x, step, gain, floor))
            )
            leaving = np.flatnonzero(done | bool(stopping))
            if len(leaving):
                everyone = len(leaving) == len(x)
                subset = (
                    (job, x, system)
                    if everyone
                    else (job.take(leaving), x[leaving], system.take(leaving))
                )
                where = active[leaving]
                ended.x[where], ended.cost[where] = subset[1], subset[2].cost
                if not rough:
                    ended.status[where], ended.inflation[where] = verdict(*subset, done[leaving])
                if everyone:
                    break
                stay = np.flatnonzero(~done)
                job, system = job.take(stay), system.take(stay)
                x, trial, step, gain, noise, quiet, active, strength, metric, idle = (
                    array[stay]
                    for array in (
                        x,
                        trial,
                        step,
                        gain,
                        noise,
                        quiet,
                        active,
                        strength,
                        metric,
                        idle,
                    )
                )
        last_gain = gain

        reached = job.linearise(trial)
        ratio = (system.cost - reached.cost) / gain
        if any_quiet:
            # The two costs differ by rounding alone, but the two gradients still tell the fall.
            slopes = (
                constraints(job, x, system.gradient)[0] * 2 + reached.gradient - system.gradient
            )
            trusted = quiet & (reached.cost <= system.cost + noise)
            ratio = np.where(trusted, -dot(slopes, step) / gain, ratio)
        if project and np.count_nonzero(short := ~(quiet | (ratio > 0.75))):
            trial, reached = projected_where(job, trial, reached, short)
            ratio = np.where(short, (system.cost - reached.cost) / gain, ratio)

        # What the step missed of its gain is curvature that the model lacks: damp by that much.
        lacking = np.fmin(1 - ratio, 4.0) * gain / (dot(metric * step, step) + 1e-300)
        better = ratio > 1e-4
        strength = np.fmin(np.fmax(lacking, strength * np.where(better, 0.03, 2.0)), 1e30)
        accepted = np.count_nonzero(better)
        if accepted == len(x):
            x, system = trial, reached
        elif accepted:
            x, system = np.where(better[:, None], trial, x), system.unless(better, reached)
        metric = np.maximum(metric, system.diagonal * damped)
    if watch and watch.stopped:
        ended.status[ended.status != CONVERGED] = STOPPED
    return ended._replace(sums=system.sums if len(x) == fits else None)


def is_settled(system: System, x: Array, step: Array, gain: Array, floor: Array) -> Any:
    small = (np.abs(step) <= STEP_TOLERANCE * np.abs(x)).all(axis=1)
    return small | ~(gain > GAIN_TOLERANCE * np.abs(system.cost) + floor / 16)


def projected_where(job: Job, x: Array, system: System, short: Array) -> tuple[Array, System]:
    which = np.flatnonzero(short)
    if len(which) == len(x):
        return solve_linear(job, x, system)
    better_x, better = solve_linear(job.take(which), x[which], system.take(which))
    source = np.maximum(short.cumsum() - 1, 0)
    return np.where(short[:, None], better_x[source], x), system.unless(short, better.take(source))


def verdict(job: Job, x: Array, system: System, rested: Array) -> tuple[Array, Array]:
    """The optimality test, and the inflation. `rested` marks fits that no step could improve.

    A fit has converged if the undamped step would gain no more than rounding. Where the Jacobian
    loses rank at the optimum, that step is meaningless. There it suffices that no step of any
    length helped, and that no single parameter can gain more than rounding.
    """
    gradient, lower, upper = constraints(job, x, system.gradient)
    free = unblocked(x, gradient, lower, upper)
    factor = system.factor(0.0, free)
    back = factor.solve(gradient)
    gain = dot(gradient, back)
    noise, floor = rounding(system, x)
    if job.reader.root:
        curvature = system.diagonal if system.ridge is None else system.diagonal + system.ridge
        alone = np.where(factor.active, gradient**2 / curvature, 0.0).max(axis=1)
        optimal = (gain <= noise) | (rested & (alone <= 10 * noise))
        # Where parameters have run off and cancel each other, rounding hides everything.
        optimal &= (noise <= 1e-5 * np.abs(system.cost)) | (
            np.abs(system.cost) <= 1e-9 * system.size
        )
    else:
        optimal = (gain <= noise) & is_settled(system, x, back / 4, gain / 16, floor)
    status = np.where(optimal, CONVERGED, np.where(rested, STALLED, EXHAUSTED))
    return np.where(np.isfinite(system.cost), status, NOT_FINITE), factor.inflation()


def converge(
    job: Job, x: Array, project: bool, watch: Watch | None, damping: float = 1e-3
) -> Solution:
    """Iterate on the blocks of H, and go on with their roots where those were not enough."""
    solution = iterate(job, x, project, damping=damping, watch=watch)
    unsure = (solution.status != CONVERGED) | (solution.inflation > ILL_CONDITIONED)
    which = np.flatnonzero(unsure & (solution.status < STOPPED))
    if not len(which):
        return solution
    careful = job.take(which).variant(root=True)
    watch = watch if len(which) == len(x) else None
    finished = iterate(careful, solution.x[which], project, 200, damping=1e-20, watch=watch)
    if job.task.plan.kinked:
        finished = rest_on_kinks(careful, finished, project)
    return solution.improved(which, finished._replace(sums=None))


def rest_on_kinks(job: Job, solution: Solution, project: bool) -> Solution:
    """A parameter from which the cost rises both ways is at its best. Hold it, and fit the rest."""
    for _ in range(4):
        which = np.flatnonzero(np.isin(solution.status, (STALLED, EXHAUSTED)))
        if not len(which) or job.layout.nonlinear.sum() > 100:
            break
        some, x = job.take(which), solution.x[which]
        pinned = in_a_notch(some, x)
        held = some.variant()
        lower, upper = (-np.inf, np.inf) if some.lower is None else (some.lower, some.upper)
        held.lower, held.upper = np.where(pinned, x, lower), np.where(pinned, x, upper)
        rest = iterate(held, x, project, 100)
        moved_off = (pinned & ~in_a_notch(some, rest.x)).any(axis=1)
        rest.status[moved_off] = STALLED
        solution = solution.improved(which, rest)
    return solution


def in_a_notch(job: Job, x: Array) -> Array:
    system = job.linearise(x)
    reach = 1e-7 * np.sqrt(np.abs(system.cost)[:, None] / system.diagonal)
    reach = np.nan_to_num(reach, posinf=0) + 1e-14 * np.abs(x)
    notched = np.zeros(x.shape, bool)
    for at in np.flatnonzero(job.layout.nonlinear):
        shift = reach * (np.arange(x.shape[1]) == at)
        below, above = job.linearise(x - shift), job.linearise(x + shift)
        # A smooth minimum changes its slope far less over so short a way.
        jump = 100 * system.diagonal[:, at] * reach[:, at]
        left, right = below.gradient[:, at], above.gradient[:, at]
        notched[:, at] = (left <= 0) & (right >= 0) & (right - left > jump)
    return notched


def solve_by_marquardt(job: Job, x: Array, watch: Watch | None) -> Solution:
    return converge(job, x, False, watch, 1e-3 if job.layout.nonlinear.any() else 1e-9)


def solve_by_projection(job: Job, x: Array, watch: Watch | None) -> Solution:
    return converge(job, x, bool(job.layout.linear.any()), watch)


def solve_by_reweighting(job: Job, x: Array, watch: Watch | None) -> Solution:
    """Safe weights lead downhill from afar, and the true curvature then finishes quickly."""
    for softness in (1e-2, 1e-5, 1e-8) if job.task.plan.loss == "poisson" else ():
        which = np.flatnonzero(np.isinf(job.linearise(x).cost))
        if not len(which):
            break
        x = x.copy()
        x[which] = iterate(job.take(which).variant(softness=softness), x[which], False, 100, 1e-8).x
    x = iterate(job, x, False, 100, 1e-5, watch=watch).x
    return converge(job.variant(caution=1e-4), x, False, watch, 1e-6)
