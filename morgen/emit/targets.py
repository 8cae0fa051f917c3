"""Print a kernel for a target, with the expression that hands it to the runtime."""

from dataclasses import replace
from functools import cache
from typing import Any

from morgen.emit.bundle import global_names
from morgen.emit.literals import Call, Verbatim
from morgen.functions import FUNCTIONS
from morgen.graph.nodes import POINT, consumers, walk
from morgen.passes.exposure import exposed, exposing_all
from morgen.passes.objective import Objective
from morgen.printers.kernel import Kernel, Variables, key, signature
from morgen.printers.loops import IN_PLACE_ARGUMENTS, LOOP_NAMES, argument_kinds, loop_body
from morgen.printers.numpy import NumpyPrinter

TARGETS = ("numpy", "numba")

_KERNEL_NAMES = {
    "np",
    "whole_power",
    "float",
    "stack",
    "inner",
    "sin_and_cos",
    "sum_rows",
    "sum_by_label",
    "logsumexp",
    "chain_sum",
}
_ELEMENTWISE = ("add", "multiply", "apply")
_MOST_ARRAYS = 100  # the time to compile grows with the square of the arrays that are returned
# The runtime judges the arguments of these by the cost, as far as the cost shows them.
_UNCHECKED = ("cost", "cost_and_gradient")
_PLAIN = ("model", "features", "cost", "weighted_cost")  # every kind of module predicts alike


def print_kernel(
    kernel: Kernel, objective: Objective, target: str, tuned: bool = False
) -> tuple[str, Call]:
    """With `tuned`, derivatives may be spelled in a way that is faster but less plain."""
    declared = [*objective.parameters, *objective.declaration.constants.values()]
    declared += [*objective.declaration.inputs.values(), *objective.outputs]
    compiled = target == "numba" and _compiles(kernel)
    options: dict[str, Any] = {}
    if kernel.name in _UNCHECKED:
        if compiled:
            kernel = replace(kernel, schedule=exposing_all(kernel.schedule))
        elif vectors := _broadcast_vectors(kernel):
            options["by_row"] = vectors
        options["exposes"] = tuple(map(key, exposed(kernel.schedule)))
    in_place = IN_PLACE_ARGUMENTS if compiled and kernel.small else ()
    if compiled:
        variables = Variables(kernel, declared, {*_reserved(), *LOOP_NAMES, *in_place})
        body = loop_body(kernel, variables)
        options["kinds"] = argument_kinds(kernel, variables)
    else:
        variables = Variables(kernel, declared, _reserved())
        threaded = tuned and objective.is_costly and not kernel.small
        body = NumpyPrinter(kernel, variables, tuned and kernel.name not in _PLAIN, threaded).body()
    name = f"_{kernel.name}"
    head = signature(name, in_place or variables.arguments.values())
    lines = [head, f'    """{kernel.summary}"""', *body]
    arguments = (Verbatim(name), *map(key, variables.arguments))
    kind = "CompiledKernel" if compiled else "Kernel"
    if kernel.small:
        kind, options = _small_wiring(kernel, compiled)
    return "\n".join(lines), Call(kind, arguments, options)


def _small_wiring(kernel: Kernel, compiled: bool) -> tuple[str, dict[str, Any]]:
    """The runtime's class for a small kernel, and its options."""
    has_channels = len(kernel.schedule.results[0].layout) > 1
    if compiled and not has_channels:
        return "CompiledCurve", {}
    linearise = Verbatim("linearise_channels" if has_channels else "linearise_curve")
    return "InPlaceKernel" if compiled else "SmallKernel", {"linearise": linearise}


def _broadcast_vectors(kernel: Kernel) -> tuple[str, ...]:
    """The parameters w[c] whose only use is elementwise, with arrays of shape (P, C)."""
    users = consumers(walk(result.node for result in kernel.schedule.results))
    return tuple(
        node.name
        for node in users
        if node.role == "parameter"
        and len(node.axes) == 1
        and all(
            user.op in _ELEMENTWISE and user.axes == (POINT, *node.axes) for user in users[node]
        )
    )


def _compiles(kernel: Kernel) -> bool:
    """The other kernels stay with NumPy."""
    results = kernel.schedule.results
    calls = (node for node in walk(result.node for result in results) if node.op == "apply")
    needs_scipy = any("special." in FUNCTIONS[node.name].code for node in calls)
    arrays = sum(bool(kernel.layout(result.layout)) for result in results)
    return kernel.hot and not needs_scipy and arrays <= _MOST_ARRAYS


@cache
def _reserved() -> frozenset[str]:
    called = (global_names(each.code.format(u=0, v=0, w=0)) for each in FUNCTIONS.values())
    return frozenset(_KERNEL_NAMES.union(*called))
