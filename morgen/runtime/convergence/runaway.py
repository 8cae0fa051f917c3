"""An optimum at infinity: the best cost rises if a parameter turns back, but not if it goes on."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import (
    EXACT,
    FAINT,
    FLEXIBLE_MODEL,
    NEARLY_SINGULAR,
    SINGULAR,
    rounding_error,
)
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED
from morgen.runtime.linearize.subproblem import holding
from morgen.runtime.search.components import anchor_powers
from morgen.runtime.solvers.careful import Settings

EDGE = 120  # decades from 1, beyond which the square of an amplitude's derivative nears overflow
STRIDE = 8.0  # the factor by which a probe moves a parameter
MOST_PROBED = 4  # of the shared parameters
LEVEL = 1e-7  # a share of the cost: far out, terms cancel and leave about so much rounding error
# A parameter is suspect if doubling it changes the cost by less than this share, to second order.
VAGUE_AT_REST, VAGUE_ON_THE_WAY = 1e-6, 1e-2
GROWTH = 1.3  # the least factor for each stride, of a parameter that goes along with a probe
STRIDES_BACK = 2, 8, 32, 128  # enough to return from the edge of the floats
RISE = 100  # times the slack of a level cost: a clear rise
# From far out a probe takes few steps, and it must end well within LEVEL of its least cost.
PROBE_SETTINGS = Settings(project=True, iterations=25, rough=1e-11)
RAY_LEVEL, RAY_RISE = 1e-13, 1e-9  # shares of a cost that is only evaluated: rounding, and a rise
DWARFING = 1e6  # the square of a term, in squares of the data
RAY_RETURN = 1e-3  # the factor by which a ray is followed back


def running_off(problem: Any, solution: Any, model: Any) -> Any:
    """By fit, the parameters that grow without limit; or None. `model` is that of the squares."""
    share = np.where(solution.status == CONVERGED, VAGUE_AT_REST, VAGUE_ON_THE_WAY) * model.cost
    is_exact, share = model.cost <= EXACT * model.size, np.fmax(share, EXACT * model.size)
    felt = np.where(problem.nonlinear & (solution.x != 0), model.diagonal * solution.x**2, np.inf)
    suspect = felt.min(axis=1) <= share * solution.variance_inflation
    if not np.count_nonzero(suspect):
        return None
    suspect &= (solution.status < STOPPED) & (model.cost >= 0) & (model.size + model.cost > 0)
    # With too few rows a fit is exact in many ways, which is no fault.
    suspect &= ~is_exact | (problem.data.rows * problem.layout.channels > problem.layout.size)
    if (suspect & is_exact).any():  # nor is it one, if only an amplitude of 0 hides a parameter
        is_hidden = problem.linearize(solution.x + (solution.x == 0) * problem.linear).diagonal > 0
        felt = np.where(is_exact[:, None] & is_hidden & (felt == 0), np.inf, felt)
        suspect &= felt.min(axis=1) <= share * solution.variance_inflation
    # Where an amplitude has run to the edge of the floats, there is no room for a probe.
    halted = suspect & ((solution.status != CONVERGED) | (solution.variance_inflation > SINGULAR))
    found = halted[:, None] & problem.linear & (abs(solution.x) > 10.0**EDGE)
    for fit in np.flatnonzero(suspect)[:, None]:
        one, x = replace(problem.take(fit), roots=True), solution.x[fit]
        squares, free = replace(one, loss=None).linearize(x), (one.lower < x) & (x < one.upper)
        inflations = squares.factor(0.0, free).inflations
        vagueness = free * np.where(felt[fit] > 0, share[fit] * inflations / felt[fit], 1 / FAINT)
        for some, probed, moving, costs_of in probes(one, x, vagueness, inflations):
            # A shared one that no row feels is just flat, unless it has brought the cost to 0.
            probed &= (squares.diagonal > 0) | (moving is not True) | is_exact[fit]
            found[fit] |= follows(some, x, probed & ~found[fit], moving, costs_of)
        if not (found[fit].any() or is_exact[fit]) and problem.nonlinear.sum() <= MOST_PROBED:
            found[fit] = far_tails(
                replace(one, loss=None), x, free & (inflations > NEARLY_SINGULAR)
            )
    return found


def far_tails(squares: Any, x: Array, vague: Array) -> Any:
    """Amplitudes so large that only the far tail of their term touches the data, at one input.

    Rounding stops a probe there. But a gentler term would dwarf the data, and be determined.
    """
    free = squares.lower < squares.upper
    for at, factor in itertools.product(np.flatnonzero(vague & squares.nonlinear), (1, 2)):
        gentle = squares.linearize(x / STRIDE ** (factor * (np.arange(x.size) == at)))
        huge = vague & squares.linear & (gentle.diagonal * x**2 > DWARFING * gentle.size)
        if huge.any() and gentle.factor(0.0, free).variance_inflation() < SINGULAR:
            return huge | (np.arange(x.size) == at)
    return False


def probes(problem: Any, x: Array, vagueness: Array, inflations: Array) -> Any:
    """The rows to fit, what to move at once, what may adjust, and the cost that each one feels.

    A parameter is suspect from a `vagueness` of 1.
    """
    crossover, shared = problem.regression.structure.search.crossover, problem.nonlinear.copy()
    for axis, places in crossover.units(problem.layout).items() if crossover else ():
        shared[places] = False
        yield from crossover.probes(problem, x, vagueness, inflations, axis)
    vague = (vagueness >= 1) & shared & (shared.sum() <= FLEXIBLE_MODEL)
    for at in np.flatnonzero(vague)[:MOST_PROBED]:
        probed = np.arange(x.size)[None] == at
        yield problem, probed, True, lambda some, x: some.linearize(x).cost[:, None]


def follows(problem: Any, x: Array, probed: Array, moving: Any, costs_of: Any) -> Any:
    """The parameters that grow along the valley of the `probed` ones, if it has one open end."""

    def best_from(start: Array, held: Any = probed) -> tuple[Array, Array]:
        start = start.clip(problem.lower, problem.upper)
        some = holding(problem, held | ~np.asarray(moving), start)
        end = some.iterate(start, PROBE_SETTINGS).x
        return end, np.nan_to_num(costs_of(problem, end), nan=np.inf, posinf=np.inf)

    found = np.zeros(x.shape, bool)
    if not probed.any():
        return found
    x, here = best_from(x)
    noise = rounding_error(problem, x, model := problem.linearize(x))[0] * (moving is True)
    slack = LEVEL * abs(here) + 10 * noise + EXACT * model.size
    is_width = probed & (anchor_powers(problem.layout, "scale") < 0)  # its reciprocal runs off
    for factor in STRIDE, 1 / STRIDE, 2.0:
        if found[probed].all() or (found.any() and moving is True):
            break
        stride = factor ** np.where(is_width, -1, probed)
        near, near_cost = best_from(x * stride)
        if not ((near_cost <= here + slack) & probed).any():
            continue
        # Along a valley the parameters change by fixed factors, which foretell the far probes.
        rates = np.where(near * x > 0, near / x, 1.0)
        far, far_cost = best_from(near * rates)
        is_open, rises = np.fmax(near_cost, far_cost) <= here + slack, np.zeros(x.shape, bool)
        is_open = is_open & (problem.lower < far) & (far < problem.upper)
        least, most = np.sort([abs(near / x), abs(far / near)], axis=0)
        grows = is_open & ((least > GROWTH) | (is_width & (most < 1 / GROWTH)))
        for strides in STRIDES_BACK:
            if (rises | ~grows).all():
                break
            starts = x * rates**-strides, x * stride**-strides
            back = np.fmin(*(best_from(each)[1] for each in starts))
            rises |= (back > here + RISE * slack) & np.isfinite(back)
        found |= grows & rises
    return found


def grows_without_limit(objective: Any, x: Array, cost: float) -> Array:
    """For any cost: the parameters of a ray, of all or of one, along which it never rises."""
    rays = [np.ones(len(x), bool), *np.eye(len(x), dtype=bool)[: FLEXIBLE_MODEL * (len(x) > 1)]]
    slack, rise = RAY_LEVEL * abs(cost), RAY_RISE * abs(cost) + 1e-300
    is_free = (objective.lower < x) & (x < objective.upper) & (x != 0)
    for ray in (each & is_free for each in rays):
        far = x * STRIDE ** (2 * ray)
        is_open = (objective.lower <= far).all() and (far <= objective.upper).all()
        is_open = is_open and all(objective(at)[0] <= cost + slack for at in (x * 2**ray, far))
        if is_open and objective(x * RAY_RETURN**ray)[0] > cost + rise:
            return np.asarray(ray)
    return np.zeros(len(x), bool)
