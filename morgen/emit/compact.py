"""The compact `fit` of a short file: its one method, and the dense problem that it is given."""

from typing import Any

from morgen.emit import kernels
from morgen.emit.literals import formatted, literal
from morgen.emit.methods import compact_solver_of, loss_of, refinements
from morgen.emit.short import ShortFile
from morgen.graph.algebra import ZERO, add
from morgen.graph.nodes import symbols
from morgen.passes.objective import stabilised
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Structure
from morgen.printers.kernel import Kernel

_TITLES = {
    "direct": "a direct solve",
    "variable_projection": "variable projection",
    "levenberg_marquardt": "Levenberg-Marquardt",
    "reweighted": "reweighted least squares",
    "interior_point": "an interior-point method",
    "lbfgs": "L-BFGS",
}


def compact_fit(file: ShortFile) -> dict[str, Any]:
    """Add the solver's kernels to `file`, and return what its template needs."""
    objective, structure = file.objective, Structure(file.objective)
    method, count = next(iter(structure.methods)), f"values[{file.fields()['count']}]"
    columns = len(objective.parameters) + 1
    file.add(kernels.jacobian_kernel(objective, with_predictions=True))
    fields = {"evaluate": f"lambda vector: by_entry(_jacobian(**at(vector)), {columns})"}
    if method in ("variable_projection", "levenberg_marquardt", "reweighted"):
        fields["iterator"] = "iterate_dense"
        if found := refinements(structure):
            fields["refinements"] = literal(list(found))
    problem, statements = "DenseProblem", list[str]()
    if structure.loss == "general":
        problem, fields = "GeneralProblem", fields | _general(file, statements)
    elif structure.smooth_penalty:
        problem, fields = "PenalizedProblem", fields | _smooth_penalty(file, structure, columns)
    if structure.absolute_penalty is not ZERO:
        factors = kernels.gradient_results(
            structure.absolute_penalty, objective.parameters, "factor"
        )
        _add(file, "l1", "the factor of each abs(parameter) in the penalty", factors)
        fields["l1"] = "require_positive_factors(np.concatenate(_l1(**values), axis=None))"
        problem = "LassoProblem" if structure.loss != "general" else problem
    if loss := loss_of(structure):
        problem = "AbsoluteProblem" if structure.loss == "absolute" else "ReweightedProblem"
        fields |= {} if structure.loss == "absolute" else {"loss": literal(loss)}
        fields |= {} if structure.loss == "poisson" else _declared_loss(file, statements)
    fields |= {} if problem == "DenseProblem" else {"count": count}
    needed = [each.name for each in structure.nonlinear]
    indexed = next((each for each in objective.parameters if each.indices), None)
    return {
        "method": method,
        "title": _TITLES[method],
        "solver": compact_solver_of(method, structure),
        "problem": problem,
        "fields": [f"{name}={value}" for name, value in fields.items()],
        "statements": statements,
        "columns": columns,
        "linear": [each.name for each in structure.linear],
        "ticks": _ticks(file),
        "element": f' as in "{indexed.name}[{", ".join("0" * len(indexed.indices))}]"'
        if indexed
        else "",
        "needs_start": f"A start is needed for {', '.join(needed)}."
        if needed
        else "No start is needed.",
    }


def _add(file: ShortFile, name: str, summary: str, results: list[Result]) -> None:
    steps = schedule(results, file.objective.names)
    file.add(Kernel(name, f"For the solver: {summary}.", steps, hot=False))


def _general(file: ShortFile, statements: list[str]) -> dict[str, str]:
    objective = file.objective
    file.add(kernels.scores_kernel(objective))
    in_model = [each.name for each in symbols(objective.predictions.values(), "parameter")]
    statements.append(
        formatted(
            "in_model = [",
            "",
            [f"np.full(like[name].size, name in {literal(in_model)}) for name in like"],
            "]",
            4,
        ).replace(",\n    ]", "\n    ]")
    )
    fields = {
        "cost": "lambda vector: _weighted_cost_and_gradient(**at(vector))",
        "scores": "lambda vector: _scores(**at(vector))",
        "in_model": "np.concatenate(in_model)",
    }
    if objective.penalty is not ZERO:
        file.add(kernels.penalty_kernel(objective))
        fields["penalty"] = "lambda vector: _penalty(**at(vector))[1:]"
    return fields


def _smooth_penalty(file: ShortFile, structure: Structure, columns: int) -> dict[str, str]:
    parameters, value = file.objective.parameters, stabilised(add(*structure.smooth_penalty), {})[0]
    results = [Result("penalty", value, ())]
    for slope in kernels.gradient_results(value, parameters):
        results += [slope, *kernels.jacobian_results(slope, parameters)]
    _add(
        file, "penalty", "the smooth penalty, then each derivative and its own derivatives", results
    )
    return {"penalty": "lambda vector: _penalty(**at(vector))"}


def _declared_loss(file: ShortFile, statements: list[str]) -> dict[str, str]:
    outputs = file.objective.outputs
    results = [each for y in outputs for each in kernels.loss_results(file.objective, y)]
    _add(file, "loss", "the cost of each entry, and two derivatives", results)
    shapes = [
        f"{file.key(kernels.entry_variable(y))}: values[{file.key(y)}].shape" for y in outputs
    ]
    statements.append(formatted("shapes = ", "{", shapes, "}", 4))
    return {"declared": "lambda entry: by_entry(_loss(**values, **unflatten(entry, shapes)), 3).T"}


def _ticks(file: ShortFile) -> list[str]:
    """For the parameters that have groups, what lies along each axis."""
    declaration = file.objective.declaration
    labels = {
        axis: f'values["levels"][{literal(name)}]' for name, axis in declaration.label_axes.items()
    }
    return [
        f"{literal(each.name)}: [{', '.join(labels.get(i.axis) or f'range(values[{file.size_keys[i.axis]}])' for i in each.indices)}]"
        for each in file.objective.parameters
        if any(index.axis in labels for index in each.indices)
    ]
