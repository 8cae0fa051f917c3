"""Arrange a schedule as loops: what is kept, what runs together, and in which order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from morgen.functions import FUNCTIONS
from morgen.graph.algebra import split_power, unrenamed
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.schedule import is_view
from morgen.printers.kernel import Kernel

_INLINE = ("add", "multiply", "apply", "rename", "pick")
_REDUCTIONS = ("sum", "contract", "logsumexp", "scatter")
# With more arrays in a loop, the compiler gives up proving that they do not overlap.
_WRITES_PER_LOOP = 10

Kind = Literal[
    "value",  # one entry of `node`
    "term",  # one term of the reduction `node`
    "element",  # argument `slot` of the stack `node`
    "result",  # one entry of result `slot`
    "load", "sine", "matmul",  # a call that does a whole tile of `node`
]  # fmt: skip


class Task(NamedTuple):
    kind: Kind
    node: Node
    axes: tuple[Index, ...]  # to loop over
    operands: tuple[Node, ...]
    slot: int = 0


@dataclass
class Loop:
    """Tasks under one nest of `for` statements."""

    tasks: list[Task]
    is_open: bool  # to further tasks
    local: set[Node] = field(default_factory=set)  # values that need no array to be read here

    def accepts(self, task: Task, tiled: bool) -> bool:
        has_room = (
            not (tiled and POINT in task.axes)
            or sum(map(self._writes, [*self.tasks, task])) <= _WRITES_PER_LOOP
        )
        return self.is_open and {*task.axes} == {*self.tasks[0].axes} and has_room

    def _writes(self, task: Task) -> bool:
        """Whether `task` may add an array to those written. A sum over points is in a register."""
        if task.kind == "result":
            return task.node not in self.local
        return not sums_points(task.node)


class Stage(NamedTuple):
    """Work without points, then one sweep over the tiles."""

    before: list[Loop]
    sweep: list[Loop]


class Plan:
    """A sweep takes the points in tiles, which suits vector instructions, or else one by one."""

    def __init__(self, kernel: Kernel, tiled: bool = True) -> None:
        self.kernel, self.tiled = kernel, tiled
        self.order = walk(result.node for result in kernel.schedule.results)
        self.kept = {step.node for step in kernel.schedule.steps}
        if not tiled:
            self.kept -= self._only_returned()
        for node in self.order:
            self.kept.update(_worth_keeping(node, tiled))
        self.arrays: set[Node] = set()  # the kept nodes that are read outside their own loop
        self.stages = list(self._stages())

    def _only_returned(self) -> set[Node]:
        returned = Counter(result.node for result in self.kernel.schedule.results)
        read = {arg for node in self.order for arg in node.args}
        return {node for node, count in returned.items() if count == 1 and node not in read}

    def _stages(self) -> Iterator[Stage]:
        sweeps: dict[Node, int] = {}  # how many must be over before a node is known
        tasks: list[tuple[int, Task]] = []
        for node in self.order:
            stage = max((sweeps[arg] for arg in node.args), default=0)
            sweeps[node] = stage + sums_points(node)
            if node in self.kept:
                tasks += [(stage, task) for task in _tasks(node, self.tiled)]
        for slot, (_, node, layout) in enumerate(self.kernel.schedule.results):
            axes = node.axes if self.kernel.batched else layout
            if node.op != "number" or not self.tiled:  # else they are filled in as they are made
                tasks.append((sweeps[node], Task("result", node, axes, (node,), slot)))

        for stage in range(max(sweeps.values(), default=0) + 1):
            own = [task for at, task in tasks if at == stage]
            ends = [task for task in own if task.kind == "result" or sums_points(task.node)]
            ends = [task for task in ends if POINT in task.axes]
            # No tile outlives its sweep, so a later sweep computes again what it needs.
            operands = (operand for task in ends for operand in task.operands)
            needed = {*walk(operands, stop=lambda node: POINT not in node.axes)}
            tiles = [
                task
                for _, task in tasks
                if task.kind != "result" and POINT in task.node.axes and task.node in needed
            ]
            tiles.sort(key=lambda task: task.kind != "load")  # so that no load splits a loop
            yield Stage(
                self._fused(task for task in own if POINT not in task.axes),
                self._fused(tiles + ends),
            )

    def _fused(self, tasks: Iterable[Task]) -> list[Loop]:
        """Put each task in the first loop over its axes that has all that it reads."""
        loops: list[Loop] = []
        done_in: dict[Node, int] = {}
        for task in tasks:
            reads = self._reads(task)
            earliest = max(
                (
                    done_in[node] + (shifted or node not in loops[done_in[node]].local)
                    for node, shifted in reads
                    if node in done_in
                ),
                default=0,
            )
            fuses = not self.tiled or self._fuses(task)
            places = range(earliest, len(loops))
            fitting = (at for at in places if loops[at].accepts(task, self.tiled))
            place = next(fitting, len(loops)) if fuses else len(loops)
            if place == len(loops):
                loops.append(Loop([], fuses))
            loop = loops[place]
            loop.tasks.append(task)
            self.arrays.update(node for node, _ in reads if node not in loop.local)
            if task.kind == "value":
                loop.local.add(task.node)
            if task.kind != "result":
                done_in[task.node] = max(place, done_in.get(task.node, 0))
        return loops

    def _fuses(self, task: Task) -> bool:
        """Whether `task` runs along the points in memory, and so leaves a loop vectorised."""
        if task.kind == "result":
            return self.kernel.points_last or POINT not in task.axes or len(task.axes) == 1
        return task.kind in ("value", "term", "element") and not _by_label(task.node)

    def _reads(self, task: Task) -> list[tuple[Node, bool]]:
        """The kept nodes that `task` reads, and for each whether at other subscripts."""
        nodes = walk(task.operands, stop=self.kept.__contains__)
        views = (node for node in nodes if is_view(node))
        shifted = {*walk(views, stop=self.kept.__contains__)}
        return [(node, node in shifted) for node in nodes if node in self.kept]


def sums_points(node: Node) -> bool:
    return node.op in _REDUCTIONS and POINT not in node.axes and POINT in _spanned(node)


def _by_label(node: Node) -> bool:
    return node.op in ("gather", "scatter")


def _spanned(node: Node) -> tuple[Index, ...]:
    """The axes of the loop that computes `node`."""
    if node.op not in _REDUCTIONS:
        return node.axes
    return tuple(dict.fromkeys(index for arg in node.args for index in arg.axes))


def _is_sine(node: Node) -> bool:
    return node.calls("sin", "cos") and POINT in node.axes and node.args[0].role != "labels"


def _is_matmul(node: Node) -> bool:
    if node.op != "contract" or node.name or len(node.indices) != 1:
        return False
    arrays = [unrenamed(arg) for arg in node.args]
    are_matrices = all(len(each.axes) == 2 and each.op != "pick" for each in arrays)
    shared = {*node.args[0].axes} & {*node.args[1].axes}
    return are_matrices and shared == {*node.indices} and POINT in _spanned(node)


def _is_invariant_call(node: Node) -> bool:
    """A C compiler cannot lift these out of the loop over points, since they may set errno."""
    is_product = node.calls("power") and node.args[1].op == "number" and node.args[1].value % 1 == 0
    is_call = node.op == "apply" and "(" in FUNCTIONS[node.name].c and not is_product
    return is_call and POINT not in node.axes


def _worth_keeping(node: Node, tiled: bool) -> Iterator[Node]:
    """Those of `node` and its arguments that cannot, or should not, be part of an expression."""
    is_data = node.op == "symbol" and POINT in node.axes and node.role != "labels"
    is_sine, is_matmul = tiled and _is_sine(node), tiled and _is_matmul(node)
    is_inline = not node.args or node.op in _INLINE or (node.op == "gather" and not tiled)
    if (is_data if tiled else _is_invariant_call(node)) or is_sine or not is_inline:
        yield node
    for arg in node.args:
        repeats = POINT in arg.axes and len(arg.axes) < len(_spanned(node))
        divides = node.op == "multiply" and split_power(arg)[1] < 0
        while is_view(arg):
            arg = arg.args[0]
        if is_sine and arg.op != "symbol":
            yield arg
        if arg.args and (is_matmul or (repeats and not divides)):
            yield arg


def _tasks(node: Node, tiled: bool) -> list[Task]:
    if node.op == "stack":
        axes = tuple(index for index in node.axes if index not in node.indices)
        return [Task("element", node, axes, (arg,), slot) for slot, arg in enumerate(node.args)]
    kind: Kind = "term" if node.op in _REDUCTIONS else "value"
    if node.op == "symbol":
        kind = "load"
    elif tiled and _is_sine(node):
        kind = "sine"
    elif tiled and _is_matmul(node):
        kind = "matmul"
    return [Task(kind, node, _spanned(node), node.args)]
