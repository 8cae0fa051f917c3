"""The kernel of a small fit, and its descent in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.dense import FREE, LINEAR, Small, python_descent, variances_alone
from morgen.runtime.spec import Array, Kernel, Values
from morgen.runtime.workspace import Workspace


class SmallKernel(Kernel):
    """`linearise` makes a `Dense` model of what it works out."""

    takes_batches = False

    def __init__(self, function: Any, *keys: str, linearise: Any = None) -> None:
        super().__init__(function, *keys)
        self.linearise = linearise

    def bound(self, space: Workspace, values: Values, memory: Array) -> Callable[[Array], Any]:
        """A function of all parameters. It puts the derivatives in `memory`, and predicts."""
        function, places = self.function, space.layout.places
        views = [memory[piece].reshape(shape) for piece, shape in space.pieces[1:]]
        selectors = [places[key][()] for key in self.keys if key in places]
        given = [values[k] if k[0] == "#" else values[k][0] for k in self.keys[len(selectors) :]]

        def run(theta: Array) -> Any:
            results = function(*map(theta.__getitem__, selectors), *given)
            for at, view in enumerate(views, 1):
                view[...] = results[at]
            return results[0]

        return run

    def job(self, space: Workspace, values: Values, limits: Array) -> Small:
        memory, name = np.empty(space.size), space.output.name
        rows = memory[: space.mix_start].reshape(-1, space.points)
        mix = memory[space.mix_start :].reshape(space.output.width, -1)
        mix.fill(1.0)
        run, residuals = self.bound(space, values, memory), space.residuals(memory)
        y, scale = values[name][0], values.get(f"scale.{name}")
        holes = values[f"scale.{name}"][0] == 0 if values["#holes"] else None

        def fill(theta: Array) -> None:
            np.subtract(run(theta), y, residuals)
            if scale is not None:
                np.multiply(rows, scale[0], rows)
            if holes is not None:
                np.copyto(rows, 0.0, where=holes)

        size = values[f"size.{name}"][0]
        return Small(fill, self.linearise, rows, mix, space.output, size, tuple(limits))

    def descend(
        self, space: Workspace, values: Values, limits: Array, x: Array, settings: Any
    ) -> tuple[Array, Array]:
        """A record for each fit, and the history of the last.

        A record holds where the fit ended, its curvatures, the variances of the shared
        parameters, its cost and its status.
        """
        project, iterations, _, _ = settings
        job, history = self.job(space, values, limits[0]), np.empty(iterations + 1)
        damped = job.limits[FREE] - job.limits[LINEAR] if project else job.limits[FREE]
        descent = python_descent(self.linearise)
        going, step, status, count = descent(job, x[0], damped, settings, history)
        system, own, curvatures = going.system, (), ()
        variances = variances_alone(job, system)
        if system.own:
            own, curvatures = system.own.after(step.final - going.x)
            variances = variances * system.own.inflation()  # then only their inflation is used
        pieces = own, step.final, curvatures, system.diagonal, variances, (step.cost, status)
        return np.concatenate(pieces)[None], history[:count]
