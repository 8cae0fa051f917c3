"""List the operations that can make a row's cost undefined, so that a fit can name the culprit."""

from morgen.frontend.syntax import Expr, call, spell
from morgen.graph.algebra import ZERO, apply, factors_of, multiply, split_power
from morgen.graph.nodes import Node, walk
from morgen.passes.hazards import hidden_infinities, is_unbounded

_MOST_OPERATIONS = 30  # each is a result of a kernel that every full module carries
_SHOWN_DEPTH = 4  # of an operation's arguments, which is enough to find it in the model


def suspects(cost: Node, names: dict[Node, str]) -> list[tuple[str, Node]]:
    """Each in words, with its value; which is 0 where its branch is not taken.

    The inner come first; but last of all those whose infinity the model can absorb, as in 1 / inf.
    """
    order = walk([cost])
    hidden, taken = hidden_infinities(order), _taken(order)
    risky = [node for node in order if is_unbounded(node) and (node.roles or node.axes)]
    risky.sort(key=lambda node: node in hidden and taken[node] is None)
    return [
        (
            spell(_written(node, names, _SHOWN_DEPTH)),
            apply("where", test, node, ZERO) if (test := taken[node]) else node,
        )
        for node in risky[:_MOST_OPERATIONS]
    ]


def _taken(order: list[Node]) -> dict[Node, Node | None]:
    """Where each node is used, or None if it may be everywhere."""
    taken: dict[Node, Node | None] = {order[-1]: None}
    for node in reversed(order):
        for slot, arg in enumerate(node.args):
            test = taken[node] if node.op in ("add", "multiply", "apply") else None
            if node.calls("where") and slot:
                own = node.args[0] if slot == 1 else apply("not", node.args[0])
                test = apply("and", test, own) if test else own
            if (known := taken.setdefault(arg, test)) is not test:
                taken[arg] = known and test and apply("or", known, test)
    return taken


def _written(node: Node, names: dict[Node, str], depth: int) -> Expr:
    def inner(arg: Node) -> Expr:
        if arg in names or (arg.args and not depth):
            return Expr("name", name=names.get(arg, "..."))
        return _written(arg, names, depth - 1)

    base, exponent = split_power(node)
    if node.op == "number":
        size = Expr("number", value=abs(node.value))
        return Expr("negate", (size,)) if node.value < 0 else size
    if not node.args:
        return Expr("name", name=node.name or node.indices[0].name)
    if node.op in ("rename", "pick", "gather"):
        return inner(node.args[0])
    if exponent in (-1, 0.5):
        return Expr("invert", (inner(base),)) if exponent == -1 else call("sqrt", inner(base))
    if factors_of(node)[0].equals(-1):
        return Expr("negate", (_written(multiply(*node.args[1:]), names, depth),))
    args = tuple(map(inner, node.args))
    if node.op == "add" or node.op == "multiply":
        return Expr(node.op, args)
    return call(node.name or node.op, *args)
