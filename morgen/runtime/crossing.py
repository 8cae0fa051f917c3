"""Help the search where each group, or each channel, has nonlinear parameters of its own.

A random draw is never right for all of many groups at once. So some draws give every group the
same values, and each group then takes its values from the draw that suits it best.
"""

import numpy as np

from morgen.runtime.blocks import slices
from morgen.runtime.job import Job
from morgen.runtime.spec import Array


def units(job: Job) -> dict[str, Array]:
    """By axis of groups or channels: the places of its nonlinear parameters, a row for each."""
    spec, layout = job.task.spec, job.layout
    flat_outputs = (spec.outputs[y] for y in layout.part.outputs if len(spec.outputs[y]) == 1)
    found = {}
    for axis in dict.fromkeys([*spec.labels.values(), *(axes[0] for axes in flat_outputs)]):
        places = [
            np.moveaxis(place, spec.parameters[name].index(axis), 0).reshape(layout.sizes[axis], -1)
            for name, place in layout.places.items()
            if axis in spec.parameters[name] and name not in job.task.plan.linear
        ]
        if places and layout.sizes[axis] > 1:
            found[axis] = np.concatenate(places, axis=1)
    return found


def tied(job: Job, x: Array, redrawn: Array) -> Array:
    """Draws, by fit and draw, in every second of which all units are like the first."""
    alike = x.copy()
    for places in units(job).values():
        alike[:, ::2, places] = alike[:, ::2][:, :, places[:1]]
    alike = np.where(redrawn, alike, x)
    return alike if job.lower is None else alike.clip(job.lower[:, None], job.upper[:, None])


def crossed(job: Job, parents: Array, base: Array) -> Array:
    """`base`, in which each unit has the values of the parent that fits its rows best."""
    child, (fits, count, size) = base.copy(), parents.shape
    for axis, places in units(job).items():
        step = max(1, 300_000 // (job.reader.row_width * job.source.data.rows))
        flat, owner = parents.reshape(-1, size), np.arange(fits).repeat(count)
        misfits = [
            unit_misfits(job.take(owner[at]), flat[at], axis) for at in slices(len(flat), step)
        ]
        misfit = np.nan_to_num(np.concatenate(misfits), nan=np.inf).reshape(fits, count, -1)
        chosen = misfit.argmin(axis=1)[..., None]
        child[:, places] = parents[np.arange(fits)[:, None, None], chosen, places]
    return child


def unit_misfits(job: Job, x: Array, axis: str) -> Array:
    """The weighted squared residuals of each unit along `axis`."""
    spec, values = job.task.spec, job.whole() | job.layout.params(x)
    misfits = np.zeros((len(x), job.layout.sizes[axis]))
    labels = [values[name] for name, along in spec.labels.items() if along == axis]
    for output, (hat, _, _) in zip(
        job.layout.outputs, job.reader.columns(values, len(x)), strict=True
    ):
        scale = values.get(f"scale.{output.name}", 1.0)
        squares = np.where(scale, scale * (hat - values[f"flat.{output.name}"]), 0.0) ** 2
        if labels:
            np.add.at(misfits, (np.arange(len(x))[:, None], labels[0]), squares.sum(axis=1))
        elif spec.outputs[output.name] == (axis,):
            misfits += squares.sum(axis=2)
    return misfits
