"""Rebuild a graph with some nodes or letters changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from morgen.graph import algebra
from morgen.graph.nodes import Index, Node, make, walk


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """`node` on other arguments, which may have lost axes but have gained none."""
    if tuple(args) == node.args:
        return node
    match node.op:
        case "add":
            return algebra.add(*args)
        case "multiply":
            return algebra.multiply(*args)
        case "apply":
            return algebra.apply(node.name, *args)
        case "sum":
            return algebra.total(args[0], node.indices)
        case "logsumexp":
            return algebra.logsumexp(args[0], node.indices)
        case "rename":
            return algebra.rename(args[0], dict(zip(node.args[0].axes, node.indices, strict=True)))
        case "pick":
            return algebra.pick(args[0], node.indices[0], int(node.value))
        case "gather":
            return algebra.gather(args[0], node.indices[0], args[1])
    return make(node.op, tuple(args), node.indices, node.name)


def transform(roots: Iterable[Node], rule: Callable[[Node], Node]) -> dict[Node, Node]:
    """Apply `rule` from the leaves up, and return what became of each node."""
    new: dict[Node, Node] = {}
    for node in walk(roots):
        new[node] = rule(rebuild(node, [new[arg] for arg in node.args]))
    return new


def replacing(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
    """Swap some nodes for others, and return what became of each node."""
    new = dict(replacements)
    for node in walk(roots, stop=replacements.__contains__):
        if node not in new:
            new[node] = rebuild(node, [new[arg] for arg in node.args])
    return new


def replace(root: Node, replacements: Mapping[Node, Node]) -> Node:
    return replacing([root], replacements)[root]


Letters = tuple[tuple[Index, Index], ...]


def push_letters(root: Node, letters: Mapping[Index, Index]) -> dict[Node, Node]:
    """Rename free letters all the way down to the symbols, and return what became of each node.

    No new letter may be bound anywhere under `root`.
    """
    order = walk([root])
    wanted: dict[Node, dict[Letters, Node]] = {node: {} for node in order}
    wanted[root][_restricted(letters, root)] = root
    for node in reversed(order):
        for asked in wanted[node]:
            for arg in node.args:
                wanted[arg][_passed_down(node, arg, asked)] = arg
    for node in order:
        for asked in wanted[node]:
            args = [wanted[arg][_passed_down(node, arg, asked)] for arg in node.args]
            wanted[node][asked] = _relettered(node, args, dict(asked)) if asked else node
    return {node: versions[max(versions, key=len)] for node, versions in wanted.items()}


def _restricted(letters: Mapping[Index, Index], node: Node) -> Letters:
    return tuple((index, letters[index]) for index in node.axes if index in letters)


def _passed_down(node: Node, arg: Node, asked: Letters) -> Letters:
    letters = dict(asked)
    if node.op == "rename":
        pairs = zip(arg.axes, node.indices, strict=True)
        if arg.op == "symbol":
            return ()
        return tuple((old, letters[new]) for old, new in pairs if new in letters)
    return _restricted(letters, arg)


def _relettered(node: Node, args: list[Node], letters: dict[Index, Index]) -> Node:
    if algebra.unrenamed(node).op == "symbol":
        return algebra.rename(node, letters)
    if node.op == "rename":
        pairs = zip(node.args[0].axes, node.indices, strict=True)
        return algebra.rename(args[0], {old: new for old, new in pairs if new not in letters})
    indices = tuple(letters.get(index, index) for index in node.indices)
    return make(node.op, tuple(args), indices, node.name, node.value)
