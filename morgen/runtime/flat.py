"""Find the parameters that a fit cannot locate, because the cost does not depend on them."""

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.optimality import SINGULAR
from morgen.runtime.smooth import FULL_MATRIX, Smooth
from morgen.runtime.spec import Array
from morgen.runtime.steps import rounding, solve_linear
from morgen.runtime.system import System
from morgen.runtime.task import Solution

EXACT = 1e-24  # a sum of squares so small beside that of the data is rounding error


def with_flat_parameters(job: Job, solution: Solution) -> tuple[Solution, Array]:
    """The solution without idle terms, and its flat parameters."""
    system = None if job.reader.loss else solution.system
    system = system or job.variant(loss=None).linearise(solution.x)
    x, tidied = without_idle_terms(job, solution.x, system)
    if tidied is not system:
        solution, system = solution._replace(x=x, system=None), tidied
    return solution, flat_parameters(job, solution, system)


def without_idle_terms(job: Job, x: Array, system: System) -> tuple[Array, System]:
    """In an exact fit, set to 0 the amplitudes that are only rounding error.

    Otherwise the parameters inside their terms would seem to be determined, with an error of 0.
    """
    exact = system.cost < EXACT * system.size
    if not np.count_nonzero(exact):
        return x, system
    idle = (system.diagonal * x**2 <= EXACT * system.size[:, None]) & exact[:, None]
    idle &= job.layout.linear & (x != 0) & (job.clip(0 * x) == 0)
    if not idle.any():
        return x, system
    squares, zeroed = job.variant(loss=None), np.where(idle, 0.0, x)
    system = squares.linearise(x)  # the solver may have left only an outline
    zeroed, tidied = solve_linear(squares, zeroed, squares.linearise(zeroed), ~idle)
    no_worse = idle.any(axis=1) & (tidied.cost <= system.cost + rounding(system, zeroed)[1])
    return np.where(no_worse[:, None], zeroed, x), system.unless(no_worse, tidied)


def flat_parameters(job: Job, solution: Solution, system: System) -> Array:
    """Nonlinear parameters that no row feels, although the fit could be better.

    That is no fault where an amplitude is exactly 0, on its bound for instance.
    """
    if np.count_nonzero(system.diagonal) == system.diagonal.size:
        return np.zeros(solution.x.shape, bool)
    dead = (system.diagonal == 0) & job.layout.nonlinear & job.movable()
    dead &= True if system.ridge is None else system.ridge == 0
    switched_off = ((solution.x == 0) & job.layout.linear & (system.diagonal > 0)).any(axis=1)
    excused = switched_off | np.isinf(system.cost)
    exact = np.abs(system.cost) < EXACT * system.size  # not so if both have underflowed
    return np.asarray(dead & ~(excused | (exact & (not job.task.plan.kinked)))[:, None])


def has_collapsed(job: Job, solution: Solution) -> Array:
    """Whether terms have merged or vanished, as when a rate or a width reaches 0.

    The gradient vanishes there too, so such a point may be a saddle or a plateau.
    """
    zero = ((solution.x == 0) & job.layout.nonlinear & job.movable()).any(axis=1)
    suspect = zero | (solution.inflation > SINGULAR)
    if not suspect.any():
        return np.asarray(suspect)
    system = job.variant(loss=None, root=True).linearise(solution.x)
    movable = job.movable() & np.ones(solution.x.shape, bool)
    lost = system.factor(0.0, movable).inflation() > SINGULAR
    lost |= ((system.diagonal == 0) & movable).any(axis=1)
    return np.asarray(suspect & lost & (np.abs(system.cost) > EXACT * system.size))


def has_blown_up(job: Job, x: Array) -> Array:
    """Whether terms far larger than the data have merged, to imitate a shape that they lack.

    Only amplitudes count: the terms of a polynomial may well cancel at a true minimum.
    """
    squares, free = job.variant(loss=None), job.movable() & np.ones(x.shape, bool)
    if job.lower is not None:
        free &= (job.lower < x) & (x < job.upper)
    here = squares.linearise(x)
    huge = here.diagonal * x * x > 1e6 * (here.size + abs(here.cost))[:, None]
    huge &= job.layout.linear & free
    if huge.any():
        huge &= squares.linearise(x * (1 + 0.05 * job.layout.nonlinear)).diagonal != here.diagonal
        root = job.variant(loss=None, root=True).linearise(x)
        # Amplitudes that are merely redundant are no worse off for the nonlinear parameters.
        alone, beside = (root.factor(0.0, f).inflation() for f in (free & job.layout.linear, free))
        huge &= ((beside > 1e7 * alone) & (abs(here.cost) > EXACT * here.size))[:, None]
    return np.asarray(huge.any(axis=1))


def flat_by_scores(problem: Smooth, x: Array) -> Array:
    task, squares = problem.task, problem.spread(x).squares
    dead = (squares.diagonal() if len(x) <= FULL_MATRIX else squares) == 0
    dead &= (problem.lower < problem.upper) & (problem(x + 1e-6 * (1 + np.abs(x)))[1] == 0)
    linear = () if dead.all() else task.plan.linear
    for name, view in task.params(dead[None]).items():
        view[...] = view.all() and name not in linear
    return np.asarray(dead)
