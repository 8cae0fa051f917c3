"""The global search: draw many starts, polish the best, then redraw parts of the winner."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FLEXIBLE_MODEL
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.evaluation.threads import thread_count
from morgen.runtime.fitting.strategy import LARGE_NETWORK
from morgen.runtime.linearize.subproblem import row_width
from morgen.runtime.search.canonical import canonical
from morgen.runtime.search.components import anchor_powers, components, jumping
from morgen.runtime.search.draws import Draws
from morgen.runtime.search.polish import SEARCH_ELEMENTS, lowest, polished, screened
from morgen.runtime.search.sampling import has_structure, misfit, outlying_rows, sampled

AGREEMENT = 1e-5  # restarts agree if their costs differ by less than this share
MOST_SAMPLES = 5  # each with the rows that the best fit of those before it missed


def multistart(problem: Any, start: Array, restarts: Any, seed: Any, monitor: Any) -> Any:
    """Starts for each fit, and how many restarts agreed out of how many.

    `start` is NaN where the search may choose.
    """
    layout, search = problem.layout, problem.regression.structure.search
    sample = sampled(problem, np.random.default_rng(seed))
    sample = search.faint[0](sample) if search.faint else sample
    if restarts is None and is_large_network(layout):
        return gentle_draw(sample, start, seed), np.zeros((len(start), 2), int)
    draws, monitor = Rounds(sample, start).draws, monitor if len(start) == 1 else None
    each = sample.data.rows * layout.channels + 128 * len(layout.spec.inputs) + layout.size**2
    x, votes = np.empty(start.shape), np.empty((len(start), 2), int)
    for some in slices(len(start), max(1, SEARCH_ELEMENTS // thread_count() // (draws * each))):
        rounds = Rounds(sample.take(np.arange(len(start))[some]), start[some], start)
        x[some], votes[some] = rounds.run(restarts, seed, monitor)
    for fit in np.arange(len(x) if sample.data.rows < problem.data.rows else 0)[:, None]:
        whole, rows = problem.take(fit), np.zeros(0, int)
        plain = sampled(whole, np.random.default_rng(seed))
        for turn in range(1, MOST_SAMPLES):
            more = np.setdiff1d(outlying_rows(whole, plain, x[fit]), rows)
            if not len(more) or (monitor and monitor.stopped):
                break
            rng = np.random.default_rng([seed, turn])
            rounds = Rounds(sampled(whole, rng, rows := np.union1d(rows, more)), start[fit])
            rounds.offer(np.arange(1), x[fit, None])
            found, agreed = rounds.run(restarts, rng.integers(2**62), None)
            (both,), (costs,) = polished(whole, np.stack([x[fit], found], axis=1), 20)
            x[fit], is_better = (
                both[costs.argmin()],
                costs[1] < costs[0] - AGREEMENT * abs(costs[0]),
            )
            if not is_better:
                break
            votes[fit] = agreed
    return x, votes


def is_large_network(layout: Any) -> bool:
    """What a block or a group has to itself does not count."""
    spec = layout.spec
    grouped = {*spec.labels.values()}
    names = [name for name in layout.part.components if grouped.isdisjoint(spec.parameters[name])]
    return bool(layout.mask(names)[layout.owned :].sum() > LARGE_NETWORK)


def gentle_draw(problem: Any, start: Array, seed: Any) -> Array:
    """For a large network: weights so small that no unit starts out saturated."""
    x, rng = np.nan_to_num(start).clip(problem.lower, problem.upper), np.random.default_rng(seed)
    layout = problem.layout
    for name in dict.fromkeys(each.parameter for _, stage in layout.part.anchors for each in stage):
        place, redrawn = layout.places[name], np.zeros((len(x), 31, layout.size), bool)
        redrawn[..., place] = np.isnan(start[:, None, place])
        drawn = Draws(problem, x, misfit(problem, None), rng).draw(redrawn)
        # Take the draw of middle size, and share it among the weights that feed one unit.
        order = (abs(drawn) if place.ndim > 1 else drawn).argsort(axis=1)
        middle = np.take_along_axis(drawn, order[:, 15:16], axis=1)[:, 0]
        if place.ndim > 1:
            middle = middle * rng.normal(size=x.shape[1]) / (3 * np.sqrt(place[..., 0].size))
        x = np.where(redrawn[:, 0], middle, x).clip(problem.lower, problem.upper)
    return x


class Rounds:
    """The state of the search for a few fits. `all_starts` set its effort alike for a batch."""

    def __init__(self, problem: Any, start: Array, all_starts: Any = None) -> None:
        self.problem, self.open, layout = problem, np.isnan(start), problem.layout
        self.search = problem.regression.structure.search
        unknown = np.isnan(start if all_starts is None else all_starts) & problem.nonlinear
        self.unknown = int(unknown.sum(axis=1).max())
        # Wide models cost much for each draw, and seldom have minima that many draws would avoid.
        work = problem.data.rows * row_width(layout, problem.loss or problem.data.weighted)
        affordable = 4e9 / (work * (20 + layout.shared + layout.width))
        most = min(60 * self.unknown**2, affordable, SEARCH_ELEMENTS / layout.size)
        self.draws = int(np.clip(most, 16, 800))
        self.polished = int(np.clip(min(4 + 4 * self.unknown, affordable / 20), 4, 24))
        self.polished = 4 if self.unknown > 15 and self.search.moves else self.polished
        self.start = self.best = np.nan_to_num(start).clip(problem.lower, problem.upper)
        self.cost, self.zero = np.full(len(start), np.inf), np.zeros(len(start))
        self.agreed, self.tried, self.stale = np.zeros((3, len(start)), int)
        self.active, self.turn = np.arange(len(start)), 0

    def run(self, restarts: int | None, seed: Any, monitor: Any) -> tuple[Array, Array]:
        is_flexible = (
            self.unknown > (15 if self.search.moves else FLEXIBLE_MODEL) or self.draws <= 50
        )
        patience = min(max(self.unknown - 1, 0), int(self.draws > 50) if is_flexible else 5)
        each = self.polished if restarts is None else max(min(self.polished, restarts), 1)
        rounds = 4 + 3 * patience if restarts is None else -(-max(restarts, 1) // each)
        share = self.problem.regression.count[0] / self.problem.count[0]
        moves = (place_jumps,) * bool(self.search.scan) + self.search.moves
        for turn in range(rounds):
            rng, self.turn = np.random.default_rng([turn, seed]), turn
            self._round(rng, turn, min(each, restarts - turn * each) if restarts else each)
            for move in moves if restarts != 0 else ():
                move(self, rng)
            # Much agreement is evidence enough. With little, wait for rounds that bring nothing.
            needed = np.where(self.agreed >= 0.4 * self.tried, patience // 2, patience + 1)
            needed *= not (is_flexible and self.search.moves)  # those have had their patience
            needed[self.doubtful(strictly=True)] += not is_flexible or bool(self.search.moves)
            unfinished = (self.cost > self.zero) & ((self.stale < needed) | np.isinf(self.cost))
            self.active = self.active[unfinished[self.active] | (restarts is not None)]
            if (
                monitor and monitor(self.best, self.cost * share, "search")
            ) or not self.active.size:
                break
        return canonical(self), np.stack([self.agreed, self.tried], axis=1)

    def doubtful(self, strictly: bool = False) -> Any:
        """The active fits whose residuals have structure; or else, whose optimum was found once."""
        fits = self.active[self.cost[self.active] > self.zero[self.active]]
        if not len(fits):
            return fits
        structured = has_structure(misfit(self.problem.take(fits), self.best[fits]))
        return fits[structured | (not strictly and self.agreed[fits] < 2)]

    def within(self, fit: Array, lower: Array, upper: Array) -> "Rounds":
        """A search of one fit within other bounds, from its best point."""
        problem = replace(self.problem.take(fit), lower=lower, upper=upper, bounded=True)
        other = Rounds(problem, np.where(self.open[fit], np.nan, self.start[fit]))
        other.offer(np.arange(1), self.best[fit].clip(lower, upper)[:, None])
        return other

    def base(self, fits: Array) -> Array:
        """What the caller gave stays as given, so that a partial start guides every round."""
        return np.where(self.open[fits] & self.problem.nonlinear, self.best[fits], self.start[fits])

    def _round(self, rng: np.random.Generator, turn: int, count: int) -> None:
        """Draw, and polish the best `count`. After the first, half keep part of the best so far."""
        problem, best = self.problem.take(self.active), self.best[self.active]
        layout, mutants = problem.layout, self.draws // 2 if turn and count > 1 else 0
        varied = np.ones((self.draws, layout.size), bool)
        varied[:mutants] = mutations(components(layout), mutants, rng)
        redrawn = varied & self.open[self.active, None]
        # Every third round forgets the best fit, which may have half explained what is sought.
        left = misfit(problem, best if turn % 3 else None)
        drawn = Draws(problem, self.base(self.active), left, rng).draw(redrawn)
        crossover = self.search.crossover
        drawn = crossover.tied(problem, drawn, redrawn) if crossover else drawn
        costs = screened(problem, drawn)
        if not turn and not problem.loss:
            # The squares of the data; or if all are 0, as in an equation, those of a good draw.
            size = sum(observed.size for observed in problem.whole().observed)
            good = np.nan_to_num(np.sort(costs, axis=1)[:, self.draws // 4], posinf=0)
            self.zero = 1e-22 * np.where(size, size, good)
        costs[:, ~(varied & problem.nonlinear).any(axis=1)] = np.inf

        fresh = count - count // 2 if mutants else count
        best_mutants = lowest(costs[:, :mutants], count - fresh)
        chosen = mutants + lowest(costs[:, mutants:], fresh), best_mutants
        x = np.take_along_axis(drawn, np.concatenate(chosen, axis=1)[..., None], axis=1)
        if crossover and crossover.units(layout) and count > 1:
            parents = np.concatenate([best[:, None], drawn], axis=1) if turn else drawn
            x[:, -1] = crossover.crossed(problem, parents, best if turn else x[:, 0])
        self.stale[self.active] += 1
        self.offer(self.active, x, fresh=fresh)

    def offer(self, fits: Array, x: Array, iterations: int = 40, fresh: int = 0) -> Any:
        """Polish points by fit and draw, and keep the best. The first few are `fresh` restarts.

        Returns whether each fit has gained.
        """
        x, costs = polished(self.problem.take(fits), x, iterations)
        old, nonlinear = self.cost[fits], self.problem.nonlinear
        least = np.minimum(costs.min(axis=1), old)
        margin = AGREEMENT * abs(least) + self.zero[fits]
        improved = ~(old <= least + margin)
        # Among the many minima of a network, a slightly lower one is no reason to go on.
        is_network = nonlinear.sum() > FLEXIBLE_MODEL and not self.search.moves
        progressed = ~(old <= least + (0.1 if is_network else 1e-4) * abs(least) + margin)
        agreed = self.agreed[fits] * ~improved + (least + margin >= costs.T)[:fresh].sum(axis=0)
        self.agreed[fits] = np.maximum(agreed, np.isfinite(least))
        self.tried[fits] += fresh
        self.stale[fits] *= ~progressed
        # Among equally good points, take one with low frequencies and few negative values.
        x = np.concatenate([self.best[fits, None], x], axis=1)
        costs = np.concatenate([old[:, None], costs], axis=1)
        close = costs <= (least + 0.1 * margin + self.zero[fits])[:, None]
        powers = anchor_powers(self.problem.layout, "frequency")
        waves = (abs(x[..., powers != 0]) ** powers[powers != 0]).sum(axis=2)
        close &= waves <= 1.001 * np.where(close, waves, np.inf).min(axis=1, keepdims=True)
        negatives = ((x < 0) * (1 + x.shape[2] * nonlinear)).sum(axis=2)
        choice = np.where(close & np.isfinite(costs), negatives, np.inf).argmin(axis=1)
        self.best, self.cost[fits] = self.best.copy(), least
        self.best[fits] = x[np.arange(len(fits)), np.where(np.isfinite(least), choice, 1)]
        return progressed


def place_jumps(rounds: Rounds, rng: np.random.Generator) -> None:
    """In each best fit that leaves structure: a few rows may be on the wrong side of one."""
    fits = rounds.doubtful(strictly=True) if jumping(rounds.problem).any() else rounds.active[:0]
    if len(fits):
        some = rounds.problem.take(fits)
        x = rounds.search.scan(some, rounds.best[fits], jumping(some) & rounds.open[fits], rng)[0]
        rounds.offer(fits, x[:, None])


def mutations(components: Array, count: int, rng: np.random.Generator) -> Array:
    """Which parameters each mutant draws anew: one whole component, or some from anywhere."""
    numbers = np.unique(components[components >= 0])
    scattered = rng.random((count, len(components))) < rng.uniform(0.1, 0.6, size=(count, 1))
    if len(numbers) < 2:
        return scattered
    whole = components == rng.choice(numbers, size=(count, 1))
    return np.where(rng.random((count, 1)) < 0.6, whole, scattered)
