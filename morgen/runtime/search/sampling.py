"""The rows that a search looks at, and what a fit leaves unexplained in them."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.fitting.progress import silence

MOST_OUTLYING = 500  # rows that are added to a sample
CLEAR = 5.0  # standard deviations, which noise reaches about once in a million tries


def sampled(problem: Any, rng: np.random.Generator, also: Any = ()) -> Any:
    """The problem on a sample of its rows, in an order that does not depend on theirs."""
    total, levels = problem.data.rows, sum(map(len, problem.data.levels.values()))
    size = max(int(np.clip(total // 20, 1500, 6000)), 60 * levels)
    rows = rng.choice(total, size, replace=False) if total > size else np.arange(total)
    data, loss = problem.data.pick(np.union1d(rows, also).astype(int)), problem.loss
    shared = [a[(0,) * data.lead] for a in data.arrays.values() if not data.lead or len(a) == 1]
    keys = [array.reshape(data.rows, -1)[:, 0] for array in reversed(shared)]
    loss = replace(loss, softness=1e-2) if hasattr(loss, "softness") else loss
    sample = replace(problem, count=problem.count * data.rows / total, loss=loss, report=silence)
    return sample.reading(data.pick(np.lexsort(keys)) if keys else data)


def misfit(problem: Any, best: Array | None) -> Array:
    """What `best` leaves unexplained, by fit, channel and row. Without it, what a constant does."""
    layout, block, pieces = problem.layout, problem.whole(), []
    hats: list[Any] = [np.nan] * len(layout.outputs)
    if best is not None:
        values = problem.values | layout.params(best)
        hats = [each.hat for each in layout.jacobians(block, values, len(best))]
    for (y, _, _, _, scale, _), hat in zip(block.observed, hats, strict=True):
        residual = y - np.where(np.isfinite(hat), hat, np.median(y, 2, keepdims=True))
        pieces.append(residual if scale is None else scale * residual)
    fits = max(map(len, pieces))
    return np.concatenate([np.broadcast_to(p, (fits, *p.shape[1:])) for p in pieces], axis=1)


def has_structure(misfit: Array) -> Any:
    """By fit, whether neighbouring residuals clearly alternate, or agree in runs of any length."""
    z = np.nan_to_num(misfit / np.sqrt((misfit**2).mean(axis=2, keepdims=True)))
    found = (z[..., 1:] * z[..., :-1]).sum(axis=(1, 2)) < -CLEAR * np.sqrt(z[0].size)
    outlying = max(CLEAR, np.sqrt(2 * np.log(z[0].size)) + 0.5)  # among very many, noise goes far
    while z.shape[2] >= 8:
        z = (z[..., :-1:2] + z[..., 1::2]) / np.sqrt(2)
        excess = ((z**2).sum(axis=(1, 2)) - z[0].size) / np.sqrt(2 * z[0].size)
        found |= (excess > CLEAR - 1) | (abs(z).max(axis=(1, 2)) > outlying)
    return found


def outlying_rows(problem: Any, sample: Any, x: Array) -> Any:
    """For one fit: those of all its rows that it misses by far more than the sample, if any."""
    noise = 1.48 * np.median(abs(misfit(sample, x)), axis=2, keepdims=True) + 1e-300
    _, rows, z = problem.reduce(functools.partial(worst_of_block, noise), worst_of_both, x)[0]
    return rows if (z > np.sqrt(2 * np.log(problem.data.rows)) + 1).any() else rows[:0]


def worst_of_block(noise: Array, jacobian: Any) -> Any:
    observed = jacobian.observed
    scale = 1.0 if observed.scale is None else observed.scale
    z = abs(observed.times(scale, jacobian.hat - observed.y)) / noise[:, jacobian.output.channels]
    rows = np.flatnonzero((z := z.max(axis=(0, 1))) > 3.5)
    return len(z), rows, z[rows]


def worst_of_both(left: Any, right: Any = ()) -> Any:
    """For two blocks in turn. The outputs are pooled, since they share their rows."""
    rows = np.concatenate([each[1] for each in left] + [each[1] + left[0][0] for each in right])
    z = np.concatenate([each[2] for each in (*left, *right)])
    kept = np.argsort(-z)[:MOST_OUTLYING]
    return [(sum(side[0][0] for side in (left, right) if side), rows[kept], z[kept])]
