"""Where the kernel of a small fit leaves its results, and the descent of a NumPy kernel."""

import functools
import math
from typing import Any

import numpy as np

from morgen.runtime.dense import Small, python_descent, variances_alone
from morgen.runtime.layout import Layout
from morgen.runtime.spec import Array, Kernel, Values


class Workspace:
    """One flat array holds the rows and the mix of a `Small`."""

    def __init__(self, layout: Layout, points: int) -> None:
        (output,), channels = layout.outputs, layout.channels
        self.layout, self.output, self.points = layout, output, points
        self.mix_start = (output.width + channels) * points
        self.size = self.mix_start + output.width * channels
        self.results = [(output.width * points, (*output.shape, points))]  # start and shape
        for span, shape, mixed in output.spans:
            self.results.append((span.start * points, (*shape, points)))
            if mixed:
                self.results.append((self.mix_start + span.start * channels, shape + output.shape))
        self.pieces = [(slice(at, at + math.prod(shape)), shape) for at, shape in self.results]
        self.own_zeros = np.zeros(layout.owned)
        self.limits = np.array([[np.ones(layout.shared), layout.linear[layout.owned :]]])
        self.has_linear = bool(self.limits[0, 1].any())


@functools.lru_cache(maxsize=16)
def workspace_for(layout: Layout, points: int) -> Workspace:
    return Workspace(layout, points)


def small_job(kernel: Kernel, space: Workspace, values: Values, limits: Array) -> Small:
    memory, places, name = np.empty(space.size), space.layout.places, space.output.name
    rows = memory[: space.mix_start].reshape(-1, space.points)
    mix = memory[space.mix_start :].reshape(space.output.width, -1)
    mix.fill(1.0)
    residuals, *views = [memory[piece].reshape(shape) for piece, shape in space.pieces]
    selectors = [places[key][()] for key in kernel.keys if key in places]
    given = [values[k] if k[0] == "#" else values[k][0] for k in kernel.keys[len(selectors) :]]
    function, y, scale = kernel.function, values[name][0], values.get(f"scale.{name}")
    holes = values[f"scale.{name}"][0] == 0 if values["#holes"] else None

    def fill(theta: Array) -> None:
        hat, *results = function(*map(theta.__getitem__, selectors), *given)
        np.subtract(hat, y, residuals)
        for at, view in enumerate(views):
            view[...] = results[at]
        if scale is not None:
            np.multiply(rows, scale[0], rows)
        if holes is not None:
            np.copyto(rows, 0.0, where=holes)

    return Small(fill, rows, mix, space, values[f"size.{name}"][0], tuple(limits))


def descend_in_python(
    kernel: Kernel, space: Workspace, values: Values, limits: Array, x: Array, settings: Any
) -> tuple[Array, Array]:
    """One record, and the history.

    A record holds where the fit ended, its curvatures, the variances of the shared parameters,
    its cost and its status.
    """
    job, linearise = small_job(kernel, space, values, limits[0]), space.layout.part.linearise
    damped = limits[0, 0] - limits[0, 1] if settings[0] else limits[0, 0]
    history = np.empty(settings[1] + 1)
    going, step, status, count = python_descent(linearise)(job, x[0], damped, settings, history)
    system, own, curvatures = going.system, (), ()
    variances = variances_alone(job, system)
    if system.own:
        own, curvatures = system.own.after(step.final - going.x)
        variances = variances * system.own.inflation()  # only their product with H is used
    pieces = own, step.final, curvatures, system.diagonal, variances, (system.cost, status)
    return np.concatenate(pieces)[None], history[:count]
