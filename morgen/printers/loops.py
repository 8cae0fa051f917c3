"""Print a kernel as loops for Numba: over tiles of points, with the points innermost."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.schedule import is_view
from morgen.printers.arithmetic import PRODUCT, UNARY, Code, arithmetic, number
from morgen.printers.kernel import FIT, Kernel, Variables, size_name, statement
from morgen.printers.loops_plan import Loop, Plan, Stage, Task, sums_points

# What the loops call, besides the elementwise functions.
LOOP_NAMES = {
    "range", "min", "TILE", "tile_width", "common_length", "accumulate", "checked_label",
    "empty_tile", "load_row", "load_rows", "sine_row", "mix_rows", "add_row_products",
}  # fmt: skip

Subscripts = Mapping[Index, str]
Line = tuple[int, str, str]  # depth, head and value


class LoopPrinter:
    def __init__(self, kernel: Kernel, variables: Variables) -> None:
        self.kernel = kernel
        self.variables = variables
        self.plan = Plan(kernel)
        issue = variables.identifiers.issue
        self.start, self.count, self.width = issue("start"), issue("count"), issue("width")
        self.outputs = [issue(f"{result.name}_out") for result in kernel.schedule.results]
        self.names = {node: self._name(node) for node in self.plan.order if node in self.plan.kept}
        self.symbols = [node for node in variables.arguments if node.op == "symbol"]
        # Batched arguments are read through views that stretch their axes of length 1.
        self.sources = {
            node: issue(f"{name}_all") if kernel.batched else name
            for node, name in variables.arguments.items()
        }
        self._counters: dict[Index, str] = {}
        self._sizes: dict[str, str] = {}
        self._measured: list[Line] = []

    def _name(self, node: Node) -> str:
        identifiers = self.variables.identifiers
        if node.op == "symbol":
            return identifiers.issue(f"{node.name}_tile")
        return self.variables.steps.get(node) or identifiers.numbered("t")

    def body(self) -> list[str]:
        work = [line for stage in self.plan.stages for line in self._stage(stage)]
        if self.kernel.batched:
            work = self.nested([FIT], work)
        arrays = list(self._arrays())
        returned = ", ".join(self.outputs) if self.outputs[1:] else f"({self.outputs[0]},)"
        return [
            statement(head, value, indent=4 + 4 * depth) if value else "    " * (depth + 1) + head
            for depth, head, value in [*self._measured, *arrays, *work, (0, "return ", returned)]
        ]

    def kinds(self) -> str:
        """The type and rank of each argument, as `compile_loops` reads them."""
        return " ".join(
            "i0"
            if node.op == "length"
            else f"{'i' if node.role == 'labels' else 'f'}{len(self.kernel.layout(node.indices))}"
            for node in self.variables.arguments
        )

    def counter(self, index: Index) -> str:
        if index not in self._counters:
            wanted = "fit" if index == FIT else index.name
            self._counters[index] = self.variables.identifiers.issue(wanted)
        return self._counters[index]

    def size(self, index: Index) -> str:
        """The length of an axis: from the arguments or a list if they tell it."""
        if index.axis in self._sizes:
            return self._sizes[index.axis]
        found = [
            f"{self.variables.arguments[node]}.shape[{slot}]"
            for node in self.symbols
            for slot, each in enumerate(self.kernel.layout(node.indices))
            if each.axis == index.axis
        ]
        if not found:
            stacks = (node for node in self.plan.order if node.op == "stack")
            listed = [len(node.args) for node in stacks if node.indices[0].axis == index.axis]
            is_given = not listed and index != FIT
            return self.variables.length(index) if is_given else str(max(listed, default=1))
        name = self._sizes[index.axis] = self.variables.identifiers.issue(size_name(index))
        stretches = self.kernel.batched and found[1:]
        value = f"common_length({', '.join(found)})" if stretches else found[0]
        self._measured.append((0, f"{name} = ", value))
        return name

    def _arrays(self) -> Iterator[Line]:
        for node in self.symbols if self.kernel.batched else ():
            shape = _shape(map(self.size, self.kernel.layout(node.indices)))
            view = f"np.broadcast_to({self.variables.arguments[node]}, {shape})"
            yield 0, f"{self.sources[node]} = ", view
        held = [node for node in self.names if node.axes and node in self.plan.arrays]
        if any(POINT in node.axes for node in held):
            yield 0, f"{self.width} = ", f"tile_width({self.size(POINT)})"
        for node in held:
            sizes = (self.width if i == POINT else self.size(i) for i in _points_last(node.axes))
            empty = "empty_tile" if POINT in node.axes else "np.empty"
            yield 0, f"{self.names[node]} = ", f"{empty}({_shape(sizes)})"
        for name, result in zip(self.outputs, self.kernel.schedule.results, strict=True):
            varies = (FIT, *result.node.axes) if self.kernel.batched else result.layout
            layout = self.kernel.layout(result.layout)
            shape = _shape(self.size(index) if index in varies else "1" for index in layout)
            if result.node.op == "number":
                value = f"float({number(result.node.value).text})"
                yield 0, f"{name} = ", f"np.full({shape}, {value})" if layout else value
            elif layout:
                yield 0, f"{name} = ", f"np.empty({shape})"

    def _stage(self, stage: Stage) -> Iterator[Line]:
        for loop in stage.before:
            yield from _Nest(self, loop).lines()
        if not stage.sweep:
            return
        for task in (task for loop in stage.sweep for task in loop.tasks):
            if task.kind != "result" and sums_points(task.node):
                yield self.cleared(task.node)
        points = self.size(POINT)
        yield 0, f"for {self.start} in range(0, {points}, TILE):", ""
        yield 1, f"{self.count} = ", f"min(TILE, {points} - {self.start})"
        for loop in stage.sweep:
            yield from _deeper(_Nest(self, loop).lines(), 1)

    def cleared(self, node: Node) -> Line:
        name, empty = self.names[node], "-np.inf" if node.op == "logsumexp" else "0.0"
        return (0, f"{name}.fill({empty})", "") if node.axes else (0, f"{name} = ", empty)

    def nested(self, axes: Sequence[Index], lines: Iterable[Line]) -> list[Line]:
        heads = []
        for depth, index in enumerate(axes):
            length = self.count if index == POINT else self.size(index)
            heads.append((depth, f"for {self.counter(index)} in range({length}):", ""))
        return [*heads, *_deeper(lines, len(axes))]

    def stored(self, node: Node, at: Subscripts) -> str:
        """An entry of a kept node's array, or of an argument."""
        if is_view(node):
            return self.stored(node.args[0], _through(node, at))
        if node in self.names:
            return _indexed(self.names[node], [at[index] for index in _points_last(node.axes)])
        return self.outside(self.sources[node], node.indices, at)

    def outside(self, name: str, axes: Sequence[Index], at: Subscripts) -> str:
        """An entry of an argument or a result, which hold every point and not just a tile."""
        at = {**at, FIT: self.counter(FIT)}
        if at.get(POINT) == self.counter(POINT):
            # Unsigned, or Numba would test it for counting from the end.
            at[POINT] = f"np.uintp({self.start} + {at[POINT]})"
        return _indexed(name, [at.get(index, "0") for index in self.kernel.layout(axes)])


