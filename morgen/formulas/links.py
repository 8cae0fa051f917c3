"""Recognise the sigmoid and the softmax, whose derivatives a textbook gives by their own values."""

from morgen.graph import algebra
from morgen.graph.algebra import add, apply, multiply, negative, split_coefficient, terms_of
from morgen.graph.nodes import Node, walk
from morgen.graph.rewrite import push_letters, transform
from morgen.passes.exponentials import logarithm


def as_link(node: Node) -> Node:
    """`node` as sigmoid(u) or as exp(u - logsumexp(u)), if it is either, however spelled."""
    log = None if node.calls("sigmoid") else logarithm(node)
    *front, last = terms_of(log or node)
    sign, total = split_coefficient(last)
    if total.calls("log"):
        total = logarithm(total.args[0]) or total
    u = add(*front)
    if log and sign == -1 and total.calls("softplus") and u in (algebra.ZERO, total.args[0]):
        return apply("sigmoid", u if front else _opposite(total.args[0]))
    if log and sign == -1 and total.op == "logsumexp" and len(total.indices) == 1:
        summed = total.indices[0]
        for own in (i for i in u.axes if i.axis == summed.axis and i not in total.axes):
            if in_own_letters(algebra.rename(total.args[0], {summed: own})) is in_own_letters(u):
                total = algebra.logsumexp(algebra.rename(u, {own: summed}), [summed])
                return apply("exp", add(u, negative(total)))
    return node


def logits(node: Node) -> Node | None:
    """The argument of a softmax from `as_link`."""
    terms = terms_of(node.args[0]) if node.calls("exp") else (node,)
    return terms[0] if split_coefficient(terms[-1])[1].op == "logsumexp" else None


def as_quotient(node: Node) -> Node:
    """A softmax as it is usually written."""
    if not (u := logits(node)):
        return node
    total = split_coefficient(node.args[0].args[1])[1]
    below = algebra.total(apply("exp", *total.args), total.indices)
    return multiply(apply("exp", u), algebra.power(below, -1))


def in_own_letters(root: Node) -> Node:
    """`root` with its renamings moved onto the symbols, so that equal values are one node."""
    return transform([root], lambda node: _pushed(node) if node.op == "rename" else node)[root]


def _pushed(rename: Node) -> Node:
    inner = rename.args[0]
    pairs = zip(inner.axes, rename.indices, strict=True)
    letters = {old: new for old, new in pairs if old != new}

    def is_unchanged(node: Node) -> bool:
        return letters.keys().isdisjoint(node.axes)

    for node in walk([inner], stop=is_unchanged):
        captures = any(i in letters.values() for i in node.indices if i not in node.axes)
        if not is_unchanged(node) and (captures or (node.op == "rename" and node.args[0].args)):
            return rename
    return push_letters(inner, letters)[inner]


def _opposite(node: Node) -> Node:
    return add(*map(negative, terms_of(node)))
