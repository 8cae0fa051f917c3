"""The rows to draw: those that were fitted, or others that the caller gives."""

import contextlib
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.plots.titles import written_left_sides
from morgen.runtime.aliases import Array, Axes, Values
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.labels import encode_labels
from morgen.runtime.inputs.weights import per_entry
from morgen.runtime.spec import Key, Spec
from morgen.runtime.statistics.estimate import evenly_sampled
from morgen.tables.result import columns_like
from morgen.tables.table import Table


def spec_of(fit: Any) -> Spec:
    """A short file has its names in its signatures. Their axes are left open."""
    if hasattr(fit, "spec"):
        return fit.spec  # type: ignore[no-any-return]
    module = fit.predict.__globals__
    inputs: Axes = dict.fromkeys(inspect.signature(fit.predict).parameters, ())
    _, *data, _ = inspect.signature(module["cost"]).parameters
    outputs: Axes = dict.fromkeys(module.get("OUTPUTS", data[len(inputs) :]), ())
    kernels = {}
    if left := module.get("_left"):
        kernels["left"] = lambda values: left(**{str(k): v for k, v in values.items()})
    elif not all(side.partition("[")[0].isidentifier() for side in written_left_sides(fit)):
        raise ValueError(
            "This file cannot evaluate its left sides. To plot them, use include='fit'."
        )
    implicit = tuple(y for y in outputs if y not in data)
    labels = {name: name for name in fit.levels}
    return Spec({}, inputs, outputs, kernels, {}, implicit=implicit, labels=labels)


def data_names(spec: Spec) -> list[str]:
    return [name for name in spec.inputs | spec.outputs if name not in spec.implicit]


def arrays_of(fit: Any, spec: Spec, given: Sequence[Any] | Table, kept: Any) -> Values:
    """Inputs, codes of labels, outputs, weights and sigma. `kept` chooses rows of a table."""
    fitted = getattr(fit, "data", None)
    known: Values = {}
    if fitted and fitted.rows and (fitted.weighted or not given):
        known = (fitted if fitted.is_local else evenly_sampled(fitted)).arrays
    if known and not given:
        return known
    names, table = data_names(spec), given if isinstance(given, Table) else None
    if isinstance(given, Table):
        given = [array[kept] for array in columns_like(fit, spec, given, names)]
    if len(given) != len(names):
        raise ValueError(
            f"To plot this fit, pass a frame or the arrays {', '.join(names)}. "
            "A file to save to is named by path=..."
        )
    named = dict(zip(names, given, strict=True))
    sizes = fitted.sizes if fitted else {}
    for y in spec.implicit:
        named[y] = np.zeros((len(given[0]), *(sizes[axis] for axis in spec.outputs[y])))
    if not fitted:
        named |= encode_labels(spec, named, fit.levels)[0]
        return {name: numeric(name, array) for name, array in named.items()}
    ordered = [named[name] for name in spec.inputs | spec.outputs]
    arrays = Data(spec, ordered, fit.params, fitted.constants, fit.levels).arrays
    is_same = known and all(np.array_equal(arrays[k], known[k], equal_nan=True) for k in named)
    for y in spec.outputs:
        found = {}
        for key in Key("weights", y), Key("sigma", y):
            column = None if table is None else _from_table(fit, spec, table, key)
            if column is not None:
                found[key] = column[kept]
            elif key in known:
                found[key] = known[key] if is_same else _alike_in_all_rows(known[key], arrays[y])
            elif key.role == "sigma" and y in fitted.known_sigma:
                found[key] = np.array(np.nan)
        arrays |= {k: per_entry(k.role, a, (), y, arrays[y].shape) for k, a in found.items()}
    return arrays


def _from_table(fit: Any, spec: Spec, table: Any, key: Key) -> Array | None:
    """The weights or sigma, if the table has the columns from which the fit read them."""
    if (name := f"{key.role}.{key.name}") in getattr(fit, "columns", ()):
        with contextlib.suppress(ValueError):
            return columns_like(fit, spec._replace(outputs={name: ()}), table, [name])[0]
    return None


def _alike_in_all_rows(known: Array, like: Array) -> Array:
    """What differed between the fitted rows is not known for others, and so is NaN."""
    return np.broadcast_to(np.where((known == known[0]).all(axis=0), known[0], np.nan), like.shape)
