"""The kernels that evaluate a problem: its model, cost, gradient and Jacobian."""

from collections.abc import Iterator, Mapping

from morgen.declaration import hat
from morgen.graph.algebra import ZERO, subtract, symbol, total
from morgen.graph.nodes import POINT, Index, Node
from morgen.graph.rewrite import replace
from morgen.passes.hessian import hessian_product
from morgen.passes.jacobian import entries, jacobian
from morgen.passes.objective import Objective, residual, stabilised
from morgen.passes.reverse import sweep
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


def feature_kernels(objective: Objective) -> Iterator[Kernel]:
    if objective.features:
        layouts = feature_layouts(objective)
        results = [Result(name, value, layouts[name]) for name, value in objective.features.items()]
        yield Kernel("features", "Each named feature.", schedule(results, objective.names))


def observation_kernels(objective: Objective) -> Iterator[Kernel]:
    """What the statistics need besides the model."""
    outputs, names = objective.outputs, objective.names
    if objective.lefts:
        results = [Result(f"left_{y.name}", objective.lefts.get(y, y), y.indices) for y in outputs]
        yield Kernel("left", "The left side of each equation.", schedule(results, names), hot=False)
    if objective.noise:
        results = [Result(f"noise_{y.name}", objective.noise[y.name], y.indices) for y in outputs]
        summary = "The standard deviation of each output."
        yield Kernel("noise", summary, schedule(results, names), hot=False)


def cost_kernels(objective: Objective) -> Iterator[Kernel]:
    """For a block of rows. The penalty is apart."""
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
        yield penalty_kernel(objective)


def penalty_kernel(objective: Objective) -> Kernel:
    return Kernel("penalty", "The penalty and its gradient.", objective.penalty_schedule)


def whole_cost_kernels(objective: Objective) -> Iterator[Kernel]:
    """For all rows at once, with the penalty."""
    for prefix, note in (("", ""), ("weighted_", ", with weights and known errors")):
        steps = objective.mean_cost(weighted=bool(prefix), with_gradient=True, penalised=True)
        yield Kernel(
            f"{prefix}cost_and_gradient", f"g, then its derivative by each parameter{note}.", steps
        )


def jacobian_kernel(
    objective: Objective, with_predictions: bool = False, of: Mapping[str, Node] | None = None
) -> Kernel:
    """`of` is what to differentiate in the place of each output's prediction."""
    results: list[Result] = []
    names: dict[Node, str] = {}
    for y in objective.outputs:
        array = entries((of or objective.predictions)[y.name], y.indices)
        derivatives = jacobian(array, objective.parameters)
        names |= array.names(objective.names)
        if with_predictions:
            results.append(Result(f"hat_{y.name}", array.value, (POINT, *array.channels)))
        results += [
            Result(
                f"d_{y.name}_d_{parameter.name}",
                derivatives.get(parameter, ZERO),
                (POINT, *array.channels, *parameter.indices),
            )
            for parameter in objective.parameters
        ]
    summary = "The derivative of each prediction by each parameter."
    if with_predictions:
        summary = "Each prediction, then its derivative by each parameter."
    return Kernel("jacobian", summary, schedule(results, names))


def scores_kernel(objective: Objective) -> Kernel:
    weighted = objective.point_cost(weighted=True)[0]
    results = [
        Result("cost", weighted, (POINT,)),
        *gradient_results(weighted, objective.parameters),
    ]
    summary = "For the solvers: the cost of each row, and its gradient."
    return Kernel("scores", summary, schedule(results, objective.names), hot=False)


def hessian_kernels(objective: Objective) -> Iterator[Kernel]:
    cost, names = objective.point_cost(weighted=True)
    values = {"hessian": (total(cost, [POINT]), "the sum of these rows' costs")}
    if objective.penalty is not ZERO:
        values["penalty_hessian"] = stabilised(objective.penalty, {})[0], "the penalty"
    for name, (value, words) in values.items():
        steps = schedule(hessian_product(value, objective.parameters), names)
        yield Kernel(name, f"The Hessian of {words}, times a direction.", steps, hot=False)


def entry_variable(y: Node) -> Node:
    """The residual or prediction at which the solvers ask for the cost of an entry."""
    return symbol(f"at_{y.name}", "prepared", y.indices)


def loss_results(objective: Objective, y: Node) -> list[Result]:
    """The cost of each entry of an output, and two derivatives."""
    at, term = entry_variable(y), (objective.terms or {})[y.name]
    left = objective.lefts.get(y, y)
    stand_ins = {y: left, hat(y): at}
    stand_ins[residual(y)] = at if objective.takes_sigma else subtract(at, left)
    value = stabilised(replace(term, stand_ins), {})[0]
    slope = sweep(value, [at], y.indices)[at]
    named = {"loss": value, "slope": slope, "curvature": sweep(slope, [at], y.indices)[at]}
    return [Result(name, node, y.indices) for name, node in named.items()]


def noise_results(objective: Objective, y: Node) -> list[Result]:
    difference = subtract(objective.predictions[y.name], objective.lefts.get(y, y))
    return [Result("r", difference, y.indices), Result("s", objective.noise[y.name], y.indices)]


def gradient_results(value: Node, parameters: list[Node], prefix: str = "d") -> list[Result]:
    adjoints, points = sweep(value, parameters, [POINT]), (POINT,) * (POINT in value.axes)
    return [Result(f"{prefix}_{p.name}", adjoints[p], points + p.indices) for p in parameters]


def jacobian_results(result: Result, parameters: list[Node]) -> list[Result]:
    """The derivative of each element of an array without rows, by each parameter."""
    array = entries(result.node, result.layout)
    found = jacobian(array, parameters)
    return [
        Result(f"d_{result.name}_d_{p.name}", found.get(p, ZERO), (*array.channels, *p.indices))
        for p in parameters
    ]
