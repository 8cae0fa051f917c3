"""Measure the noise and the curvature at an optimum, in the way that suits the cost."""

import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.blocks import add_each
from morgen.runtime.factors import RootFactor
from morgen.runtime.job import Job
from morgen.runtime.layout import Layout, Output
from morgen.runtime.plan import Part
from morgen.runtime.reader import Reader
from morgen.runtime.smooth import Smooth
from morgen.runtime.spec import Array, Values
from morgen.runtime.sums import Sums
from morgen.runtime.system import gram_root
from morgen.runtime.uncertainty import Uncertainty


class Piece:
    """The statistics of one part. Subclasses fill them in."""

    layout: Layout
    uncertainty: Uncertainty
    kinked: Any = False  # the parameters that turn out to rest on a kink
    dof: Array  # by fit
    scatter: Array  # by fit and channel: the variance of one entry of weight 1

    def model(self, x: Array) -> tuple[float, Array, Any]:
        """P * g at `x`, half its gradient, and what factors H for given free parameters."""
        raise NotImplementedError


class ByChannel(Piece):
    """For a cost that is a sum over entries: each channel has one noise level."""

    def __init__(
        self, job: Job, x: Array, free: Array, sums: list[Sums] | None, careful: bool
    ) -> None:
        """`sums` are those at `x`, if they are at hand and need not be `careful`."""
        self.job, self.layout = job.variant(root=careful, caution=0.0), job.layout
        kind, data = job.task.plan.loss, job.source.data
        is_plain = kind in ("squares", "absolute")
        loss = None if is_plain else functools.partial(information, kind, job.reader.loss)
        if not (sums and is_plain):
            sums = self.job.variant(loss=loss).sums(x)
        if not careful:
            sums = [each._replace(matrix=gram_root(each.matrix)) for each in sums]
        moments = Moments(data.rows)
        if data.holes or not is_plain:
            work = functools.partial(moment_sums, job.reader, loss, len(x))
            moments = Moments(*job.reduce(work, add_each, x))

        rooted = job.variant(root=True)
        rows = curved = rooted.system(x, sums)
        bend: Any = 1.0  # the mean curvature of the cost, compared with that of a square
        if kind == "robust":
            bend = np.maximum(np.nan_to_num(moments.weighted_curvature / moments.weight), 0)
            curved = rooted.system(x, self._scaled(sums, np.sqrt(bend)))
        self.uncertainty = found = Uncertainty(curved.factor(0.0, free), rows.blocks[0])

        squares = np.concatenate([each.cost for each in sums], axis=1)
        used = bend * found.leverage + np.zeros(squares.shape)
        freedom = moments.count - used
        self.dof = freedom.sum(axis=1)
        noise = np.where(freedom > 1e-6, squares / freedom, np.nan)
        correction: Any = 1.0
        if kind == "robust":
            correction, freedom = allowance_for_few_rows(moments, squares, used)
        elif kind == "poisson":
            noise[:], freedom[:] = 0.5, np.inf  # the cost is half a deviance
        else:
            stated = moments.stated / moments.weight + np.zeros(squares.shape)
            for output in self.layout.outputs:
                if output.name in data.known_sigma:
                    at = np.s_[:, output.channels]
                    noise[at], freedom[at] = stated[at], np.inf
        # A channel that has no say in any parameter cannot make an error unknown.
        found.noise = np.where(found.leverage > 0, correction * noise, 0.0)
        found.freedom = np.maximum(freedom, 1e-6)
        self.scatter = noise / bend**2

    def _scaled(self, sums: list[Sums], by_channel: Array) -> list[Sums]:
        return [
            each._replace(matrix=each.matrix * by_channel[:, output.channels, None, None])
            for each, output in zip(sums, self.layout.outputs, strict=True)
        ]

    def model(self, x: Array) -> tuple[float, Array, Any]:
        system = self.job.variant(caution=1e-2).linearise(x)
        return float(system.cost.sum()), system.gradient, functools.partial(system.factor, 0.0)


def information(
    kind: str, loss: Any, reader: Reader, output: Output, values: Values, hat: Array
) -> list[Array]:
    """As a loss: the square that estimates an entry's noise, and its weight in the covariance."""
    _, slope, curvature, safe = loss(reader, output, values, hat)
    as_a_square = np.ones((1, 1, 1)) / values.get(f"sigma.{output.name}", 1.0) ** 2
    weight = {"poisson": safe, "quadratic": curvature, "robust": as_a_square}[kind]
    weight = np.where(np.isfinite(weight), weight, 0.0)
    return [np.where(weight > 0, slope**2 / weight, 0.0), slope, weight, weight]


