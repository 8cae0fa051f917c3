"""What the templates of the short files need: kernels, and the pieces of their plain checks."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from morgen.emit import kernels
from morgen.emit.full import default_sizes
from morgen.emit.literals import Verbatim, literal
from morgen.emit.targets import kernel_names, print_short_kernel
from morgen.graph import algebra
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.hessian import direction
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
        self._given = _axes(
            [*objective.parameters, *declaration.constants.values(), *declaration.inputs.values()]
        )
        self._given |= {
            POINT.axis,
            *declaration.exact_sizes,
            *declaration.label_axes.values(),
            *declaration.quoted,
            *default_sizes(objective),
        }
        self.sources: list[str] = []
        self.open_axes: dict[str, list[tuple[str, str]]] = {"": []}
        self._lengths: set[str] = set()
        for kernel in (kernels.model_kernel(objective), *kernels.feature_kernels(objective)):
            self.add(kernel)
        for kernel in kernels.whole_cost_kernels(objective) if include != "predict" else ():
            self.add(kernel)

    def _name_values(self, symbols: Iterable[Node]) -> None:
        objective, declaration = self.objective, self.objective.declaration
        issue = Identifiers(
            {*kernel_names(), "levels", "_", *(LOOP_NAMES if self.target == "numba" else ())}
        ).issue
        noise = [
            each(y) for y in objective.outputs for each in (weights, sigma, kernels.entry_variable)
        ]
        noise += map(direction, objective.parameters)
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
        indices += [Index(axis, axis) for axis in declaration.quoted]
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
        """Arrays of one shape, which one statement can check."""
        groups: dict[Any, list[Argument]] = {}
        for each in map(self.arrays.__getitem__, names):
            kind = tuple(each.axes) if each.key == literal(each.name) else each.name
            groups.setdefault(kind, []).append(each)
        return [(group, group[0].axes) for group in groups.values()]

    def renamed(self, params: str) -> str:
        """An expression for the parameters under their identifiers."""
        arrays = [self.arrays[name] for name in self.objective.declaration.parameters]
        if all(each.key == literal(each.name) for each in arrays):
            return params
        return f"dict(zip(KEYS, {params}.values(), strict=True))"

    def fields(self) -> dict[str, Any]:
        return self._input_fields() | self._size_fields() | self._cost_fields()

    def _input_fields(self) -> dict[str, Any]:
        declaration, arrays = self.objective.declaration, self.arrays
        axes = [*declaration.label_axes.values()]
        alone = [name for name, axis in declaration.label_axes.items() if axes.count(axis) == 1]
        held = {name: f"values[{arrays[name].key}]" for name in declaration.constants}
        ranges = declaration.constant_ranges.items()
        return {
            "arrays": arrays,
            "plain_inputs": [arrays[name] for name in declaration.inputs if name not in alone],
            "parameters": self._alike(declaration.parameters),
            "parameter_names": list(declaration.parameters),
            "feature_names": list(self.objective.features),
            "constants": self._alike(declaration.constants),
            "constants_in_force": _dict({literal(name): value for name, value in held.items()}),
            "ranges": [[literal(name), held[name], *map(literal, ends)] for name, ends in ranges],
        }

    def _size_fields(self) -> dict[str, Any]:
        """Where the length of each axis comes from."""
        objective, declaration, keys = self.objective, self.objective.declaration, self.size_keys
        sizes, in_parameters = default_sizes(objective), _axes(objective.parameters)
        in_inputs, in_outputs = _axes(declaration.inputs.values()), _axes(objective.outputs)
        in_data = in_inputs | in_outputs | _axes(declaration.constants.values())
        in_data |= {*declaration.exact_sizes, *declaration.label_axes.values()}
        free = [axis for axis in keys if axis in in_parameters - in_data]
        defaults = {a: n for a, n in sizes.items() if a in self._lengths - in_parameters}
        # What only the outputs give, a fit must keep in order to predict.
        kept = [key for key, axis in self.open_axes["model"] if axis in in_data]
        kept += [keys[axis] for axis in defaults if axis in in_outputs - in_inputs]
        defaults |= {} if declaration.inputs else {POINT.axis: 1}
        exact, arrays = (
            declaration.exact_sizes,
            map(self.arrays.__getitem__, declaration.parameters),
        )
        return {
            "size_keys": keys,
            "open_axes": self.open_axes | {"zeros": [(keys[a], a) for a in free if a not in sizes]},
            "exact_sizes": {self.common[algebra.length(Index(a, a))]: exact[a] for a in exact},
            "least_sizes": {keys[a]: (a, n) for a, n in declaration.least_sizes.items() if n > 1},
            "defaults": {keys[axis]: size for axis, size in defaults.items()},
            "kept_sizes": _dict({key: f"values[{key}]" for key in kept}),
            "has_free_axes": bool(free),
            "free_sizes": [f"{keys[axis]}: {sizes[axis]}" for axis in free if axis in sizes],
            "parameter_axes": {each.name: [*map(Verbatim, each.axes)] for each in arrays},
        }

    def _cost_fields(self) -> dict[str, Any]:
        objective, declaration, common = self.objective, self.objective.declaration, self.common
        outputs = objective.outputs
        output_keys = {y.name: [common[y], common[weights(y)], common[sigma(y)]] for y in outputs}
        needed = [common[node] for node in declaration.inputs.values()]
        if objective.terms is None:  # then a row counts only if it is whole
            needed += [key for keys in output_keys.values() for key in keys]
        by_row = [f"(values[{self.key(weights(y))}], {len(y.indices) - 1})" for y in outputs]
        bounds = {name: declaration.bounds.get(name) for name in declaration.parameters}
        return {
            "count": self.key(COUNT),
            "renamed": self.renamed,
            "keys": self.renamed("") and [common[each] for each in objective.parameters],
            "outputs": [self.arrays[name] for name in declaration.outputs],
            "output_keys": output_keys,
            "needed": needed,
            "first_weights": self.key(weights(outputs[0])),
            "weights_by_row": by_row,
            "whole_bounds": {
                literal(name): _closed(*pair) for name, pair in bounds.items() if pair
            },
        }


def _closed(lower: Any, upper: Any) -> tuple[Any, Any]:
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def _axes(symbols: Iterable[Node]) -> set[str]:
    return {index.axis for node in symbols for index in node.indices}


def _dict(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"
