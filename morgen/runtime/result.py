"""The result of `fit` and `fit_many`."""

import functools
import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from morgen.runtime.bands import bands
from morgen.runtime.data import Data
from morgen.runtime.descent import Outcome
from morgen.runtime.estimate import Estimate
from morgen.runtime.intervals import profile_limits, wald_limits
from morgen.runtime.layout import shapes_of
from morgen.runtime.options import Options
from morgen.runtime.plan import Plan
from morgen.runtime.source import Source
from morgen.runtime.spec import Array, Values
from morgen.runtime.summary import describe
from morgen.runtime.task import Task
from morgen.runtime.vectors import flatten, unflatten


class Fit(Outcome):
    """Parameters, cost and history, and statistics that are worked out when first asked for.

    From `fit_many`, every field has the batch axes in front, and `fits[index]` is a single fit.
    """

    plan: Plan
    reason = ""  # for the choice of method
    restarts: Any = (0, 0)  # how many agreed on the lowest cost, and how many there were
    shape: tuple[int, ...] = ()  # of the batch
    notes: Sequence[str] = ()  # lines that head the summary, such as where the data came from

    def __init__(self, data: Data, *outcome: Any) -> None:
        super().__init__(data, *outcome)
        self.data = data

    @functools.cached_property
    def _estimate(self) -> Estimate:
        """`fit` sets this itself. After `gradient_descent` there are no bounds to know of."""
        free = self.plan._replace(start={}, bounds={}, fixed={})
        limits = Options(self.spec, free, None, None, None).limits(self.data)
        task = Task(self.plan, Source(self.data), limits, np.array([float(self.data.count)]))
        theta = np.append(flatten(self.params), 0.0)[None]
        return Estimate(task, theta, np.array([np.inf]))

    def _gathered(self, measure: Callable[[Estimate], Any], together: bool = True) -> list[Any]:
        """The arrays that `measure` gives by fit. Without `together`, it takes one fit only."""
        with np.errstate(all="ignore"):
            return [array[0] for array in measure(self._estimate)]

    def _bands(self, inputs: Sequence[Any], *options: Any) -> list[Any]:
        if len(inputs) != len(self.spec.inputs):
            raise TypeError(f"interval takes the inputs {', '.join(self.spec.inputs)}.")
        return bands(self._estimate, inputs, *options)

    def _named(self, vector: Array, derived: bool = False) -> Values:
        axes = (
            {name: self.spec.features[name] for name in self.plan.derived}
            if derived
            else self.spec.parameters
        )
        return unflatten(vector, shapes_of(axes, self.data.sizes))

    @functools.cached_property
    def _errors(self) -> list[Any]:
        def measure(estimate: Estimate) -> list[Array]:
            errors = estimate.usual_errors() or (estimate.stderr(), estimate.dof())
            if not self.plan.derived:
                return [*errors, estimate.theta[:, :0]]
            return [*errors, np.sqrt(estimate.spread(estimate.derived(estimate.theta)[1])[0])]

        return self._gathered(measure)

    @property
    def stderr(self) -> Values:
        """Standard errors, shaped like `params`: 0 if fixed, and NaN where there is none."""
        return self._named(self._errors[0])

    @property
    def dof(self) -> Any:
        """The entries that count, less the parameters that they determine."""
        dof = self._errors[1]
        is_whole = np.all(np.abs(dof - np.rint(dof)) < 1e-5)
        return (np.rint(dof).astype(int) if self.shape else round(dof)) if is_whole else dof

    @functools.cached_property
    def covariance(self) -> Any:
        """Of the parameters, in `pack` order."""
        return self._gathered(lambda estimate: [estimate.covariance()])[0]

    @functools.cached_property
    def derived(self) -> Values:
        """The features that depend on parameters alone."""
        return self._named(self._gathered(lambda each: each.derived(each.theta)[:1])[0], True)

    @property
    def derived_stderr(self) -> Values:
        return self._named(self._errors[2], derived=True)

    @functools.cached_property
    def r_squared(self) -> Values:
        """By output, the weighted share of each entry's variation that the model explains."""
        shapes = shapes_of(self.spec.outputs, self.data.sizes)
        found = self._gathered(lambda each: [each.goodness[y].r_squared() for y in shapes])
        pairs = zip(shapes, found, strict=True)
        return {y: shares.reshape(self.shape + shapes[y])[()] for y, shares in pairs}

    @functools.cached_property
    def reduced_chi_squared(self) -> Any:
        """The weighted squared residuals, in units of sigma, per degree of freedom."""
        return self._gathered(lambda estimate: [estimate.reduced_chi_squared()])[0]

    @functools.cached_property
    def aic(self) -> Any:
        """Akaike's criterion, up to a constant. NaN unless the cost is a likelihood."""
        return self._gathered(lambda estimate: [estimate.aic()])[0]

    def confint(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        """Lower and upper limits by name, for parameters and derived quantities."""
        if method not in ("wald", "profile"):
            raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
        measure = wald_limits if method == "wald" else profile_limits
        limits = self._gathered(functools.partial(measure, level=level), method == "wald")
        lower, upper = (
            self._named(limits[at]) | self._named(limits[at + 2], True) for at in (0, 1)
        )
        return {name: (lower[name], upper[name]) for name in lower}

    def interval(
        self,
        *inputs: Any,
        kind: str = "confidence",
        level: float = 0.95,
        weights: Any = None,
        sigma: Any = None,
    ) -> tuple[Any, Any]:
        """A lower and an upper limit, shaped like `predict(*inputs)`: for the curve, or new data.

        `weights` and `sigma` are those of the new data.
        """
        with np.errstate(all="ignore"):
            limits = tuple(self._bands(inputs, kind, level, weights, sigma))
        return (limits[::2], limits[1::2]) if limits[2:] else (limits[0], limits[1])

    def summary(self) -> str:
        with np.errstate(all="ignore"):
            return describe(self, self._estimate)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"
