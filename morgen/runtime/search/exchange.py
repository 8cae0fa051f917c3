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


def exchange_components(rounds: Any, rng: np.random.Generator) -> None:
    for places, amplitudes in families(rounds.problem.layout):
        for fit in np.arange(len(rounds.best))[rounds.active, None]:
            failed: list[int] = []
            while len(places) > 2 and len(failed) < 2 * len(places):
                if len(failed) >= LEAST_MOVES and fit[0] not in rounds.doubtful(strictly=True):
                    break
                problem, best = rounds.problem.take(fit), rounds.best[fit]
                losses, without = removals(problem, best, amplitudes)
                # One whose sign differs from the rest's often mends another's misfit.
                signs = np.sign(best[0, amplitudes].sum(axis=1))
                losses = losses * np.where(signs == np.median(signs), 1.0, 1e-3)
                tries = np.bincount(failed, minlength=len(places))
                target = int(np.lexsort((losses, tries))[0])
                left = misfit(
                    problem, without[[target]] if len(failed) % 2 or tries[target] else best
                )
                x = moved(problem, best, left, places, target, rng, rounds.open[fit])
                x = x[:, lowest(screened(problem, x), 3)[0]]
                failed = [] if rounds.offer(fit, x, 20).any() else [*failed, target]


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
) -> Array:
    """Draws in which the target has a new place, and often the shape of a sibling."""
    x, own = best[:, None].repeat(TRIALS, axis=1), places[target]
    redrawn, is_place = np.zeros(x.shape, bool), located(problem.layout)[own]
    redrawn[..., own] = rng.random((TRIALS, len(own))) < np.where(is_place, 1.0, 0.4)
    redrawn[..., own] |= ~redrawn[..., own].any(axis=2, keepdims=True)
    siblings = best[0, places[rng.integers(len(places), size=TRIALS)]]
    x[..., own] = np.where(is_open[:, own], siblings, x[..., own])
    x = x.clip(problem.lower[:, None], problem.upper[:, None])
    return Draws(problem, best, left, rng).draw(redrawn & is_open[:, None], x)
