"""Help the search where each group, or each channel, has nonlinear parameters of its own.

A random draw is never right for all of many groups at once. So some draws give every group the
same values, and each group then takes its values from the draw that suits it best.
"""

import functools
import types
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import SINGULAR
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.rows import taken
from morgen.runtime.linearize.subproblem import row_width
from morgen.runtime.search.components import located, places_along
from morgen.runtime.search.draws import Draws
from morgen.runtime.search.polish import SEARCH_ELEMENTS, polished, screened
from morgen.runtime.search.sampling import misfit
from morgen.runtime.solvers.careful import Settings

MOST_REDRAWS = 12  # of all units, in one round
FALSE_ALARMS = 0.01  # the share of right fits in which some unit may stand out by chance


@functools.lru_cache(maxsize=16)
def units(layout: Any) -> dict[str, Array]:
    """By axis of groups or channels: the places of its nonlinear parameters, a row for each."""
    spec, nonlinear = layout.spec, layout.part.components
    flat_outputs = (spec.outputs[y] for y in layout.form.outputs if len(spec.outputs[y]) == 1)
    axes = dict.fromkeys([*spec.labels.values(), *(axes[0] for axes in flat_outputs)])
    owned = (axis for axis in axes if any(axis in spec.parameters[name] for name in nonlinear))
    return {a: places_along(layout, a, nonlinear) for a in owned if layout.sizes[a] > 1}


def tied(problem: Any, x: Array, redrawn: Array) -> Array:
    """Draws, by fit and draw, in every second of which all units are like the first."""
    for places in units(problem.layout).values():
        alike = x[:, ::2][:, :, places[:1]]
        x[:, ::2, places] = np.where(redrawn[:, ::2, places], alike, x[:, ::2, places])
    return x.clip(problem.lower[:, None], problem.upper[:, None])


