"""Test the residuals for what the usual errors assume."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.statistics.entries import Entries, over_entries
from morgen.runtime.statistics.robust_errors import in_series, lagged

CLEARLY = 3.1  # standard deviations, which each test passes by chance once in 1,000 to 500 fits
MATTERS = 0.1  # a correlation or an excess of variance that changes an error by 5 to 10%
FEWEST_ROWS = 8  # with which the tests keep to that
OUTLYING = 3.5  # mean sizes of a residual, beyond which one counts no more
LARGEST_SQUARE = 12.0  # variances. A rare count would otherwise decide the test alone


def assumption_sums(inputs: list[str], entries: Entries, scale: Array) -> list[Array]:
    """By fit and channel."""
    counted, rows = entries.root > 0, entries.unit_rows()
    leverage, count = (rows**2).sum(axis=3).clip(max=0.99), counted.sum(axis=2, keepdims=True)
    score, hat = entries.score * scale[..., None], np.where(counted, entries.hat, 0.0)
    size = np.where(counted, abs(entries.residual) / np.sqrt(1 - leverage), 0.0)
    size = np.minimum(size, OUTLYING * size.sum(axis=2, keepdims=True) / count.clip(1))
    trends: list[Any] = [1.0, hat, hat**2, leverage, *(entries.values[x][:, None] for x in inputs)]
    table = np.stack([counted * each for each in (*trends, size)], axis=2)
    excess = counted * (np.minimum(score**2, LARGEST_SQUARE) - 1 + leverage)
    score, rows = in_series(entries, score, rows)
    # The fit itself leaves neighbours with a product of minus their joint leverage.
    product = score * lagged(entries, score, 1) + (rows * lagged(entries, rows, 1)).sum(axis=3)
    sums = [product, product**2, excess, excess**2]
    return [table @ table.swapaxes(2, 3), *(each.sum(axis=2) for each in sums)]


def unevenness(gram: Array) -> Any:
    """How well the trends explain the size of the residuals (Koenker, 1981), as a normal score."""
    count = gram[..., :1, :1]
    centred = gram[..., 1:, 1:] - gram[..., 1:, :1] * gram[..., :1, 1:] / count
    spread = centred.diagonal(axis1=2, axis2=3)
    spread = np.where(spread > 1e-12 * gram.diagonal(axis1=2, axis2=3)[..., 1:], spread, np.inf)
    correlation = np.nan_to_num(centred / np.sqrt(spread[..., None] * spread[..., None, :]))
    values, vectors = np.linalg.eigh(correlation[..., :-1, :-1])
    shares = (correlation[..., -1:, :-1] @ vectors)[..., 0, :] ** 2 / values
    dof = (is_seen := values > 1e-6).sum(axis=2)
    explained = shares.sum(axis=2, where=is_seen)
    # Wilson and Hilferty's cube root
    score = (np.cbrt(count[..., 0, 0] * explained / dof) - 1 + 2 / (9 * dof)) * np.sqrt(4.5 * dof)
    return score * (explained > MATTERS**2)


def failed_assumptions(part: Any, likelihood: Any) -> list[str]:
    """For one fit. Of many channels, a quarter must show the fault."""
    layout, spec = part.layout, part.layout.spec
    inputs = [x for x, axes in spec.inputs.items() if not axes and x not in spec.labels][:2]
    scale = np.nan_to_num(part.noise.variance**-0.5, posinf=0)
    gram, *sums = over_entries(part, functools.partial(assumption_sums, inputs), scale)
    (product, squares, excess, excess_squares), count = sums, gram[..., 0, 0]
    serial = abs(product) / np.sqrt(squares - product**2 / count)
    spread = np.clip(excess_squares - excess**2 / count, 2 * count, 6 * count)
    is_excessive = np.isinf(part.freedom) & (excess > MATTERS * count)
    scores = {
        "uneven noise": unevenness(gram) * (not likelihood.is_stated),
        "correlation from row to row": serial * (abs(product) > MATTERS * count),
        "more scatter than expected (overdispersion)": is_excessive * excess / np.sqrt(spread),
    }
    tested, variance = count >= FEWEST_ROWS, np.nan_to_num(part.noise.variance)
    for output in (each for each in layout.outputs if each.is_noise):
        tested[:, output.channels] = False
    if layout.shared or layout.form.labels:  # noisy channels leave their mark on precise ones
        tested &= variance >= variance.max() / 10
    found = {words: np.nan_to_num(score[tested]) for words, score in scores.items() if tested.any()}
    return [words for words in found if np.quantile(found[words], 0.75, method="higher") > CLEARLY]
