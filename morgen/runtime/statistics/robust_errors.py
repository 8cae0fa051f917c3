"""Errors that allow uneven noise, overdispersion and correlation from row to row.

The scores are taken as an autoregression. Each row's innovation then counts by its own size, as in
HC3 (MacKinnon and White, 1985; Andrews and Monahan, 1992).
"""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.covariance import Meat
from morgen.runtime.statistics.correlation import MOST_BETWEEN
from morgen.runtime.statistics.entries import Entries, over_entries

LONGEST_LAG = 12
LONGEST_MEMORY = 1_000  # rows, over which an innovation is followed
MOST_DOUBT = 0.4  # the inverse of a few degrees of freedom, which even a random walk leaves
LAG_PENALTY = 3.0  # on twice the log-likelihood, which white noise passes about 1 time in 8


def in_series(entries: Entries, *arrays: Array) -> list[Any]:
    """The arrays with each group's rows together. The labels of `entries` follow."""
    if entries.series is None:
        return list(arrays)
    order = entries.series.argsort(kind="stable")
    entries.series = entries.series[order]
    entries.labels = None if entries.labels is None else entries.labels[:, order]
    return [array[:, :, order] for array in arrays]


def lagged(entries: Entries, array: Array, lag: int) -> Any:
    """Each entry's value `lag` rows before, or 0 if that is outside its series."""
    source = np.arange(array.shape[2]) - lag
    is_near = (source >= 0) & (source < array.shape[2])
    source = source * is_near
    if entries.series is not None:
        is_near = is_near & (entries.series[source] == entries.series)
    return array[:, :, source] * is_near.reshape(-1, *(1,) * (array.ndim - 3))


def lag_products(entries: Entries, scale: Array) -> list[Array]:
    """By fit: the products of the scores at each lag, their number, and the slow leverage.

    Then the sums of the rows' leverage and of its square, which tell how many rows matter.
    """
    score, rows = in_series(entries, entries.score * scale[..., None], entries.unit_rows())
    lags = [(score * lagged(entries, score, k)).sum(axis=(1, 2)) for k in range(LONGEST_LAG + 1)]
    leverage = (rows**2).sum(axis=3)
    used = ((rows * lagged(entries, rows, 1)).sum(axis=(2, 3)) * (scale > 0)).sum(axis=1).clip(0)
    # Where a few large scores dominate, they tell no more than a few rows of even noise.
    count = np.fmin(
        np.count_nonzero(score, axis=(1, 2)), 3 * lags[0] ** 2 / (score**4).sum(axis=(1, 2))
    )
    powers = [(leverage.sum(axis=1) ** k).sum(axis=1) for k in (1, 2)]
    return [np.stack(lags, axis=1), count, used, *powers]


def autoregression(products: Array, count: float, used: float) -> tuple[Array, float]:
    """Yule and Walker's coefficients, of the best order; and the doubt of the long-run variance.

    A fit takes the slowest variations out of its residuals, one for each parameter `used`. Every
    product then lacks that many long-run variances, which are put back.
    """

    def fitted(order: int, memory: float) -> tuple[Array, float]:
        moments, lags = (products + used * memory) / count, np.arange(order)
        found = np.linalg.pinv(moments[abs(lags - lags[:, None])]) @ moments[lags + 1]
        return found, moments[0] - found @ moments[lags + 1]

    if not 0 < (memory := products[0] / count) + 0 * used < np.inf:
        return np.zeros(LONGEST_LAG), 0.0
    orders = range(min(LONGEST_LAG, int(count) // 10) + 1)
    order = min(orders, key=lambda q: count * np.log(fitted(q, memory)[1]) + LAG_PENALTY * q)
    for _ in range(6):
        found, innovation = fitted(order, memory)
        memory = np.fmin(abs(innovation) / (1 - found.sum()) ** 2, products[0] / 4)
    return np.r_[found, np.zeros(LONGEST_LAG - order)], 2 * order * memory / products[0]


def innovation_meat(entries: Entries, coefficients: Array) -> list[Any]:
    score, *moved = in_series(entries, entries.score, *entries.coordinates())
    leverage = (entries.unit_rows(*moved) ** 2).sum(axis=3)
    lags = (np.flatnonzero(coefficients.any(axis=0)) + 1).tolist()
    before = (coefficients[:, k - 1, None, None] * lagged(entries, score, k) for k in lags)
    # An entry that alone decides a parameter has no residual, so it is given the usual size.
    usual = np.sqrt((score**2).mean(axis=2, keepdims=True))
    innovation = np.where(leverage < 0.99, (score - sum(before)) / (1 - leverage), usual)
    response = np.eye(1, LONGEST_LAG) + 0 * coefficients  # of the last rows, to one innovation
    direct, inner = moved
    longest = score.shape[2] if entries.series is None else np.bincount(entries.series).max()
    for lag in range(1, min(LONGEST_MEMORY, longest)):
        response = np.c_[(response * coefficients).sum(axis=1), response[:, :-1]]
        if abs(response).max() < 1e-3:
            break
        later = (response[:, :1, None, None] * lagged(entries, each, -lag) for each in moved)
        direct, inner = map(np.add, (direct, inner), later)
    direct, inner = direct * innovation[..., None], inner * innovation[..., None]
    inner = inner.sum(axis=1, keepdims=True)  # the channels of a row may be correlated
    direct = direct if entries.labels is None else direct.sum(axis=1, keepdims=True)
    meat = [entries.by_block(direct, direct), entries.by_block(direct, inner)]
    meat.append(inner[:, 0].swapaxes(1, 2) @ inner[:, 0])
    if entries.labels is None and 0 < entries.layout.owned <= MOST_BETWEEN:
        flat = direct.swapaxes(2, 3).reshape(len(direct), entries.layout.owned, -1)
        meat.append(flat @ flat.swapaxes(1, 2))
    return meat


def robust_meat(part: Any) -> tuple[Meat, Any]:
    """As `correlated`."""
    scale = np.nan_to_num(part.noise.variance**-0.5, posinf=0) * (part.noise.dof > 0)
    *sums, leverage, squares = over_entries(part, lag_products, scale)
    found, dof = (
        map(autoregression, *sums),
        np.fmin(leverage**2 / squares, part.noise.dof.max(axis=1)),
    )
    coefficients, doubt = map(np.array, zip(*found, strict=True))
    freedom = 1 / (1 / np.maximum(dof, 1e-6) + np.minimum(doubt, MOST_DOUBT))
    return Meat(*over_entries(part, innovation_meat, coefficients)), freedom


def with_errors(structure: Any, errors: str) -> Any:
    if errors not in ("model", "robust"):
        raise ValueError(f"errors must be 'model' or 'robust', not {errors!r}.")
    is_robust = errors == "robust"
    return structure._replace(correlate=robust_meat, curve_errors=None) if is_robust else structure
