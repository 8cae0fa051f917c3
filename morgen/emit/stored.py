"""The fitted values that a module keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from morgen.costs import TUNING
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
    for name in objective.declaration.label_axes:
        if name not in (levels or {}):
            require_known("levels", levels or {}, objective.declaration.label_axes)
            raise ValueError(
                f"The model has groups: pass levels=fit.levels, to name those of {name}."
            )
    values = read_values(objective, params, levels, constants)[0]
    implied = objective.declaration.implied - _for_all_outputs(objective, constants).keys()
    kept = {name: value for name, value in values.constants.items() if name not in implied}
    return Stored(_literals(values.params), _literals(kept), values.levels)


def _for_all_outputs(objective: Objective, constants: Mapping[str, Any] | None) -> dict[str, Any]:
    """Without a robust cost's `delta` for each output, which no file holds or needs."""
    is_robust, found = objective.declaration.cost_name in TUNING, dict(constants or {})
    if is_robust and (isinstance(delta := found.get("delta", 1), Mapping) or np.ndim(delta)):
        del found["delta"]
    return found


def read_values(
    objective: Objective,
    params: Mapping[str, Any] | None,
    levels: Mapping[str, Any] | None,
    constants: Mapping[str, Any] | None,
) -> tuple[Stored, Lengths]:
    """Those that are given, as arrays that agree in shape; and the lengths that they set."""
    declaration, constants = objective.declaration, _for_all_outputs(objective, constants)
    axes = axes_by_name(declaration.parameters | declaration.constants)
    require_known("levels", levels or {}, declaration.label_axes)
    exact, least = declaration.exact_sizes, declaration.least_sizes
    lengths = Lengths(Spec({}, {}, {}, {}, {}, exact_sizes=exact, least_sizes=least))
    kept_levels = {}
    for name, axis in declaration.label_axes.items():
        if levels and name in levels:
            labels = [np.asarray(label).item() for label in levels[name]]
            kept_levels[name] = [str(x) if getattr(x, "tzinfo", None) else x for x in labels]
            lengths.add(f"levels[{name!r}]", (len(kept_levels[name]),), (axis,))
    for name, label in declaration.quoted.values():
        if name not in kept_levels:
            raise ValueError(
                f"The model uses the group {label!r}: pass levels={{{name!r}: [...]}}."
            )
    QuotedLabels(declaration.quoted)(kept_levels)
    params = {} if params is None else read_params(declaration.parameters, params)
    constants = Constants(declaration.constant_values, declaration.constant_ranges)(constants or {})
    for name, value in (params | constants).items():
        lengths.add(name, value.shape, axes[name])
    return Stored(dict(params), constants, kept_levels), lengths


def _literals(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: Call("np.array", (value.tolist(),)) if value.ndim else float(value)
        for name, value in values.items()
    }
