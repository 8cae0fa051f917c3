"""Find frequencies: in a periodogram, or on a few neighbouring rows and then on ever more."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.search.components import of_kind_of_anchor
from morgen.runtime.search.draws import Draws
from morgen.runtime.search.polish import lowest, polished, screened
from morgen.runtime.search.sampling import misfit

MOST_CYCLES = 500_000  # that a periodogram resolves; it then takes 0.1 s
PEAKS = 8  # of each periodogram
RETUNINGS, MOST_RETUNED = 24, 24  # draws for each new frequency, and the most that are polished
# The strongest sideband's order is near the index of the modulation. Where some sidebands are
# faint, the others suggest a multiple of the modulation's frequency.
ORDERS, FACTORS = np.tile(np.arange(-8, 9), 3), np.repeat([1, 1 / 2, 1 / 3], 17)
MOST_WAVES = 4  # among which a carrier and its modulation are sought


def draw_frequencies(draws: Any, units: Array, shape: tuple[int, ...], count: int) -> Array:
    """Half from the peaks of the misfit's periodogram, and half anywhere that the rows resolve."""
    rng, rows, size = draws.rng, draws.misfit.shape[2], math.prod(shape)
    units = units.reshape(*units.shape[: 1 + len(shape)], -1, units.shape[-1])[..., 0, :]
    which: Array = np.arange(math.prod(units.shape[1:-1])).reshape(units.shape[1:-1])
    which = np.broadcast_to(which, shape).ravel()
    units = units.reshape(len(units), -1, units.shape[-1])
    units = np.broadcast_to(units, (draws.fits, which.max() + 1, rows))
    unseen = draws.problem.regression.count[0] / draws.problem.count[0]
    by_fit = zip(units, draws.misfit, strict=True)
    found = np.array([[periodogram(u, signal, unseen) for u in each] for each, signal in by_fit])
    least, most, peaks = found[:, None, which, 0], found[:, None, which, 1], found[:, which, 2:]
    share = rng.random((count, size))
    spread = np.where(
        share < 0.3, most * share / 0.3, least * (most / least) ** rng.random(share.shape) ** 2
    )
    rank = (rng.random((count, size)) ** 2.5 * PEAKS).astype(int)
    peak = peaks[:, np.arange(size), rank] + least * rng.normal(size=(count, size))
    # A function of a sine shows its harmonics, and not always its frequency.
    peak = peak / rng.choice([1, 2, 3, 4], (count, size), p=[0.65, 0.25, 0.05, 0.05])
    from_peak = rng.random((count, size)) < (0.15 if units.shape[1] > 1 else 0.5)
    return np.asarray(np.abs(np.where(from_peak, peak, spread)))


