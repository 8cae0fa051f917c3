"""The result of `fit_many`."""

import operator
from collections import Counter
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.batch.batch import Batch, single
from morgen.runtime.fitting.regression import ticks_of
from morgen.runtime.fitting.result import Fit
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.summary import MOST_ROWS, element_names


class Fits(Fit):
    """A `Fit` for each place in a batch: `fits[index]`. What a failed fit lacks is NaN."""

    seal: Any = tuple  # raises if the data have changed since the fit
    astray: Array  # by fit, the parameters that its verdict blames

    def __init__(self, batch: Batch, theta: Array, inflation: Array, *outcome: Any) -> None:
        blank = Estimate(batch.blank, np.zeros_like(theta[:1]), np.ones(1))  # good only for shapes
        super().__init__(blank, batch.blank.params(batch.shaped(theta.copy())), *outcome)
        self.batch, self.shape = batch, batch.shape
        self.data, self.theta = batch.data, theta
        self.inflation, self.constants = inflation, self.constants | batch.data.by_output

    def _estimate_of(self, fits: Array) -> Estimate:
        if not len(fits):
            return self._estimate
        regression = self.batch.regression(fits)[0]
        regression = regression if len(fits) > 1 else single(regression)
        estimate = Estimate(regression, self.theta[fits], self.inflation[fits])
        estimate.astray = self.astray[fits]
        return estimate

    def _collected(self, compute: Any, together: bool) -> list[Any]:
        """The arrays that `compute(fits)` gives by fit, for all fits that have a result."""
        usable, wholes = np.isfinite(self.cost).ravel(), list[Array]()
        groups = (fits[usable[fits]] for fits in self.batch.blocks(together))
        with np.errstate(all="ignore"):
            for fits in filter(len, groups) if usable.any() else [np.arange(0)]:
                found = compute(fits)
                wholes = wholes or [np.full((len(usable), *a.shape[1:]), np.nan) for a in found]
                for whole, array in zip(wholes, found, strict=True):
                    whole[fits] = array
        return [self.batch.shaped(whole) for whole in wholes]

    def _gathered(self, measure: Any, together: bool = True) -> list[Any]:
        self.seal()
        together = together and self.batch.structure.kind != "general"
        return self._collected(lambda fits: measure(self._estimate_of(fits)), together)

    def _share(self, name: str, given: Any, rank: int, fits: Array) -> Any:
        """One fit's share of an argument, which may have batch axes."""
        if given is None or isinstance(given, dict):
            return given and {y: self._share(y, given[y], self.batch.rank(y), fits) for y in given}
        lead = given.shape[: max(given.ndim - rank, 0)]
        pairs = zip(lead[::-1], self.shape[::-1], strict=False)
        if len(lead) > len(self.shape) or any(own not in (1, whole) for own, whole in pairs):
            raise ValueError(f"{name} has the batch axes {lead}, but the fits have {self.shape}.")
        return self.batch.some(fits if len(fits) else [0], given, rank)[0] if lead else given

    def _at_inputs(self, measure: Any, inputs: Any, *noise: Any, estimate: Any = None) -> Any:
        def array(name: str, given: Any) -> Any:
            if given is None or isinstance(given, dict):
                return given and {y: numeric(name, each) for y, each in given.items()}
            return np.asanyarray(given) if name in self.spec.labels else numeric(name, given)

        names, count = [*self.spec.inputs, "weights", "sigma"], len(self._counted(inputs))
        widest = max(map(self.batch.rank, self.spec.outputs))
        ranks = [*map(self.batch.rank, self.spec.inputs), widest, widest]
        given = [*zip(names, map(array, names, inputs + noise), ranks, strict=False)]

        if not estimate:
            self.seal()

        def compute(fits: Array) -> list[Array]:
            own = [self._share(*each, fits) for each in given]
            found = measure((estimate or self._estimate_of)(fits), own[:count], *own[count:])
            return [array[None] for array in found]

        return self._collected(compute, together=False)

    def table(self, level: float = 0.95) -> dict[str, Any]:
        raise TypeError("A table is for one fit: take fits[index].table().")

    def predict(self, /, *inputs: Any, **named: Any) -> Any:
        inputs = self._counted(inputs, named)

        def measure(theta: Array, own: Any) -> Any:
            hats = self._prediction(self._named(theta), own)
            return hats if isinstance(hats, tuple) else [hats]

        hats = self._at_inputs(measure, inputs, estimate=lambda fits: self.theta[fits].sum(axis=0))
        return tuple(hats) if hats[1:] else hats[0]

    def __getitem__(self, index: Any) -> Fit:
        place = tuple(map(operator.index, index if isinstance(index, tuple) else (index,)))
        if len(place) != len(self.shape):
            raise TypeError(f"Give one index for each batch axis of {self.shape}.")
        if not np.isfinite(self.cost[place]):
            raise ValueError(f"Fit {index} has no result. {np.asarray(self.message)[place]}")
        self.seal()
        with np.errstate(all="ignore"):
            estimate = self._estimate_of(
                np.ravel([np.ravel_multi_index(place, self.shape, "wrap")])
            )
        words = (np.asarray(each, object)[place] for each in (self.message, self.method))
        verdict = bool(self.converged[place]), *words
        fit = Fit(estimate, self._named(estimate.theta[0].copy()), self.history[place], *verdict)
        fit.reason, fit.restarts = self.reason, tuple(self.restarts[place])
        is_own = self.batch.structure.stages and not {*self.data.stated} & {*self.data.by_output}
        estimate.seal, own = self.seal, self.data.by_output if is_own else {}
        fit.constants |= {
            name: {y: a[place] for y, a in each.items()} if isinstance(each, dict) else each[place]
            for name, each in own.items()
        }
        return fit

    def summary(self) -> str:
        converged, method = np.asarray(self.converged), np.asarray(self.method).flat[0]
        lines = [f"{converged.sum()} of {converged.size} fits converged, by {method}."]
        failures = Counter(np.asarray(self.message)[~converged].tolist())
        lines += [f"{count}: {message}" for message, count in failures.most_common()]
        if converged.any():
            names = element_names(ticks_of(self.data, self.spec.parameters))
            spreads = np.quantile(self.theta[converged.ravel(), :MOST_ROWS], [0.05, 0.5, 0.95], 0)
            for name, (low, middle, high) in zip(names, spreads.T, strict=False):
                lines.append(f"{name}: median {middle:.6g}, with 90% from {low:.6g} to {high:.6g}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Fits of shape {self.shape}: {np.sum(self.converged)} converged>"
