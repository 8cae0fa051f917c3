"""Measure the noise and the curvature at an optimum, in the way that suits the cost."""

import functools
from collections.abc import Collection
from typing import Any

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
    dof: Array  # by fit
    scatter: Array  # by fit and channel: the variance of one entry of weight 1

    def model(self, x: Array) -> tuple[float, Array, Any]:
        """P * g at `x`, half its gradient, and what factors H for given free parameters."""
        raise NotImplementedError


class ByChannel(Piece):
    """For a cost that is a sum over entries: each channel has one noise level."""

    def __init__(
        self,
        job: Job,
        x: Array,
        free: Array,
        known: Collection[str],
        sums: list[Sums] | None,
        careful: bool,
    ) -> None:
        """`known` are the outputs that have a sigma."""
        self.job, self.layout = job.variant(root=careful, caution=0.0), job.layout
        loss = job.task.plan.loss
        measuring = self.job.variant(loss=None if loss == "absolute" else job.reader.loss)
        plain = measuring.reader.loss is None
        if not plain:
            measuring.reader.loss = functools.partial(information, loss, job.reader.loss)
        rooted = careful and not (sums and plain)
        sums = sums if sums and plain else measuring.sums(x)
        sums = sums if rooted else [each._replace(matrix=gram_root(each.matrix)) for each in sums]
        squares = np.concatenate([each.cost for each in sums], axis=1)

        count: Any = job.source.data.rows
        bread: Any = 1.0
        stated: Any = 0.5 if loss == "poisson" else 1.0
        if not plain or job.source.data.holes:
            work = functools.partial(channel_sums, measuring.reader, job.reader.loss, len(x))
            count, weight, curvature, variance = job.reduce(work, add_each, x)
            bread = np.maximum(np.nan_to_num(curvature / weight), 0) if loss == "robust" else bread
            stated = variance / weight if loss == "quadratic" else stated
        careful_job = measuring.variant(root=True)
        rows = bent = careful_job.system(x, sums)
        if loss == "robust":
            shares = [np.sqrt(bread[:, out.channels, None, None]) for out in self.layout.outputs]
            bent = careful_job.system(
                x, [s._replace(matrix=s.matrix * b) for s, b in zip(sums, shares, strict=True)]
            )
        self.uncertainty = found = Uncertainty(bent.factor(0.0, free), rows.blocks[0])

        freedom = count - bread * found.leverage + np.zeros(squares.shape)
        self.dof = freedom.sum(axis=1)
        is_known = np.zeros(self.layout.channels, bool)
        for output in self.layout.outputs:
            is_known[output.channels] = loss == "poisson" or (
                output.name in known and loss != "robust"
            )
        estimated = np.where(freedom > 1e-6, squares / freedom, np.nan)
        # A channel that has no say in any parameter cannot make an error unknown.
        found.noise = np.where(found.leverage > 0, np.where(is_known, stated, estimated), 0.0)
        found.freedom = np.where(is_known, np.inf, np.maximum(freedom, 1e-6))
        self.scatter = np.where(is_known, stated, estimated) / bread**2

    def model(self, x: Array) -> tuple[float, Array, Any]:
        system = self.job.variant(caution=1e-2).linearise(x)
        return float(system.cost.sum()), system.gradient, functools.partial(system.factor, 0.0)


def information(
    kind: str, loss: Any, reader: Reader, output: Output, values: Values, hat: Array
) -> list[Array]:
    """As a loss: each entry's weight in the covariance, and the square that estimates its noise."""
    _, slope, curvature, safe = loss(reader, output, values, hat)
    sigma = values.get(f"sigma.{output.name}", 1.0)
    weight = {"poisson": safe, "quadratic": curvature}.get(kind, np.ones((1, 1, 1)) / sigma**2)
    weight = np.where(np.isfinite(weight), weight, 0.0)
    return [np.where(weight > 0, slope**2 / weight, 0.0), slope, weight, weight]


def channel_sums(reader: Reader, loss: Any, fits: int, values: Values) -> list[Array]:
    """By channel: the entries that count, then their weight, curvature and stated variance."""
    found = []
    for output, (hat, _, _) in zip(
        reader.layout.outputs, reader.columns(values, fits), strict=True
    ):
        shape = (fits, *values[f"flat.{output.name}"].shape[1:])
        weights = values.get(f"weights.{output.name}", np.ones((1, 1, 1)))
        base = curvature = weights
        if reader.loss:
            base, curvature = (each(reader, output, values, hat)[2] for each in (reader.loss, loss))
        variance = (base * values.get(f"sigma.{output.name}", 1.0)) ** 2
        terms = (
            1.0,
            weights * base,
            weights * np.nan_to_num(curvature, posinf=0),
            weights * variance,
        )
        found.append(
            [np.broadcast_to(np.where(weights > 0, t, 0.0), shape).sum(axis=2) for t in terms]
        )
    return [np.concatenate(each, axis=1) for each in zip(*found, strict=True)]


class ByRow(Piece):
    """For any other cost: the Hessian by differences, and the noise from each row's gradient."""

    def __init__(self, problem: Smooth, x: Array, free: Array, entries: float) -> None:
        task = problem.task
        self.problem = problem
        self.layout = Layout(task.spec, task.plan, Part(list(task.shapes), {}), task.sizes, False)
        spread = problem.spread(x, full=True)
        hessian = problem.curvature(x, spread.scale, free) / 2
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
