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
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.rows import taken
from morgen.runtime.linearize.subproblem import row_width
from morgen.runtime.solvers.careful import Settings


@functools.lru_cache(maxsize=16)
def units(layout: Any) -> dict[str, Array]:
    """By axis of groups or channels: the places of its nonlinear parameters, a row for each."""
    spec, found = layout.spec, {}
    flat_outputs = (spec.outputs[y] for y in layout.form.outputs if len(spec.outputs[y]) == 1)
    for axis in dict.fromkeys([*spec.labels.values(), *(axes[0] for axes in flat_outputs)]):
        places = [
            np.moveaxis(place, spec.parameters[name].index(axis), 0).reshape(layout.sizes[axis], -1)
            for name, place in layout.places.items()
            if axis in spec.parameters[name] and name in layout.part.components
        ]
        if places and layout.sizes[axis] > 1:
            found[axis] = np.concatenate(places, axis=1)
    return found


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


def projected(problem: Any, x: Array) -> Any:
    """Near the optimum by projection. Without it, a step that helps most units can ruin one."""
    if not (units(problem.layout) and problem.linear.any()):
        return x
    found = replace(problem, report=silence).iterate(x, Settings(True, iterations=100, rough=1e-5))
    return problem.where(found.cost < problem.linearize(x).cost, found.x, x)


CROSSOVER = types.SimpleNamespace(units=units, tied=tied, crossed=crossed, projected=projected)
