"""How expressions depend on their variables: linearly, as a polynomial, or otherwise."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from morgen.graph.algebra import ZERO, split_power
from morgen.graph.nodes import Node, walk

_LINEAR_OPS = ("add", "sum", "rename", "pick", "stack", "gather")


def degree(root: Node, variables: Collection[Node]) -> float:
    """The degree of `root` as a polynomial in `variables`; infinite if it is none."""
    found: dict[Node, float] = {}
    for node in walk([root]):
        args = [found[arg] for arg in node.args]
        base, exponent = split_power(node)
        if not any(args):
            found[node] = float(node in variables)
        elif node.op in _LINEAR_OPS or (node.calls("where") and not args[0]):
            found[node] = max(args)
        elif node.op == "multiply" or node.calls("chain"):
            found[node] = sum(args)
        elif base is not node and exponent > 0 and exponent % 1 == 0:
            found[node] = args[0] * exponent
        else:
            found[node] = math.inf
    return found[root]


def is_two_rays(root: Node, variable: Node) -> bool:
    """Whether f(c * variable) = c * f(variable) for every c > 0, as for an absolute value."""
    found: dict[Node, float] = {}  # the power of c; NaN if there is none
    for node in walk([root]):
        args = [found[arg] for arg in node.args]
        alike = {found[arg] for arg in node.args[node.calls("where") :] if arg is not ZERO}
        common = alike.pop() if len(alike) == 1 else math.nan
        if not any(args):
            found[node] = float(node is variable)
        elif node.op == "add" or node.calls("abs", "max", "min"):
            found[node] = common
        elif node.calls("where"):
            found[node] = common if args[0] == 0 else math.nan
        elif node.calls("less", "less_equal", "greater", "greater_equal", "sign"):
            found[node] = 0 * common
        elif node.op == "multiply":
            found[node] = sum(args)
        elif split_power(node)[0] is not node:
            found[node] = args[0] * split_power(node)[1]
        else:
            found[node] = math.nan
    return found[root] == 1


def has_notch(root: Node) -> bool:
    """Whether an abs or a max gives `root` a kink in which an optimum could rest.

    A power above 1 rounds a kink off. The branches of a `where` are trusted to join smoothly.
    """

    def is_smooth(node: Node) -> bool:
        return node.calls("where") or split_power(node)[1] > 1

    return any(
        node.calls("abs", "max") and node.roles - {"constant"}
        for node in walk([root], stop=is_smooth)
    )


def linear_parameters(roots: Sequence[Node], parameters: Sequence[Node]) -> list[Node]:
    """As many parameters as can be found in which all of `roots` are linear together."""
    order = walk(roots)
    bit = {parameter: 1 << at for at, parameter in enumerate(parameters)}
    inside: dict[Node, int] = {}  # sets of parameters, as bits
    curved = 0
    products: list[tuple[int, int]] = []
    for node in order:
        inside[node] = bit.get(node, 0)
        for slot, arg in enumerate(node.args):
            if node.op == "multiply":
                products.append((inside[node], inside[arg]))
            elif node.op not in _LINEAR_OPS and not (node.calls("where") and slot):
                curved |= inside[arg]
            inside[node] |= inside[arg]
    rivals = dict.fromkeys(parameters, 0)
    for parameter in parameters:
        if not bit[parameter] & curved:
            for left, right in products:
                rivals[parameter] |= right * bool(bit[parameter] & left)
                rivals[parameter] |= left * bool(bit[parameter] & right)
            curved |= bit[parameter] & rivals[parameter]

    depth = Counter(dict.fromkeys(roots, 1))
    for node in reversed(order):
        for arg in node.args:
            depth[arg] = min(depth.get(arg, depth[node] + 1), depth[node] + 1)
    # Of parameters that multiply each other, take the larger, and then the outer.
    chosen = 0
    for parameter in sorted(parameters, key=lambda each: (-len(each.indices), depth[each])):
        if depth[parameter] and not bit[parameter] & curved and not rivals[parameter] & chosen:
            chosen |= bit[parameter]
    return [parameter for parameter in parameters if bit[parameter] & chosen]
