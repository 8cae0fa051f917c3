"""Quantities that depend on parameters alone, and their errors to first order."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.statistics.estimate import by_source, effective_dof

DENSE_SLOPES = 1_000_000  # elements, beyond which the slopes are not spread over all parameters
MOST_SLOPES = 10_000_000  # as when each of thousands of quantities depends on all the groups


class Derived(NamedTuple):
    kernel: Any  # the values
    with_slopes: Any
    columns: dict[str, list[Any]]  # the derivatives that follow each quantity among its results

    def values(self, estimate: Any) -> Array:
        fits, shapes = len(estimate.theta), estimate.derived_shapes.values()
        found = zip(estimate.regression.evaluate(self.kernel, estimate.theta), shapes, strict=True)
        return np.hstack([np.broadcast_to(a, (fits, *s)).reshape(fits, -1) for a, s in found])

    def evaluate(self, estimate: Any, theta: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        """All values by fit; and for each array, the parameters of each element and its slopes."""
        regression, fits, values, sparse = estimate.regression, len(theta), [], []
        results = iter(regression.evaluate(self.with_slopes, theta))
        for name, shape in estimate.derived_shapes.items():
            count = math.prod(shape)
            values.append(np.broadcast_to(next(results), (fits, *shape)).reshape(fits, count))
            places, slopes = [np.zeros((count, 0), int)], [np.zeros((fits, count, 0))]
            for column in self.columns[name]:
                place = regression.places[column.parameter]
                place = np.moveaxis(place, column.own, range(len(column.own)))
                place = np.broadcast_to(place, shape + place.shape[len(column.own) :])
                places.append(place.reshape(count, -1))
                slope = np.broadcast_to(next(results), (fits, *place.shape))
                slopes.append(slope.reshape(fits, count, -1))
            sparse.append((np.hstack(places), np.concatenate(slopes, axis=2)))
        return np.hstack(values), sparse

    def quantity(self, estimate: Any, at: int, theta: Array) -> tuple[float, Array]:
        """One element at one point, and its slopes."""
        values, sparse = self.evaluate(estimate, theta[None])
        places, slopes = [each for p, s in sparse for each in zip(p, s[0], strict=True)][at]
        return values[0, at], np.bincount(places, slopes, len(theta))

    def spread(self, estimate: Any) -> tuple[Array, Array]:
        """As `Estimate.spread`."""
        found, (fits, size), shapes = [], estimate.theta.shape, estimate.regression.shapes
        widths = [
            (y, np.delete(shapes[c.parameter], [*c.own]))
            for y in self.columns
            for c in self.columns[y]
        ]
        if sum(math.prod([*estimate.derived_shapes[y], *w]) for y, w in widths) > MOST_SLOPES:
            return (unknown := np.nan * self.values(estimate)), unknown
        for places, slopes in self.evaluate(estimate, estimate.theta)[1]:
            if len(places) * size > DENSE_SLOPES and places.shape[1] ** 2 < size:
                found.append(sparse_spread(estimate, places, slopes))
                continue
            for some in slices(len(places), max(1, DENSE_SLOPES // size)):
                dense = np.zeros((fits, len(places[some]), size))
                np.put_along_axis(dense, places[None, some], slopes[:, some], axis=2)
                found.append(estimate.spread(dense))
        variance, dof = map(np.hstack, zip(*found, strict=True))
        return variance, dof


def sparse_spread(estimate: Any, places: Array, slopes: Array) -> tuple[Array, Array]:
    """For many quantities of a few parameters each, such as one for every group."""
    (fits, count, _), slopes = slopes.shape, np.where(estimate.fixed[:, places], 0.0, slopes)
    variance, doubt = np.zeros((2, fits, count))
    for part in estimate.parts:
        layout, where = part.layout, np.full(estimate.theta.shape[1], -1)
        where[layout.positions.take(layout.real)] = layout.real
        copy, place = np.divmod(where[places], layout.size)
        own = np.where(copy == np.arange(layout.copies)[:, None, None], slopes[:, None], 0.0)
        work = functools.partial(sparse_variance, part, place, own.reshape(-1, *place.shape))
        shares, doubts = (a.reshape(fits, -1, count) for a in by_source(part, work))
        variance = variance + shares.sum(axis=1)
        doubt = np.hypot(doubt, np.hypot.reduce(doubts, axis=1))
    unknown = ((slopes != 0) & estimate.lacks_error[:, places]).any(axis=2)
    return np.where(unknown, np.nan, variance), effective_dof(variance, doubt)


def sparse_variance(part: Any, place: Array, slopes: Array, meat: Any) -> Any:
    layout, found = part.layout, part.sandwich
    (_, cross, shared), fits = found.blocks(meat), len(slopes)
    identity = np.eye(layout.shared) + 0 * shared
    by_own = (a.reshape(fits, layout.owned, layout.shared) for a in (found.follow, cross))
    tables = map(np.hstack, zip(by_own, (identity, shared), strict=True))
    carried, covaried = (np.einsum("fqk,fqks->fqs", slopes, table[:, place]) for table in tables)
    variance = ((2 * covaried - carried @ shared) * carried).sum(axis=2)
    if layout.width:  # what each block's own rows add
        block, within = np.divmod(np.minimum(place, layout.owned - 1), layout.width)
        direct = found.direct_blocks(meat)[0] + np.zeros((layout.blocks, 1, 1))
        pairs = direct[:, block[..., None], within[..., None], within[:, None]]
        pairs *= block[..., None] == block[:, None]
        own = slopes * (place < layout.owned)
        variance = variance + np.einsum("fqk,fqkl,fql->fq", own, pairs, own)
    return np.maximum(variance, 0)
