"""Get sigmoid(u) and sigmoid(-u) from one exponential. The slope of either has both."""

from collections import defaultdict
from dataclasses import replace

from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, add, apply, multiply, negative, power
from morgen.graph.nodes import Node, walk
from morgen.graph.rewrite import rebuild
from morgen.passes.schedule import Schedule, Step
from morgen.printers.kernel import Kernel

_Sum = frozenset[tuple[Node, float]]  # terms and their coefficients


def with_paired_sigmoids(kernel: Kernel) -> Kernel:
    """With e = exp(-|u|), they are 1 / (1 + e) and e / (1 + e), so neither tail loses digits."""
    results = kernel.schedule.results
    order = walk(result.node for result in results)
    if not (pairs := _pairs(order)):
        return kernel
    new: dict[Node, Node] = {}
    names: dict[Node, str] = {}
    for node in order:
        if node in pairs:
            u = new[pairs[node]]
            e = apply("exp", negative(apply("abs", u)))
            larger = power(add(ONE, e), -1)
            is_smaller = apply("less" if pairs[node] is node.args[0] else "greater", u, ZERO)
            new[node] = apply("where", is_smaller, multiply(e, larger), larger)
            names |= {u: "logit"} if u.args else {}
            names |= {e: "odds", larger: "larger"}
        else:
            new[node] = rebuild(node, [new[arg] for arg in node.args])
    names |= {new[node]: name or names.get(new[node], "") for name, node in kernel.schedule.steps}
    results = tuple(result._replace(node=new[result.node]) for result in results)
    steps = (Step(names[n], n) for n in walk(result.node for result in results) if n in names)
    return replace(kernel, schedule=Schedule(tuple(steps), results))


def _pairs(order: list[Node]) -> dict[Node, Node]:
    """For each sigmoid that has an opposite, the argument of the earlier of the two."""
    seen: dict[_Sum, Node] = {}
    pairs = {}
    for node in order:
        if node.calls("sigmoid"):
            if earlier := seen.get(_spelled(node.args[0], -1)):
                pairs[earlier] = pairs[node] = earlier.args[0]
            seen[_spelled(node.args[0], 1)] = node
    return pairs


def _spelled(node: Node, scale: float) -> _Sum:
    """`scale` times `node`, in a form that does not depend on where the signs stand."""
    terms: defaultdict[Node, float] = defaultdict(float)
    left = [(scale, node)]
    while left:
        outer, term = left.pop()
        factors = algebra.flattened(*algebra.factors_of(term))
        inner, rest = algebra.split_coefficient(multiply(*factors))
        if rest.op == "add":
            left += [(outer * inner, each) for each in rest.args]
        else:
            terms[rest] += outer * inner
    return frozenset(terms.items())
