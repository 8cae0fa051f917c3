"""The result of `fit_many`."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.bands import bands
from morgen.runtime.batch import Batch, single
from morgen.runtime.checks import numeric
from morgen.runtime.estimate import Estimate
from morgen.runtime.options import element_names
from morgen.runtime.predict import evaluate_model
from morgen.runtime.result import Fit
from morgen.runtime.spec import Array
from morgen.runtime.summary import MOST_ROWS


class Fits(Fit):
    """A `Fit` for each place in a batch. What a failed fit cannot give is NaN."""

    batch: Batch
    theta: Array  # by fit, with the batch axes flattened
    inflation: Array

    def _estimate_of(self, fits: Array) -> Estimate:
        """With no fits, an estimate that is good only for the shapes of its results."""
        if not len(fits):
            return Estimate(single(self.batch.blank()), np.zeros_like(self.theta[:1]), np.ones(1))
        task = self.batch.task(fits)[0]
        assert task
        task = single(task) if len(fits) == 1 else task
        return Estimate(task, self.theta[fits], self.inflation[fits])

    def _collected(self, compute: Callable[[Array], Any], together: bool) -> list[Any]:
        """The arrays that `compute(fits)` gives by fit, for all fits that have a result."""
        usable = np.isfinite(self.cost).ravel()
        groups = (fits[usable[fits]] for fits in self.batch.blocks(together))
        wholes: list[Array] = []
        with np.errstate(all="ignore"):
            for fits in filter(len, groups) if usable.any() else [np.arange(0)]:
                found = compute(fits)
                wholes = wholes or [np.full((len(usable), *a.shape[1:]), np.nan) for a in found]
                for whole, array in zip(wholes, found, strict=True):
                    whole[fits] = array
        return [self.batch.shaped(whole) for whole in wholes]

    def _gathered(self, measure: Callable[[Estimate], Any], together: bool = True) -> list[Any]:
        together = together and self.plan.loss != "general"
        return self._collected(lambda fits: measure(self._estimate_of(fits)), together)

    def _own(self, name: str, given: Any, rank: int) -> Callable[[Array], Any]:
        """A function from a fit to its share of an argument, which may have batch axes."""
        if given is None:
            return lambda fits: None
        if isinstance(given, dict):
            shares = {y: self._own(name, each, self.batch.rank(y)) for y, each in given.items()}
            return lambda fits: {y: share(fits) for y, share in shares.items()}
        array = np.asarray(given) if name in self.spec.labels else numeric(name, given)
        lead = array.shape[: max(array.ndim - rank, 0)]
        pairs = zip(lead[::-1], self.shape[::-1], strict=False)
        if len(lead) > len(self.shape) or any(own not in (1, whole) for own, whole in pairs):
            raise ValueError(f"{name} has the batch axes {lead}, but the fits have {self.shape}.")
        return lambda fits: (
            self.batch.some(fits if len(fits) else [0], array, rank)[0] if lead else given
        )

    def _inputs(self, inputs: Sequence[Any]) -> list[Callable[[Array], Any]]:
        if len(inputs) != len(self.spec.inputs):
            raise TypeError(f"Expected the inputs {', '.join(self.spec.inputs)}.")
        pairs = zip(self.spec.inputs, inputs, strict=True)
        return [self._own(name, given, self.batch.rank(name)) for name, given in pairs]

    def predict(self, *inputs: Any) -> Any:
        shares = self._inputs(inputs)

        def compute(fits: Array) -> list[Array]:
            params = self._named(self.theta[fits].sum(axis=0))  # of one fit, or zeros for none
            own = [share(fits) for share in shares]
            hats = evaluate_model(self.spec, params, own, self.constants, self.levels)
            return [hat[None] for hat in (hats if isinstance(hats, tuple) else [hats])]

        hats = self._collected(compute, together=False)
        return tuple(hats) if hats[1:] else hats[0]

    def _bands(self, inputs: Sequence[Any], *options: Any) -> list[Any]:
        kind, level, weights, sigma = options
        shares, rank = self._inputs(inputs), max(map(self.batch.rank, self.spec.outputs))
        noise = self._own("weights", weights, rank), self._own("sigma", sigma, rank)

        def compute(fits: Array) -> list[Array]:
            own, estimate = [share(fits) for share in shares], self._estimate_of(fits)
            limits = bands(estimate, own, kind, level, noise[0](fits), noise[1](fits))
            return [limit[None] for limit in limits]

        return self._collected(compute, together=False)

    def __getitem__(self, index: Any) -> Fit:
        place = tuple(map(operator.index, index if isinstance(index, tuple) else (index,)))
        if len(place) != len(self.shape):
            raise TypeError(f"Give one index for each batch axis of {self.shape}.")
        if not np.isfinite(self.cost[place]):
            raise ValueError(f"Fit {index} has no result. {np.asarray(self.message)[place]}")
        with np.errstate(all="ignore"):
            at = np.ravel_multi_index(place, self.shape, mode="wrap")
            estimate = self._estimate_of(np.array([at]))
        params = estimate.task.params(estimate.theta[0].copy())
        outcome = self.history[place], bool(self.converged[place]), self.message[place]
        fit = Fit(estimate.task.source.data, params, *outcome, self.method[place])
        fit._estimate, fit.reason, fit.restarts = estimate, self.reason, tuple(self.restarts[place])
        return fit

    def summary(self) -> str:
        converged, method = np.asarray(self.converged), np.asarray(self.method).flat[0]
        lines = [f"{converged.sum()} of {converged.size} fits converged, by {method}."]
        failures = Counter(np.asarray(self.message)[~converged].tolist())
        lines += [f"{count}: {message}" for message, count in failures.most_common()]
        if converged.any():
            values = self.theta[converged.ravel(), :-1][:, :MOST_ROWS]
            spreads = np.quantile(values, [0.05, 0.5, 0.95], axis=0).T
            for name, (low, middle, high) in zip(element_names(self.data), spreads, strict=False):
                lines.append(f"{name}: median {middle:.6g}, with 90% from {low:.6g} to {high:.6g}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Fits of shape {self.shape}: {np.sum(self.converged)} converged>"