def crossed(problem: Any, parents: Array, base: Array) -> Array:
    """`base`, in which each unit has the values of the parent that fits its rows best."""
    child, (fits, count, size) = base.copy(), parents.shape
    step = max(1, 300_000 // (row_width(problem.layout, problem.loss) * problem.data.rows))
    flat, owner, block = parents.reshape(-1, size), np.arange(fits).repeat(count), problem.whole()
    for axis, places in units(problem.layout).items():
        misfits = [
            unit_misfits(problem.take(owner[at]), taken(block, owner[at]), flat[at], axis)
            for at in slices(len(flat), step)
        ]
        misfit = np.nan_to_num(np.concatenate(misfits), nan=np.inf).reshape(fits, count, -1)
        chosen = misfit.argmin(axis=1)[..., None]
        child[:, places] = parents[np.arange(fits)[:, None, None], chosen, places]
    return child


def unit_misfits(problem: Any, block: Any, x: Array, axis: str) -> Array:
    """The weighted squared residuals of each unit along `axis`."""
    layout, spec = problem.layout, problem.data.spec
    misfits = np.zeros((len(x), layout.sizes[axis]))
    labels = [block.values[name] for name, along in spec.labels.items() if along == axis]
    jacobians = layout.jacobians(block, problem.values | layout.params(x), len(x))
    for output, observed, _, hat, _, _ in jacobians:
        scale = 1.0 if observed.scale is None else observed.scale
        squares = observed.times(scale, hat - observed.y) ** 2
        if labels:
            np.add.at(misfits, (np.arange(len(x))[:, None], labels[0]), squares.sum(axis=1))
        elif spec.outputs[output.name] == (axis,):
            misfits += squares.sum(axis=2)
    return misfits


def redraw_units(rounds: Any, rng: np.random.Generator) -> None:
    """With the shared parameters at their best, each unit is a small search of its own."""
    layout = rounds.problem.layout
    for axis, places in units(layout).items():
        for fit in np.arange(len(rounds.best))[rounds.active, None]:
            problem, failed = rounds.problem.take(fit), 0
            for _ in range(MOST_REDRAWS):
                best, old = rounds.best[fit], rounds.cost[fit]
                misfits = unit_misfits(problem, problem.whole(), best, axis)
                # Restarts that agree on the whole cost leave only a unit that stands out in doubt.
                patience = (
                    2 if stands_out(problem, misfits, axis) else int(rounds.agreed[fit[0]] < 2)
                )
                if failed >= patience or old <= rounds.zero[fit]:
                    break
                fresh = best_by_unit(problem, best, places, rounds.open[fit], rng)
                fresh = polished(problem, fresh[:, None], 15)[0]
                child = crossed(problem, np.concatenate([best[:, None], fresh], axis=1), best)
                rounds.offer(fit, child[:, None])
                failed = 0 if old - rounds.cost[fit] > 0.1 * np.median(misfits) else failed + 1


def rows_of_units(problem: Any, axis: str) -> list[Array]:
    """The unit of each row, for each column of labels along `axis`."""
    values, labels = problem.whole().values, problem.data.spec.labels
    return [values[name][0] for name, along in labels.items() if along == axis]


def stands_out(problem: Any, misfits: Array, axis: str) -> bool:
    """Whether a unit fits worse than chance explains (Laurent and Massart, 2000)."""
    labels, count = rows_of_units(problem, axis), misfits.size
    rows = np.bincount(labels[0], minlength=count) if labels else problem.data.rows
    own = places_along(problem.layout, axis, problem.layout.places).shape[1]
    dof, rarity = np.maximum(rows - own, 1), np.log(count / FALSE_ALARMS)
    most = dof + 2 * np.sqrt(dof * rarity) + 2 * rarity
    return bool((misfits > most * np.median(misfits / dof)).any())


def best_by_unit(problem: Any, best: Array, places: Array, is_open: Array, rng: Any) -> Array:
    """Each unit's best among draws, in which it borrows some of the values of another."""
    draws, winners = Draws(problem, best, misfit(problem, best), rng), best[:, None, :][:, :0]
    total = int(np.clip(3e7 / (problem.data.rows * problem.layout.channels), 24, 160))
    chance = np.where(located(problem.layout)[places[0]], 0.85, 0.4)
    for some in slices(total, max(1, SEARCH_ELEMENTS // 4 // best.size)):
        x = best[:, None].repeat(count := len(range(total)[some]), axis=1)
        borrowed = best[0, places[rng.integers(len(places), size=(count, len(places)))]]
        x[..., places] = np.where(is_open[:, None, places], borrowed, x[..., places])
        redrawn = np.zeros(x.shape, bool)
        redrawn[..., places] = rng.random((count, *places.shape)) < chance
        x = draws.draw(redrawn & is_open[:, None], x).clip(problem.lower, problem.upper)
        screened(problem, x)
        parents = np.concatenate([winners, x], axis=1)
        screened(problem, winners := crossed(problem, parents, best)[:, None])
    return winners[:, 0]


def unit_probes(problem: Any, x: Array, vagueness: Array, inflations: Array, axis: str) -> Any:
    """As `runaway.probes`, for all units at once. Each is judged by its own rows."""
    rows = places_along(problem.layout, axis, problem.layout.places)

    def costs_of(some: Any, x: Array) -> Array:
        costs = np.zeros(x.shape)
        costs[:, rows] = unit_misfits(some, some.whole(), x, axis)[..., None]
        return costs

    # A unit with too few rows fits exactly in many ways, which is no fault.
    is_loose = ((costs := costs_of(problem, x)) <= 1e-16 * costs.max()) & (inflations > SINGULAR)
    vague = vagueness * np.fmax(costs / costs[:, rows[:, 0]].sum(), 1 / len(rows)) >= 1
    labels = rows_of_units(problem, axis)
    for column in units(problem.layout)[axis].T:
        probed, moving = np.zeros((2, *x.shape), bool)
        probed[:, column] = (vague & ~is_loose)[:, column]
        moving[:, rows] = probed[:, rows].any(axis=2, keepdims=True)
        kept = np.flatnonzero(np.any([probed[0, column][each] for each in labels], axis=0))
        some = replace(problem).reading(problem.data.pick(kept)) if kept.size else problem
        yield some, probed, moving, costs_of


def projected(problem: Any, x: Array) -> Any:
    """Near the optimum by projection. Without it, a step that helps most units can ruin one."""
    if not (units(problem.layout) and problem.linear.any()):
        return x
    found = replace(problem, report=silence).iterate(x, Settings(True, iterations=100, rough=1e-5))
    return problem.where(found.cost < problem.linearize(x).cost, found.x, x)


CROSSOVER = types.SimpleNamespace(
    units=units, probes=unit_probes, tied=tied, crossed=crossed, projected=projected
)
