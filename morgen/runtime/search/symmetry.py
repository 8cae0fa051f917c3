"""Among equivalent optima, keep to the one that the start meant.

Two decays may trade places on the way, and a width may change its sign. Whether the model allows
the way back is simply tried: the cost must come out the same.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import CONVERGED, Solution, either
from morgen.runtime.fitting.progress import silence
from morgen.runtime.search.components import swaps

MOST_EXCHANGED = 40  # nonlinear parameters


def nearest_equivalent(problem: Any, solution: Solution, start: Array, method: Any) -> Solution:
    if np.count_nonzero(problem.nonlinear) > MOST_EXCHANGED:
        return solution
    start = np.where(problem.nonlinear & (start == start), start, 0.0)  # NaN is no start
    orders, size = swaps(problem.layout), start.shape[1]
    refused = np.zeros((len(solution.x), len(orders) + size), bool)
    for _ in range(20):
        if not np.count_nonzero(helps := moves_towards(problem, solution, start) > refused):
            break
        choice, places = helps.argmax(axis=1), np.arange(size)
        order = np.vstack([orders, places])[np.minimum(choice, len(orders))]
        signs = np.where(places == (choice - len(orders))[:, None], -1, 1)
        x = (np.take_along_axis(solution.x, order, 1) * signs).clip(problem.lower, problem.upper)
        squares = replace(problem, loss=None)
        before = squares.solve_linear(solution.x, squares.linearize(solution.x))[1]
        x, after = squares.solve_linear(x, squares.linearize(x))
        same = helps.any(axis=1) & (after.cost <= before.cost * (1 + 1e-6) + 1e-18 * after.size)
        quiet = replace(problem, report=silence)
        found = quiet.retry(same, solution._replace(x=x), lambda some, at: method(some, at.x))
        slack = 1e-9 * abs(solution.cost) + 1e-24 * after.size
        good = same & (found.status == CONVERGED) & (found.cost <= solution.cost + slack)
        solution = preferring(problem, good, found, solution)
        refused[np.arange(len(x)), choice] = True
        refused[good] = False
    return solution


def preferring(problem: Any, chosen: Array, new: Solution, old: Solution) -> Solution:
    if chosen.all() or not chosen.any():
        return new if chosen.all() else old
    return either(problem, chosen, new, old)


def moves_towards(problem: Any, solution: Solution, start: Array) -> Any:
    """For each swap and then each change of sign, whether it leads nearer to the start."""
    x, orders = solution.x, swaps(problem.layout)
    if not len(orders):
        return x * start < 0
    in_order = (x[:, None] - x.take(orders, 1)) * (start[:, None] - start.take(orders, 1))
    helps = np.zeros(in_order.shape[:2], bool)
    if np.count_nonzero(in_order < 0):
        # The parameters of a component may disagree, so weigh each by its effect.
        effect = np.sqrt((solution.model or problem.linearize(x)).diagonal)
        helps = (in_order * effect[:, None] * effect[:, orders]).sum(axis=2) < 0
    return np.concatenate([helps, x * start < 0], axis=1)
