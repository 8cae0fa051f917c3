"""What Levenberg-Marquardt does with vectors."""

from typing import Any

import numpy as np

from morgen.runtime.algebra import dot
from morgen.runtime.job import Job
from morgen.runtime.optimality import is_small
from morgen.runtime.per_fit import choose, column
from morgen.runtime.spec import Array
from morgen.runtime.steps import constraints, propose, solve_linear
from morgen.runtime.system import System


def linearised(job: Job, x: Array) -> System:
    return job.linearise(x)


def first_largest(x: Any) -> Any:
    """A parameter that starts at 0 has no size of its own to be measured by: it gets infinity."""
    return (x * x + 1e-320) / (x * x > 0)


def first_extremes(job: Job, x: Array) -> tuple[Array, Array]:
    return np.zeros(x.shape), first_largest(x)


def with_extremes(steepest: Any, largest: Any, diagonal: Any, x: Any, size: Any) -> Any:
    """The largest curvature and square of a parameter so far, and the damping that they imply.

    A step is long if it changes the prediction much, or a parameter by its own size.
    """
    steepest, largest = np.maximum(steepest, diagonal), np.maximum(largest, x * x)
    return steepest, largest, np.maximum(steepest, size / largest)


def damped_step(
    job: Job, x: Array, system: System, extremes: Any, strength: Any, damped: Array
) -> tuple[Any, ...]:
    """The next point, the gain, the length, and the extremes. `damped` is 1 or 0 by parameter."""
    (steepest, largest), size = extremes, column(system.size)
    steepest, largest, metric = with_extremes(steepest, largest, system.diagonal, x, size)
    metric *= damped
    trial, gain = propose(job, x, system, column(strength) * metric)
    move = trial - x
    return trial, gain, dot(metric * move, move), (steepest, largest)


def is_near(job: Job, trial: Array, x: Array, share: Any) -> Any:
    return is_small(trial - x, x, column(share))


def slope_at(job: Job, x: Array, system: System) -> Any:
    """Half the gradient, with that of any abs penalties."""
    return constraints(job, x, system.gradient)[0]


def fall_by_slopes(job: Job, x: Array, system: System, trial: Array, reached: System) -> Any:
    slopes = 2 * slope_at(job, x, system) + (reached.gradient - system.gradient)
    return dot(slopes, x - trial)


def accepted(which: Array, new: tuple[Array, System], old: tuple[Array, System]) -> Any:
    count = np.count_nonzero(which)
    if count in (0, len(which)):
        return new if count else old
    return choose(which, new[0], old[0]), old[1].unless(which, new[1])


def projected_where(job: Job, x: Array, system: System, short: Array) -> tuple[Array, System]:
    which = np.flatnonzero(short)
    if len(which) == len(x):
        return solve_linear(job, x, system)
    better_x, better = solve_linear(job.take(which), x[which], system.take(which))
    source = np.maximum(short.cumsum() - 1, 0)
    return choose(short, better_x[source], x), system.unless(short, better.take(source))