class Moments(NamedTuple):
    """Sums over the entries that count, by fit and channel."""

    count: Any
    weight: Any = 1.0
    stated: Any = 1.0  # the weighted variance of the cost's slope, if sigma is right
    weighted_curvature: Any = 1.0  # of the cost
    # Each entry's curvature, and products with its squared slope, which tell how much these vary.
    curvature: Any = 0.0
    curvature_curvature: Any = 0.0
    curvature_square: Any = 0.0
    square_square: Any = 0.0


def moment_sums(reader: Reader, informing: Any, fits: int, values: Values) -> list[Array]:
    """The fields of `Moments` for one block. `informing` is `information`, or None for squares."""
    found = []
    predictions = (hat for hat, _, _ in reader.columns(values, fits))
    for output, hat in zip(reader.layout.outputs, predictions, strict=True):
        weights = values.get(f"weights.{output.name}", np.ones((1, 1, 1)))
        terms: list[Any] = [1.0]
        if informing:
            square, _, base, _ = informing(reader, output, values, hat)
            curvature = np.nan_to_num(reader.loss(reader, output, values, hat)[2], posinf=0)
            variance = values.get(f"sigma.{output.name}", 1.0) ** 2
            square, base, curvature = weights * square, variance * base, variance * curvature
            terms += [weights * base, weights * base**2, weights * curvature]
            terms += [curvature, curvature**2, curvature * square, square**2]
        shape = (fits, *values[f"flat.{output.name}"].shape[1:])
        found.append([np.broadcast_to(t, shape).sum(axis=2, where=weights > 0) for t in terms])
    return [np.concatenate(each, axis=1) for each in zip(*found, strict=True)]


def allowance_for_few_rows(moments: Moments, squares: Array, used: Array) -> tuple[Array, Array]:
    """For a robust cost: a factor for the covariance, and the degrees of freedom of the noise.

    The fit draws some residuals to where the cost curves most, for which the factor makes up
    (Huber, 1973). The mean curvature is itself an estimate, which costs degrees of freedom.
    """
    count, curvature = moments.count, moments.curvature
    unevenness = np.nan_to_num(count * moments.curvature_curvature / curvature**2 - 1, posinf=0)
    # The variance of one entry's influence on log(squares / curvature^2); 2 for a Gaussian square.
    products = moments.square_square / squares - 4 * moments.curvature_square / curvature
    influence = count * products / squares + 4 * unevenness + 3
    left = count - used
    freedom = np.fmin(left, np.fmax(2 * left / np.fmax(influence, 2), 1))
    return (1 + used / count * unevenness) ** 2, freedom


class ByRow(Piece):
    """For any other cost: the Hessian by differences, and the noise from each row's gradient."""

    def __init__(self, problem: Smooth, x: Array, free: Array, entries: float) -> None:
        task = problem.task
        self.problem = problem
        self.layout = Layout(task.spec, task.plan, Part(list(task.shapes), {}), task.sizes, False)
        spread = problem.spread(x, full=True)
        steps = np.maximum(1e-5 * spread.scale, 1e-9 * np.abs(x))
        hessian, finer = (problem.curvature(x, steps / each, free) for each in (1, 4))
        # Across a kink the slope jumps, so the curvature seems to grow as the step shrinks.
        self.kinked = np.abs(finer.diagonal()) > 2 * np.abs(hessian.diagonal())
        hessian = (hessian + hessian.T) / 4
        # Differences are good to about 1e-8, so a weaker direction counts as none.
        rows = gram_root(hessian, least=1e-8)[None, None]
        blocks = [rows, np.zeros((1, 0, len(x)))]
        self.factor = functools.partial(
            RootFactor, self.layout, blocks, np.abs(hessian.diagonal())[None], np.zeros((1, len(x)))
        )
        scores = gram_root(spread.squares / 4)[None, None]
        self.uncertainty = found = Uncertainty(self.factor(free[None]), scores)
        rank = np.count_nonzero(found.factor.shared.any(axis=1))
        self.dof = np.array([entries - rank])
        found.freedom = np.full((1, 1), max(problem.count - rank, 1e-6))
        found.noise = np.where(found.freedom >= 1, problem.count / found.freedom, np.nan)
        self.scatter = np.full((1, 1), np.nan)

    def model(self, x: Array) -> tuple[float, Array, Any]:
        cost, gradient = self.problem(x[0])
        return cost, gradient[None] / 2, self.factor
