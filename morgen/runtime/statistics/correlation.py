"""Errors for channels that share parameters, and whose noise is correlated within a row."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.covariance import Meat
from morgen.runtime.linearize.rows import side_by_side
from morgen.runtime.statistics.entries import Entries, over_entries

FEWEST_PAIRS = 10  # rows that two channels must have in common to tell their correlation
LIKELY = 2.3  # standard deviations, which chance passes 1 time in 50
CERTAIN = 3.0  # and 1 time in 400
MOST_CHANNELS = 300  # beyond which a matrix of them is formed only if the rows are more
MOST_BETWEEN = 1_000  # own parameters, up to which those of different channels are related too


def correlated(part: Any) -> tuple[Meat, Any]:
    """The meat, and the degrees of freedom that the rows leave for it.

    Where chance explains the correlations and what they do to the errors, it stays as it is.
    """
    layout, sandwich = part.layout, part.sandwich
    is_linked = layout.form.labels or part.factor.shared.active.any()
    if not is_linked or layout.channels == 1:
        return part.meat, None
    size, dof = np.sqrt(np.nan_to_num(part.variance)), part.noise.dof.max(axis=1)
    is_wide = layout.channels > max(MOST_CHANNELS, part.problem.data.rows)
    covariance, is_clear = (low_rank_covariance if is_wide else pairwise_covariance)(part, size)
    if part.is_aligned:
        added = between_channels(sandwich.direct, sandwich.inner, covariance)
    else:
        added = over_entries(part, correlation_meat, covariance)
    new, old = (sandwich.direct_blocks(Meat(*each[:3])) for each in (added, part.meat))
    changes = [np.einsum("fii->fi", new[2]) / np.einsum("fii->fi", old[2])]
    if layout.form.labels:
        changes.append(np.einsum("fbii->fi", new[0]) / np.einsum("fbii->fi", old[0]))
    chance = np.sqrt(2 * (1 - 1 / layout.channels) / dof)[:, None]  # the error of such a change
    if not (is_clear := is_clear | (abs(np.hstack(changes)) > LIKELY * chance).any(axis=1)).any():
        return part.meat, None
    added = [(is_clear * each.T).T for each in added]
    within, cross, shared = map(np.add, part.meat[:3], added)
    if (between := next(iter(added[3:]), None)) is not None:
        places = np.arange(layout.owned).reshape(layout.blocks, layout.width)
        between[:, places[..., None], places[:, None]] = within
    return Meat(within, cross, shared, between), np.where(is_clear, dof.clip(1e-6), np.inf)


class Covariance(NamedTuple):
    """Between different channels: `matrix`, or else `root` squared, less its diagonal."""

    matrix: Any
    root: Any = None

    def times(self, rows: Array) -> Any:
        flat, root = rows.reshape(*rows.shape[:2], -1), self.root
        if root is None:
            return (self.matrix @ flat).reshape(rows.shape)
        diagonal = (root**2).sum(axis=2, keepdims=True)
        return (root @ (root.swapaxes(1, 2) @ flat) - diagonal * flat).reshape(rows.shape)


def low_rank_covariance(part: Any, noise: Array) -> tuple[Covariance, Any]:
    """For more channels than rows. Missing entries are taken to be missing at random."""
    (scores,) = over_entries(part, scores_of, combine=side_by_side)
    count = np.count_nonzero(scores, axis=2)
    factors = noise * np.sqrt(scores.shape[2] / count / np.einsum("fcp,fcp->fc", scores, scores))
    factors = np.where(count >= FEWEST_PAIRS, factors, 0.0)
    return Covariance(None, scores * factors[..., None]), np.zeros(len(scores), bool)


def scores_of(entries: Entries) -> list[Array]:
    return [entries.score]


def pairwise_covariance(part: Any, noise: Array) -> tuple[Covariance, Any]:
    """For channels with this `noise`; and by fit, whether any correlation is beyond chance."""
    products, pairs = over_entries(part, score_products)
    size, count = np.sqrt((products / pairs).diagonal(axis1=1, axis2=2)), part.layout.channels
    found = np.nan_to_num(products / pairs / size[:, None] / size[..., None], posinf=0).clip(-1, 1)
    found *= (pairs >= FEWEST_PAIRS) & ~np.eye(count, dtype=bool)
    # The largest of so many normal scores is about the root of twice their logarithm.
    largest = np.sqrt(CERTAIN**2 + 2 * np.log(count * (count - 1) / 2))
    return Covariance(found * noise[:, None] * noise[..., None]), (
        found**2 * pairs > largest**2
    ).any(axis=(1, 2))


def score_products(entries: Entries) -> list[Array]:
    return [each @ each.swapaxes(1, 2) for each in (entries.score, 1.0 * (entries.root > 0))]


def correlation_meat(entries: Entries, covariance: Covariance) -> list[Any]:
    """What the covariances between different channels add to each field of the meat."""
    direct, inner = entries.coordinates()
    if entries.labels is None:
        return between_channels(direct, inner, covariance)
    own, shared = covariance.times(direct), covariance.times(inner)
    by_group = entries.by_block(direct, own), entries.by_block(direct, shared)
    return [*by_group, (inner.swapaxes(2, 3) @ shared).sum(axis=1)]


def between_channels(direct: Array, inner: Array, covariance: Covariance) -> list[Any]:
    """Likewise, where the channels are the blocks."""
    (fits, channels, rows, _), width = inner.shape, direct.shape[3]
    shared, transposed = covariance.times(inner), direct.swapaxes(2, 3)
    added = [np.zeros((fits, 1, width, width)), transposed @ shared]
    added.append((inner.swapaxes(2, 3) @ shared).sum(axis=1))
    if 0 < channels * width <= MOST_BETWEEN:
        flat = np.broadcast_to(transposed, (fits, channels, width, rows)).reshape(fits, -1, rows)
        matrix = covariance.times(np.eye(channels) + np.zeros((fits, 1, 1)))
        added.append(flat @ flat.swapaxes(1, 2) * matrix.repeat(width, 1).repeat(width, 2))
    return added
