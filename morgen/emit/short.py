"""What the templates of the short files need: kernels, and the pieces of their plain checks."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from morgen.emit import kernels
from morgen.emit.full import default_sizes
from morgen.emit.literals import literal
from morgen.emit.targets import kernel_names, print_short_kernel
from morgen.graph import algebra
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.objective import COUNT, Objective, sigma, weights
from morgen.printers.identifiers import Identifiers
from morgen.printers.kernel import Kernel, size_name
from morgen.printers.loops import LOOP_NAMES


class Argument(NamedTuple):
    name: str  # as declared
    key: str  # source: under what `values` holds it
    axes: list[str]  # source: the keys of their lengths
    argument: str  # the identifier in a public function


class ShortFile:
    """A call's values are one dict, keyed by the identifiers that all the kernels use."""

    def __init__(
        self, objective: Objective, target: str, include: str, arguments: Mapping[str, str]
    ) -> None:
        self.objective, self.target, declaration = objective, target, objective.declaration
        symbols = (
            declaration.parameters
            | declaration.constants
            | declaration.inputs
            | declaration.outputs
        )
        self._name_values(symbols.values())
        self.arrays = {
            name: Argument(
                name,
                self.key(node),
                [self.size_keys[i.axis] for i in node.indices],
                arguments.get(name, ""),
            )
            for name, node in symbols.items()
        }
        in_parameters = _axes(objective.parameters)
        self._given = _axes(
            [*objective.parameters, *declaration.constants.values(), *declaration.inputs.values()]
        )
        self._given |= {
            POINT.axis,
            *declaration.exact_sizes,
            *declaration.label_axes.values(),
            *default_sizes(objective),
        }
        self.sources: list[str] = []
        self.open_axes: dict[str, list[tuple[str, str]]] = {"": []}
        self._lengths: set[str] = set()
        for kernel in (kernels.model_kernel(objective), *kernels.feature_kernels(objective)):
            self.add(kernel)
        for kernel in kernels.whole_cost_kernels(objective) if include != "predict" else ():
            self.add(kernel)
        self._in_parameters = in_parameters

    def _name_values(self, symbols: Iterable[Node]) -> None:
        objective, declaration = self.objective, self.objective.declaration
        issue = Identifiers(
            {*kernel_names(), "levels", "_", *(LOOP_NAMES if self.target == "numba" else ())}
        ).issue
        noise = [
            each(y) for y in objective.outputs for each in (weights, sigma, kernels.entry_variable)
        ]
        self.common = {node: issue(node.name) for node in (*symbols, *noise)}
        roots = [
            *self.common,
            *objective.features.values(),
            *objective.predictions.values(),
            objective.cost,
            objective.penalty,
        ]
        indices = [POINT, *(index for node in walk(roots) for index in node.indices)]
        indices += [index for feature in declaration.features.values() for index in feature.indices]
        indices += [Index(axis, axis) for axis in declaration.label_axes.values()]
        by_axis = {index.axis: index for index in reversed(indices)}
        self.common |= {
            algebra.length(index): issue(size_name(index)) for index in by_axis.values()
        }
        self.common[COUNT] = self.common[algebra.length(POINT)]
        self.size_keys = {axis: self.key(algebra.length(index)) for axis, index in by_axis.items()}

    def key(self, node: Node) -> str:
        return literal(self.common[node])

    def add(self, kernel: Kernel) -> None:
        source, used = print_short_kernel(kernel, self.objective, self.target, self.common)
        self.sources.append(source)
        axes = [node.indices[0].axis for node in used if node.op == "length"]
        known = self._given | (_axes(self.objective.outputs) if "cost" in kernel.name else set())
        self.open_axes[kernel.name] = [
            (self.size_keys[axis], axis) for axis in axes if axis not in known
        ]
        self._lengths.update(axes)

    def _alike(self, names: Iterable[str]) -> list[tuple[list[Argument], list[str]]]:
        """Arrays of one shape, which a loop can check. It takes three to make that shorter."""
        groups: dict[Any, list[Argument]] = {}
        for each in map(self.arrays.__getitem__, names):
            groups.setdefault(
                tuple(each.axes) if each.key == literal(each.name) else each.name, []
            ).append(each)
        lists = [
            some
            for group in groups.values()
            for some in ([group] if group[2:] else [[a] for a in group])
        ]
        return [(some, some[0].axes) for some in lists]

    def renamed(self, params: str) -> str:
        """An expression for the parameters under their identifiers."""
        arrays = [self.arrays[name] for name in self.objective.declaration.parameters]
        if all(each.key == literal(each.name) for each in arrays):
            return params
        return f"dict(zip(KEYS, {params}.values(), strict=True))"

    def fields(self) -> dict[str, Any]:
        objective = self.objective
        declaration = self.objective.declaration
        size_keys = self.size_keys
        sizes, arrays, outputs = default_sizes(objective), self.arrays, objective.outputs
        in_data = _axes([*declaration.constants.values(), *declaration.inputs.values(), *outputs])
        in_data |= {*declaration.exact_sizes, *declaration.label_axes.values()}
        alone = [
            name
            for name, axis in declaration.label_axes.items()
            if [*declaration.label_axes.values()].count(axis) == 1
        ]
        output_keys = {
            y.name: [self.common[node] for node in (y, weights(y), sigma(y))] for y in outputs
        }
        needed = [self.common[node] for node in declaration.inputs.values()]
        defaults = {a: n for a, n in sizes.items() if a in self._lengths - self._in_parameters}
        kept = [key for key, axis in self.open_axes["model"] if axis in in_data]
        kept += [
            size_keys[axis]
            for axis in defaults
            if axis in _axes(outputs) - _axes(declaration.inputs.values())
        ]
        free = [axis for axis in size_keys if axis in self._in_parameters - in_data]
        unsized = [axis for axis in free if axis not in sizes]
        is_plain = self.renamed("") == ""
        return {
            "arrays": arrays,
            "size_keys": size_keys,
            "count": self.key(COUNT),
            "renamed": self.renamed,
            "open_axes": self.open_axes | {"zeros": [(size_keys[a], a) for a in unsized]},
            "plain_inputs": [arrays[name] for name in declaration.inputs if name not in alone],
            "outputs": [arrays[name] for name in declaration.outputs],
            "parameters": self._alike(declaration.parameters),
            "parameter_names": list(declaration.parameters),
            "feature_names": list(objective.features),
            "constants": self._alike(declaration.constants),
            "constants_in_force": _dict(
                {literal(name): f"values[{arrays[name].key}]" for name in declaration.constants}
            ),
            "ranges": [
                [literal(name), f"values[{arrays[name].key}]", *map(literal, ends)]
                for name, ends in declaration.constant_ranges.items()
            ],
            "exact_sizes": {
                self.common[algebra.length(Index(a, a))]: n
                for a, n in declaration.exact_sizes.items()
            },
            "least_sizes": {
                size_keys[a]: (a, n) for a, n in declaration.least_sizes.items() if n > 1
            },
            "defaults": {
                size_keys[a]: n
                for a, n in (defaults | ({} if declaration.inputs else {POINT.axis: 1})).items()
            },
            "kept_sizes": _dict({key: f"values[{key}]" for key in kept}),
            "keys": None if is_plain else [self.common[each] for each in objective.parameters],
            "output_keys": output_keys,
            "needed": needed
            + [key for keys in output_keys.values() for key in keys] * (objective.terms is None),
            "first_weights": self.key(weights(outputs[0])),
            "weights_by_row": [
                f"(values[{self.key(weights(y))}], {len(y.indices) - 1})" for y in outputs
            ],
            "free_axes": {
                size_keys[axis]: [
                    "start",
                    literal(sizes.get(axis)),
                    literal(self._slots(axis), 8),
                ]
                for axis in free
            },
            "shapes": [
                f"{literal(name)}: [{', '.join(f'values[{key}]' for key in arrays[name].axes)}]"
                for name in declaration.parameters
            ],
            "whole_bounds": {
                literal(name): (-np.inf if low is None else low, np.inf if high is None else high)
                for name, (low, high) in declaration.bounds.items()
                if name in declaration.parameters
            },
        }

    def _slots(self, axis: str) -> dict[str, tuple[int, int]]:
        """The parameters that have this axis: its place, and their rank."""
        found = (
            (each, [index.axis for index in each.indices]) for each in self.objective.parameters
        )
        return {each.name: (axes.index(axis), len(axes)) for each, axes in found if axis in axes}


def _axes(symbols: Iterable[Node]) -> set[str]:
    return {index.axis for node in symbols for index in node.indices}


def _dict(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"
