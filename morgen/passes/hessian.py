"""Second derivatives, as the product of the Hessian with a direction (Pearlmutter, 1994)."""

from morgen.graph import algebra
from morgen.graph.algebra import add, multiply, symbol, total
from morgen.graph.nodes import POINT, Node
from morgen.graph.rewrite import transform
from morgen.passes.reverse import sweep
from morgen.passes.schedule import Result


def direction(parameter: Node) -> Node:
    return symbol(f"along_{parameter.name}", "prepared", parameter.indices)


def hessian_product(value: Node, parameters: list[Node]) -> list[Result]:
    """How the gradient of the sum of `value` changes along the direction."""
    slopes = sweep(value, parameters)
    along = add(*(total(multiply(slopes[p], direction(p)), p.indices) for p in parameters))
    changes = sweep(transform([along], _as_sum)[along], parameters)
    return [Result(f"dd_{p.name}", changes[p], p.indices) for p in parameters]


def _as_sum(node: Node) -> Node:
    """A sum by group, in the terms that the sweep knows."""
    if node.op != "scatter":
        return node
    values, labels = node.args
    return total(algebra.only_where(algebra.position(node.indices[0]), labels, values), [POINT])
