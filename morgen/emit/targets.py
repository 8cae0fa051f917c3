"""Print a kernel for a target, with the expression that hands it to the runtime."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from morgen.emit.linker import needed_names
from morgen.emit.literals import Call, Verbatim, formatted
from morgen.functions import FUNCTIONS
from morgen.graph.nodes import POINT, Node, consumers, walk
from morgen.passes.exposure import exposed, exposing_all
from morgen.passes.objective import Objective
from morgen.printers.kernel import Kernel, Variables, signature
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
    "call_compiled",
}
_ELEMENTWISE = ("add", "multiply", "apply")
_MOST_ARRAYS = 100  # the time to compile grows with the square of the arrays that are returned
# The runtime judges the arguments of these by the cost, as far as the cost shows them.
_UNCHECKED = ("cost", "cost_and_gradient")
_PLAIN = ("model", "features", "cost", "weighted_cost")  # so that their sines keep every digit


def _declared(objective: Objective) -> list[Node]:
    declaration = objective.declaration
    return [
        *objective.parameters,
        *declaration.constants.values(),
        *declaration.inputs.values(),
        *objective.outputs,
    ]


def key(argument: Node) -> Any:
    """Under what the runtime of a full module holds a symbol or a length."""
    if argument.op == "length":
        return Call("Key", ("length", axis_key(argument.indices[0].axis)))
    if argument.role == "weight":
        return Call("Key", tuple(argument.name.split(".", 1)))
    if argument.role in ("count", "prepared"):
        return Call("Key", (argument.role, argument.name)[: 1 + (argument.role == "prepared")])
    return argument.name


def axis_key(axis: str) -> Any:
    return Verbatim("ROWS") if axis == POINT.axis else axis


def print_short_kernel(
    kernel: Kernel, objective: Objective, target: str, common: Mapping[Node, str]
) -> tuple[str, list[Node]]:
    """For a short file: a function that takes the values of a call by name; and which it uses."""
    compiled = target == "numba" and _compiles(kernel)
    reserved = {*kernel_names(), *(LOOP_NAMES if compiled else ())}
    variables = Variables(kernel, _declared(objective), reserved, common)
    name, docstring, loops = f"_{kernel.name}", f'    """{kernel.summary}"""', []
    if compiled:
        body, listed = loop_body(kernel, variables), argument_kinds(kernel, variables).split()
        kinds = dict(zip(variables.arguments.values(), listed, strict=True))
        head = signature(f"{name}_loops", [f"{each}: Any" for each in kinds], " -> Any")
        loops = [head, docstring, *body, "", ""]
        given = [f"{name}_loops", f'"{" ".join(kinds.values())}"', *kinds]
        body = ["    " + formatted("return call_compiled", "(", given, ")", 4)]
    else:
        body = NumpyPrinter(kernel, variables, plain=True).body()
        labels = [each for node, each in variables.arguments.items() if node.role == "labels"]
        body[:0] = [f"    {each} = {each}.astype(int)" for each in labels]
    # P is both the number of rows and the divisor of the cost, which are one here.
    typed = dict.fromkeys(f"{each}: {_annotation(n)}" for n, each in variables.arguments.items())
    result = "Array" if kernel.name == "model" else "Any"
    returns = f" -> Sequence[{result}]" if compiled else f" -> tuple[{result}, ...]"
    head = signature(name, [*typed, "**_: Any"], returns)
    return "\n".join([*loops, head, docstring, *body]), list(variables.arguments)


def _annotation(argument: Node) -> str:
    if argument.op == "length" or argument.role == "count":
        return "int"
    return "Array" if argument.indices else "float"


def print_kernel(kernel: Kernel, objective: Objective, target: str) -> tuple[str, Call]:
    """For a full module, whose derivatives may be spelled in a faster but less plain way."""
    declared = _declared(objective)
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
        variables = Variables(kernel, declared, {*kernel_names(), *LOOP_NAMES, *in_place})
        body = loop_body(kernel, variables)
        options["kinds"] = argument_kinds(kernel, variables)
    else:
        variables = Variables(kernel, declared, kernel_names())
        threaded = objective.is_costly and not kernel.small
        body = NumpyPrinter(kernel, variables, kernel.name not in _PLAIN, threaded).body()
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
    options = {"problem": Verbatim("SmallChannels")} if has_channels else {}
    return "InPlaceKernel" if compiled else "SmallKernel", options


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
def kernel_names() -> frozenset[str]:
    called = (needed_names(each.code.format(u=0, v=0, w=0)) for each in FUNCTIONS.values())
    return frozenset(_KERNEL_NAMES.union(*called))