def periodogram(u: Array, signal: Array, unseen: float) -> list[float]:
    """The lowest and highest angular frequency along `u` worth trying, then the strongest.

    `unseen` is the number of rows of the data for each row here.
    """
    if len(gaps := gaps_between(u)) < 2 or not np.isfinite(u).all():
        return [0.3, 3.0] + [1.0] * PEAKS
    # A grid resolves half a cycle for each step. Irregular times resolve more than their mean gap.
    span, spacing = gaps.sum(), max(gaps.min(), np.median(gaps) / unseen / 5)
    cycles = min(span / spacing / 2, MOST_CYCLES)
    # Four bins to the shortest cycle, and padding that gives two frequencies to each peak.
    bins = np.rint((u - u.min()) / span * 4 * cycles).astype(int)
    length = 2 ** math.ceil(math.log2(8 * cycles + 16))
    power: Any = 0.0
    signal = signal / (abs(signal).max() or 1.0)  # for single precision, which halves the memory
    for channel in signal[:: max(1, len(signal) // 8)]:
        gridded = np.bincount(bins, channel - channel.mean()).astype(np.float32)
        # With the default norm, NumPy would transform a copy in double precision.
        power = power + np.abs(np.fft.rfft(gridded, length, norm="ortho")[: length // 4 + 2]) ** 2
    tops = 1 + np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
    strongest = np.resize(tops[np.argsort(-power[tops], kind="stable")] if len(tops) else 1, PEAKS)
    return [
        0.7 / span,
        2 * np.pi * cycles / span,
        *(strongest * 8 * np.pi * cycles / span / length),
    ]


def frequency_units(problem: Any, x: Array) -> Any:
    """For one fit: the places of each frequency, its power, and what it multiplies in the rows."""
    values = problem.values | problem.whole().values | problem.layout.params(x)
    for kernel, anchors in problem.layout.part.anchors:
        for at, anchor in enumerate(anchors):
            if anchor.frequencies:
                units, place = kernel(values)[2 * at], problem.layout.places[anchor.parameter]
                yield place.ravel(), anchor.power, units.reshape(-1, units.shape[-1])[-1]


def retuned(problem: Any, x: Array, is_open: Array, rng: np.random.Generator) -> Any:
    """The best fits near points with new frequencies, whose phases and shapes may not suit them."""
    x = x.repeat(RETUNINGS, axis=0)[None].clip(problem.lower, problem.upper)
    redrawn = (
        (rng.random(x.shape) < 0.5) & is_open & ~of_kind_of_anchor(problem.layout, "frequency")
    )
    redrawn[:, ::RETUNINGS] = False
    x = Draws(problem, x[:, 0], misfit(problem, None), rng).draw(redrawn, x)
    count = min(x.shape[1] // 6, MOST_RETUNED)
    return polished(problem, x[:, lowest(screened(problem, x), count)[0]], 15)


def leave_sidebands(rounds: Any, rng: np.random.Generator) -> None:
    """A modulated wave has lines at its carrier plus multiples of the modulation. Try each."""
    for fit in rounds.doubtful(strictly=True)[:, None]:
        problem, best, points = rounds.problem.take(fit), rounds.best[fit], []
        waves = [each for each in frequency_units(problem, best) if len(each[0]) == 1]
        for (at, power, u), (other, its_power, v) in itertools.permutations(waves[:MOST_WAVES], 2):
            carrier, modulation = best[0, at] ** power, best[0, other] ** its_power * FACTORS
            spacing = modulation * np.ptp(v) / np.ptp(u)
            if abs(spacing[0]) < abs(carrier) and rounds.open[fit, [*at, *other]].all():
                points.append(x := best.repeat(len(ORDERS), axis=0))
                x[:, at[0]] = (carrier + ORDERS * spacing) ** (1 / power)
                x[:, other[0]] = modulation ** (1 / its_power)
        if points:
            rounds.offer(fit, retuned(problem, np.vstack(points), rounds.open[fit], rng)[0])


def aliases(problem: Any, x: Array, is_open: Array) -> Array:
    """For one fit: points with a lower frequency that an even grid confuses with one of `x`."""
    points = [x[:0]]
    for places, power, u in frequency_units(problem, x):
        if not len(gaps := gaps_between(u)):
            continue
        step, frequency = gaps.sum() / np.rint(gaps / gaps.min()).sum(), abs(x[:, places]) ** power
        for turn in 2 * np.pi, np.pi:  # the square of a wave repeats after half a turn
            is_high = (frequency * step > turn / 2) & is_open[:, places]
            if is_high.any():
                folded = abs((frequency * step + turn / 2) % turn - turn / 2) / step
                points.append(x.copy())
                points[-1][:, places] = np.where(is_high, folded ** (1 / power), x[:, places])
    return np.vstack(points)


def gaps_between(u: Array) -> Any:
    """Those between distinct values, but for rounding."""
    gaps = np.diff(np.unique(u))
    return gaps[gaps > 1e-9 * gaps.sum() / max(len(gaps), 1)]


def widen_windows(rounds: Any, rng: np.random.Generator) -> None:
    """Over a few cycles a fit has few minima. Doubling the rows then keeps to the right one.

    That finds what no periodogram along one input shows, such as a chirp or fringes.
    """
    data, size = rounds.problem.data, rounds.problem.layout.size
    for share in 64, 16, 6:
        for fit in rounds.doubtful():
            whole, base = rounds.problem.take(np.array([fit])), rounds.base(np.array([fit]))
            inputs = [
                a.reshape(-1, data.rows)
                for k, a in whole.whole().values.items()
                if k in data.spec.inputs
            ]
            places = np.concatenate(inputs)
            offsets = (places - places[:, [rng.integers(data.rows)]]) / places.std(axis=1)[:, None]
            order = np.argsort(np.nan_to_num(offsets**2).sum(axis=0), kind="stable")
            count, x = max(data.rows // share, 5 * size), None
            while count < data.rows:
                window = replace(whole).reading(data.pick(np.sort(order[:count])))
                if x is None:
                    redrawn = np.broadcast_to(rounds.open[fit], (1, rounds.draws, size))
                    x = Draws(window, base, misfit(window, None), rng).draw(redrawn)
                    x = x[:, lowest(screened(window, x), 16)[0]]
                x, costs = polished(window, x, 15)
                x, count = x[:, lowest(costs, max(x.shape[1] * 2 // 3, 3))[0]], 2 * count
            if x is not None:
                rounds.offer(np.array([fit]), x)
    leave_sidebands(rounds, rng)
