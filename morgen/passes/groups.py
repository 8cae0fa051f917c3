"""Rewrite a model so that each row sees only its own group's parameters."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from morgen.graph import algebra
from morgen.graph.algebra import ZERO, gather, symbol
from morgen.graph.nodes import POINT, Index, Node, symbols, walk
from morgen.graph.rewrite import push_letters, rebuild, transform


class Local(NamedTuple):
    """A parameter as the rows see it: with the rows in the place of its axis of groups."""

    parameter: Node
    slot: int
    labels: Node

    @property
    def stand_in(self) -> Node:
        rest = [index for at, index in enumerate(self.parameter.indices) if at != self.slot]
        return symbol(f"{self.parameter.name}.{self.slot}", "parameter", (POINT, *rest))

    @property
    def gathered(self) -> Node:
        return gather(self.parameter, self.parameter.indices[self.slot], self.labels)


def localised(values: Sequence[Node], labels: Node) -> tuple[list[Node], dict[Node, Local]]:
    """`values` with stand-ins for the parameters that only `labels` selects from, and those."""
    shared: set[Node] = set()
    while True:
        found: list[Local] = []
        new = transform(values, partial(_pushed, labels=labels, shared=shared, found=found))
        own = {each.parameter: each for each in found}
        spoilt = {each.parameter for each in found if own[each.parameter] != each}
        spoilt |= own.keys() & symbols([new[value] for value in values], "parameter")
        if not spoilt:
            return [new[value] for value in values], own
        shared |= spoilt


def _selection(node: Node, labels: Node) -> Node | None:
    """The table, if `node` takes from it each row's entry for its label."""
    if node.op == "gather":
        return node.args[0] if node.args[1] is labels else None
    if node.op != "sum" or node.indices[1:] or not node.args[0].calls("where"):
        return None
    table = node.args[0].args[1]
    masked = algebra.only_where(algebra.position(node.indices[0]), labels, table)
    return table if table is not ZERO and node.args[0] is masked else None


def _pushed(node: Node, labels: Node, shared: set[Node], found: list[Local]) -> Node:
    """A selection by `labels`, moved down to the arrays that it selects from."""
    table = _selection(node, labels)
    if table is None:
        return node
    group = Index(node.indices[0].name, node.indices[0].axis, copy=-100)
    table = push_letters(table, {node.indices[0]: group})[table]

    def is_leaf(each: Node) -> bool:
        return group not in each.axes or not algebra.unrenamed(each).args

    new: dict[Node, Node] = {}
    for each in walk([table], stop=is_leaf):
        array = algebra.unrenamed(each)
        if not is_leaf(each):
            new[each] = rebuild(each, [new[arg] for arg in each.args])
        elif (
            group in each.axes
            and array.role == "parameter"
            and array not in shared
            and POINT not in array.axes
        ):
            found.append(Local(array, each.axes.index(group), labels))
            new[each] = algebra.rename(
                found[-1].stand_in, dict(zip(array.axes, each.axes, strict=True))
            )
        else:
            new[each] = gather(each, group, labels)
    return new[table]
