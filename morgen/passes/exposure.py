"""Find the arguments that need no test for NaN and infinity, because the cost would show them."""

from morgen.graph import algebra
from morgen.graph.nodes import Node, Role, make, symbols, walk
from morgen.passes.schedule import Schedule

_GIVEN: tuple[Role, ...] = ("parameter", "input", "output")


def exposed(schedule: Schedule) -> list[Node]:
    """The symbols in which any entry that is not finite makes the first result so."""
    nodes = walk([schedule.results[0].node], stop=lambda node: not _passes_on(node))
    return [node for node in nodes if node.role in _GIVEN]


def _passes_on(node: Node) -> bool:
    """A counterexample is exp(-inf), which is 0."""
    if node.calls("power"):
        return node.args[1].op == "number" and node.args[1].value > 0
    is_arithmetic = node.op in ("add", "multiply", "sum", "rename", "stack")
    return is_arithmetic or (node.op == "contract" and not node.name) or node.calls("sin", "cos")


def exposing_all(schedule: Schedule) -> Schedule:
    """`schedule` with 0 * symbol added to the first result, for each symbol that it would hide.

    In a compiled loop that costs next to nothing, while a test beforehand is one more pass.
    """
    first, *rest = schedule.results
    shown = exposed(schedule)
    zeros = [
        algebra.total(make("multiply", (algebra.ZERO, node)), node.axes)
        for node in symbols([first.node], *_GIVEN)
        if node not in shown
    ]
    return Schedule(schedule.steps, (first._replace(node=algebra.add(first.node, *zeros)), *rest))
