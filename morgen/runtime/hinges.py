"""A cost with kinks as a linear programme, for the model as linearised at one point."""

from typing import Any

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.losses import hinge_slopes
from morgen.runtime.reader import scaled
from morgen.runtime.spec import Array, Values
from morgen.runtime.sums import Sums, projected, squared
from morgen.runtime.system import System, from_parameters, gradient_from


class Hinges:
    """Half of P * g near `x`: a smooth penalty, and the sum of max(low * e, high * e).

    The e are linear in the step. First come the residuals. Then come single parameters, less 0
    for an abs penalty or less a bound, beyond which the slope is too steep ever to pay.
    """

    def __init__(self, job: Job, rows: Values, x: Array) -> None:
        self.job, self.x, self.layout = job, x, job.layout
        values = rows | job.layout.params(x)
        self.columns, self.sums, self.counted = [], [], []
        pieces, self.size = [], 0.0
        linearised = job.reader.columns(values, 1)
        for output, (hat, columns, mix) in zip(job.layout.outputs, linearised, strict=True):
            y, weights = values[f"flat.{output.name}"], values.get(f"weights.{output.name}", 1.0)
            slopes = hinge_slopes(job.reader, output, values)
            low, high = (np.broadcast_to(slope * weights / 2, y.shape) for slope in slopes)
            counted, columns = high > low, columns[:, :, :-1]
            pieces.append([array[counted] for array in (hat - y, low, high)])
            self.size += float(((high - low) * np.abs(y)).sum())
            self.columns.append(scaled(columns, counted, values) if values["#holes"] else columns)
            self.counted.append(counted)
            nothing = np.zeros((1, y.shape[1], output.width))
            self.sums.append(Sums(nothing, nothing, nothing.sum(axis=2), np.zeros(1), mix))
        self.e, self.low, self.high = map(np.concatenate, zip(*pieces, strict=True))
        self.entries = len(self.e)
        self.smooth = self.system(np.zeros(self.entries))  # the penalty alone
        self.cost = float(self.smooth.cost[0]) + 2 * self.hinged(self.e)
        squares = self.system((self.high - self.low) ** 2).diagonal
        self.metric = np.maximum(squares - self.smooth.diagonal, 0)
        self.is_finite = np.isfinite(self.cost) and all(np.isfinite(c).all() for c in self.columns)
        self._add_parameters()

    def _add_parameters(self) -> None:
        job, x = self.job, self.x[0]
        nothing, everywhere = np.zeros_like(x), np.ones(len(x), bool)
        # Of each kind of hinge: which parameters have one, its corner, and its two slopes.
        kinds = [(~everywhere, nothing, nothing, nothing)]
        curvature = self.smooth.diagonal + (0.0 if self.smooth.ridge is None else self.smooth.ridge)
        # The most that the cost changes with each parameter.
        self.steepness = np.sqrt(self.entries * self.metric[0]) + np.abs(self.smooth.gradient[0])
        self.steepness += np.sqrt(curvature[0] * abs(self.cost))
        if job.kinks is not None:
            slope = job.kinks[0] * job.count[0] / 2
            kinds.append((slope > 0, nothing, -slope, slope))
            self.steepness += slope
        if job.lower is not None:
            usable, wall = job.movable()[0] & (self.steepness > 0), 1e3 * self.steepness
            kinds.append((usable & np.isfinite(job.lower[0]), job.lower[0], -wall, nothing))
            kinds.append((usable & np.isfinite(job.upper[0]), job.upper[0], nothing, wall))
        self.places = np.concatenate([np.flatnonzero(kind[0]) for kind in kinds])
        self.corners, low, high = (np.concatenate([k[at][k[0]] for k in kinds]) for at in (1, 2, 3))
        self.e = np.concatenate([self.e, x[self.places] - self.corners])
        self.low, self.high = np.concatenate([self.low, low]), np.concatenate([self.high, high])

    def hinged(self, e: Array) -> float:
        return float(np.maximum(self.low * e, self.high * e).sum())

    def snapped(self, x: Array, noise: float) -> Array:
        """An interior point only nears a corner. Put on it what is within the gap of one."""
        distance = np.abs(x[0, self.places] - self.corners) * self.steepness[self.places]
        near = distance <= 1e-9 * abs(self.cost) + noise
        x[0, self.places[near]] = self.corners[near]
        return x

    def _by_output(self, flat: Array) -> list[Array]:
        arrays, start = [], 0
        for counted in self.counted:
            arrays.append(np.zeros(counted.shape))
            stop = start + int(np.count_nonzero(counted))
            arrays[-1][counted], start = flat[start:stop], stop
        return arrays

    def _by_parameter(self, flat: Array) -> Array:
        return np.bincount(self.places, flat[self.entries :], self.layout.size)[None]

    def system(self, weights: Array) -> System:
        """The penalty's model, plus the weighted squares of the residuals' rows."""
        triples = zip(self.sums, self.columns, self._by_output(weights), strict=True)
        sums = [s._replace(matrix=squared(u * np.sqrt(w)[:, :, None], True)) for s, u, w in triples]
        return self.job.system(self.x, sums)

    def factor(self, weights: Array, damping: Array) -> Any:
        free = None if self.job.lower is None else self.job.movable()
        return self.system(weights).factor(damping + self._by_parameter(weights), free)

    def change(self, step: Array) -> Array:
        """How a step changes the e."""
        changes = []
        for output, sums, columns, counted in zip(
            self.layout.outputs, self.sums, self.columns, self.counted, strict=True
        ):
            factors = from_parameters(self.layout, output, sums.mix, step)
            changes.append((factors[:, :, None] @ columns)[:, :, 0][counted])
        return np.concatenate([*changes, step[0, self.places]])

    def pull(self, slopes: Array) -> Array:
        """The gradient of slopes . e, which is the transpose of `change`."""
        by_column = list(map(projected, self.columns, self._by_output(slopes)))
        from_rows = gradient_from(self.layout, self.sums, by_column)
        return np.asarray(from_rows + self._by_parameter(slopes))

    def bend(self, step: Array) -> Array:
        """How a step changes the gradient of the smooth penalty."""
        if not self.job.penalty:
            return 0 * step
        ridge = 0.0 if self.smooth.ridge is None else self.smooth.ridge
        return np.asarray(self.smooth.times(step) + ridge * step)
