"""What the templates know about a problem."""

from collections.abc import Mapping
from typing import Any

from morgen.emit import linker, wording
from morgen.emit.compact import compact_fit
from morgen.emit.full import FullModule
from morgen.emit.literals import Verbatim, literal
from morgen.emit.short import ShortFile
from morgen.emit.stored import Stored
from morgen.graph.algebra import ZERO
from morgen.passes.objective import Objective
from morgen.printers.identifiers import Identifiers

_PUBLIC = [
    "model", "features", "cost", "gradient", "cost_and_gradient", "hessian", "step",
    "gradient_descent", "fit", "fit_many", "initial_params", "pack", "unpack", "jacobian", "Fit",
    "ConvergenceWarning",
]  # fmt: skip

# Names that the templates' own functions use, which an input must not shadow.
_TEMPLATE_NAMES = {
    *_PUBLIC, "params", "weights", "sigma", "missing", "constants", "levels", "alpha", "steps",
    "seed", "start", "bounds", "fixed", "method", "restarts", "callback", "data", "slopes",
    "options", "values", "outcome", "regression", "batch", "each", "like", "name", "at", "omit",
    "codes", "found", "asked", "vector", "problem", "self", "ticks", "shapes", "first", "history",
    "message", "trial", "reached", "noise", "kind", "places", "lower", "upper", "linear", "entry",
    "in_model", "float", "int", "len", "dict", "zip", "tuple", "range", "any", "map", "abs",
    "isinstance", "ValueError", "Problem", "SPEC", "STRUCTURE", "PARAMETERS", "OUTPUTS", "KEYS",
    "PARAMS", "START", "BOUNDS", "FIXED", "CONSTANTS", "LEVELS", "axes", "axis", "zeros",
    "max_iterations", "tolerance", "errors", "choices",
}  # fmt: skip


def template_context(
    objective: Objective, target: str, include: str, stored: Stored
) -> dict[str, Any]:
    declaration = objective.declaration
    issue = Identifiers(_TEMPLATE_NAMES | linker.runtime_names()).issue
    arguments = {name: issue(name) for name in declaration.inputs | declaration.outputs}
    start = Verbatim("PARAMS") if stored.params else declaration.start
    constants = declaration.constant_values | stored.constants
    # The values at the top of the file. Those that are empty are left out.
    kept: dict[str, Any] = {"PARAMS": stored.params, "LEVELS": stored.levels}
    if include != "predict":
        kept = {"PARAMETERS": list(declaration.parameters), **kept, "START": start}
    if include == "fit":
        named = start and Verbatim("START")
        full = FullModule(objective, target, stored.constants, named, stored.levels)
        context: dict[str, Any] = {"kernels": full.sources, "methods": list(full.found.methods)}
        context |= {"spec": full.spec, "structure": full.structure}
        context["exported"] = _PUBLIC + ["predict"] * bool(stored.params)
    else:
        file = ShortFile(objective, target, include, arguments)
        lacks_delta = "delta" in declaration.implied - stored.constants.keys()
        compact = include == "solver" and compact_fit(file, lacks_delta)
        context = {"kernels": file.sources, "compact": compact}
        context["short"] = short = file.fields()
        if include == "solver":
            kept |= {"BOUNDS": declaration.bounds, "FIXED": declaration.fixed}
        kept["CONSTANTS"] = constants
        if include != "predict":
            kept |= {"KEYS": short["keys"], "OUTPUTS": short["output_keys"]}
    context |= _of_problem(objective, arguments)
    default = "LEVELS[{}]" if include == "predict" else "in_stored_order(LEVELS[{}], {})"
    context["groups"] = groups = _groups(objective, arguments, default * bool(stored.levels))
    return context | {
        "include": include,
        "kept": {name: value for name, value in kept.items() if value},
        "stored": bool(stored.params),
        "has_start": bool(start),
        "regroups": bool(stored.params) and any(group["slots"] for group in groups),
    }


def _of_problem(objective: Objective, arguments: Mapping[str, str]) -> dict[str, Any]:
    declaration = objective.declaration
    ranks = {arguments[name]: len(node.indices) - 1 for name, node in declaration.inputs.items()}
    # An output that is on no left side has zeros as its data, one for each row of the first input.
    rows = [f"np.shape({x})[{-1 - rank}:][:1]" for x, rank in ranks.items()] + ["1"]
    arrays = dict.fromkeys(declaration.implicit, f"np.zeros({rows[0]})")
    return {
        "inputs": list(ranks),
        "data": [arguments[name] for name in declaration.data],
        "arrays": [arrays.get(name, arguments[name]) for name in arguments],
        "implicit": {arguments[name]: zeros for name, zeros in arrays.items()},
        "outputs": list(declaration.outputs),
        "labels": list(declaration.label_axes),
        "label_inputs": [arguments[name] for name in declaration.label_axes],
        "penalized": objective.penalty is not ZERO,
        "separable": objective.terms is not None,
        "takes_sigma": objective.takes_sigma,
        "prediction_type": "tuple[Array, ...]" if objective.outputs[1:] else "Array",
        "is_one_point": [
            f"np.ndim({arguments[name]}) == 0"
            if name in declaration.label_axes
            else f'numeric("{arguments[name]}", {arguments[name]}).ndim == {ranks[arguments[name]]}'
            for name in declaration.inputs
        ],
        "words": wording.phrases(objective),
        "declaration": [part for line in declaration.lines for part in wording.wrapped(line)],
        "shapes": list(wording.shape_lines(objective)),
    }


def _groups(
    objective: Objective, arguments: Mapping[str, str], default: str
) -> list[dict[str, Any]]:
    """For each axis of groups: its columns of labels, and where parameters have it."""
    label_axes, groups = objective.declaration.label_axes, []
    quoted = objective.declaration.quoted
    for axis in dict.fromkeys(label_axes.values()):
        names = [name for name in label_axes if label_axes[name] == axis]
        listed = ", ".join(f"*{arguments[name]}" for name in names)
        labels = f"[{listed}]" if names[1:] else arguments[names[0]]
        stated = default.format(literal(names[0]), labels) or "None"
        for name in reversed(names):
            stated = f"(levels or {{}}).get({literal(name)}, {stated})".replace(", None)", ")")
        indices = [(p.name, *each) for p in objective.parameters for each in enumerate(p.indices)]
        groups.append({
            "axis": axis,
            "name": names[0],
            "names": [(name, arguments[name]) for name in names],
            "labels": labels,
            "quoted": {key: text for key, (name, text) in quoted.items() if name in names},
            "stated": stated,
            "levels": literal(dict.fromkeys(names, Verbatim("found"))),
            "slots": [(name, at) for name, at, index in indices if index.axis == axis],
        })  # fmt: skip
    return groups