class _Nest:
    """The lines of one loop."""

    def __init__(self, printer: LoopPrinter, loop: Loop) -> None:
        self.printer = printer
        self.loop = loop
        self.axes = loop.tasks[0].axes
        self.outer = [index for index in self.axes if index != POINT]
        self.at = {index: printer.counter(index) for index in self.axes}
        self.local: dict[Node, str] = {}
        self.hoisted: dict[str, str] = {}  # names for what does not change with the point
        self.ahead: list[Line] = []  # of the whole nest
        self.before: list[Line] = []  # the loop over points
        self.after: list[Line] = []

    def lines(self) -> list[Line]:
        first = self.loop.tasks[0]
        match first.kind:
            case "load":
                return self._load(first.node)
            case "sine":
                return self._sine(first.node)
            case "matmul":
                return [(0, "", self._matmul(first.node))]
        inner = [line for task in self.loop.tasks for line in self._task(task)]
        inner = self.printer.nested([POINT] * (POINT in self.axes), inner)
        return self.ahead + self.printer.nested(self.outer, self.before + inner + self.after)

    def _load(self, node: Node) -> list[Line]:
        printer, row = self.printer, self.outer[-1:]
        at = self.at | dict.fromkeys([POINT, *row], ":")
        source = printer.outside(printer.sources[node], node.indices, at)
        source += ".T" * (bool(row) and not printer.kernel.batched)
        arguments = f"{printer.stored(node, at)}, {source}, {printer.start}, {printer.count}"
        return printer.nested(self.outer[:-1], [(0, "", f"load_row{'s' * len(row)}({arguments})")])

    def _sine(self, node: Node) -> list[Line]:
        rows = ", ".join(
            self.printer.stored(each, self.at | {POINT: ":"}) for each in (node, *node.args)
        )
        call = f"sine_row({rows}, {int(node.name == 'cos')}, {self.printer.count})"
        return self.printer.nested(self.outer, [(0, "", call)])

    def _matmul(self, node: Node) -> str:
        whole = dict.fromkeys(self.axes, ":")
        args = sorted(node.args, key=lambda arg: POINT in arg.axes)
        out, left, right = (self.printer.stored(each, whole) for each in (node, *args))
        if POINT in node.indices:
            return f"add_row_products({out}, {left}, {right}, {self.printer.count})"
        left += ".T" * (args[0].axes[0] in node.indices)
        return f"mix_rows({out}, {left}, {right}, {self.printer.count})"

    def _task(self, task: Task) -> Iterator[Line]:
        printer, node, at = self.printer, task.node, self.at
        if task.kind == "result":
            layout = printer.kernel.schedule.results[task.slot].layout
            target = printer.outside(printer.outputs[task.slot], layout, at)
            value = self.code(node, at).text
            yield 0, f"{target} = ", f"float({value})" if target.isidentifier() else value
        elif task.kind == "element":
            target = printer.stored(node, at | {node.indices[0]: str(task.slot)})
            yield 0, f"{target} = ", self.code(task.operands[0], at).text
        elif task.kind == "term":
            yield self._term(node)
        else:
            name, is_array = printer.names[node], bool(node.axes) and node in printer.plan.arrays
            local = printer.variables.identifiers.issue(name) if is_array else name
            yield 0, f"{local} = ", self.expression(node, at).text
            self.local[node] = local
            if is_array:
                yield 0, f"{printer.stored(node, at)} = ", local

    def _term(self, node: Node) -> Line:
        printer, at = self.printer, self.at
        term = self.code(node.args[0], at)
        if node.op == "scatter":
            return 0, f"{printer.stored(node, self._labelled(node, at))} += ", term.text
        text, target = term.text, printer.stored(node, at)
        if node.op == "contract":
            other = self.code(node.args[1], at)
            product = f"{term.within(PRODUCT)} * {other.within(UNARY)}"
            text = f"chain({text}, {other.text})" if node.name else product
        if not sums_points(node):
            self.ahead.append(printer.cleared(node))
        if node.op == "logsumexp":
            return 0, f"{target} = ", f"np.logaddexp({target}, {text})"
        if not sums_points(node):
            return 0, f"{target} += ", text
        total = printer.variables.identifiers.numbered("total")
        self.before.append((0, f"{total} = ", "0.0"))
        self.after.append((0, f"{target} += ", total))
        return 0, f"{total} = ", f"accumulate({total}, {text})"

    def _labelled(self, node: Node, at: Subscripts) -> Subscripts:
        label, levels = self.code(node.args[1], at).text, self.printer.size(node.indices[0])
        return {**at, node.indices[0]: f"checked_label({label}, {levels})"}

    def code(self, node: Node, at: Subscripts, hoist: bool = True) -> Code:
        """One entry of `node`."""
        if node in self.local:
            return Code(self.local[node])
        hoists = hoist and POINT in self.axes and POINT not in node.axes and node.op != "number"
        if node in self.printer.names or node.op == "symbol":
            code = Code(self.printer.stored(node, at))
        else:
            code = self.expression(node, at, hoist and not hoists)
        if not hoists or code.text.isidentifier():
            return code
        if code.text not in self.hoisted:
            self.hoisted[code.text] = name = self.printer.variables.identifiers.numbered("c")
            self.before.append((0, f"{name} = ", code.text))
        return Code(self.hoisted[code.text])

    def expression(self, node: Node, at: Subscripts, hoist: bool = True) -> Code:
        match node.op:
            case "number":
                return number(node.value)
            case "length":
                return Code(f"float({self.printer.size(node.indices[0])})")
            case "position":
                return Code(f"float({at[node.indices[0]]})")
            case "rename" | "pick":
                return self.code(node.args[0], _through(node, at), hoist)
            case "gather":
                return self.code(node.args[0], self._labelled(node, at), hoist=False)
        return arithmetic(node, _Operands(self, node, at, hoist))


class _Operands:
    """The code of the arguments of one elementwise node."""

    def __init__(self, nest: _Nest, node: Node, at: Subscripts, hoist: bool) -> None:
        self.nest, self.node, self.at, self.hoist = nest, node, at, hoist

    def __call__(self, node: Node) -> Code:
        return self.nest.code(node, self.at, self.hoist)

    def is_step(self, node: Node) -> bool:
        return node is not self.node and node in self.nest.printer.names


def _through(view: Node, at: Subscripts) -> Subscripts:
    """The subscripts of the argument of a view."""
    if view.op == "pick":
        return {**at, view.indices[0]: str(int(view.value))}
    return {old: at[new] for old, new in zip(view.args[0].axes, view.indices, strict=True)}


def _points_last(axes: Iterable[Index]) -> list[Index]:
    return sorted(axes, key=lambda index: index == POINT)


def _indexed(name: str, subscripts: list[str]) -> str:
    while subscripts[-1:] == [":"]:
        subscripts.pop()
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


def _shape(sizes: Iterable[str]) -> str:
    listed = list(sizes)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"


def _deeper(lines: Iterable[Line], levels: int) -> list[Line]:
    return [(depth + levels, head, value) for depth, head, value in lines]
