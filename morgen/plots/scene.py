"""A fit's inputs and outputs as plain columns, however they were declared."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from morgen.emit.loader import require_current
from morgen.plots.marks import Series
from morgen.plots.rows import arrays_of, spec_of
from morgen.plots.titles import output_titles, titles_of
from morgen.runtime.aliases import Array, Values
from morgen.runtime.likelihoods.likelihood import Likelihood
from morgen.runtime.spec import ROWS, Key
from morgen.runtime.statistics.bands import noises
from morgen.tables.result import FLAT, shows_no_response

NOT_CONVERGED = "not converged"


class Scene:
    """`x` has a column for each of `inputs`, and `observed` and `predicted` for each of `outputs`.

    What is observed is the left side of each equation.
    """

    def __init__(self, fit: Any, given: Any, level: float, kept: Any):
        self.fit, self.level, self._bands = fit, level, dict[Any, list[Array]]()
        self.spec = spec = spec_of(fit)
        require_current(spec, "morgen.plot")
        self.estimate: Any = getattr(fit, "_estimate", None)  # a short file has none
        self.likelihood = self.estimate.structure.likelihood if self.estimate else Likelihood()
        self.arrays, counted = self._complete(arrays_of(fit, spec, given, kept))
        if self.estimate and not given:
            self.estimate.seal()
        shapes = {name: self.arrays[name].shape[1:] for name in spec.inputs | spec.outputs}
        # An input that only the left side or the noise reads, such as an exposure, is no axis.
        read = spec.kernels["model"].keys if self.estimate and not spec.implicit else spec.inputs
        self.shapes = {x: shapes[x] for x in spec.inputs if x in read and x not in spec.labels}
        self.inputs = [title for x in self.shapes for title in titles_of(fit, x, shapes[x])]
        self.outputs = output_titles(fit, spec, shapes)
        self.owners = [y for y in spec.outputs for _ in np.ndindex(shapes[y])]

        rows = len(counted)
        self.x = _side_by_side([self.arrays[name] for name in self.shapes], rows)
        codes = _side_by_side([self.arrays[name] for name in spec.labels], rows).astype(int)
        self.groups, self.group_of_row = _distinct_rows(codes)
        self.observed = np.where(counted, self._left_sides(self.arrays, rows), np.nan)
        hats = _each(fit.predict(*self._arguments(self.arrays)), rows)
        self.predicted = _side_by_side(hats, rows)
        self.weights = self._by_entry(self.arrays, "weights")
        self.noise = self._noise(hats)

    def _by_entry(self, arrays: Values, role: Any) -> Array:
        found = [arrays.get(Key(role, y), np.ones(arrays[y].shape)) for y in self.spec.outputs]
        return _side_by_side(found, len(found[0]))

    def _complete(self, arrays: Values) -> tuple[Values, Array]:
        """The rows that a fit would use, and which of their entries."""
        spec, weights = self.spec, self._by_entry(arrays, "weights")
        x, y = (
            _side_by_side([arrays[name] for name in names], len(weights))
            for names in (spec.inputs, spec.outputs)
        )
        # A sigma or weight that is missing in some rows leaves them out. In all, it is unknown.
        lacking = np.isnan(weights + self._by_entry(arrays, "sigma"))
        counted = ~np.isnan(y) & (weights != 0) & (~lacking | lacking.all(axis=0))
        kept = counted.any(axis=1) & ~np.isnan(x).any(axis=1)
        if not kept.any():
            raise ValueError("There is no complete row of data to plot.")
        kinds = dict.fromkeys(spec.labels, np.intp)
        return {k: a[kept].astype(kinds.get(k, float)) for k, a in arrays.items()}, counted[kept]

    def _values(self, arrays: Values, rows: int) -> Values:
        """As kernels take them."""
        source = self.fit.data if self.estimate else self.fit
        sizes = getattr(source, "sizes", {}) | {ROWS: rows}
        lengths = {Key("length", axis): size for axis, size in sizes.items()}
        return {"P": rows, **source.constants, **lengths, **self.fit.params, **arrays}

    def _left_sides(self, arrays: Values, rows: int) -> Array:
        kernel = self.spec.kernels.get("left")
        if not kernel:
            return _side_by_side([arrays[y] for y in self.spec.outputs], rows)
        return _side_by_side(_each(tuple(kernel(self._values(arrays, rows))), rows), rows)

    def _noise(self, hats: list[Array]) -> Array:
        """The standard deviation of each entry, as in `standardized_residuals`. NaN if unknown."""
        rows = len(self.x)
        if not self.estimate:
            return np.full(self.observed.shape, np.nan)
        try:
            found = noises(self.estimate, self._values(self.arrays, rows), hats).values()
        except ValueError:
            if self.fit.data.rows:
                raise
            return np.full(self.observed.shape, np.nan)  # a saved fit need not have recorded it
        pairs = zip(found, hats, strict=True)
        variances = [np.broadcast_to(variance, hat.shape) for (variance, _), hat in pairs]
        return np.sqrt(_side_by_side(variances, rows))

    def series(self, output: int, x: Array, group: int | None = None) -> Series:
        """One output against `x`, in the rows of one group or of all."""
        observed, weights = self.observed[:, output], self.weights[:, output]
        present = ~np.isnan(observed)
        is_share = self.likelihood.support == (0, 1)
        is_binary = is_share and np.isin(observed[present], (0, 1)).all()
        # Where one level of noise was estimated from the scatter, bars would only repeat that.
        is_stated = self.estimate and (
            self.owners[output] in self.fit.data.known_sigma
            or "noise" in self.spec.kernels
            or self.likelihood.is_stated
            or len(np.unique(weights[present])) > 1
        )
        rows = present if group is None else present & (self.group_of_row == group)
        columns = x, observed, self.predicted[:, output], self.noise[:, output], weights
        x, observed, predicted, noise, weights = (column[rows] for column in columns)
        traits = bool(is_stated), bool(is_binary), self.likelihood.support
        return Series(x, observed, predicted, noise, weights, *traits)

    @property
    def doubt(self) -> str:
        """Why not to trust the fit. A descent of so many steps makes no claim to converge."""
        is_settled = self.fit.converged or self.fit.method == "gradient_descent"
        doubts = [NOT_CONVERGED] * (not is_settled) + [FLAT] * shows_no_response(self.fit)
        return ", ".join(doubts)

    def group_title(self, group: int) -> str:
        codes = zip(self.spec.labels, self.groups[group], strict=True)
        return ", ".join(
            labelled(titles_of(self.fit, name, ())[0], self.fit.levels[name][at])
            for name, at in codes
        )

    def predict(self, x: Array, group: int, params: Values | None = None) -> Array:
        """At the fitted parameters, or at others."""
        arguments = self._arguments(self._rows_at(x, group))
        fit = self.fit
        hats = fit.predict(*arguments) if params is None else fit._prediction(params, arguments)
        return _side_by_side(_each(hats, len(x)), len(x))

    def left_sides(self, x: Array, group: int) -> Array:
        return self._left_sides(self._rows_at(x, group), len(x))

    def band(self, x: Array, group: int) -> list[Array]:
        """The lower and upper confidence limits. NaN where there are none."""
        if not self.estimate:
            return [np.full((len(x), len(self.outputs)), np.nan)] * 2
        if (key := (x.tobytes(), group)) not in self._bands:  # one serves all outputs
            limits = self.fit.interval(*self._arguments(self._rows_at(x, group)), level=self.level)
            self._bands[key] = [_side_by_side(_each(side, len(x)), len(x)) for side in limits]
        return self._bands[key]

    def _rows_at(self, x: Array, group: int) -> Values:
        """Copies of the group's first row, with other inputs."""
        first, start = np.argmax(self.group_of_row == group), 0
        arrays = {
            k: np.broadcast_to(a[first], (len(x), *a.shape[1:])) for k, a in self.arrays.items()
        }
        for name, shape in self.shapes.items():
            arrays[name] = x[:, start : start + math.prod(shape)].reshape(len(x), *shape)
            start += math.prod(shape)
        return arrays

    def _arguments(self, arrays: Values) -> list[Array]:
        labels = {
            x: np.array(self.fit.levels[x], dtype=object)[arrays[x]] for x in self.spec.labels
        }
        return [(arrays | labels)[x] for x in self.spec.inputs]


def labelled(column: str | None, label: Any) -> str:
    """Text speaks for itself, but a number needs the name of its column."""
    return str(label) if isinstance(label, str) or not column else f"{column} = {label}"


def _side_by_side(arrays: Iterable[Array], rows: int) -> Array:
    return np.hstack([np.empty((rows, 0)), *(array.reshape(rows, -1) for array in arrays)])


def _each(outputs: Any, rows: int) -> list[Array]:
    """An array for each output. A model without inputs predicts one row."""
    arrays = outputs if isinstance(outputs, tuple) else [outputs]
    return [np.broadcast_to(each, (rows, *np.shape(each)[1:])) for each in arrays]


def _distinct_rows(codes: Array) -> tuple[Array, Array]:
    if not codes.shape[1]:
        return codes[:1], np.zeros(len(codes), int)
    groups, places = np.unique(codes, axis=0, return_inverse=True)
    return groups, places.ravel()
