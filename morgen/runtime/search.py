"""The global search: draw many starts, polish the best, then redraw parts of the winner."""

from typing import Any

import numpy as np

from morgen.runtime.crossing import crossed, tied, units
from morgen.runtime.draws import Draws
from morgen.runtime.iteration import iterate
from morgen.runtime.job import Job
from morgen.runtime.plan import FLEXIBLE_MODEL, LARGE_NETWORK
from morgen.runtime.spec import Array
from morgen.runtime.steps import propose, solve_linear
from morgen.runtime.task import Watch
from morgen.runtime.threads import thread_count

AGREEMENT = 1e-5  # restarts agree if their costs differ by less than this share
SQUARES_FIRST = ("squares", "quadratic", "general")  # costs that are searched as least squares
SEARCH_ELEMENTS = 2_000_000  # of copied rows and draws, for the fits that search on all threads


def search(
    job: Job, start: Array, restarts: int | None, seed: Any, watch: Watch | None
) -> tuple[Array, Array]:
    """Starts for each fit, and how many restarts agreed out of how many.

    `start` is NaN where the search may choose.
    """
    sample = sampled(job, np.random.default_rng(seed))
    unknown = int((np.isnan(start) & job.layout.nonlinear).sum(axis=1).max())
    if restarts is None and job.layout.nonlinear[job.layout.owned :].sum() > LARGE_NETWORK:
        return gentle_draw(sample, start, seed), np.zeros((len(start), 2), int)
    rows, width = sample.source.data.rows, job.reader.row_width
    # Wide models cost much for each draw, and seldom have minima that many draws would avoid.
    affordable = 4e9 / (rows * width * (20 + job.layout.shared + job.layout.width))
    draws = int(np.clip(min(60 * unknown**2, affordable), 16, 800))
    polished = int(np.clip(min(4 + 4 * unknown, affordable / 20), 4, 24))
    if restarts is not None:
        polished = max(min(polished, restarts), 1)
    per_fit = draws * (
        rows * job.layout.channels + 128 * len(job.task.spec.inputs) + job.layout.size**2
    )
    x, votes = np.empty(start.shape), np.empty((len(start), 2), int)
    for first in range(0, len(start), step := max(1, SEARCH_ELEMENTS // thread_count() // per_fit)):
        which = np.arange(first, min(first + step, len(start)))
        hunt = Hunt(sample.take(which), start[which], draws, polished)
        hunt.run(restarts, seed, watch if len(start) == 1 else None)
        x[which], votes[which] = hunt.best, np.stack([hunt.agreed, hunt.tried], axis=1)
    return x, votes


def gentle_draw(job: Job, start: Array, seed: Any) -> Array:
    """For a large network: weights so small that no unit starts out saturated."""
    x, rng = job.clip(np.nan_to_num(start)), np.random.default_rng(seed)
    by_unit = units(job)
    anchors = [each for stage in job.layout.part.anchors for each in stage]
    for name in dict.fromkeys(each.parameter for each in anchors):
        place = job.layout.places[name]
        redrawn = np.zeros((len(x), 31, job.layout.size), bool)
        redrawn[..., place] = np.isnan(start[:, None, place])
        drawn = Draws(job, x, misfit(job, None), rng).draw(redrawn)
        for places in by_unit.values():  # every group starts alike
            drawn[:, :, places] = drawn[:, :, places[:1]]
        # Take the draw of middle size, and share it among the weights that feed one unit.
        is_weight = place.ndim > 1 and not by_unit
        order = (np.abs(drawn) if is_weight else drawn).argsort(axis=1)
        middle = np.take_along_axis(drawn, order[:, 15:16], axis=1)[:, 0]
        if is_weight:
            middle = middle * rng.normal(size=x.shape[1]) / (3 * np.sqrt(place[..., 0].size))
        x = job.clip(np.where(redrawn[:, 0], middle, x))
    return x


def sampled(job: Job, rng: np.random.Generator) -> Job:
    """The job on a sample of its rows, in an order that does not depend on theirs."""
    total = job.source.data.rows
    levels = sum(map(len, job.source.data.levels.values()))
    size = max(int(np.clip(total // 20, 1500, 6000)), 30 * levels)
    rows = np.sort(rng.choice(total, size, replace=False)) if total > size else np.arange(total)
    job = job.on_rows(rows)
    data, lead = job.source.data, job.source.lead
    shared = [a[0] if lead else a for a in data.arrays.values() if not lead or len(a) == 1]
    keys = [array.reshape(len(rows), -1)[:, 0] for array in reversed(shared)]
    job = job.on_rows(np.lexsort(keys)) if keys else job
    return job.variant(softness=1e-2)


class Hunt:
    """The state of the search for a few fits."""

    def __init__(self, job: Job, start: Array, draws: int, polished: int) -> None:
        self.job, self.draws, self.polished = job, draws, polished
        self.open = np.isnan(start)
        self.start = self.best = job.clip(np.nan_to_num(start))
        fits = len(start)
        self.cost, self.zero = np.full(fits, np.inf), np.zeros(fits)
        self.agreed, self.tried, self.stale = (np.zeros(fits, int) for _ in range(3))

    def run(self, restarts: int | None, seed: Any, watch: Watch | None) -> None:
        unknown = int((self.open & self.job.layout.nonlinear).sum(axis=1).max())
        patience = int(np.clip(unknown - 1, 0, 5 if unknown <= FLEXIBLE_MODEL else 1)) * (
            self.draws > 50
        )
        rounds = 4 + 3 * patience if restarts is None else -(-max(restarts, 1) // self.polished)
        active = np.arange(len(self.best))
        for turn in range(rounds):
            count = (
                self.polished
                if not restarts
                else min(self.polished, restarts - turn * self.polished)
            )
            self._round(active, np.random.default_rng([turn, seed]), turn > 0, count)
            if watch:
                share = self.job.task.count[0] / self.job.count[0]
                watch.report(self.best, self.cost * share, "search")
            # Much agreement is evidence enough. With little, wait for rounds that bring nothing.
            needed = np.where(self.agreed >= 0.4 * self.tried, patience // 2, patience + 1)
            unfinished = (self.cost > self.zero) & ((self.stale < needed) | np.isinf(self.cost))
            active = active[unfinished[active]] if restarts is None else active
            if not len(active) or (watch and watch.stopped):
                break

    def _round(self, active: Array, rng: np.random.Generator, mutate: bool, count: int) -> None:
        """Draw, and polish the best `count`. With `mutate`, half keep part of the best so far."""
        job, best, free = self.job.take(active), self.best[active], self.open[active]
        layout = job.layout
        mutants = self.draws // 2 if mutate and count > 1 else 0
        varied = np.ones((self.draws, layout.size), bool)
        varied[:mutants] = mutations(layout.components, mutants, rng)
        # What the caller gave stays as given, so that a partial start still guides every round.
        base = np.where(free & layout.nonlinear, best, self.start[active])
        draws = Draws(job, base, misfit(job, best if mutate else None), rng)
        redrawn = varied & free[:, None]
        drawn, costs = screened(job, tied(job, draws.draw(redrawn), redrawn))
        if not mutate and not job.reader.loss:
            self.zero = 1e-22 * typical_cost(job, costs)
        costs[:, ~(varied & layout.nonlinear).any(axis=1)] = np.inf

        fresh = count - count // 2 if mutants else count
        chosen = [
            mutants + lowest(costs[:, mutants:], fresh),
            lowest(costs[:, :mutants], count - fresh),
        ]
        x = np.take_along_axis(drawn, np.concatenate(chosen, axis=1)[..., None], axis=1)
        if units(job) and count > 1:
            parents = np.concatenate([best[:, None], drawn], axis=1) if mutate else drawn
            x[:, -1] = crossed(job, parents, best if mutate else x[:, 0])
        many = job.take(np.arange(len(x)).repeat(x.shape[1]))
        project = bool(layout.linear.any()) and job.task.plan.loss in SQUARES_FIRST
        ended = iterate(many, x.reshape(-1, layout.size), project, 40, 1e-7)
        self._record(active, ended.x.reshape(x.shape), ended.cost.reshape(len(x), -1), fresh)

    def _record(self, active: Array, x: Array, costs: Array, fresh: int) -> None:
        old = self.cost[active]
        least = np.minimum(costs.min(axis=1), old)
        margin = AGREEMENT * np.abs(least) + self.zero[active]
        improved = ~(old <= least + margin)
        # Among the many minima of a flexible model, a slightly lower one is no reason to go on.
        flexible = self.job.layout.nonlinear_count > FLEXIBLE_MODEL and not units(self.job)
        progressed = ~(old <= least + 0.1 * np.abs(least)) if flexible else improved
        agrees = costs <= (least + margin)[:, None]
        self.agreed[active] = self.agreed[active] * ~improved + agrees[:, :fresh].sum(axis=1)
        self.agreed[active] = np.maximum(self.agreed[active], np.isfinite(least))
        self.tried[active] += fresh
        self.stale[active] = np.where(progressed, 0, self.stale[active] + 1)
        # Among equally good points, take one with few negative values: a width, say, has no sign.
        x = np.concatenate([self.best[active, None], x], axis=1)
        costs = np.concatenate([old[:, None], costs], axis=1)
        close = costs <= (least + 0.1 * margin + self.zero[active])[:, None]
        negatives = ((x < 0) * (1 + x.shape[2] * self.job.layout.nonlinear)).sum(axis=2)
        choice = np.where(close & np.isfinite(costs), negatives, np.inf).argmin(axis=1)
        choice = np.where(np.isfinite(least), choice, 1)
        self.best = self.best.copy()
        self.best[active], self.cost[active] = x[np.arange(len(active)), choice], least


def mutations(components: Array, count: int, rng: np.random.Generator) -> Array:
    """Which parameters each mutant draws anew: one whole component, or some from anywhere."""
    numbers = np.unique(components[components >= 0])
    scattered = rng.random((count, len(components))) < rng.uniform(0.1, 0.6, size=(count, 1))
    if len(numbers) < 2:
        return scattered
    whole = components == rng.choice(numbers, size=(count, 1))
    return np.where(rng.random((count, 1)) < 0.6, whole, scattered)


def misfit(job: Job, best: Array | None) -> Array:
    """What `best` leaves unexplained, by fit, channel and row. Without it, what a constant does."""
    values, outputs = job.whole(), job.layout.outputs
    hats: list[Any] = [np.nan] * len(outputs)
    if best is not None:
        hats = [
            hat for hat, _, _ in job.reader.columns(values | job.layout.params(best), len(best))
        ]
    pieces = []
    for output, hat in zip(outputs, hats, strict=True):
        y, scale = values[f"flat.{output.name}"], values.get(f"scale.{output.name}", 1.0)
        pieces.append(scale * (y - np.where(np.isfinite(hat), hat, np.median(y, 2, keepdims=True))))
    fits = max(map(len, pieces))
    return np.concatenate([np.broadcast_to(p, (fits, *p.shape[1:])) for p in pieces], axis=1)


def typical_cost(job: Job, drawn: Array) -> Array:
    """The squares of the data; or if all are 0, as in an equation, those of a good draw."""
    values = job.whole()
    size = sum(values[f"size.{output.name}"] for output in job.layout.outputs)
    good = np.nan_to_num(np.sort(drawn, axis=1)[:, drawn.shape[1] // 4], posinf=0)
    return np.where(size, size, good)


def lowest(costs: Array, count: int) -> Array:
    """The places of the lowest, judged to 7 digits so that rounding does not decide a tie."""
    fraction, exponent = np.frexp(costs)
    return np.argsort(np.ldexp(np.round(fraction, 7), exponent), axis=1, kind="stable")[:, :count]


def screened(job: Job, x: Array) -> tuple[Array, Array]:
    """The draws with their linear parameters solved for, and their costs."""
    fits, draws, size = x.shape
    many = job.take(np.repeat(np.arange(fits), draws))
    squares = many.variant(loss=None) if job.task.plan.loss != "quadratic" else many
    x = x.reshape(-1, size)
    system = squares.linearise(x)
    costs: Any = system.cost
    if job.layout.linear.any():
        x, gain = propose(squares, x, system, 0.0, job.layout.linear)
        # What is left of a cost that fell by many digits is only rounding.
        costs = np.maximum(costs - gain, 1e-13 * costs)
    if job.reader.loss and squares is not many:
        system = many.linearise(x)
        if job.layout.linear.any():
            x, system = solve_linear(many, x, system)
        costs = system.cost
    return x.reshape(fits, draws, size), np.nan_to_num(costs, nan=np.inf, posinf=np.inf).reshape(
        fits, draws
    )
