"""`fit_many`: the solvers of `fit` on a batch of independent fits, a block of them at a time."""

import itertools
import warnings
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.batch.batch import Batch, batched_per_entry, single
from morgen.runtime.batch.fits import Fits
from morgen.runtime.convergence.verdict import (
    CONVERGED,
    NOT_FINITE,
    RUNAWAY,
    ConvergenceWarning,
)
from morgen.runtime.evaluation.threads import map_on_threads, thread_count
from morgen.runtime.fitting.progress import Monitor, Progress
from morgen.runtime.fitting.regression import Options
from morgen.runtime.fitting.seal import Seal
from morgen.runtime.fitting.solve import solve
from morgen.runtime.fitting.stopping import with_stops
from morgen.runtime.fitting.strategy import FIRST_ORDER, read_strategy
from morgen.runtime.inputs.data import Data
from morgen.runtime.statistics.robust_errors import with_errors

QUEUED_BLOCKS = 64  # at one time, since each takes memory while it waits


def batch_of(
    spec: Any, structure: Any, given: Any, limits: Any, *, weights: Any = None, sigma: Any = None,
    missing: str = "raise", constants: Any = None, levels: Any = None,
) -> Batch:  # fmt: skip
    options = Options(spec, structure, *limits)
    data = Data(spec, given, options.shaped, constants, levels, batched=True)
    if weights is not None or sigma is not None:
        data.attach_weights(weights, sigma, batched_per_entry)
    data = spec.read_constants.applied(data) if data.by_output else data
    return Batch(structure, data, options, missing)


def fit_batch(
    batch: Batch, method: Any, restarts: Any, seed: Any, callback: Any,
    max_iterations: Any = None, tolerance: Any = None, errors: str = "model",
) -> Fits:  # fmt: skip
    strategy = read_strategy(batch.blank, method, restarts, seed)
    strategy, seal = with_stops(strategy, max_iterations, tolerance), Seal(batch.data)
    batch.structure, estimated = with_errors(batch.structure, errors), []
    theta = np.full((batch.size, batch.blank.start.size), np.nan)
    together = strategy.method not in FIRST_ORDER
    (cost, inflation), votes = np.full((2, batch.size), np.nan), np.zeros((batch.size, 2), int)
    messages = np.full(batch.size, None)
    messages.fill("The callback stopped the batch before this fit.")
    converged, astray = np.zeros(batch.size, bool), np.zeros(theta.shape, bool)
    monitor, blocks = Monitor(callback, "fits"), batch.blocks(together)

    queued = thread_count() if callback else QUEUED_BLOCKS

    def solve_block(block: Array) -> int:
        with np.errstate(all="ignore"):
            regression, messages[block] = batch.regression(block)
            if regression:
                solved = solve(own := regression if together else single(regression), strategy)
                fits = block[messages[block] == ""]
                if own.data.by_output is not batch.data.by_output:
                    estimated.append((fits, own.data.by_output))
                theta[fits], cost[fits], status, inflation[fits], _ = solved.solution
                converged[fits] = status == CONVERGED
                votes[fits] = solved.votes
                if solved.flat is not None:
                    astray[fits] = solved.flat & np.isin(status, (CONVERGED, RUNAWAY))[:, None]
                messages[fits] = strategy.success
                for at in np.flatnonzero(status != CONVERGED).tolist():
                    messages[fits[at]] = solved.message(regression, at)
                    if status[at] == NOT_FINITE and (suspects := batch.structure.suspects):
                        data, params = single(regression, at).data, theta[fits[at]]
                        messages[fits[at]] += suspects.first_fault(data, regression.params(params))
        return int(block[-1])

    while not monitor.stopped and (queue := [*itertools.islice(blocks, queued)]):
        for last in map_on_threads(solve_block, queue):
            if callback and not monitor.stopped:
                params = batch.blank.params(theta[last].copy())
                monitor.tell(Progress("fits", last + 1, cost[last], params))
    methods = np.broadcast_to(np.array(strategy.method, object), batch.shape)
    outcome = map(batch.shaped, (cost[:, None], converged, messages))
    if estimated:
        batch.data = batch.structure.stages.gathered(batch, estimated)
    fits = Fits(batch, theta, inflation, *outcome, methods)
    fits.reason, fits.restarts = strategy.reason, batch.shaped(votes)
    fits.astray = astray
    if seal.sums is not None:
        _ = fits.stderr  # measured now, since the caller may change the data
    fits.seal = seal
    return fits


def warn_of_failures(fits: Fits) -> Fits:
    if failed := fits.batch.size - np.count_nonzero(fits.converged):
        message = f"{failed} of {fits.batch.size} fits did not converge; see their `message`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fits
