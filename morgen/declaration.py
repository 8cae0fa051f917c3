"""A checked declaration: what the frontend makes, and all that the later stages read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from morgen.graph.algebra import symbol
from morgen.graph.nodes import Index, Node


class Feature(NamedTuple):
    indices: tuple[Index, ...]  # as declared; the value may be constant along some
    value: Node


@dataclass(frozen=True)
class Declaration:
    # Symbols by name, in declared order. An input has the role "input" or "labels".
    parameters: dict[str, Node]
    constants: dict[str, Node]
    inputs: dict[str, Node]
    outputs: dict[str, Node]

    features: dict[str, Feature]  # each after those that it uses
    predictions: dict[str, Node]  # by output, in that output's letters
    lefts: dict[str, Node]  # likewise, the left sides that are more than an output's name
    implicit: tuple[str, ...]  # the outputs that are not on their left side, and so have no data
    noise: dict[str, Node]  # the declared standard deviation of each output, or of none
    cost: Node  # of one point, in the symbols of `hat`. An output stands for its left side
    cost_name: str | None  # if from the catalogue
    implied: frozenset[str]  # the constants of that cost for which no value was given
    penalty: Node

    label_axes: dict[str, str]  # the axis along which each column of labels selects
    # The column and label of each k['a'], by an axis whose length is that label's position.
    quoted: dict[str, tuple[str, str]]
    numbered: tuple[tuple[str, str, int], ...]  # the name, column and position of each group k[0]
    sizes: dict[str, int]  # default length, by axis
    exact_sizes: dict[str, int]  # set by lists
    least_sizes: dict[str, int]  # set by numeric subscripts

    # Defaults, as plain Python numbers and lists.
    constant_values: dict[str, Any]
    constant_ranges: dict[str, tuple[float, float]]
    start: dict[str, Any]
    bounds: dict[str, Any]
    fixed: dict[str, Any]

    lines: tuple[str, ...]  # the formulas in the text spelling

    @property
    def data(self) -> dict[str, Node]:
        """The arrays that a function of the cost takes."""
        return self.inputs | {y: node for y, node in self.outputs.items() if y not in self.implicit}


def hat(output: Node) -> Node:
    """The symbol that stands for the prediction of `output` in a cost."""
    return symbol(output.name, "prediction", output.indices)
