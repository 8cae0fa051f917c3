"""What the solvers need to know about a penalty."""

from morgen.graph import algebra
from morgen.graph.algebra import ZERO, add, negative
from morgen.graph.nodes import Node, symbols, walk
from morgen.graph.rewrite import replace
from morgen.passes.degrees import degree, has_notch
from morgen.passes.objective import additive_terms


def split(penalty: Node) -> tuple[list[Node], Node]:
    """The terms without abs(parameter), and the rest with the parameter in its place."""
    smooth: list[Node] = []
    absolute: list[Node] = []
    for term in additive_terms(_factored(penalty)):
        kinks = [node for node in walk([term]) if node.calls("abs") and is_element(node.args[0])]
        marks = {node: algebra.symbol("#", "prepared", node.axes) for node in kinks}
        marked = replace(term, marks)
        variables = [*marks.values(), *symbols([term], "parameter")]
        if kinks and degree(marked, variables) == degree(marked, marks.values()) == 1:
            rest = replace(term, dict.fromkeys(kinks, ZERO))
            absolute += [replace(term, {node: node.args[0] for node in kinks}), negative(rest)]
            term = rest
        elif kinks and (pieces := _distributed(term)):
            more_smooth, more_absolute = split(pieces)
            smooth, absolute, term = smooth + more_smooth, [*absolute, more_absolute], ZERO
        smooth += [] if term is ZERO else [term]
    return smooth, add(*absolute)


def _factored(penalty: Node) -> Node:
    """With abs(c * parameter) as abs(c) * abs(parameter)."""
    products = {}
    for node in walk([penalty]):
        if node.calls("abs") and node.args[0].op == "multiply":
            *known, last = _parameters_last(node.args[0])
            if is_element(last) and "parameter" not in known[-1].roles:
                sizes = (algebra.apply("abs", each) for each in (algebra.multiply(*known), last))
                products[node] = algebra.multiply(*sizes)
    return replace(penalty, products)


def _parameters_last(product: Node) -> list[Node]:
    return sorted(algebra.factors_of(product), key=lambda node: "parameter" in node.roles)


def _distributed(term: Node) -> Node | None:
    """c * sum(a + b) as c * sum(a) + c * sum(b)."""
    *known, last = _parameters_last(term)
    if last.op != "sum" or last.args[0].op != "add":
        return None
    sums = (algebra.total(each, last.indices) for each in last.args[0].args)
    return add(*(algebra.multiply(*known, each) for each in sums))


def is_convex(node: Node) -> bool:
    """Whether `node` is known to be, given that no constant is negative."""
    varying = [each for each in algebra.factors_of(node) if "parameter" in each.roles]
    if algebra.split_coefficient(node)[0] < 0 or len(varying) != 1:
        return not varying
    (node,) = varying
    if node.op in ("sum", "add"):
        return all(map(is_convex, node.args))
    is_bowl = node.calls("abs") or algebra.split_power(node)[1] == 2
    return degree(node.args[0] if is_bowl else node, symbols([node], "parameter")) <= 1


def is_smooth_by_element(term: Node) -> bool:
    """Whether `term` adds up smooth functions of single elements of the parameters."""
    is_steep = any(
        0 < algebra.split_power(node)[1] < 2 and node.calls("power") for node in walk([term])
    )
    return has_diagonal_curvature(term) and not (is_steep or has_notch(term))


def has_diagonal_curvature(penalty: Node) -> bool:
    """Whether no function or product in `penalty` joins two elements of the parameters."""
    elements: dict[Node, set[Node | None]] = {}  # None stands for a sum of several
    for node in walk([penalty], stop=is_element):
        if is_element(node):
            elements[node] = {node}
            continue
        args = [elements[arg] for arg in node.args if elements[arg]]
        found = elements[node] = set().union(*args)
        is_linear = node.op not in ("multiply", "apply", "logsumexp") or (
            node.op == "multiply" and len(args) < 2
        )
        if found and node.op in ("sum", "logsumexp", "stack"):
            found.add(None)
        if not is_linear and (len(found) > 1 or None in found):
            return False
        if found and node.op in ("rename", "pick"):
            elements[node] = {None}
    return True


def is_element(node: Node) -> bool:
    return algebra.viewed(node).role == "parameter"


def adds_up_along(penalty: Node, axes: tuple[str, ...]) -> bool:
    """Whether `penalty` is a sum of one term for each position along `axes`."""
    summed: set[Node] = set()
    for node in walk([penalty]):
        along = [index.axis for index in node.axes if index.axis in axes]
        refers = any(index.axis in axes for index in node.indices)
        if len(along) > len(set(along)) or (refers and node.op not in ("symbol", "rename", "sum")):
            return False
        after_sum = [arg for arg in node.args if arg in summed]
        varying = [arg for arg in node.args if "parameter" in arg.roles]
        is_linear = node.op in ("add", "sum") or (node.op == "multiply" and len(varying) == 1)
        if after_sum and (not is_linear or varying[:1] != after_sum[:1]):
            return False
        if after_sum or (refers and node.op == "sum"):
            summed.add(node)
    return True
