"""Errors for channels that share parameters, and whose noise is correlated within a row."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.covariance import Meat
from morgen.runtime.statistics.entries import Entries, over_entries

FEWEST_PAIRS = 10  # rows that two channels must have in common to tell their correlation
LIKELY = 2.3  # standard deviations, which chance passes 1 time in 50
CERTAIN = 3.0  # and 1 time in 400
MOST_CHANNELS = 3_000  # whose correlations take 72 MB
MOST_BETWEEN = 1_000  # own parameters, up to which those of different channels are related too


def correlated(part: Any) -> tuple[Meat, Any]:
    """The meat, and the degrees of freedom that the rows leave for it.

    Where chance explains the correlations and what they do to the errors, it stays as it is.
    """
    layout, sandwich = part.layout, part.sandwich
    is_linked = layout.form.labels or part.factor.shared.active.any()
    if not (is_linked and 1 < layout.channels <= MOST_CHANNELS):
        return part.meat, None
    correlation, is_clear = noise_correlations(part)
    size, dof = np.sqrt(np.nan_to_num(part.variance)), part.noise.dof.max(axis=1)
    covariance = correlation * size[:, None] * size[..., None]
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


def noise_correlations(part: Any) -> tuple[Array, Any]:
    """By fit, those between different channels; and whether any is beyond chance."""
    products, pairs = over_entries(part, score_products)
    size, count = np.sqrt((products / pairs).diagonal(axis1=1, axis2=2)), part.layout.channels
    found = np.nan_to_num(products / pairs / size[:, None] / size[..., None], posinf=0).clip(-1, 1)
    found *= (pairs >= FEWEST_PAIRS) & ~np.eye(count, dtype=bool)
    # The largest of so many normal scores is about the root of twice their logarithm.
    largest = np.sqrt(CERTAIN**2 + 2 * np.log(count * (count - 1) / 2))
    return found, (found**2 * pairs > largest**2).any(axis=(1, 2))


def score_products(entries: Entries) -> list[Array]:
    return [each @ each.swapaxes(1, 2) for each in (entries.score, 1.0 * (entries.root > 0))]


def mixed(covariance: Array, rows: Array) -> Any:
    return (covariance @ rows.reshape(*rows.shape[:2], -1)).reshape(rows.shape)


def correlation_meat(entries: Entries, covariance: Array) -> list[Any]:
    """What the covariances between different channels add to each field of the meat."""
    direct, inner = entries.coordinates()
    if entries.labels is None:
        return between_channels(direct, inner, covariance)
    own, shared = mixed(covariance, direct), mixed(covariance, inner)
    by_group = entries.by_block(direct, own), entries.by_block(direct, shared)
    return [*by_group, (inner.swapaxes(2, 3) @ shared).sum(axis=1)]


def between_channels(direct: Array, inner: Array, covariance: Array) -> list[Any]:
    """Likewise, where the channels are the blocks."""
    (fits, channels, rows, _), width = inner.shape, direct.shape[3]
    shared, transposed = mixed(covariance, inner), direct.swapaxes(2, 3)
    added = [np.zeros((fits, 1, width, width)), transposed @ shared]
    added.append((inner.swapaxes(2, 3) @ shared).sum(axis=1))
    if 0 < channels * width <= MOST_BETWEEN:
        flat = np.broadcast_to(transposed, (fits, channels, width, rows)).reshape(fits, -1, rows)
        added.append(flat @ flat.swapaxes(1, 2) * covariance.repeat(width, 1).repeat(width, 2))
    return added
