"""What the functions of a header share: the names in C, the shapes, and the stored values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from morgen.declaration import Declaration
from morgen.emit.stored import Stored
from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.objective import Objective
from morgen.printers.c_arithmetic import MATH
from morgen.printers.c_loops import Place, subscripts
from morgen.printers.c_names import CIdentifiers
from morgen.runtime.inputs.subscripts import QuotedLabels
from morgen.runtime.inputs.vectors import unflatten

# What the public functions call their own arguments and variables, and what they call.
_OWN = {"params", "P", "p", "weights", "weight", "count", "gradient", "alpha", "cost", "result"}
_OWN |= {"data", "unwanted", "memset", "isfinite", *MATH}


class Sizes(dict[str, int]):
    """The length of each axis but the rows."""

    def __init__(self, known: Mapping[str, int], declaration: Declaration) -> None:
        super().__init__(known)
        self.declaration = declaration

    def __missing__(self, axis: str) -> int:
        declaration = self.declaration
        columns = {along: name for name, along in declaration.label_axes.items()}
        arrays = declaration.parameters | declaration.inputs | declaration.outputs
        axes = [axis, *(i.axis for each in arrays.values() for i in each.indices if i != POINT)]
        absent = [each for each in dict.fromkeys(axes) if each not in self]
        sizes = ", ".join(f"{each!r}: ..." for each in absent if each not in columns)
        levels = ", ".join(f"{columns[each]!r}: [...]" for each in absent if each in columns)
        remedies = [f"declare sizes={{{sizes}}}"] * bool(sizes)
        remedies += [f"pass levels={{{levels}}}"] * bool(levels)
        raise ValueError(
            f"C needs the length of every axis: {' and '.join(remedies)}, or pass a fit's params."
        )


class Interface:
    """`shared` are the names at the top of the header, which no variable may hide."""

    def __init__(
        self,
        objective: Objective,
        prefix: str,
        stored: Stored,
        sizes: Mapping[str, int],
        shared: Iterable[str],
    ) -> None:
        self.objective, self.prefix, self.stored = objective, prefix, stored
        declaration = self.declaration = objective.declaration
        self.sizes = Sizes(sizes, declaration)
        self.sizes |= QuotedLabels(declaration.quoted)(stored.levels)
        self.reserved = _OWN | {prefix + name for name in shared}
        self.count = sum(map(self.width, objective.parameters))
        self.inputs = list(declaration.inputs.values())
        self.data = list(declaration.data.values())
        self.constants = list(declaration.constants.values())
        arrays = self.inputs + objective.outputs
        members = objective.parameters + self.constants
        self.names = _named(members, ()) | _named(arrays, self.reserved)
        self.places = {each: Place(self.names[each], len(each.indices)) for each in arrays}
        self.places |= {each: Place(f"params->{self.names[each]}") for each in objective.parameters}
        self.places |= {each: Place(f"$constants.{self.names[each]}") for each in self.constants}

    def shape(self, axes: Iterable[Index]) -> list[int]:
        """Within one row."""
        return [self.sizes[index.axis] for index in axes if index != POINT]

    def width(self, symbol: Node) -> int:
        return int(np.prod(self.shape(symbol.indices)))

    def unpack(self, vector: Any) -> dict[str, Any]:
        """The parameters by name, from a vector in the order of their struct."""
        shapes = {p.name: tuple(self.shape(p.indices)) for p in self.objective.parameters}
        return unflatten(vector, shapes)

    def free_names(self) -> CIdentifiers:
        """For a function's own variables, which must hide none of the user's names."""
        return CIdentifiers({*self.reserved, *self.names.values()})

    def array(self, name: str, axes: Sequence[Index]) -> str:
        """Such as x[P][3]."""
        return name + "[P]" * (POINT in axes) + subscripts(self.shape(axes))

    def arrays(self, symbols: Iterable[Node]) -> str:
        return ", ".join(self.array(self.names[each], each.indices) for each in symbols)

    def arguments(self, symbols: Iterable[Node]) -> list[str]:
        """Declarations of data that are only read."""
        types = {each: "int" if each.role == "labels" else "double" for each in symbols}
        return [f"const {kind} *{self.names[each]}" for each, kind in types.items()]

    def bad_labels(self) -> str:
        """A test of the labels of row p, or nothing if there are none."""
        tests = [
            f"{self.names[each]}[p] < 0 || {self.names[each]}[p] >= {self.sizes[axis]}"
            for name, axis in self.declaration.label_axes.items()
            for each in [self.declaration.inputs[name]]
        ]
        return " || ".join(tests)


def _named(symbols: list[Node], reserved: Iterable[str]) -> dict[Node, str]:
    issued = CIdentifiers(reserved).issue_all([each.name for each in symbols])
    return {each: issued[each.name] for each in symbols}


def prefix_of(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"name must start with a letter, and hold only ASCII letters, digits and _: {name!r}"
        )
    return f"{name}_"
