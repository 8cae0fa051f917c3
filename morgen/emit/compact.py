"""The compact `fit` of a short file: its one method, and the dense problem that it is given."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from morgen.emit import kernels
from morgen.emit.literals import Call, formatted, literal
from morgen.emit.methods import SUPPORT, loss_of
from morgen.emit.short import ShortFile
from morgen.graph.algebra import ZERO, add
from morgen.graph.nodes import Node, symbols
from morgen.passes.hessian import direction
from morgen.passes.objective import stabilised
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Structure
from morgen.printers.kernel import Kernel

_TITLES = {
    "direct": "a direct solve",
    "variable_projection": "variable projection",
    "levenberg_marquardt": "Levenberg-Marquardt",
    "newton": "Newton's method",
    "reweighted": "reweighted least squares",
    "interior_point": "an interior-point method",
    "lbfgs": "L-BFGS",
}
_SOLVERS = {
    "direct": "solve_linear_model",
    "variable_projection": "solve_squares",
    "levenberg_marquardt": "solve_squares",
    "newton": "solve_log_odds",
    "reweighted": "solve_counts",
    "interior_point": "solve_absolute",
    "lbfgs": "solve_general",
}
_ASK_FOR_DELTA = [
    'if options.get("sigma") is None and "delta" not in (options.get("constants") or {}):',
    """    raise ValueError('Give sigma or constants={"delta": ...}, or use include="fit".')""",
]


def compact_fit(file: ShortFile, lacks_delta: bool) -> dict[str, Any]:
    """Add the solver's kernels to `file`, and return what its template needs."""
    objective, structure = file.objective, Structure(file.objective, by_scoring=False)
    method, count = next(iter(structure.methods)), f"values[{file.fields()['count']}]"
    columns = len(objective.parameters) + 1
    file.add(kernels.jacobian_kernel(objective, with_predictions=True))
    statements = [_mask("linear", structure.linear)]
    if lacks_delta:
        statements[:0] = _ASK_FOR_DELTA
    if numbered := objective.declaration.numbered:
        statements.append(
            f'{literal(Call("NumberedGroups", (numbered,)), 4, 18)}(values["levels"])'
        )
    fields = {"jacobian": "_jacobian", "values": "values", "places": file.renamed("places")}
    fields |= {"lower": "lower", "upper": "upper", "linear": "linear"}
    if structure.loss == "logistic":
        kernel = kernels.jacobian_kernel(objective, True, structure.predictors)
        summary = "For the solver: the log-odds, then their derivative by each parameter."
        file.add(replace(kernel, name="log_odds", summary=summary))
        fields["jacobian"] = "_log_odds"
    fields["entries"] = 'entries_of(values, OUTPUTS, options.get("sigma"))'
    if objective.lefts:
        file.add(next(kernels.observation_kernels(objective)))
        statements.append("sides = with_left_sides(values, OUTPUTS, _left)")
        fields["entries"] = 'entries_of(sides, OUTPUTS, options.get("sigma"))'
        fields["values"] = "sides | values"
    problem, loss = "DenseProblem", loss_of(structure)
    if structure.loss == "general":
        fields |= _general(file, structure, statements)
    elif structure.smooth_penalty:
        problem, fields["penalty"] = "PenalizedProblem", _smooth_penalty(file, structure)
    if (absolute := structure.absolute_penalty) is not ZERO:
        factors = kernels.gradient_results(absolute, objective.parameters, "factor")
        _add(file, "l1", "the factor of each abs(parameter) in the penalty", factors)
        problem = "PenalizedProblem"
        fields["l1"] = "require_positive_factors(np.concatenate(_l1(**values), axis=None))"
    if loss:
        fields |= {"exact": "Robust()"} if structure.loss == "absolute" else {"loss": literal(loss)}
    if SUPPORT[structure.loss].is_declared:
        fields["declared"] = _declared_loss(file, statements)
    bases = ["Lasso"] * ("l1" in fields) + [problem] * (problem == "PenalizedProblem")
    if structure.loss == "general":
        bases = ["GeneralProblem"]
    elif loss:
        bases.append("AbsoluteProblem" if structure.loss == "absolute" else "ReweightedProblem")
    fields |= {"covariance": "with_correlation"} if structure.correlates else {}
    problem = "Problem" if bases[1:] else (bases or [problem])[0]
    fields |= {"count": count} if {"PenalizedProblem", "GeneralProblem"} & {*bases} else {}
    if bases[1:]:
        statements += ["", "@dataclass(kw_only=True)", f"class Problem({', '.join(bases)}):"]
        statements += ['    """With the penalty."""', ""]
    solver = "solve_robustly" if structure.loss == "robust" else _SOLVERS[method]
    needed = ", ".join(each.name for each in structure.nonlinear)
    indexed = next((each for each in objective.parameters if each.indices), None)
    element = indexed and f'"{indexed.name}[{", ".join("0" * len(indexed.indices))}]"'
    return {
        "method": method,
        "title": _TITLES[method],
        "solver": "solve_quadratic" if method == "direct" and bases else solver,
        "problem": problem,
        "fields": [f"{name}={value}" for name, value in fields.items()],
        "statements": statements,
        "columns": columns,
        "ticks": _ticks(file),
        "element": f" or as in {element}" if element else "",
        "needs_start": f"The nonlinear {needed} must have a start." * bool(needed),
    }


