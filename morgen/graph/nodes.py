"""The node type. Nodes are interned, so equal expressions are the same object."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Index(NamedTuple):
    """A letter that runs along an axis. `copy` tells apart letters that morgen adds."""

    name: str
    axis: str
    copy: int = 0


POINT = Index("p", "#points")

Role = Literal[
    "parameter", "constant", "input", "labels", "output",  # declared
    "prediction", "residual", "weight", "count", "prepared",  # added by the passes
]  # fmt: skip

Op = Literal[
    "number",  # `value`
    "symbol",  # the array `name` of some `role`, whose axes are `indices`
    "position",  # 0, 1, 2, ... along `indices[0]`
    "length",  # of `indices[0]`
    "add",
    "multiply",
    "apply",  # the elementwise function `name`
    "sum",  # over `indices`
    "logsumexp",  # over `indices`
    "contract",  # the product of two arguments (or their `name`, if any), summed over `indices`
    "rename",  # the argument, with its axes called `indices`
    "pick",  # element `value` along `indices[0]`
    "stack",  # the arguments, side by side along `indices[0]`
    "gather",  # (table, labels): each point's entry along `indices[0]`
    "scatter",  # (values, labels): the sum over each label's points, along `indices[0]`
]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An array that varies along `axes`, and is constant along every other index."""

    op: Op
    args: tuple[Node, ...]
    indices: tuple[Index, ...]
    name: str
    value: float
    role: Role | None
    axes: tuple[Index, ...]
    roles: frozenset[Role]  # of the symbols that it depends on

    def calls(self, *names: str) -> bool:
        return self.op == "apply" and self.name in names

    def equals(self, value: float) -> bool:
        return self.op == "number" and self.value == value

    def __repr__(self) -> str:
        label = self.value if self.op == "number" else self.name or self.op
        return f"<{label}[{','.join(index.name for index in self.axes)}]>"


_interned: weakref.WeakValueDictionary[object, Node] = weakref.WeakValueDictionary()
_interning = threading.Lock()


def make(
    op: Op,
    args: tuple[Node, ...] = (),
    indices: tuple[Index, ...] = (),
    name: str = "",
    value: float = 0.0,
    role: Role | None = None,
) -> Node:
    """The one node with these fields. `algebra` has the constructors that simplify."""
    key = (op, tuple(map(id, args)), indices, name, value, role)
    with _interning:
        node = _interned.get(key)
        if node is None:
            roles = frozenset([role] if role else []).union(*(arg.roles for arg in args))
            node = Node(op, args, indices, name, value, role, _axes(op, args, indices), roles)
            _interned[key] = node
    return node


def _axes(op: Op, args: tuple[Node, ...], indices: tuple[Index, ...]) -> tuple[Index, ...]:
    inherited = dict.fromkeys(index for arg in args for index in arg.axes)
    match op:
        case "symbol" | "position" | "rename":
            return indices
        case "stack":
            axes = [*inherited, *indices]
        case "scatter":
            axes = [*indices, *(index for index in inherited if index != POINT)]
        case _:
            axes = [index for index in inherited if index not in indices]
    return tuple(sorted(axes, key=lambda index: index != POINT))


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under `roots` once, arguments first. `stop` marks nodes not to look into."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded or (stop and stop(node)):
            done[node] = None
        elif node not in done:
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def consumers(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    """For each of `nodes`, which come from `walk`, those that take it as an argument."""
    found: dict[Node, list[Node]] = {}
    for node in nodes:
        found[node] = []
        for arg in node.args:
            found[arg].append(node)
    return found


def symbols(roots: Iterable[Node], *roles: Role) -> list[Node]:
    return [node for node in walk(roots) if node.role in roles]
