"""The fitted values that a predictor keeps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.emit.literals import Call
from morgen.emit.module import axes_by_name
from morgen.passes.objective import Objective
from morgen.runtime.checks import Shapes, read_constants, read_params, require_known
from morgen.runtime.spec import Spec


def stored_values(
    objective: Objective,
    include: str,
    params: Mapping[str, Any] | None,
    levels: Mapping[str, Any] | None,
    constants: Mapping[str, Any] | None,
) -> dict[str, Any] | None:
    """Literals for a module, checked now so that the file cannot fail on them later."""
    if params is None and not levels and not constants:
        return None
    if include != "predict" or params is None:
        raise ValueError("To keep a fit's values in a module, pass include='predict' and params.")
    declaration = objective.declaration
    spec = Spec(
        axes_by_name(declaration.parameters), {}, {}, {}, {},
        constants=axes_by_name(declaration.constants),
        constant_values=declaration.constant_values,
        exact_sizes=declaration.exact_sizes,
    )  # fmt: skip
    require_known("levels", levels or {}, declaration.label_axes)
    shapes, kept_levels = Shapes(spec), {}
    for name, axis in declaration.label_axes.items():
        if name not in (levels or {}):
            raise ValueError(
                f"The model has groups: pass levels=fit.levels, to name those of {name}."
            )
        kept_levels[name] = [np.asarray(label).item() for label in (levels or {})[name]]
        shapes.add(f"levels[{name!r}]", (len(kept_levels[name]),), (axis,))
    params, constants = read_params(spec, params), read_constants(spec, constants)
    for name, value in (params | constants).items():
        shapes.add(name, value.shape, (spec.parameters | spec.constants)[name])
    return {"PARAMS": _literals(params), "CONSTANTS": _literals(constants), "LEVELS": kept_levels}


def _literals(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: Call("np.array", (value.tolist(),)) if value.ndim else float(value)
        for name, value in values.items()
    }
