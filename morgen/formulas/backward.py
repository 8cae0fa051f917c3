"""Back-propagation through named values, as it is done on paper: simplified at each one."""

from collections.abc import Collection, Sequence

from morgen.formulas.definitions import Definition
from morgen.formulas.links import in_own_letters
from morgen.formulas.simplify import Simplifier, split_scalars
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, apply
from morgen.graph.nodes import Index, Node, walk
from morgen.graph.rewrite import replacing
from morgen.passes.reverse import sweep

Reused = dict[Node, Node]


def derivatives(
    root: Node,
    definitions: Sequence[Definition],
    parameters: Sequence[Node],
    shares: Collection[Node],
) -> dict[Node, Node]:
    """The derivative of `root` by each parameter, and by each symbol that depends on one."""
    received: dict[Node, list[Node]] = {parameter: [] for parameter in parameters}
    for each in definitions:
        if not received.keys().isdisjoint(walk([each.value])):
            received[each.symbol] = []
    simplifier = Simplifier([root, *(each.value for each in definitions)], shares)

    def pass_back(adjoint: Node, axes: Sequence[Index], value: Node, reused: Reused) -> None:
        seed = algebra.symbol("adjoint", "weight", axes)
        used = [each for each in walk([value]) if each in received]
        slopes = sweep(algebra.total(algebra.multiply(seed, value), axes), used)
        named = replacing((slopes[each] for each in used), _complements(value, reused) | reused)
        own = [in_own_letters(named[slopes[each]]) for each in used]
        for each, slope in zip(used, simplifier(own, {seed: adjoint}, reused), strict=True):
            received[each].append(slope)

    pass_back(ONE, (), root, {})
    adjoints = {}
    for each in reversed(definitions):
        if (adjoint := simplifier.added(received.get(each.symbol, []))) is not ZERO:
            adjoints[each.symbol] = adjoint
            simplifier.named.add(split_scalars(adjoint)[1])
            pass_back(adjoint, each.symbol.axes, each.value, each.reused)
    return adjoints | {each: simplifier.added(received[each]) for each in parameters}


def _complements(value: Node, reused: Reused) -> dict[Node, Node]:
    """A sigmoid's slope is h (1 - h) in a book, and h sigmoid(-u) where digits count."""
    nodes = walk([value])
    found = {
        apply("sigmoid", algebra.negative(*node.args)): algebra.subtract(
            ONE, reused.get(node, node)
        )
        for node in nodes
        if node.calls("sigmoid")
    }
    return {node: complement for node, complement in found.items() if node not in nodes}
