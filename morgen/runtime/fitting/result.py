"""The result of a full module's `fit`."""

import functools
import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.model import evaluate_model
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.shapes import shapes_of
from morgen.runtime.inputs.vectors import unflatten
from morgen.runtime.statistics.bands import bands
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.intervals import profile_limits, wald_limits
from morgen.runtime.statistics.inverse import invert
from morgen.runtime.statistics.residuals import residuals
from morgen.runtime.statistics.summary import describe, labelled

LARGEST_COVARIANCE = 5_000  # parameters, whose matrix takes 200 MB
METHODS_OF_INTERVALS = {"wald": wald_limits, "profile": profile_limits}


class Fit:
    """Parameters, cost and history, and statistics that are worked out when first asked for."""

    reason = ""  # for the choice of method
    restarts: Any = (0, 0)  # how many agreed on the lowest cost, and how many there were
    shape: tuple[int, ...] = ()  # of a batch, whose axes every field then has in front
    notes: Sequence[str] = ()  # lines that head the summary, such as where the data came from

    def __init__(self, estimate: Estimate, params: Values, history: Array, *outcome: Any) -> None:
        self._estimate, self.data = estimate, (data := estimate.regression.data)
        self.params, self.history, self.cost = params, history, history[..., -1][()]
        self.converged, self.message, self.method = outcome
        self.spec, self.levels = data.spec, data.levels
        self.constants = data.constants | data.by_output

    def _gathered(self, measure: Any, together: bool = True) -> list[Any]:
        """What `measure(estimate)` gives by fit. Without `together`, it takes one at a time."""
        with np.errstate(all="ignore"):
            return [array[0] for array in measure(self._estimate)]

    def _at_inputs(self, measure: Any, inputs: Any, *noise: Any) -> Any:
        """What `measure(estimate, inputs, *noise)` gives for one fit."""
        with np.errstate(all="ignore"):
            return measure(self._estimate, self._counted(inputs), *noise)

    def _counted(self, inputs: Any, named: Any = ()) -> Any:
        """The inputs in order. They may come by position, by name, or in one dict."""
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            inputs, named = (
                (),
                {x: inputs[0][x] for x in self.spec.inputs if x in inputs[0]} | dict(named),
            )
        rest = [*self.spec.inputs][len(inputs) :]
        if len(inputs) > len(self.spec.inputs) or {*named} != {*rest}:
            ways = "Give each by position or by name, or all in a dict."
            raise TypeError(f"Expected the inputs {', '.join(self.spec.inputs)}. {ways}")
        return (*inputs, *(named[x] for x in rest))

    def _named(self, vector: Array, derived: bool = False) -> Values:
        estimate = self._estimate
        return unflatten(vector, estimate.derived_shapes if derived else estimate.regression.shapes)

    def _prediction(self, params: Values, inputs: Any) -> Any:
        spec = self.spec._replace(sizes=self.data.sizes)  # the outputs alone may have given some
        return evaluate_model(spec, params, inputs, self.data.constants, self.levels)

    def predict(self, /, *inputs: Any, **named: Any) -> Any:
        """The model at the fitted parameters, for rows or for one point."""
        ranks = [*map(len, self.spec.inputs.values())]
        pairs = zip(self.spec.inputs, self._counted(inputs, named), strict=True)
        given = [each if name in self.spec.labels else numeric(name, each) for name, each in pairs]
        if [*map(np.ndim, given)] != ranks or not given:
            return self._prediction(self.params, given)
        hats = self._prediction(self.params, [np.asanyarray(each)[None] for each in given])
        return tuple(each[0] for each in hats) if isinstance(hats, tuple) else hats[0]

    @functools.cached_property
    def _errors(self) -> list[Any]:
        return self._gathered(Estimate.stderr_and_dof)

    @property
    def stderr(self) -> Values:
        """Standard errors, shaped like `params`: 0 if fixed, and NaN where there is none."""
        return self._named(self._errors[0])

    @property
    def dof(self) -> Any:
        """The entries that count, less the parameters that they determine."""
        is_whole = np.all(abs((dof := self._errors[1]) - np.rint(dof)) < 1e-5)
        return (np.rint(dof).astype(int) if self.shape else round(dof)) if is_whole else dof

    @functools.cached_property
    def covariance(self) -> Any:
        """Of the parameters, in `pack` order."""
        if (size := self._estimate.theta.shape[1]) > LARGEST_COVARIANCE:
            limit = f"The limit is {LARGEST_COVARIANCE:,}; `stderr` and `confint` have none."
            raise ValueError(f"The covariance of {size:,} parameters is too large. {limit}")
        return self._gathered(lambda estimate: [estimate.covariance()])[0]

    @functools.cached_property
    def derived(self) -> Values:
        """The features that depend on parameters alone."""
        return self._named(self._gathered(lambda each: [each.derived()])[0], True)

    @property
    def derived_stderr(self) -> Values:
        return self._named(self._errors[2], derived=True)

    @functools.cached_property
    def r_squared(self) -> Values:
        """By output, the weighted share of each entry's variation that the model explains."""
        shapes = shapes_of(self.spec.outputs, self.data.sizes)
        found = self._gathered(lambda each: [each.goodness[y].r_squared() for y in shapes])
        return {y: found[at].reshape(self.shape + shapes[y])[()] for at, y in enumerate(shapes)}

    @functools.cached_property
    def reduced_chi_squared(self) -> Any:
        """The weighted squared residuals, in units of sigma, per degree of freedom."""
        return self._gathered(lambda estimate: [estimate.reduced_chi_squared()])[0]

    @functools.cached_property
    def _criteria(self) -> list[Any]:
        return self._gathered(Estimate.criteria)

    log_likelihood = property(lambda self: self._criteria[0], doc="NaN if the cost is none.")
    aic = property(lambda self: self._criteria[1], doc="Akaike's criterion.")
    aicc = property(lambda self: self._criteria[2], doc="The same, corrected for few rows.")
    bic = property(lambda self: self._criteria[3], doc="Schwarz's criterion.")

    @property
    def residuals(self) -> Any:
        """The data less the prediction, shaped like that. NaN where a value is missing."""
        found = self._gathered(residuals, together=False)
        return tuple(found) if found[1:] else found[0]

    @property
    def standardized_residuals(self) -> Any:
        """The same, in units of each entry's noise."""
        found = self._gathered(functools.partial(residuals, standardized=True), together=False)
        return tuple(found) if found[1:] else found[0]

    def table(self, level: float = 0.95) -> dict[str, Any]:
        """Columns for a data frame, with a row for each parameter and derived quantity."""
        lower, upper = zip(*self.confint(level).values(), strict=True)
        arrays = (self.params | self.derived).values(), (self.stderr | self.derived_stderr).values()
        columns = (np.concatenate([*each], axis=None) for each in (*arrays, lower, upper))
        with np.errstate(all="ignore"):
            names, notes = labelled(self, self._estimate)
        found = dict(zip(("value", "stderr", "lower", "upper"), columns, strict=True))
        return {"name": names, **found, "note": notes}

    def confint(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        """Lower and upper limits by name, for parameters and derived quantities."""
        if method not in METHODS_OF_INTERVALS:
            raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
        measure = functools.partial(METHODS_OF_INTERVALS[method], level=level)
        limits = self._gathered(measure, method == "wald")
        lower, upper = (self._named(limits[i]) | self._named(limits[i + 2], True) for i in (0, 1))
        return {name: (lower[name], upper[name]) for name in lower}

    def interval(
        self, /, *inputs: Any, kind: str = "confidence", level: float = 0.95, weights: Any = None,
        sigma: Any = None, **named: Any,
    ) -> tuple[Any, Any]:  # fmt: skip
        """Limits shaped like `predict(*inputs)`: for the curve, or new data with this noise."""
        inputs = self._counted(inputs, named)
        limits = (*self._at_inputs(functools.partial(bands, kind, level), inputs, weights, sigma),)
        return (limits[::2], limits[1::2]) if limits[2:] else (limits[0], limits[1])

    def inverse(
        self, y: Any, /, level: float = 0.95, *, weights: Any = None, sigma: Any = None,
        **named: Any,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        """The input that gives each new observation, and its limits. Name any other inputs."""
        spec, y = self.spec, numeric("y", y).astype(float)
        sought = [x for x in spec.inputs if x not in named]
        shapes = [spec.inputs[x] for x in sought if x not in spec.labels], [*spec.outputs.values()]
        is_one = all(np.ndim(named[x]) == len(spec.inputs.get(x, ())) for x in named)
        if self.shape or sought[1:] or not is_one or shapes != ([()], [()]):
            raise ValueError(
                "inverse needs one fit of one output, and one numeric input to solve for. "
                f"Give one value by name for each other input, of {', '.join(spec.inputs)}."
            )

        def inputs(x: Array) -> Values:
            return {k: np.asarray([value] * len(x)) for k, value in named.items()} | {sought[0]: x}

        def band(x: Array, at: Array) -> Any:
            noise = (
                a if a is None else np.broadcast_to(a, y.shape).flat[at] for a in (weights, sigma)
            )
            options = dict(zip(("weights", "sigma"), noise, strict=True))
            return Fit.interval(self, inputs(x), kind="prediction", level=level, **options)

        with np.errstate(all="ignore"):
            known = self._estimate.seen(sought[0])
            found = invert(lambda x: Fit.predict(self, inputs(x)), band, known, y.ravel(), *sought)
        value, lower, upper = (each.reshape(y.shape)[()] for each in found)
        return value, lower, upper

    def summary(self) -> str:
        with np.errstate(all="ignore"):
            return describe(self, self._estimate)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"<Fit of {', '.join(self.params)} by {self.method}: cost {self.cost:.6g}, {state}>"
