"""Derivatives of every entry of an array, in a form that never has to be dense."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO, apply, multiply
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.graph.rewrite import push_letters
from morgen.passes.reverse import sweep

_MOST_PRODUCTS = 4


class Entries(NamedTuple):
    """An array on `channels`: letters of its own, which nothing inside it binds."""

    value: Node
    channels: tuple[Index, ...]
    renamed: dict[Node, Node]  # what became of each node of the original

    def names(self, original: Mapping[Node, str]) -> dict[Node, str]:
        return {self.renamed[node]: name for node, name in original.items() if node in self.renamed}


def entries(value: Node, indices: Sequence[Index]) -> Entries:
    letters = {i: i._replace(copy=-1 - at) for at, i in enumerate(indices) if i != POINT}
    renamed = push_letters(value, letters)
    return Entries(renamed[value], tuple(letters.values()), renamed)


def channel_slots(array: Entries, parameter: Node) -> tuple[int, ...] | None:
    """If each channel has a slice of `parameter` to itself, the slots that select that slice."""
    found = {
        tuple(view.axes.index(i) if i in view.axes else -1 for i in array.channels)
        for view in algebra.views(array.value, [parameter])
    }
    if len(found) != 1 or not array.channels or -1 in min(found):
        return None
    return min(found)


def jacobian(
    array: Entries, parameters: Sequence[Node], aligned: Collection[Node] = ()
) -> dict[Node, Node]:
    """The derivative of each entry by each parameter on which any depends."""
    adjoints = sweep(array.value, parameters, (POINT, *array.channels), aligned)
    return {each: adjoints[each] for each in parameters if adjoints[each] is not ZERO}


class Product(NamedTuple):
    """`column * mix`, summed over `summed`. A column has no channel, and a mix no point."""

    column: Node
    mix: Node
    summed: tuple[Index, ...] = ()


def separate(derivative: Node, channels: Collection[Index]) -> list[Product] | None:
    """`derivative` as a short sum of products, if it is one."""

    def is_pure(node: Node) -> bool:
        return POINT not in node.axes or not any(index in channels for index in node.axes)

    found: dict[Node, list[Product]] = {}
    for node in walk([derivative], stop=is_pure):
        if not is_pure(node):
            products = _separate(node, [found[arg] for arg in node.args])
            if not products or len(products) > _MOST_PRODUCTS:
                return None
            found[node] = products
        elif any(index in channels for index in node.axes):
            found[node] = [Product(ONE, node)]
        else:
            found[node] = [Product(node, ONE)]
    return found[derivative]


def _separate(node: Node, args: list[list[Product]]) -> list[Product] | None:
    if node.op == "add":
        return [product for arg in args for product in arg]
    if node.op == "sum":
        return [_summed(product, node.indices) for product in args[0]]
    # A letter that is summed inside an argument must not be one that is free out here.
    if any(index in node.axes for arg in args for product in arg for index in product.summed):
        return None
    if node.calls("where") and node.args[1:].count(ZERO) == 1 and args[0][0].mix is ONE:
        taken = 1 if node.args[2] is ZERO else 2
        return [
            each._replace(column=apply("where", *_with(node.args, taken, each.column)))
            for each in args[taken]
        ]
    if node.op != "multiply" and not node.calls("chain"):
        return None
    products = args[0]
    for arg in args[1:]:
        if any(p.summed for p in products) and any(p.summed for p in arg):
            return None
        products = [
            Product(
                multiply(a.column, b.column)
                if node.op == "multiply"
                else apply("chain", a.column, b.column),
                multiply(a.mix, b.mix),
                a.summed + b.summed,
            )
            for a in products[: _MOST_PRODUCTS + 1]
            for b in arg
        ]
    return products


def _with(args: tuple[Node, ...], slot: int, value: Node) -> tuple[Node, ...]:
    return (*args[:slot], value, *args[slot + 1 :])


def _summed(product: Product, indices: tuple[Index, ...]) -> Product:
    column, mix, summed = product
    both = tuple(index for index in indices if index in column.axes and index in mix.axes)
    in_mix = [index for index in indices if index not in column.axes]
    in_column = [index for index in indices if index not in both and index not in in_mix]
    return Product(algebra.total(column, in_column), algebra.total(mix, in_mix), summed + both)
