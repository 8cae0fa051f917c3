"""The global search: draw many starts, polish the best, then redraw parts of the winner."""

from typing import Any

import numpy as np

from morgen.runtime.draws import Draws
from morgen.runtime.job import Job
from morgen.runtime.marquardt import iterate
from morgen.runtime.spec import Array
from morgen.runtime.steps import propose, solve_linear
from morgen.runtime.task import Watch

AGREEMENT = 1e-5  # restarts agree if their costs differ by less than this share
SEARCH_ELEMENTS = 3_000_000  # of copied rows and draws, for the fits that search at one time


def search(
    job: Job, start: Array, restarts: int | None, seed: Any, watch: Watch | None
) -> tuple[Array, Array]:
    """Starts for each fit, and how many restarts agreed out of how many.

    `start` is NaN where the search may choose.
    """
    sample = sampled(job, np.random.default_rng(seed))
    unknown = int((np.isnan(start) & job.layout.nonlinear).sum(axis=1).max())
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
    for first in range(0, len(start), step := max(1, SEARCH_ELEMENTS // per_fit)):
        which = np.arange(first, min(first + step, len(start)))
        hunt = Hunt(sample.take(which), start[which], draws, polished)
        hunt.run(restarts, seed, watch if len(start) == 1 else None)
        x[which], votes[which] = hunt.best, np.stack([hunt.agreed, hunt.tried], axis=1)
    return x, votes


def sampled(job: Job, rng: np.random.Generator) -> Job:
    """The job on a sample of its rows, in an order that does not depend on theirs."""
    total = job.source.data.rows
    size = int(np.clip(total // 20, 1500, 6000))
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
        self.components = job.layout.components

    def run(self, restarts: int | None, seed: Any, watch: Watch | None) -> None:
        unknown = int((self.open & self.job.layout.nonlinear).sum(axis=1).max())
        patience = int(np.clip(unknown - 1, 0, 5)) if self.draws > 50 else 0
        rounds = 4 + 3 * patience if restarts is None else -(-max(restarts, 1) // self.polished)
        active = np.arange(len(self.best))
        for turn in range(rounds):
            count = (
                self.polished
                if not restarts
                else min(self.polished, restarts - turn * self.polished)
            )
            self._round(
                active, np.random.default_rng([turn, *np.atleast_1d(seed)]), turn > 0, count
            )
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
        job, fits = self.job.take(active), len(active)
        best, free = self.best[active], self.open[active]
        varied = np.ones((self.draws, job.layout.size), bool)
        groups = np.unique(self.components[self.components >= 0])
        mutants = self.draws // 2 * (mutate and len(groups) > 0 and count > 1)
        if mutants:
            whole = self.components == rng.choice(groups, size=(mutants, 1))
            scattered = rng.random(whole.shape) < rng.uniform(0.1, 0.6, size=(mutants, 1))
            varied[:mutants] = np.where(
                rng.random((mutants, 1)) < 0.6 * (len(groups) > 1), whole, scattered
            )
        # What the caller gave stays as given, so that a partial start still guides every round.
        base = np.where(free & job.layout.nonlinear, best, self.start[active])
        drawn = Draws(job, base, self._misfit(job, best, mutate), rng)
        x = drawn.draw(varied & free[:, None])
        x, costs = screened(job, x)
        costs[:, ~(varied & job.layout.nonlinear).any(axis=1)] = np.inf
        from_mutants = count // 2 * bool(mutants)
        ranks = [
            np.argsort(rounded(part), axis=1, kind="stable")
            for part in (costs[:, mutants:], costs[:, :mutants])
        ]
        chosen = np.concatenate(
            [mutants + ranks[0][:, : count - from_mutants], ranks[1][:, :from_mutants]], axis=1
        )
        x = np.take_along_axis(x, chosen[..., None], axis=1).reshape(-1, x.shape[2])
        many = job.take(np.repeat(np.arange(fits), chosen.shape[1]))
        project = bool(job.layout.linear.any()) and job.task.plan.loss in (
            "squares",
            "quadratic",
            "general",
        )
        ended = iterate(many, x, project, 40, 1e-7)
        self._record(
            active,
            ended.x.reshape(fits, chosen.shape[1], -1),
            ended.cost.reshape(fits, -1),
            count - from_mutants,
        )

    def _misfit(self, job: Job, best: Array, fitted: bool) -> Array:
        values = job.whole() | job.layout.params(best)
        hats = [hat for hat, _, _ in job.reader.columns(values, len(best))] if fitted else []
        pieces, size = [], 0.0
        for at, output in enumerate(job.layout.outputs):
            y, scale = values[f"flat.{output.name}"], values.get(f"scale.{output.name}", 1.0)
            centred = y - np.median(y, axis=2, keepdims=True)
            misfit = np.where(np.isfinite(hats[at]), y - hats[at], centred) if fitted else centred
            pieces.append(np.broadcast_to(misfit * scale, (len(best), *y.shape[1:])))
            size = size + values[f"size.{output.name}"]
        if not fitted and not job.reader.loss:
            self.zero = 1e-22 * size + np.zeros(len(best))
        return np.concatenate(pieces, axis=1)

    def _record(self, active: Array, x: Array, costs: Array, fresh: int) -> None:
        old = self.cost[active]
        least = np.minimum(costs.min(axis=1), old)
        margin = AGREEMENT * np.abs(least) + self.zero[active]
        improved = ~(old <= least + margin)
        agrees = costs <= (least + margin)[:, None]
        self.agreed[active] = self.agreed[active] * ~improved + agrees[:, :fresh].sum(axis=1)
        self.agreed[active] = np.maximum(self.agreed[active], np.isfinite(least))
        self.tried[active] += fresh
        self.stale[active] = np.where(improved, 0, self.stale[active] + 1)
        # Among equally good points, take one with few negative values: a width, say, has no sign.
        x = np.concatenate([self.best[active, None], x], axis=1)
        costs = np.concatenate([old[:, None], costs], axis=1)
        close = costs <= (least + 0.1 * margin + self.zero[active])[:, None]
        negatives = ((x < 0) * (1 + 2 * self.job.layout.nonlinear)).sum(axis=2)
        choice = np.where(close & np.isfinite(costs), negatives, np.inf).argmin(axis=1)
        choice = np.where(np.isfinite(least), choice, 1)
        self.best = self.best.copy()
        self.best[active], self.cost[active] = x[np.arange(len(active)), choice], least


def rounded(costs: Array) -> Array:
    """Costs to 7 digits, so that rounding does not decide between equal draws."""
    fraction, exponent = np.frexp(costs)
    return np.asarray(np.ldexp(np.round(fraction, 7), exponent))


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
