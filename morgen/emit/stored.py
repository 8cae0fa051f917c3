"""The fitted values that a module keeps."""

import datetime
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from morgen.emit.full import axes_by_name
from morgen.emit.literals import Call
from morgen.passes.objective import Objective
from morgen.runtime.inputs.arrays import read_params, require_known
from morgen.runtime.inputs.constants import Constants
from morgen.runtime.inputs.shapes import Lengths
from morgen.runtime.inputs.subscripts import QuotedLabels
from morgen.runtime.spec import Spec


class Stored(NamedTuple):
    params: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    levels: dict[str, list[Any]] = {}


def stored_values(
    objective: Objective,
    params: Mapping[str, Any] | None,
    levels: Mapping[str, Any] | None,
    constants: Mapping[str, Any] | None,
) -> Stored:
    """Literals for a module, checked now so that the file cannot fail on them later."""
    if params is None:
        if levels or constants:
            raise ValueError(
                "To keep a fit's levels or constants in a module, pass its params too."
            )
        return Stored()
    declaration = objective.declaration
    axes = axes_by_name(declaration.parameters | declaration.constants)
    require_known("levels", levels or {}, declaration.label_axes)
    lengths = Lengths(Spec({}, {}, {}, {}, {}, exact_sizes=declaration.exact_sizes))
    kept_levels = {}
    for name, axis in declaration.label_axes.items():
        if name not in (levels or {}):
            raise ValueError(
                f"The model has groups: pass levels=fit.levels, to name those of {name}."
            )
        labels = [np.asarray(label).item() for label in (levels or {})[name]]
        kept_levels[name] = [str(x) if isinstance(x, datetime.date) else x for x in labels]
        lengths.add(f"levels[{name!r}]", (len(kept_levels[name]),), (axis,))
    QuotedLabels(declaration.quoted)(kept_levels)
    params = read_params(declaration.parameters, params)
    constants = Constants(declaration.constant_values, declaration.constant_ranges)(constants or {})
    for name, value in (params | constants).items():
        lengths.add(name, value.shape, axes[name])
    return Stored(_literals(params), _literals(constants), kept_levels)


def _literals(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: Call("np.array", (value.tolist(),)) if value.ndim else float(value)
        for name, value in values.items()
    }
