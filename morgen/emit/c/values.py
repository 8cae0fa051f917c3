"""The numbers that a header holds: stored parameters, constants, the start and the bounds."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from morgen.emit.c.functions import Function
from morgen.emit.c.interface import Interface
from morgen.graph.nodes import Node
from morgen.passes.structure import Structure
from morgen.printers.c_arithmetic import number
from morgen.runtime.aliases import Array
from morgen.runtime.inputs.limits import read_limits
from morgen.runtime.inputs.subscripts import NumberedGroups


def initializer(value: Any) -> str:
    """A number, or an array of them in braces."""
    if np.ndim(value):
        return "{" + ", ".join(map(initializer, value)) + "}"
    return number(value).text


def _members(symbols: Iterable[Node], values: Mapping[str, Any]) -> str:
    return "{" + ", ".join(initializer(values[each.name]) for each in symbols) + "}"


def definitions(interface: Interface, code: str) -> Iterator[str]:
    """The type of the parameters, any stored ones, and the constants that `code` uses."""
    parameters, stored = interface.objective.parameters, interface.stored
    yield f"typedef struct {{ double {interface.arrays(parameters)}; }} $params;"
    if stored.params:
        yield f"static const $params $stored = {_members(parameters, stored.params)};"
    uses = set(re.findall(r"\$constants\.(\w+)", code))
    if used := [each for each in interface.constants if interface.names[each] in uses]:
        kind = f"struct {{ double {interface.arrays(used)}; }}"
        yield f"static const {kind} $constants = {_members(used, stored.constants)};"


def start(interface: Interface) -> Function:
    """Without a declared start, a linear parameter gets 0, and any other NaN."""
    values = interface.unpack(declared_limits(interface, interface.declaration.start)[0])
    for each in Structure(interface.objective).linear:
        values[each.name] = np.nan_to_num(values[each.name])
    has_holes = any(np.isnan(each).any() for each in values.values())
    summary = "The declared start." + " Give a value to each member that is NAN." * has_holes
    body = [f"const $params start = {_members(interface.objective.parameters, values)};"]
    return Function(summary, "$params $start", ["void"], [*body, "return start;"], interface.count)


def declared_limits(interface: Interface, start: Mapping[str, Any]) -> tuple[Array, ...]:
    """As vectors: `start` or NaN, and the bounds, which meet at a fixed value."""
    declaration, levels = interface.declaration, interface.stored.levels
    named = {axis: levels[name] for name, axis in declaration.label_axes.items() if name in levels}
    NumberedGroups(tuple(use for use in declaration.numbered if use[1] in levels))(levels)
    places = interface.unpack(np.arange(interface.count))
    ticks = {
        name: [named.get(index.axis, range(interface.sizes[index.axis])) for index in each.indices]
        for name, each in declaration.parameters.items()
    }
    return tuple(read_limits(start, declaration.bounds, declaration.fixed, None, places, ticks))
