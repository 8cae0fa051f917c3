"""The global search: draw many starts, polish the best, then redraw parts of the winner."""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FLEXIBLE_MODEL
from morgen.runtime.evaluation.blocks import slices
from morgen.runtime.evaluation.threads import thread_count
from morgen.runtime.fitting.progress import silence
from morgen.runtime.fitting.strategy import is_large_network
from morgen.runtime.linearize.subproblem import row_width
from morgen.runtime.search.components import components
from morgen.runtime.search.draws import Draws
from morgen.runtime.solvers.careful import Settings

AGREEMENT = 1e-5  # restarts agree if their costs differ by less than this share
SQUARES_FIRST = ("squares", "quadratic", "general")  # costs that are searched as least squares
SEARCH_ELEMENTS = 2_000_000  # of copied rows and draws, for the fits that search on all threads


def multistart(problem: Any, start: Array, restarts: Any, seed: Any, monitor: Any) -> Any:
    """Starts for each fit, and how many restarts agreed out of how many.

    `start` is NaN where the search may choose.
    """
    layout, sample = problem.layout, sampled(problem, np.random.default_rng(seed))
    unknown = int((np.isnan(start) & problem.nonlinear).sum(axis=1).max())
    if restarts is None and is_large_network(layout):
        return gentle_draw(sample, start, seed), np.zeros((len(start), 2), int)
    rows, width = sample.data.rows, row_width(layout, problem.loss or problem.data.weighted)
    # Wide models cost much for each draw, and seldom have minima that many draws would avoid.
    affordable = 4e9 / (rows * width * (20 + layout.shared + layout.width))
    draws = int(np.clip(min(60 * unknown**2, affordable, SEARCH_ELEMENTS / layout.size), 16, 800))
    polished = int(np.clip(min(4 + 4 * unknown, affordable / 20), 4, 24))
    polished = polished if restarts is None else max(min(polished, restarts), 1)
    per_fit = draws * (rows * layout.channels + 128 * len(layout.spec.inputs) + layout.size**2)
    x, votes = np.empty(start.shape), np.empty((len(start), 2), int)
    for some in slices(len(start), max(1, SEARCH_ELEMENTS // thread_count() // per_fit)):
        rounds = Rounds(sample.take(np.arange(len(start))[some]), start[some], draws, polished)
        rounds.run(restarts, seed, monitor if len(start) == 1 else None)
        x[some], votes[some] = rounds.best, np.stack([rounds.agreed, rounds.tried], axis=1)
    return x, votes


def gentle_draw(problem: Any, start: Array, seed: Any) -> Array:
    """For a large network: weights so small that no unit starts out saturated."""
    x, rng = np.nan_to_num(start).clip(problem.lower, problem.upper), np.random.default_rng(seed)
    layout, crossover = problem.layout, problem.regression.structure.search.crossover
    by_unit = crossover.units(layout) if crossover else {}
    for name in dict.fromkeys(each.parameter for _, stage in layout.part.anchors for each in stage):
        place, redrawn = layout.places[name], np.zeros((len(x), 31, layout.size), bool)
        redrawn[..., place] = np.isnan(start[:, None, place])
        drawn = Draws(problem, x, misfit(problem, None), rng).draw(redrawn)
        for places in by_unit.values():  # every group starts alike
            drawn[:, :, places] = drawn[:, :, places[:1]]
        # Take the draw of middle size, and share it among the weights that feed one unit.
        is_weight = place.ndim > 1 and not by_unit
        order = (abs(drawn) if is_weight else drawn).argsort(axis=1)
        middle = np.take_along_axis(drawn, order[:, 15:16], axis=1)[:, 0]
        if is_weight:
            middle = middle * rng.normal(size=x.shape[1]) / (3 * np.sqrt(place[..., 0].size))
        x = np.where(redrawn[:, 0], middle, x).clip(problem.lower, problem.upper)
    return x


def sampled(problem: Any, rng: np.random.Generator) -> Any:
    """The problem on a sample of its rows, in an order that does not depend on theirs."""
    total, levels = problem.data.rows, sum(map(len, problem.data.levels.values()))
    size = max(int(np.clip(total // 20, 1500, 6000)), 30 * levels)
    rows = np.sort(rng.choice(total, size, replace=False)) if total > size else np.arange(total)
    data, loss = problem.data.pick(rows), problem.loss
    shared = [a[(0,) * data.lead] for a in data.arrays.values() if not data.lead or len(a) == 1]
    keys = [array.reshape(len(rows), -1)[:, 0] for array in reversed(shared)]
    loss = replace(loss, softness=1e-2) if hasattr(loss, "softness") else loss
    sample = replace(problem, count=problem.count * len(rows) / total, loss=loss, report=silence)
    return sample.reading(data.pick(np.lexsort(keys)) if keys else data)


class Rounds:
    """The state of the search for a few fits."""

    def __init__(self, problem: Any, start: Array, draws: int, polished: int) -> None:
        self.problem, self.draws = problem, draws
        self.polished, self.open = polished, np.isnan(start)
        crossover = problem.regression.structure.search.crossover
        self.crossover = crossover if crossover and crossover.units(problem.layout) else None
        self.start = self.best = np.nan_to_num(start).clip(problem.lower, problem.upper)
        self.cost, self.zero = np.full(len(start), np.inf), np.zeros(len(start))
        self.agreed, self.tried, self.stale = np.zeros((3, len(start)), int)

    def run(self, restarts: int | None, seed: Any, monitor: Any) -> None:
        unknown = int((self.open & self.problem.nonlinear).sum(axis=1).max())
        most = 5 if unknown <= FLEXIBLE_MODEL else 1
        patience = min(max(unknown - 1, 0), most) if self.draws > 50 else 0
        rounds = 4 + 3 * patience if restarts is None else -(-max(restarts, 1) // self.polished)
        active = np.arange(len(self.best))
        share = self.problem.regression.count[0] / self.problem.count[0]
        for turn in range(rounds):
            count = min(self.polished, restarts - turn * self.polished if restarts else self.draws)
            self._round(active, np.random.default_rng([turn, seed]), turn > 0, count)
            # Much agreement is evidence enough. With little, wait for rounds that bring nothing.
            needed = np.where(self.agreed >= 0.4 * self.tried, patience // 2, patience + 1)
            unfinished = (self.cost > self.zero) & ((self.stale < needed) | np.isinf(self.cost))
            active = active[unfinished[active]] if restarts is None else active
            if (monitor and monitor(self.best, self.cost * share, "search")) or not len(active):
                break

    def _round(self, active: Array, rng: np.random.Generator, mutate: bool, count: int) -> None:
        """Draw, and polish the best `count`. With `mutate`, half keep part of the best so far."""
        problem, best, free = self.problem.take(active), self.best[active], self.open[active]
        layout, mutants = problem.layout, self.draws // 2 if mutate and count > 1 else 0
        varied = np.ones((self.draws, layout.size), bool)
        varied[:mutants] = mutations(components(layout), mutants, rng)
        # What the caller gave stays as given, so that a partial start still guides every round.
        base = np.where(free & problem.nonlinear, best, self.start[active])
        redrawn = varied & free[:, None]
        drawn = Draws(problem, base, misfit(problem, best if mutate else None), rng).draw(redrawn)
        drawn = self.crossover.tied(problem, drawn, redrawn) if self.crossover else drawn
        costs = screened(problem, drawn)
        if not mutate and not problem.loss:
            # The squares of the data; or if all are 0, as in an equation, those of a good draw.
            size = sum(observed.size for observed in problem.whole().observed)
            good = np.nan_to_num(np.sort(costs, axis=1)[:, self.draws // 4], posinf=0)
            self.zero = 1e-22 * np.where(size, size, good)
        costs[:, ~(varied & problem.nonlinear).any(axis=1)] = np.inf

        fresh = count - count // 2 if mutants else count
        best_mutants = lowest(costs[:, :mutants], count - fresh)
        chosen = mutants + lowest(costs[:, mutants:], fresh), best_mutants
        x = np.take_along_axis(drawn, np.concatenate(chosen, axis=1)[..., None], axis=1)
        if self.crossover and count > 1:
            parents = np.concatenate([best[:, None], drawn], axis=1) if mutate else drawn
            x[:, -1] = self.crossover.crossed(problem, parents, best if mutate else x[:, 0])
        project = bool(problem.linear.any()) and problem.regression.structure.kind in SQUARES_FIRST
        costs = np.empty(x.shape[:2])
        for some, many, at in in_turns(problem, x):
            ended = many.iterate(at, Settings(project, iterations=40, rough=1e-7))
            x[:, some] = ended.x.reshape(len(x), -1, layout.size)
            costs[:, some] = ended.cost.reshape(len(x), -1)
        self._record(active, x, costs, fresh)

    def _record(self, active: Array, x: Array, costs: Array, fresh: int) -> None:
        old, nonlinear = self.cost[active], self.problem.nonlinear
        least = np.minimum(costs.min(axis=1), old)
        margin = AGREEMENT * abs(least) + self.zero[active]
        improved = ~(old <= least + margin)
        # Among the many minima of a flexible model, a slightly lower one is no reason to go on.
        flexible = nonlinear.sum() > FLEXIBLE_MODEL and not self.crossover
        progressed = ~(old <= least + 0.1 * abs(least)) if flexible else improved
        agreed = self.agreed[active] * ~improved + (least + margin >= costs.T)[:fresh].sum(axis=0)
        self.agreed[active] = np.maximum(agreed, np.isfinite(least))
        self.tried[active] += fresh
        self.stale[active] = np.where(progressed, 0, self.stale[active] + 1)
        # Among equally good points, take one with few negative values: a width, say, has no sign.
        x = np.concatenate([self.best[active, None], x], axis=1)
        costs = np.concatenate([old[:, None], costs], axis=1)
        close = costs <= (least + 0.1 * margin + self.zero[active])[:, None]
        negatives = ((x < 0) * (1 + x.shape[2] * nonlinear)).sum(axis=2)
        choice = np.where(close & np.isfinite(costs), negatives, np.inf).argmin(axis=1)
        self.best = self.best.copy()
        self.best[active] = x[np.arange(len(active)), np.where(np.isfinite(least), choice, 1)]
        self.cost[active] = least


def mutations(components: Array, count: int, rng: np.random.Generator) -> Array:
    """Which parameters each mutant draws anew: one whole component, or some from anywhere."""
    numbers = np.unique(components[components >= 0])
    scattered = rng.random((count, len(components))) < rng.uniform(0.1, 0.6, size=(count, 1))
    if len(numbers) < 2:
        return scattered
    whole = components == rng.choice(numbers, size=(count, 1))
    return np.where(rng.random((count, 1)) < 0.6, whole, scattered)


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


def lowest(costs: Array, count: int) -> Array:
    """The places of the lowest, judged to 7 digits so that rounding does not decide a tie."""
    fraction, exponent = np.frexp(costs)
    return np.argsort(np.ldexp(np.round(fraction, 7), exponent), axis=1, kind="stable")[:, :count]


def in_turns(problem: Any, x: Array) -> Any:
    """Points by fit and draw, in batches that memory holds. Each has its draws and its problem."""
    layout = problem.layout
    step = max(1, SEARCH_ELEMENTS // 2 // (layout.size * (layout.width + layout.shared)))
    for some in slices(x.shape[1], step):
        points = x[:, some]
        many = problem.take(np.arange(len(x)).repeat(points.shape[1]))
        yield some, many, points.reshape(-1, layout.size)


def screened(problem: Any, drawn: Array) -> Array:
    """Solve for the linear parameters of the draws, in place, and return their costs."""
    found = np.empty(drawn.shape[:2])
    is_quadratic = problem.regression.structure.kind == "quadratic"
    for some, many, x in in_turns(problem, drawn):
        squares = many if is_quadratic or not many.loss else replace(many, loss=None)
        costs = (model := squares.linearize(x)).cost
        if problem.linear.any():
            x, gain = squares.damped_step(x, model, 0.0, problem.linear)
            # What is left of a cost that fell by many digits is only rounding.
            costs = np.maximum(costs - gain, 1e-13 * costs)
        if squares is not many:
            model = many.linearize(x)
            x, model = many.solve_linear(x, model) if problem.linear.any() else (x, model)
            costs = model.cost
        drawn[:, some] = x.reshape(len(drawn), -1, x.shape[1])
        found[:, some] = costs.reshape(len(drawn), -1)
    return np.nan_to_num(found, nan=np.inf, posinf=np.inf)
