"""A fit's inputs and outputs as plain columns, however they were declared."""

import inspect
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from morgen.emit.loader import require_current
from morgen.runtime.aliases import Array, Axes, Values
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.labels import encode_labels
from morgen.runtime.spec import Spec


class Scene:
    """`x`, `observed` and `predicted` have a column for each of `inputs` or `outputs`."""

    def __init__(self, fit: Any, given: Sequence[Any], level: float) -> None:
        if np.ndim(fit.cost):
            raise ValueError("morgen.plot draws one fit, but this result holds many.")
        self.fit, self.level = fit, level
        self.spec = spec = fit.spec if hasattr(fit, "spec") else _spec_of_short_file(fit)
        require_current(spec, "morgen.plot")
        self.arrays = _arrays(fit, spec, given)
        self.shapes = {
            name: self.arrays[name].shape[1:] for name in spec.inputs if name not in spec.labels
        }
        self.inputs, self.outputs = self._titles(self.shapes), self._titles(spec.outputs)

        rows = len(self.arrays[next(iter(spec.outputs))])
        x, codes, observed = (
            _side_by_side([self.arrays[name] for name in names], rows)
            for names in (self.shapes, spec.labels, spec.outputs)
        )
        weights, sigma = (
            _side_by_side(
                [self.arrays.get((kind, y), np.ones(self.arrays[y].shape)) for y in spec.outputs],
                rows,
            )
            for kind in ("weights", "sigma")
        )
        # What the fit left out is not drawn.
        observed = np.where(weights > 0, observed, np.nan)
        kept = ~(np.isnan(x).any(1) | np.isnan(codes).any(1) | np.isnan(observed).all(1))
        if not kept.any():
            raise ValueError("There is no complete row of data to plot.")
        self.x, self.observed, codes = x[kept], observed[kept], codes[kept].astype(int)
        self.predicted = self.predict(self.x, codes)
        self.residuals = (self.observed - self.predicted) / sigma[kept]
        self.residual_title = "residual" if (sigma == 1).all() else "residual / σ"
        self.groups, self.group_of_row = _distinct_rows(codes)

    def _titles(self, names: Iterable[str]) -> list[str]:
        titles: list[str] = []
        bound = getattr(self.fit, "columns", {})
        # The columns of a table without a header have numbers, which say less than the names.
        headed = not all(column.isdigit() for columns in bound.values() for column in columns)
        for name in names:
            shape = self.arrays[name].shape[1:]
            columns = bound.get(name, [])
            elements = [f"{name}{list(at) or ''}" for at in np.ndindex(shape)]
            titles += columns if headed and len(columns) == len(elements) else elements
        return [_literal(title) for title in titles]

    def group_title(self, group: int) -> str:
        codes = zip(self.spec.labels, self.groups[group], strict=True)
        return _literal(", ".join(f"{name} = {self.fit.levels[name][at]}" for name, at in codes))

    def predict(self, x: Array, codes: Array) -> Array:
        return _columns(self.fit.predict(*self._arguments(x, codes)), len(x))

    def band(self, x: Array, codes: Array) -> list[Array]:
        """The lower and upper confidence limits."""
        if not hasattr(self.fit, "interval"):  # from a short file
            return []
        limits = self.fit.interval(*self._arguments(x, codes), level=self.level)
        return [_columns(side, len(x)) for side in limits]

    def _arguments(self, x: Array, codes: Array) -> list[Array]:
        arguments, start = {}, 0
        for name, shape in self.shapes.items():
            arguments[name] = x[:, start : start + math.prod(shape)].reshape(len(x), *shape)
            start += math.prod(shape)
        for name, column in zip(self.spec.labels, codes.T, strict=True):
            levels = np.array(self.fit.levels[name], dtype=object)
            arguments[name] = np.broadcast_to(levels[column], len(x))
        return [arguments[name] for name in self.spec.inputs]


def _spec_of_short_file(fit: Any) -> Spec:
    """Its names are in its signatures. Their axes are left open."""
    inputs: Axes = dict.fromkeys(inspect.signature(fit.predict).parameters, ())
    _, *data, _ = inspect.signature(fit.predict.__globals__["cost"]).parameters
    outputs: Axes = dict.fromkeys(data[len(inputs) :], ())
    labels = {name: name for name in fit.levels}
    return Spec({}, inputs, outputs, {}, {}, labels=labels)


def _arrays(fit: Any, spec: Spec, given: Sequence[Any]) -> Values:
    names = [*spec.inputs, *spec.outputs]
    if not given and getattr(fit, "data", None) is not None:
        return {name: np.asarray(array) for name, array in fit.data.arrays.items()}
    if len(given) == 1 and (hasattr(given[0], "columns") or hasattr(given[0], "keys")):
        from morgen.tables.fitting import columns_like

        given = columns_like(fit, spec, given[0])
    if len(given) != len(names):
        raise ValueError(
            f"To plot this fit, pass a frame or the arrays {', '.join(names)}. "
            "A file to save to is named by path=..."
        )
    if spec.parameters:
        return Data(spec, given, fit.params, fit.constants, fit.levels).arrays
    named = dict(zip(names, given, strict=True))
    named |= encode_labels(spec, named, fit.levels)[0]
    return {name: numeric(name, array) for name, array in named.items()}


def _side_by_side(arrays: Iterable[Array], rows: int) -> Array:
    return np.hstack([np.empty((rows, 0)), *(array.reshape(rows, -1) for array in arrays)])


def _columns(outputs: Any, rows: int) -> Array:
    arrays = outputs if isinstance(outputs, tuple) else [outputs]
    # A model without inputs predicts one row.
    return _side_by_side([np.broadcast_to(each, (rows, *each.shape[1:])) for each in arrays], rows)


def _distinct_rows(codes: Array) -> tuple[Array, Array]:
    if not codes.shape[1]:
        return codes[:1], np.zeros(len(codes), int)
    groups, places = np.unique(codes, axis=0, return_inverse=True)
    return groups, places.ravel()


def _literal(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")
