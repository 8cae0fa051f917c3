"""What the solvers need to know of a likelihood: when it is convex, and where its noise starts."""

from morgen.graph import algebra
from morgen.graph.nodes import Node, symbols, walk
from morgen.passes.degrees import degree
from morgen.passes.exponentials import logarithm
from morgen.passes.objective import Objective
from morgen.passes.stable import stabilise


def logits(objective: Objective) -> dict[str, Node] | None:
    """In a logistic regression, the linear argument of each output's sigmoid."""
    found = objective.predictions.items()
    is_logistic = objective.declaration.cost_name == "binomial" and all(
        p.calls("sigmoid") and degree(p.args[0], objective.parameters) <= 1 for _, p in found
    )
    return {y: p.args[0] for y, p in found} if is_logistic else None


def is_softmax(objective: Objective) -> bool:
    """Whether each class has a log-probability that is linear, less a log-sum-exp of such."""

    def is_convex(node: Node) -> bool:
        node = algebra.unrenamed(node)
        is_soft_maximum = node.op == "logsumexp" or node.calls("softplus", "logaddexp")
        is_linear = degree(node, objective.parameters) <= 1
        return is_linear or (is_soft_maximum and all(map(is_convex, node.args)))

    def is_concave(node: Node) -> bool:
        if degree(node, objective.parameters) <= 1:
            return True
        coefficient, rest = algebra.split_coefficient(node)
        if rest.op == "add" and coefficient > 0:
            return all(map(is_concave, rest.args))
        return coefficient < 0 and is_convex(rest)

    logs = map(logarithm, objective.declaration.predictions.values())
    return objective.declaration.cost_name == "multinomial" and all(
        log is not None and is_concave(stabilise([log])[log]) for log in logs
    )


def noise_parameters(objective: Objective) -> tuple[list[str], list[str]]:
    """Those that only the noise has; and its scales, which are those that stand in no exponent."""
    nodes = walk(objective.declaration.noise.values())
    in_model = symbols(objective.predictions.values(), "parameter")
    own = [each for each in objective.parameters if each not in in_model]
    exponents = [node.args[-1] for node in nodes if node.calls("exp", "exp2", "expm1", "power")]
    scales = [each for each in own if each not in symbols(exponents, "parameter")]
    return [each.name for each in own], [each.name for each in scales]
