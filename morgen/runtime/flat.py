"""Find the parameters that a fit cannot locate, because the cost does not depend on them."""

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.smooth import FULL_MATRIX, Smooth
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution


def flat_parameters(job: Job, solution: Solution) -> Array:
    """Nonlinear parameters that no row feels, although the fit could be better.

    That is no fault where an amplitude is exactly 0, on its bound for instance.
    """
    system = None if job.reader.loss else solution.system
    system = system or job.variant(loss=None).linearise(solution.x)
    if np.count_nonzero(system.diagonal) == system.diagonal.size:
        return np.zeros(solution.x.shape, bool)
    dead = (system.diagonal == 0) & job.layout.nonlinear & job.movable()
    dead &= True if system.ridge is None else system.ridge == 0
    switched_off = ((solution.x == 0) & job.layout.linear & (system.diagonal > 0)).any(axis=1)
    excused = switched_off | np.isinf(system.cost)
    exact = np.abs(system.cost) <= 1e-24 * system.size
    return np.asarray(dead & ~(excused | (exact & (not job.task.plan.kinked)))[:, None])


def flat_by_scores(problem: Smooth, x: Array) -> Array:
    task, squares = problem.task, problem.spread(x).squares
    dead = (squares.diagonal() if len(x) <= FULL_MATRIX else squares) == 0
    dead &= (problem.lower < problem.upper) & (problem(x + 1e-6 * (1 + np.abs(x)))[1] == 0)
    linear = () if dead.all() else task.plan.linear
    for name, view in task.params(dead[None]).items():
        view[...] = view.all() and name not in linear
    return np.asarray(dead)
