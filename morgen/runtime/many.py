"""`fit_many`: the solvers of `fit` on a batch of independent fits, a block of them at a time."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from morgen.runtime.bands import bands
from morgen.runtime.batch import Batch, single
from morgen.runtime.blocks import thread_count
from morgen.runtime.checks import numeric, require_sizes
from morgen.runtime.data import Data
from morgen.runtime.descent import ConvergenceWarning
from morgen.runtime.estimate import Estimate
from morgen.runtime.fitting import message_for
from morgen.runtime.options import Options
from morgen.runtime.plan import BAD_DATA, CONVERGED, FLAT, MESSAGES, STOPPED, Plan
from morgen.runtime.predict import evaluate_model
from morgen.runtime.result import Fit
from morgen.runtime.solve import GRADIENT_METHODS, read_settings, solve
from morgen.runtime.source import own_if_small
from morgen.runtime.spec import Array, Spec
from morgen.runtime.task import Progress, asks_to_stop
from morgen.runtime.weights import attach_weights


class Fits(Fit):
    """A `Fit` for each place in a batch. What a failed fit cannot give is NaN."""

    batch: Batch
    theta: Array  # by fit, with the batch axes flattened
    inflation: Array

    def _estimate_of(self, fits: Array) -> Estimate:
        task = self.batch.task(fits)[0]
        assert task
        return Estimate(
            single(task) if len(fits) == 1 else task, self.theta[fits], self.inflation[fits]
        )

    def _gathered(self, measure: Callable[[Estimate], Any], together: bool = True) -> list[Any]:
        usable = np.isfinite(self.cost).ravel()
        blocks = self.batch.blocks(together and self.plan.loss != "general")
        wholes: list[Array] = []
        with np.errstate(all="ignore"):
            for fits in (np.array(block)[usable[block.start : block.stop]] for block in blocks):
                found = measure(self._estimate_of(fits)) if len(fits) else ()
                wholes = wholes or [np.full((self.batch.size, *a.shape[1:]), np.nan) for a in found]
                for whole, array in zip(wholes, found, strict=False):
                    whole[fits] = array
            if not wholes:  # only the shapes are needed
                blank = Estimate(
                    single(self.batch.blank()), np.zeros_like(self.theta[:1]), np.ones(1)
                )
                wholes = [np.full((self.batch.size, *a.shape[1:]), np.nan) for a in measure(blank)]
        return [whole.reshape(self.shape + whole.shape[1:])[()] for whole in wholes]

    def __getitem__(self, index: Any) -> Fit:
        at = np.arange(self.batch.size).reshape(self.shape)[index]
        if at.ndim:
            raise IndexError(f"Give one index for each batch axis of {self.shape}.")
        if not np.isfinite(self.cost[index]):
            raise ValueError(f"Fit {index} has no result. {self.message[index]}")
        with np.errstate(all="ignore"):
            estimate = self._estimate_of(at[None])
        params = estimate.task.params(estimate.theta[0].copy())
        outcome = (self.history[index], bool(self.converged[index]), self.message[index])
        fit = Fit(estimate.task.source.data, params, *outcome, self.method[index])
        fit._estimate, fit.reason, fit.restarts = estimate, self.reason, tuple(self.restarts[index])
        return fit

    def _each(self, compute: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
        """`compute(fit, inputs)` gives arrays for one fit. Inputs may have batch axes too."""
        ranks = [1 + len(axes) for axes in self.spec.inputs.values()]
        if len(inputs) != len(ranks):
            raise TypeError(f"Expected the inputs {', '.join(self.spec.inputs)}.")
        arrays = [
            np.asarray(given) if name in self.spec.labels else numeric(name, given)
            for name, given in zip(self.spec.inputs, inputs, strict=True)
        ]
        usable = np.isfinite(self.cost).ravel()
        wholes: list[Array] = []
        for at in np.flatnonzero(usable)[:, None]:
            own = [self.batch.some(at, *pair)[0] for pair in zip(arrays, ranks, strict=True)]
            found = compute(at, own)
            wholes = wholes or [np.full((len(usable), *array.shape), np.nan) for array in found]
            for whole, array in zip(wholes, found, strict=True):
                whole[at] = array
        if not wholes:
            raise ValueError("No fit of this batch has a result.")
        return [whole.reshape(self.shape + whole.shape[1:]) for whole in wholes]

    def predict(self, *inputs: Any) -> Any:
        def compute(at: Array, own: list[Array]) -> Any:
            hats = evaluate_model(
                self.spec, self._named(self.theta[at[0]]), own, self.constants, self.levels
            )
            return hats if isinstance(hats, tuple) else (hats,)

        hats = self._each(compute, inputs)
        return tuple(hats) if hats[1:] else hats[0]

    def _bands(self, inputs: Sequence[Any], *options: Any) -> list[Any]:
        return self._each(lambda at, own: bands(self._estimate_of(at), own, *options), inputs)

    def summary(self) -> str:
        converged = np.asarray(self.converged)
        lines = [
            f"{converged.sum()} of {converged.size} fits converged, by {np.ravel(self.method)[0]}."
        ]
        failures = Counter(np.asarray(self.message)[~converged].tolist())
        lines += [f"{count}: {message}" for message, count in failures.most_common()]
        for name, values in self.params.items() if converged.any() else ():
            low, middle, high = np.quantile(np.asarray(values)[converged], [0.05, 0.5, 0.95])
            lines.append(f"{name}: median {middle:.6g}, with 90% between {low:.6g} and {high:.6g}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Fits of shape {self.shape}: {np.sum(self.converged)} converged>"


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
    options = Options(spec, plan, *limits)
    data = Data(spec, given, options.shaped(), constants, levels, batched=True)
    require_sizes(data.sizes, [axis for axes in spec.parameters.values() for axis in axes])
    if weights is not None or sigma is not None:
        attach_weights(data, weights, sigma, batched=True)
    is_own = own_if_small(data)
    batch = Batch(plan, data, options, missing)
    with np.errstate(all="ignore"):
        blank = batch.blank()
        settings = read_settings(blank, method, restarts, seed)
    together = settings.method not in GRADIENT_METHODS

    theta = np.full((batch.size, blank.start.shape[1]), np.nan)
    cost, inflation = np.full((2, batch.size), np.nan)
    votes, messages = np.zeros((batch.size, 2), int), np.full(batch.size, MESSAGES[STOPPED], object)
    stopped: list[bool] = []

    def work(block: range) -> range:
        if stopped:
            return block
        with np.errstate(all="ignore"):
            task, usable = batch.task(np.array(block))
            messages[block.start : block.stop] = MESSAGES[BAD_DATA]
            if task:
                fits, solved = (
                    np.array(block)[usable],
                    solve(task if together else single(task), settings, None),
                )
                theta[fits], cost[fits], inflation[fits] = (
                    solved.theta,
                    solved.cost,
                    solved.inflation,
                )
                votes[fits], messages[fits] = (
                    solved.votes,
                    np.array(MESSAGES, object)[solved.status],
                )
                for at in np.flatnonzero(solved.status == FLAT):
                    messages[fits[at]] = message_for(task, FLAT, solved.flat[at])
        return block

    with ThreadPoolExecutor(thread_count()) as threads:
        try:
            for block in threads.map(work, batch.blocks(together)):
                last = block.stop - 1
                if callback and not stopped:
                    progress = Progress(
                        "fits", block.stop, cost[last], blank.params(theta[last].copy())
                    )
                    stopped += [True] * asks_to_stop(callback, progress)
        finally:
            stopped.append(True)  # so that an interrupt does not wait for the whole batch

    def shaped(array: Array) -> Any:
        return array.reshape(batch.shape + array.shape[1:])[()]

    converged = messages == MESSAGES[CONVERGED]
    methods = np.broadcast_to(np.array(settings.method, object), batch.shape)
    outcome = shaped(cost[:, None]), shaped(converged), shaped(messages), methods
    fits = Fits(data, blank.params(shaped(theta)), *outcome)
    fits.batch, fits.shape, fits.theta, fits.inflation = batch, batch.shape, theta, inflation
    fits.reason, fits.restarts = settings.reason, shaped(votes)
    if not is_own:
        _ = fits.stderr  # measured now, since the caller may change the data
    if warn and not converged.all():
        failed = f"{np.count_nonzero(~converged)} of {batch.size} fits did not converge"
        warnings.warn(f"{failed}; see their `message`.", ConvergenceWarning, stacklevel=3)
    return fits
