"""Draw frequencies, from the periodogram of what is still unexplained."""

import math
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array


def draw_frequencies(draws: Any, units: Array, shape: tuple[int, ...], count: int) -> Array:
    """Half from the peaks of the misfit's spectrum, and half anywhere that the rows resolve."""
    rows, size = draws.misfit.shape[2], math.prod(shape)
    units = units.reshape(*units.shape[: 1 + len(shape)], -1, units.shape[-1])[..., 0, :]
    which: Array = np.arange(math.prod(units.shape[1:-1])).reshape(units.shape[1:-1])
    which = np.broadcast_to(which, shape).ravel()
    units = units.reshape(len(units), -1, units.shape[-1])
    units = np.broadcast_to(units, (draws.fits, which.max() + 1, rows))
    unseen = draws.problem.regression.data.rows / rows
    by_fit = zip(units, draws.misfit, strict=True)
    spectra = np.array([[spectrum(u, misfit, unseen) for u in each] for each, misfit in by_fit])
    spectra = spectra[:, which]
    lowest, highest, peaks = spectra[:, None, :, 0], spectra[:, None, :, 1], spectra[:, :, 2:]
    spread = lowest * (highest / lowest) ** draws.rng.random((count, size)) ** 2
    rank = (draws.rng.random((count, size)) ** 2.5 * peaks.shape[2]).astype(int)
    peak = peaks[:, np.arange(size), rank] + lowest * draws.rng.normal(size=(count, size))
    from_peak = draws.rng.random((count, size)) < (0.15 if units.shape[1] > 1 else 0.5)
    return np.asarray(np.abs(np.where(from_peak, peak, spread)))


def spectrum(u: Array, signal: Array, unseen: float, peaks: int = 8) -> list[float]:
    """The lowest and highest angular frequency along `u` worth trying, then the strongest.

    `unseen` is the number of rows of the data for each row here.
    """
    distinct = np.unique(u[np.isfinite(u)])
    if len(distinct) < 3 or not np.isfinite(u).all():
        return [0.3, 3.0] + [1.0] * peaks
    span = distinct[-1] - distinct[0]
    spacing = np.median(np.diff(distinct)) / (unseen if len(distinct) > len(u) / 2 else 1)
    cycles = int(np.clip(span / spacing / 2, 1, 20_000))
    # Eight bins to the shortest cycle, and padding that gives four frequencies to each peak.
    bins = np.rint((u - distinct[0]) / span * 8 * cycles).astype(int)
    length = 2 ** math.ceil(math.log2(32 * cycles))
    power: Any = 0.0
    for channel in signal[:: max(1, len(signal) // 8)]:
        gridded = np.bincount(bins, channel - channel.mean())
        power = power + np.abs(np.fft.rfft(gridded, length)[: length // 16 + 1]) ** 2
    tops = 1 + np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
    strongest = np.resize(tops[np.argsort(-power[tops], kind="stable")] if len(tops) else 1, peaks)
    step = 2 * np.pi * 8 * cycles / span / length
    return [0.7 / span, 2 * np.pi * cycles / span, *(strongest * step)]
