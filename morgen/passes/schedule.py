"""Order the work into named steps. Every printer starts from a `Schedule`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from morgen.graph.nodes import Index, Node, walk
from morgen.passes.lower import lower

_OPERATIONS_PER_STEP = 9


class Result(NamedTuple):
    name: str
    node: Node
    layout: tuple[Index, ...]  # the axes of the array to return; `node` may lack some


class Step(NamedTuple):
    name: str  # a suggestion, which may be empty or repeat
    node: Node


@dataclass(frozen=True)
class Schedule:
    steps: tuple[Step, ...]  # each after the steps that it uses
    results: tuple[Result, ...]


def schedule(
    results: Sequence[Result], names: Mapping[Node, str], adjoints: Mapping[Node, str] = {}
) -> Schedule:
    """Steps for `results`: each value in `names`, each that is used twice, and no long ones.

    `adjoints` only suggest names, and what they name may lack a scalar factor.
    """
    lowered = lower([result.node for result in results], names)
    results = [result._replace(node=lowered[result.node].whole) for result in results]
    named = {lowered[node].whole: name for node, name in names.items() if node in lowered}
    hints = {lowered[node].core: name for node, name in adjoints.items() if node in lowered}

    order = walk(result.node for result in results)
    returned = {result.node: result.name for result in results}
    uses = Counter(arg for node in order for arg in node.args) + Counter(r.node for r in results)
    for node in reversed(order):
        if is_view(node):
            uses[node.args[0]] += uses[node] - 1

    steps: list[Step] = []
    operations: dict[Node, int] = {}
    for node in order:
        operations[node] = sum(operations[arg] for arg in node.args)
        divides = node.calls("power") and node.args[1].equals(-1) and not node.args[0].args
        if not node.args or is_view(node) or (divides and node not in returned):
            continue
        operations[node] += max(len(node.args) - 1, 1)
        if (
            node in named
            or node in returned
            or uses[node] > 1
            or operations[node] >= _OPERATIONS_PER_STEP
        ):
            steps.append(Step(named.get(node) or returned.get(node) or hints.get(node, ""), node))
            operations[node] = 0
    return Schedule(tuple(steps), tuple(results))


def is_view(node: Node) -> bool:
    """Whether `node` costs nothing, being another look at its argument."""
    return node.op in ("rename", "pick")
