"""The errors of a solved task: of its parameters, and of anything that is computed from them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.blocks import slices
from morgen.runtime.checks import require_sizes
from morgen.runtime.goodness import Goodness, measure_goodness
from morgen.runtime.job import Job
from morgen.runtime.layout import shapes_of
from morgen.runtime.noise import ByChannel, ByRow, Piece
from morgen.runtime.optimality import ILL_CONDITIONED
from morgen.runtime.smooth import Smooth
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution, Task


class Estimate:
    """Arrays have a first axis for the fits, and vectors are padded as in `Limits`."""

    def __init__(
        self,
        task: Task,
        theta: Array,
        inflation: Array,
        solutions: list[tuple[Job, Solution]] | None = None,
    ) -> None:
        self.task, self.theta, self.known = task, theta, task.source.data.known_sigma
        self.careful = bool(np.count_nonzero(inflation > ILL_CONDITIONED))
        self.solutions = solutions

    @functools.cached_property
    def fixed(self) -> Array:
        return np.asarray((self.task.lower == self.task.upper) | np.zeros(self.theta.shape, bool))

    @functools.cached_property
    def on_bound(self) -> Array:
        task, theta = self.task, self.theta
        return np.asarray(((theta <= task.lower) | (theta >= task.upper)) & ~self.fixed)

    @functools.cached_property
    def free(self) -> Array:
        kinks = self.task.kinks
        smooth = True if kinks is None else (kinks == 0) | (self.theta != 0)
        return np.asarray(~(self.fixed | self.on_bound) & smooth)

    @functools.cached_property
    def jobs(self) -> list[tuple[Job, Any]]:
        """Each part's job, and its sums at the optimum if the solver left them."""
        if self.solutions:
            return [
                (job, None if self.careful else found.system and found.system.sums)
                for job, found in self.solutions
            ]
        task = self.task
        return [
            (Job(task, part, bool(part.independent) and part.dense_penalty), None)
            for part in task.plan.parts
        ]

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        if self.task.plan.loss == "general":
            entries = float(self.entries()[0])
            return [ByRow(Smooth(self.task), self.theta[0, :-1], self.free[0, :-1], entries)]
        return [
            ByChannel(job, job.gather(self.theta), job.gather(self.free), sums, self.careful)
            for job, sums in self.jobs
        ]

    @functools.cached_property
    def goodness(self) -> dict[str, Goodness]:
        found: dict[str, Goodness] = {}
        for job, _ in self.jobs:
            found |= measure_goodness(job, job.gather(self.theta))
        return found

    def _whole(self, arrays: list[Array], fill: Any) -> Array:
        """One array of vectors for each piece, as vectors of all parameters."""
        whole = np.full(self.theta.shape, fill)
        for piece, array in zip(self.pieces, arrays, strict=True):
            whole[:, piece.layout.positions] = array.reshape(len(whole), -1, piece.layout.size)
        return whole

    @functools.cached_property
    def kinked(self) -> Array:
        """The parameters in which the cost has no curvature to measure."""
        kinked = np.full(self.theta.shape, self.task.plan.loss == "absolute")
        kinked[:, :-1] |= self.pieces[0].kinked
        if self.task.kinks is not None:
            kinked |= self.task.kinks > 0
        return np.asarray(kinked & ~self.fixed)

    @functools.cached_property
    def unfelt(self) -> Array:
        """The free parameters on which no row depends at all."""
        active = self._whole([piece.uncertainty.factor.active for piece in self.pieces], False)
        return np.asarray(self.free & ~active)

    @functools.cached_property
    def undetermined(self) -> Array:
        drifting = [piece.uncertainty.is_undetermined() for piece in self.pieces]
        return np.asarray((self._whole(drifting, False) & self.free) | self.unfelt)

    @property
    def lacks_error(self) -> Array:
        return np.asarray(self.on_bound | self.kinked | self.undetermined)

    def usual_errors(self) -> tuple[Array, Array] | None:
        """`stderr` and `dof` by the textbook formula, several times faster, where that applies."""
        task, data = self.task, self.task.source.data
        special = self.careful or task.bounded or data.holes or "penalty" in task.spec.kernels
        if special or task.plan.loss != "squares" or len(task.spec.outputs) > 1:
            return None
        job, size = (self.solutions or self.jobs)[0][0], self.theta.shape[1] - 1
        if job.layout.channels > 1 or job.layout.copies > 1 or data.rows <= size:
            return None
        system: Any = self.solutions and self.solutions[0][1].system
        system = system or job.linearise(job.gather(self.theta))
        if np.count_nonzero(system.diagonal) < system.diagonal.size:
            return None
        noise = 1.0 if self.known else system.cost[:, None] / (data.rows - size)
        errors = np.zeros(self.theta.shape)
        job.scatter(np.sqrt(noise * system.variances()), errors)
        return errors, np.zeros(len(errors)) + (data.rows - size)

    def stderr(self) -> Array:
        variance = self._whole([piece.uncertainty.variance() for piece in self.pieces], 0.0)
        return np.sqrt(np.where(self.lacks_error, np.nan, np.where(self.fixed, 0.0, variance)))

    def dof(self) -> Array:
        dof = sum(piece.dof.reshape(len(self.theta), -1).sum(axis=1) for piece in self.pieces)
        return np.asarray(dof)

    def _total(self, measure: Callable[[str, Goodness], Array]) -> Any:
        """The sum over all outputs and their channels."""
        return sum(measure(y, each).sum(axis=1) for y, each in self.goodness.items())

    def entries(self) -> Any:
        return self._total(lambda _, each: each.entries)

    def reduced_chi_squared(self) -> Array:
        dof = self.dof()
        return np.where(dof > 1e-6, self._total(lambda _, each: each.chi_squared) / dof, np.nan)

    def aic(self) -> Any:
        loss, deviance = self.task.plan.loss, np.nan
        if loss == "squares":
            deviance = self._total(lambda y, each: each.gaussian_deviance(y in self.known))
        elif loss == "poisson":
            deviance = self._total(lambda _, each: each.poisson_deviance)
        return deviance + 2 * (self.entries() - self.dof())

    def covariance(self) -> Array:
        fits, size = self.theta.shape
        whole = np.zeros((fits, size, size))
        for piece in self.pieces:
            places, block = piece.layout.positions, piece.uncertainty.covariance()
            by_fit = block.reshape(fits, -1, *block.shape[1:])
            whole[:, places[:, :, None], places[:, None]] = by_fit
        for mask, value in ((self.lacks_error, np.nan), (self.fixed, 0.0)):
            whole[mask[:, :, None] | mask[:, None]] = value
        return whole[:, :-1, :-1]

    def spread(self, slopes: Array, given: Any = False) -> tuple[Array, Array]:
        """By fit and quantity, the variance of quantities with these slopes, and its freedom.

        Parameters in `given` are taken as exact, although they have no error.
        """
        fits, count, _ = slopes.shape
        slopes = np.where(self.fixed[:, None], 0.0, slopes)
        blind = (self.on_bound | self.kinked | self.unfelt) & ~np.asarray(given)
        unknown = ((slopes != 0) & blind[:, None]).any(axis=2)
        variance, doubt = np.zeros((2, fits, count))
        for piece in self.pieces:
            found, layout = piece.uncertainty, piece.layout
            own = slopes[:, :, layout.positions].swapaxes(1, 2).reshape(-1, count, layout.size)
            by_fit = (fits, layout.copies, count, -1)
            shares = found.contributions(own)
            doubts = shares / np.sqrt(found.freedom[:, None])
            variance += shares.reshape(by_fit).sum(axis=(1, 3))
            doubt = np.hypot(doubt, np.hypot.reduce(doubts.reshape(by_fit), axis=(1, 3)))
            unknown |= found.is_undetermined(own).reshape(by_fit).any(axis=(1, 3))
        return np.where(unknown, np.nan, variance), effective_dof(variance, doubt)

    def parameter_dof(self) -> Array:
        """The degrees of freedom of each parameter's error."""
        (fits, size), found = self.theta.shape, []
        for some in slices(size, max(1, 200_000 // self.theta.size)):
            slopes = np.equal.outer(np.arange(size)[some], np.arange(size)) * np.ones((fits, 1, 1))
            found.append(self.spread(slopes)[1])
        return np.concatenate(found, axis=1)

    def derived_shapes(self) -> dict[str, tuple[int, ...]]:
        axes = {name: self.task.spec.features[name] for name in self.task.plan.derived}
        require_sizes(self.task.sizes, [axis for along in axes.values() for axis in along])
        return shapes_of(axes, self.task.sizes)

    def derived(self, theta: Array) -> tuple[Array, Array]:
        """The derived quantities as one vector for each fit, and their slopes."""
        task, fits = self.task, len(theta)
        values, slopes = [np.zeros((fits, 0))], [np.zeros((fits, 0, theta.shape[1]))]
        shapes = self.derived_shapes()
        results = iter(task.batched("derived", theta) if shapes else ())
        for shape in shapes.values():
            values.append(np.broadcast_to(next(results), (fits, *shape)).reshape(fits, -1))
            by_parameter = task.joined([next(results) for _ in task.shapes], (fits, *shape))
            slopes.append(by_parameter.reshape(fits, math.prod(shape), -1))
        return np.concatenate(values, axis=1), np.concatenate(slopes, axis=1)


def effective_dof(variance: Array, doubt: Array) -> Array:
    """Satterthwaite's degrees of freedom for a sum of estimated variances.

    The `doubt` of one variance is its size over the root of its degrees of freedom.
    """
    return np.where(doubt > 0, (variance / doubt) ** 2, np.inf)
