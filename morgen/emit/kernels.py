"""The kernels that evaluate a problem: its model, cost, gradient and Jacobian."""

from collections.abc import Iterator

from morgen.graph.algebra import ZERO
from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.jacobian import entries, jacobian
from morgen.passes.objective import Objective
from morgen.passes.schedule import Result, schedule
from morgen.printers.kernel import Kernel


def model_kernel(objective: Objective) -> Kernel:
    results = [
        Result(f"hat_{y.name}", objective.predictions[y.name], y.indices) for y in objective.outputs
    ]
    return Kernel("model", "The prediction of each output.", schedule(results, objective.names))


def feature_layouts(objective: Objective) -> dict[str, tuple[Index, ...]]:
    return {
        name: (POINT,) * (POINT in feature.value.axes) + feature.indices
        for name, feature in objective.declaration.features.items()
    }


def descent_kernels(objective: Objective) -> Iterator[Kernel]:
    if objective.features:
        layouts = feature_layouts(objective)
        results = [Result(name, value, layouts[name]) for name, value in objective.features.items()]
        yield Kernel("features", "Each named feature.", schedule(results, objective.names))
    for prefix, note in (("", ""), ("weighted_", ", with weights and known errors")):
        yield Kernel(
            f"{prefix}cost",
            f"These rows' share of the cost{note}.",
            objective.mean_cost(weighted=bool(prefix), with_gradient=False),
        )
        yield Kernel(
            f"{prefix}cost_and_gradient",
            f"These rows' share of the cost and of its gradient{note}.",
            objective.mean_cost(weighted=bool(prefix), with_gradient=True),
        )
    if objective.penalty is not ZERO:
        yield Kernel("penalty", "The penalty and its gradient.", objective.penalty_schedule)


def jacobian_kernel(objective: Objective) -> Kernel:
    results: list[Result] = []
    names: dict[Node, str] = {}
    for y in objective.outputs:
        array = entries(objective.predictions[y.name], y.indices)
        derivatives = jacobian(array, objective.parameters)
        names |= array.names(objective.names)
        results += [
            Result(
                f"d_{y.name}_d_{parameter.name}",
                derivatives.get(parameter, ZERO),
                (POINT, *array.channels, *parameter.indices),
            )
            for parameter in objective.parameters
        ]
    summary = "The derivative of each prediction by each parameter."
    return Kernel("jacobian", summary, schedule(results, names))
