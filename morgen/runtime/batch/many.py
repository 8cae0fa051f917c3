"""`fit_many`: the solvers of `fit` on a batch of independent fits, a block of them at a time."""

import warnings
from itertools import islice
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.batch.batch import Batch, single
from morgen.runtime.batch.fits import Fits
from morgen.runtime.convergence.verdict import CONVERGED, MESSAGES, ConvergenceWarning
from morgen.runtime.evaluation.threads import map_on_threads, thread_count
from morgen.runtime.fitting.progress import Monitor, Progress
from morgen.runtime.fitting.regression import Options
from morgen.runtime.fitting.solve import solve
from morgen.runtime.fitting.strategy import FIRST_ORDER, read_strategy
from morgen.runtime.inputs.data import Data

QUEUED_BLOCKS = 64  # at one time, since each takes memory while it waits


def batch_of(
    spec: Any, structure: Any, given: Any, limits: Any, *, weights: Any = None, sigma: Any = None,
    missing: str = "raise", constants: Any = None, levels: Any = None,
) -> Batch:  # fmt: skip
    options = Options(spec, structure, *limits)
    data = Data(spec, given, options.shaped, constants, levels, batched=True)
    return Batch(structure, data, options, weights, sigma, missing)


def fit_batch(
    batch: Batch, method: Any, restarts: Any, seed: Any, callback: Any, warn: bool = True
) -> Fits:
    strategy, is_own = read_strategy(batch.blank, method, restarts, seed), batch.data.own_if_small()
    theta, together = (
        np.full((batch.size, batch.blank.start.size), np.nan),
        strategy.method not in FIRST_ORDER,
    )
    (cost, inflation), votes = np.full((2, batch.size), np.nan), np.zeros((batch.size, 2), int)
    messages = np.array("The callback stopped the batch before this fit.", object).repeat(
        batch.size
    )
    converged, monitor, blocks = (
        np.zeros(batch.size, bool),
        Monitor(callback, "fits"),
        batch.blocks(together),
    )

    def solve_block(block: Array) -> int:
        with np.errstate(all="ignore"):
            regression, messages[block] = batch.regression(block)
            if regression:
                solved, fits = (
                    solve(regression if together else single(regression), strategy),
                    block[messages[block] == ""],
                )
                theta[fits], cost[fits], status, inflation[fits], _ = solved.solution
                converged[fits], votes[fits], messages[fits] = (
                    status == CONVERGED,
                    solved.votes,
                    MESSAGES[CONVERGED],
                )
                for at in np.flatnonzero(status != CONVERGED):
                    messages[fits[at]] = solved.message(regression, at)
        return int(block[-1])

    while not monitor.stopped and (
        queue := [*islice(blocks, thread_count() if callback else QUEUED_BLOCKS)]
    ):
        for last in map_on_threads(solve_block, queue):
            if callback and not monitor.stopped:
                monitor.tell(
                    Progress("fits", last + 1, cost[last], batch.blank.params(theta[last].copy()))
                )
    methods = np.broadcast_to(np.array(strategy.method, object), batch.shape)
    fits = Fits(
        batch, theta, inflation, *map(batch.shaped, (cost[:, None], converged, messages)), methods
    )
    fits.reason, fits.restarts = strategy.reason, batch.shaped(votes)
    if not is_own:
        _ = fits.stderr  # measured now, since the caller may change the data
    if warn and (failed := batch.size - np.count_nonzero(converged)):
        message = f"{failed} of {batch.size} fits did not converge; see their `message`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fits
