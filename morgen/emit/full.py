"""The kernels of a full module, and the `SPEC` that hands them to the runtime."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from morgen.costs import TUNING
from morgen.emit import kernels
from morgen.emit.literals import Call, Verbatim
from morgen.emit.structure import StructureWriter, given
from morgen.emit.targets import axis_key, print_kernel
from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.objective import Objective
from morgen.passes.structure import Structure
from morgen.printers.kernel import Kernel


class FullModule:
    """`sources` are the printed kernels, and `spec` and `structure` are expressions.

    `constants` are the stored values that replace the declared ones.
    """

    def __init__(
        self, objective: Objective, target: str, constants: Any, start: Any, levels: Any = None
    ) -> None:
        self.objective, self.target, self.found = objective, target, Structure(objective)
        self.kernels: list[Kernel] = []
        self.sources: list[str] = []
        self.spec = self._spec(objective.declaration.constant_values | constants, levels)
        lacks_delta = "delta" in objective.declaration.implied - constants.keys()
        writer = StructureWriter(self.found, target, self._wired)
        self.structure = writer.structure(start, lacks_delta)

    def _wired(self, kernel: Kernel) -> Call:
        source, wiring = print_kernel(kernel, self.objective, self.target)
        self.kernels.append(kernel)
        self.sources.append(source)
        return wiring

    def _spec(self, constants: Mapping[str, Any], levels: Any) -> Call:
        objective, declaration = self.objective, self.objective.declaration
        model = kernels.model_kernel(objective)
        chosen = [model, *kernels.feature_kernels(objective), *kernels.cost_kernels(objective)]
        chosen += [kernels.jacobian_kernel(objective), kernels.scores_kernel(objective)]
        chosen += [*kernels.hessian_kernels(objective), *kernels.observation_kernels(objective)]
        rows = [
            *(step.node for step in model.schedule.steps),
            *objective.outputs,
            *declaration.inputs.values(),
        ]
        reader = "functools.partial(encode_in_order, LEVELS)" if levels else "encode_labels"
        layouts = kernels.feature_layouts(objective).items()
        fields = {
            "parameters": axes_by_name(declaration.parameters),
            "inputs": axes_by_name(declaration.inputs),
            "outputs": axes_by_name(declaration.outputs),
            "kernels": {kernel.name: self._wired(kernel) for kernel in chosen},
            "temporaries": dict(
                Counter(_axis_names(node.axes) for node in rows if POINT in node.axes)
            ),
        }
        optional = {
            "features": {name: tuple(axis_key(i.axis) for i in layout) for name, layout in layouts},
            "constants": axes_by_name(declaration.constants),
            "implicit": declaration.implicit,
            "labels": declaration.label_axes,
            "read_constants": constants
            and Call(
                "RobustConstants" if declaration.cost_name in TUNING else "Constants",
                (dict(constants), declaration.constant_ranges),
            ),
            "read_labels": declaration.label_axes and Verbatim(reader),
            "locate_labels": declaration.quoted and Call("QuotedLabels", (declaration.quoted,)),
            "sizes": default_sizes(objective),
            "exact_sizes": declaration.exact_sizes,
            "least_sizes": declaration.least_sizes,
            "by_row": objective.terms is None and Verbatim("require_weights_by_row"),
            "compiled": self.target == "numba",
            "costly": self.target == "numpy" and objective.is_costly,
        }
        lacking = {} if objective.takes_sigma else {"takes_sigma": False}
        return Call("Spec", keywords=fields | given(optional) | lacking)


def _axis_names(indices: Iterable[Index]) -> tuple[str, ...]:
    return tuple(index.axis for index in indices if index != POINT)


def axes_by_name(symbols: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    return {name: _axis_names(symbol.indices) for name, symbol in symbols.items()}


def default_sizes(objective: Objective) -> dict[str, int]:
    """An axis that only numeric subscripts name is as long as they need."""
    least = objective.declaration.least_sizes
    return {axis: size for axis, size in least.items() if "." in axis} | objective.declaration.sizes
