"""Among equivalent optima, keep to the one that the start meant.

Two decays may trade places on the way, and a width may change its sign. Whether the model allows
the way back is simply tried: the cost must come out the same.
"""

from typing import Any

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.plan import CONVERGED
from morgen.runtime.spec import Array
from morgen.runtime.steps import solve_linear
from morgen.runtime.task import Solution


def nearest_equivalent(job: Job, solution: Solution, start: Array, method: Any) -> Solution:
    layout = job.layout
    if layout.nonlinear_count > 40:
        return solution
    start = np.where(layout.nonlinear & (start == start), start, 0.0)  # NaN is no start
    refused = np.zeros((len(solution.x), len(layout.swaps) + layout.size), bool)
    for _ in range(20):
        helps = moves_towards(job, solution, start) > refused
        if not np.count_nonzero(helps):
            break
        which = np.flatnonzero(helps.any(axis=1))
        choice = helps[which].argmax(axis=1)
        refused[which, choice] = True
        orders = np.concatenate([layout.swaps, np.tile(np.arange(layout.size), (layout.size, 1))])
        signs = np.where(np.arange(layout.size) == (choice - len(layout.swaps))[:, None], -1, 1)
        some, cost = job.take(which), solution.cost[which]
        x = some.clip(np.take_along_axis(solution.x[which], orders[choice], axis=1) * signs)
        squares = some.variant(loss=None)
        before = squares.linearise(solution.x[which])
        before = solve_linear(squares, solution.x[which], before)[1]
        x, after = solve_linear(squares, x, squares.linearise(x))
        same = np.flatnonzero(after.cost <= before.cost * (1 + 1e-6) + 1e-18 * after.size)
        if len(same):
            found = method(some.take(same), x[same], None)
            slack = 1e-9 * np.abs(cost[same]) + 1e-24 * after.size[same]
            good = np.flatnonzero((found.status == CONVERGED) & (found.cost <= cost[same] + slack))
            solution = solution.improved(which[same[good]], found.take(good))
            refused[which[same[good]]] = False
    return solution


def moves_towards(job: Job, solution: Solution, start: Array) -> Array:
    """For each swap and then each change of sign, whether it leads nearer to the start."""
    x, swaps = solution.x, job.layout.swaps
    if not len(swaps):
        return np.asarray(x * start < 0)
    in_order = (x[:, None] - x.take(swaps, 1)) * (start[:, None] - start.take(swaps, 1))
    helps = np.zeros(in_order.shape[:2], bool)
    if np.count_nonzero(in_order < 0):
        # The parameters of a component may disagree, so weigh each by its effect.
        effect = np.sqrt((solution.system or job.linearise(x)).diagonal)
        helps = (in_order * effect[:, None] * effect[:, swaps]).sum(axis=2) < 0
    return np.concatenate([helps, x * start < 0], axis=1)