def _mask(name: str, chosen: Iterable[Node]) -> str:
    """A statement that marks some of the parameters in the vector."""
    names = literal([each.name for each in chosen], 4, 60)
    return f"{name} = pack({{name: like[name] + (name in {names}) for name in like}}) > 0"


def _add(file: ShortFile, name: str, summary: str, results: list[Result]) -> None:
    steps = schedule(results, file.objective.names)
    file.add(Kernel(name, f"For the solver: {summary}.", steps, hot=False))


def _general(file: ShortFile, structure: Structure, statements: list[str]) -> dict[str, str]:
    objective = file.objective
    file.add(kernels.scores_kernel(objective))
    statements.append(_mask("in_model", symbols(objective.predictions.values(), "parameter")))
    fields = {"cost": "_weighted_cost_and_gradient", "scores": "_scores", "in_model": "in_model"}
    if objective.penalty is not ZERO:
        file.add(kernels.penalty_kernel(objective))
        fields["penalty"] = "_penalty"
    if structure.may_have_corners:
        return fields | {"leave_corner": "leave_corner"}
    for kernel in (hessians := [*kernels.hessian_kernels(objective)]):
        file.add(kernel)
    along = literal([file.common[direction(each)] for each in objective.parameters], 8, 14)
    return fields | {"hessians": f"[{', '.join(f'_{k.name}' for k in hessians)}]", "along": along}


def _smooth_penalty(file: ShortFile, structure: Structure) -> str:
    parameters, value = file.objective.parameters, stabilised(add(*structure.smooth_penalty), {})[0]
    results = [Result("penalty", value, ())]
    for slope in kernels.gradient_results(value, parameters):
        results += [slope, *kernels.jacobian_results(slope, parameters)]
    _add(file, "penalty", "the smooth penalty, then each derivative and its own", results)
    return "_penalty"


def _declared_loss(file: ShortFile, statements: list[str]) -> str:
    outputs = file.objective.outputs
    results = [each for y in outputs for each in kernels.loss_results(file.objective, y)]
    _add(file, "loss", "the cost of each entry, and two derivatives", results)
    keys = [(file.key(kernels.entry_variable(y)), file.key(y)) for y in outputs]
    shapes = [f"{entry}: values[{y}].shape" for entry, y in keys]
    statements.append(formatted("shapes = ", "{", shapes, "}", 4))
    return "lambda entry: by_entry(_loss(**values, **unflatten(entry, shapes)), 3).T"


def _ticks(file: ShortFile) -> list[str]:
    """If there are groups, what lies along each axis."""
    declaration = file.objective.declaration
    along = {axis: f"range(values[{key}])" for axis, key in file.size_keys.items()}
    labels = {axis: f"levels[{literal(name)}]" for name, axis in declaration.label_axes.items()}
    return [
        f"{literal(each.name)}: [{', '.join((along | labels)[i.axis] for i in each.indices)}]"
        for each in file.objective.parameters
        if labels
    ]
