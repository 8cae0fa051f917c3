"""Improve a sum of many like components: move the least useful one to where the fit is poor."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.search.components import families, located
from morgen.runtime.search.draws import Draws
from morgen.runtime.search.polish import lowest, screened
from morgen.runtime.search.sampling import misfit

TRIALS = 48  # draws for each move, of which the best three are polished
LEAST_MOVES = 3  # that fail in a row, before a fit with no structure in its residuals is left
MOST_MOVES = 20  # before any is
EVENED = 4  # of so many moves that fail in a row, the last starts from like shapes
MOSTLY = 0.7  # the share of negative amplitudes from which the components are taken for dips
FEW_COMPONENTS = 4  # up to which fresh draws find the right sign by themselves


def exchange_components(rounds: Any, rng: np.random.Generator) -> None:
    for places, amplitudes in families(rounds.problem.layout):
        for fit in rounds.active[:, None] if len(places) > 2 else ():
            improve_family(rounds, fit, places, amplitudes, rng)


def improve_family(rounds: Any, fit: Array, places: Array, amplitudes: Array, rng: Any) -> None:
    """Components of opposite sign imitate anything, and trap the fit. So also try without."""

    def with_one_sign(sign: int) -> Any:
        alike = rounds.within(fit, *of_one_sign(rounds.problem.take(fit), amplitudes, sign))
        exchange(alike, fit * 0, places, amplitudes, rng)
        return rounds.offer(fit, alike.best[:, None]).any()

    signs, has_sign = np.sign(rounds.best[fit, amplitudes.ravel()]), amplitudes.shape[1] == 1
    usual = -1 if (signs < 0).mean() >= MOSTLY else 1
    if has_sign and signs.min() < 0 < signs.max():
        with_one_sign(usual)
    exchange(rounds, fit, places, amplitudes, rng)
    # The gaps between peaks pass for dips. If that view gains, the first is worth a fresh try.
    for sign in (-usual, usual) if has_sign and len(places) > FEW_COMPONENTS else ():
        if rounds.turn or fit[0] not in rounds.doubtful(strictly=True) or not with_one_sign(sign):
            break


def of_one_sign(problem: Any, amplitudes: Array, sign: int) -> tuple[Array, Array]:
    zeros = np.where(np.isin(np.arange(problem.layout.size), amplitudes), 0.0, -sign * np.inf)
    limit = zeros.clip(problem.lower, problem.upper)
    return (limit, problem.upper) if sign > 0 else (problem.lower, limit)


def exchange(rounds: Any, fit: Array, places: Array, amplitudes: Array, rng: Any) -> None:
    problem, failed = rounds.problem.take(fit), list[int]()
    while len(failed) < min(2 * len(places), MOST_MOVES):
        if len(failed) >= LEAST_MOVES and fit[0] not in rounds.doubtful(strictly=True):
            break
        losses, without = removals(problem, best := rounds.best[fit], amplitudes)
        tries = np.bincount(failed, minlength=len(places))
        target = int(np.lexsort((losses, tries))[0])
        left = misfit(problem, without[[target]] if len(failed) % 2 or tries[target] else best)
        if len(failed) % EVENED == EVENED - 1 and located(problem.layout)[places].any():
            target = int(losses.argsort()[len(failed) // EVENED])
            best = with_like_shapes(problem, best, places, rounds.open[fit])
            left = misfit(problem, best)
        x = moved(problem, best, left, places, target, rng, rounds.open[fit])
        x = x[:, lowest(screened(problem, x), 3)[0]]
        failed = [] if rounds.offer(fit, x, 25).any() else [*failed, target]


def with_like_shapes(problem: Any, x: Array, places: Array, is_open: Array) -> Array:
    """With one narrow shape for all. A wide peak that stood for two then shows what is missing."""
    even = x.copy()
    even[0, places] = np.copysign(np.quantile(abs(x[0, places]), 0.25, axis=0), x[0, places])
    even = np.where(is_open & ~located(problem.layout), even, x).clip(problem.lower, problem.upper)
    screened(problem, even[None])
    return np.asarray(even)


def removals(problem: Any, x: Array, amplitudes: Array) -> tuple[Array, Array]:
    """What the cost gains without each component, if the amplitudes adjust; and the point."""
    count = len(amplitudes)
    is_its = np.zeros((count, x.shape[1]), bool)
    is_its[np.arange(count)[:, None], amplitudes] = True
    many, zeroed = problem.take(np.zeros(count, int)), np.where(is_its, 0.0, x)
    model = many.linearize(zeroed)
    without, gain = many.damped_step(zeroed, model, 0.0, problem.linear & ~is_its)
    return model.cost - gain - problem.linearize(x).cost, without


def moved(
    problem: Any, best: Array, left: Array, places: Array, target: int, rng: Any, is_open: Array
) -> Any:
    """Draws in which the target has a new place, and often the shape of a sibling."""
    x, own = best[:, None].repeat(TRIALS, axis=1), places[target]
    redrawn, is_place = np.zeros(x.shape, bool), located(problem.layout)[own]
    redrawn[..., own] = rng.random((TRIALS, len(own))) < np.where(is_place, 1.0, 0.4)
    redrawn[..., own] |= ~redrawn[..., own].any(axis=2, keepdims=True)
    siblings = best[0, places[rng.integers(len(places), size=TRIALS)]]
    x[..., own] = np.where(is_open[:, own], siblings, x[..., own])
    x = x.clip(problem.lower[:, None], problem.upper[:, None])
    return Draws(problem, best, left, rng).draw(redrawn & is_open[:, None], x)
