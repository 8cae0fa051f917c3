"""`fit_many`: the solvers of `fit` on a batch of independent fits, a block of them at a time."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from morgen.runtime.batch import Batch, single
from morgen.runtime.data import Data
from morgen.runtime.descent import ConvergenceWarning
from morgen.runtime.fits import Fits
from morgen.runtime.fitting import message_for
from morgen.runtime.options import Options
from morgen.runtime.plan import BAD_DATA, CONVERGED, FLAT, MESSAGES, Plan
from morgen.runtime.settings import GRADIENT_METHODS, read_settings
from morgen.runtime.solve import solve
from morgen.runtime.source import own_if_small
from morgen.runtime.spec import Array, Spec
from morgen.runtime.task import Progress, asks_to_stop, require_callable
from morgen.runtime.threads import thread_count

NOT_BEGUN = "The callback stopped the batch before this fit."
BAD_LIMITS = (
    "The bounds of this fit leave no room, a fixed value is outside them or is not finite, "
    "or the start is infinite."
)
QUEUED_BLOCKS = 64  # at one time, since each takes memory while it waits


class Tally:
    """The results of a batch, by fit, as its blocks are solved."""

    def __init__(self, batch: Batch, method: Any, restarts: Any, seed: Any) -> None:
        self.batch = batch
        with np.errstate(all="ignore"):
            self.blank = batch.blank()
            self.settings = read_settings(self.blank, method, restarts, seed)
        self.together = self.settings.method not in GRADIENT_METHODS
        self.theta = np.full((batch.size, self.blank.start.shape[1]), np.nan)
        self.cost, self.inflation = np.full((2, batch.size), np.nan)
        self.votes = np.zeros((batch.size, 2), int)
        self.messages = np.array(NOT_BEGUN, object).repeat(batch.size)
        self.stopped = False

    def solve_block(self, block: Array) -> int:
        """Solve these fits, and return the last."""
        if not self.stopped:
            with np.errstate(all="ignore"):
                sound = self.batch.has_sound_limits(block)
                self.messages[block[~sound]] = BAD_LIMITS
                if sound.any():
                    self._solve(block[sound])
        return int(block[-1])

    def _solve(self, fits: Array) -> None:
        task, usable = self.batch.task(fits)
        self.messages[fits[~usable]] = MESSAGES[BAD_DATA]
        if not task:
            return
        fits, solved = (
            fits[usable],
            solve(task if self.together else single(task), self.settings, None),
        )
        self.theta[fits], self.cost[fits] = solved.theta, solved.cost
        self.inflation[fits], self.votes[fits] = solved.inflation, solved.votes
        self.messages[fits] = np.array(MESSAGES, object)[solved.status]
        for at in np.flatnonzero(solved.status == FLAT):
            self.messages[fits[at]] = message_for(task, FLAT, solved.flat[at])

    def solve_all(self, callback: Any) -> None:
        blocks = self.batch.blocks(self.together)
        with ThreadPoolExecutor(thread_count()) as threads:
            try:
                while not self.stopped and (queue := list(islice(blocks, QUEUED_BLOCKS))):
                    for last in threads.map(self.solve_block, queue):
                        if callback and not self.stopped:
                            params = self.blank.params(self.theta[last].copy())
                            progress = Progress("fits", last + 1, self.cost[last], params)
                            self.stopped = asks_to_stop(callback, progress)
            finally:
                self.stopped = True  # so that an interrupt does not wait for the whole queue

    def result(self) -> Fits:
        batch, shaped = self.batch, self.batch.shaped
        converged = self.messages == MESSAGES[CONVERGED]
        methods = np.broadcast_to(np.array(self.settings.method, object), batch.shape)
        outcome = shaped(self.cost[:, None]), shaped(converged), shaped(self.messages), methods
        fits = Fits(batch.data, self.blank.params(shaped(self.theta.copy())), *outcome)
        fits.batch, fits.shape = batch, batch.shape
        fits.theta, fits.inflation = self.theta, self.inflation
        fits.reason, fits.restarts = self.settings.reason, shaped(self.votes)
        return fits


def fit_batch(
    spec: Spec,
    plan: Plan,
    limits: tuple[Any, Any, Any],
    method: str,
    restarts: int | None,
    seed: Any,
    callback: Any,
    given: Sequence[Any],
    weights: Any,
    sigma: Any,
    missing: str,
    constants: Any,
    levels: Any,
    warn: bool = True,
) -> Fits:
    require_callable(callback)
    options = Options(spec, plan, *limits)
    data = Data(spec, given, options.shaped(), constants, levels, batched=True)
    batch = Batch(plan, data, options, weights, sigma, missing)
    is_own = own_if_small(data)
    tally = Tally(batch, method, restarts, seed)
    tally.solve_all(callback)
    fits = tally.result()
    if not is_own:
        _ = fits.stderr  # measured now, since the caller may change the data
    if warn and (failed := batch.size - np.count_nonzero(fits.converged)):
        message = f"{failed} of {batch.size} fits did not converge; see their `message`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fits
