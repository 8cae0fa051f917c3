"""The reverse sweep: chain the elementwise derivatives over the axes."""

from collections.abc import Collection

from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, apply, multiply, only_where, position
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.hazards import hidden_infinities, is_steep
from morgen.passes.partials import partial


def sweep(
    root: Node,
    variables: Collection[Node],
    keep: Collection[Index] = (),
    aligned: Collection[Node] = (),
) -> dict[Node, Node]:
    """The derivative of the sum of `root` by every node between it and `variables`.

    Indices in `keep` are left out of that sum, which gives a Jacobian. Nothing may bind them.
    An `aligned` variable has kept indices as subscripts, and each entry of `root` depends only
    on its own slice. Its derivative is by that slice, and lacks those slots.
    """
    order = walk([root])
    active = set(variables)
    for node in order:
        is_condition = node.op == "apply" and Trait.CONDITION in FUNCTIONS[node.name].traits
        if not is_condition and not active.isdisjoint(node.args):
            active.add(node)
    hidden = hidden_infinities(order)
    infinite: set[Node] = set()  # nodes whose adjoint may be

    received: dict[Node, list[Node]] = {root: [ONE]}
    adjoints = dict.fromkeys(variables, ZERO)
    for node in reversed(order):
        if node not in received:
            continue
        adjoint = adjoints[node] = algebra.add(*reversed(received[node]))
        steep = node in infinite or is_steep(node, active)
        if steep:
            infinite.update(node.args)
        guarded = steep or node in hidden
        for slot, arg in enumerate(node.args):
            if arg in active and adjoint is not ZERO:
                if node.op in ("add", "multiply", "apply"):
                    passed = _through_elementwise(node, slot, adjoint, guarded)
                else:
                    passed = _through_axes(node, slot, adjoint, keep, arg in aligned)
                received.setdefault(arg, []).append(_unbroadcast(passed, node, arg, keep))
    return adjoints


def _through_elementwise(node: Node, slot: int, adjoint: Node, guarded: bool) -> Node:
    if node.op == "add":
        return adjoint
    if node.calls("where"):
        return apply("where", node.args[0], *((adjoint, ZERO) if slot == 1 else (ZERO, adjoint)))
    if node.op == "multiply":
        slope = multiply(*node.args[:slot], *node.args[slot + 1 :])
    else:
        slope = partial(node, slot)
    if guarded or node.calls("chain"):
        return apply("chain", adjoint, slope)
    return multiply(adjoint, *algebra.factors_of(slope))


def _through_axes(
    node: Node, slot: int, adjoint: Node, keep: Collection[Index], aligned: bool
) -> Node:
    arg, index = node.args[slot], node.indices[0]
    match node.op:
        case "logsumexp":
            return multiply(adjoint, apply("exp", algebra.subtract(arg, node)))
        case "pick":
            return only_where(position(index), algebra.number(node.value), adjoint)
        case "stack" if index in keep:
            return only_where(position(index), algebra.number(slot), adjoint)
        case "stack":
            return algebra.pick(adjoint, index, slot)
        case "gather" if POINT in keep:
            return only_where(position(index), node.args[1], adjoint)
        case "gather":
            return algebra.scatter(adjoint, index, node.args[1])
        case "rename":
            pairs = [
                pair for pair in zip(node.indices, arg.axes, strict=True) if len(set(pair)) > 1
            ]
            adjoint = algebra.rename(adjoint, {new: old for new, old in pairs if new not in keep})
            for new, old in pairs:
                if new in keep and not aligned:
                    adjoint = only_where(position(old), position(new), adjoint)
    return adjoint


def _unbroadcast(passed: Node, node: Node, arg: Node, keep: Collection[Index]) -> Node:
    """Sum over the axes along which `node` repeats `arg`."""
    if node.op not in ("add", "multiply", "apply", "stack"):
        return passed
    settled = (*arg.axes, *keep, *node.indices)
    return algebra.total(passed, (index for index in node.axes if index not in settled))
