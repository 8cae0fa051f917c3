"""Print a kernel as loops for Numba: over tiles of points, with the points innermost."""

from collections.abc import Iterator

from morgen.graph.nodes import POINT
from morgen.printers.kernel import FIT, Kernel, Variables, statement
from morgen.printers.loops_nest import Nest
from morgen.printers.loops_plan import Stage, sums_points
from morgen.printers.loops_storage import Line, Storage, deeper

# What the loops call, besides the elementwise functions.
LOOP_NAMES = {
    "range", "min", "TILE", "tile_width", "common_length", "accumulate", "checked_label",
    "empty_tile", "load_row", "load_rows", "sine_row", "mix_rows", "add_row_products", "piece_of",
}  # fmt: skip
IN_PLACE_ARGUMENTS = ("params", "given", "results", "at")  # all that a small kernel takes


def loop_body(kernel: Kernel, variables: Variables) -> list[str]:
    storage = Storage(kernel, variables)
    work = [line for stage in storage.plan.stages for line in _stage(storage, stage)]
    if kernel.batched and work:
        work = storage.nested([FIT], work)
    arrays, outputs = list(storage.allocations()), storage.outputs
    returned = ", ".join(outputs) if outputs[1:] else f"({outputs[0]},)"
    if kernel.small:
        arrays, returned = [*storage.unpacking(), *arrays], "0"
    return [
        statement(head, value, indent=4 + 4 * depth) if value else "    " * (depth + 1) + head
        for depth, head, value in [*storage.measured, *arrays, *work, (0, "return ", returned)]
    ]


def argument_kinds(kernel: Kernel, variables: Variables) -> str:
    """The type and rank of each argument, as `compile_loops` reads them."""
    return " ".join(
        "i0"
        if node.op == "length"
        else f"{'i' if node.role == 'labels' else 'f'}{len(kernel.layout(node.indices))}"
        for node in variables.arguments
    )


def _stage(storage: Storage, stage: Stage) -> Iterator[Line]:
    for loop in stage.before:
        yield from Nest(storage, loop).lines()
    if not stage.sweep:
        return
    for task in (task for loop in stage.sweep for task in loop.tasks):
        if task.kind != "result" and sums_points(task.node):
            yield storage.cleared(task.node)
    points = storage.size(POINT)
    yield 0, f"for {storage.start} in range(0, {points}, TILE):", ""
    yield 1, f"{storage.count} = ", f"min(TILE, {points} - {storage.start})"
    for loop in stage.sweep:
        yield from deeper(Nest(storage, loop).lines(), 1)
