"""Print one nest of loops, from the tasks that share it."""

from collections.abc import Iterator

from morgen.graph.nodes import POINT, Node
from morgen.printers.arithmetic import PRODUCT, UNARY, Code, arithmetic, number
from morgen.printers.loops_plan import Loop, Task, sums_points
from morgen.printers.loops_storage import Line, Storage, Subscripts, through


class Nest:
    """The lines of one loop."""

    def __init__(self, storage: Storage, loop: Loop) -> None:
        self.storage = storage
        self.loop = loop
        self.axes = loop.tasks[0].axes
        self.outer = [index for index in self.axes if index != POINT]
        self.at = {index: storage.counter(index) for index in self.axes}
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
        inner = self.storage.nested([POINT] * (POINT in self.axes), inner)
        return self.ahead + self.storage.nested(self.outer, self.before + inner + self.after)

    def _load(self, node: Node) -> list[Line]:
        storage, row = self.storage, self.outer[-1:]
        at = self.at | dict.fromkeys([POINT, *row], ":")
        source = storage.outside(storage.sources[node], node.indices, at)
        source += ".T" * (bool(row) and not storage.kernel.points_last)
        arguments = f"{storage.stored(node, at)}, {source}, {storage.start}, {storage.count}"
        return storage.nested(self.outer[:-1], [(0, "", f"load_row{'s' * len(row)}({arguments})")])

    def _sine(self, node: Node) -> list[Line]:
        rows = ", ".join(
            self.storage.stored(each, self.at | {POINT: ":"}) for each in (node, *node.args)
        )
        call = f"sine_row({rows}, {int(node.name == 'cos')}, {self.storage.count})"
        return self.storage.nested(self.outer, [(0, "", call)])

    def _matmul(self, node: Node) -> str:
        whole = dict.fromkeys(self.axes, ":")
        args = sorted(node.args, key=lambda arg: POINT in arg.axes)
        out, left, right = (self.storage.stored(each, whole) for each in (node, *args))
        if POINT in node.indices:
            return f"add_row_products({out}, {left}, {right}, {self.storage.count})"
        left += ".T" * (args[0].axes[0] in node.indices)
        return f"mix_rows({out}, {left}, {right}, {self.storage.count})"

    def _task(self, task: Task) -> Iterator[Line]:
        storage, node, at = self.storage, task.node, self.at
        if task.kind == "result":
            layout = storage.kernel.schedule.results[task.slot].layout
            target = storage.outside(storage.outputs[task.slot], layout, at)
            value = self.code(node, at).text
            yield 0, f"{target} = ", f"float({value})" if target.isidentifier() else value
        elif task.kind == "element":
            target = storage.stored(node, at | {node.indices[0]: str(task.slot)})
            yield 0, f"{target} = ", self.code(task.operands[0], at).text
        elif task.kind == "term":
            yield self._term(node)
        else:
            name, is_array = storage.names[node], bool(node.axes) and node in storage.plan.arrays
            local = storage.variables.identifiers.issue(name) if is_array else name
            yield 0, f"{local} = ", self.expression(node, at).text
            self.local[node] = local
            if is_array:
                yield 0, f"{storage.stored(node, at)} = ", local

    def _term(self, node: Node) -> Line:
        storage, at = self.storage, self.at
        term = self.code(node.args[0], at)
        if node.op == "scatter":
            return 0, f"{storage.stored(node, self._labelled(node, at))} += ", term.text
        text, target = term.text, storage.stored(node, at)
        if node.op == "contract":
            other = self.code(node.args[1], at)
            product = f"{term.within(PRODUCT)} * {other.within(UNARY)}"
            text = f"chain({text}, {other.text})" if node.name else product
        if not sums_points(node):
            self.ahead.append(storage.cleared(node))
        if node.op == "logsumexp":
            return 0, f"{target} = ", f"np.logaddexp({target}, {text})"
        if not sums_points(node):
            return 0, f"{target} += ", text
        total = storage.variables.identifiers.numbered("total")
        self.before.append((0, f"{total} = ", "0.0"))
        self.after.append((0, f"{target} += ", total))
        return 0, f"{total} = ", f"accumulate({total}, {text})"

    def _labelled(self, node: Node, at: Subscripts) -> Subscripts:
        label, levels = self.code(node.args[1], at).text, self.storage.size(node.indices[0])
        return {**at, node.indices[0]: f"checked_label({label}, {levels})"}

    def code(self, node: Node, at: Subscripts, hoist: bool = True) -> Code:
        """One entry of `node`."""
        if node in self.local:
            return Code(self.local[node])
        hoists = hoist and POINT in self.axes and POINT not in node.axes and node.op != "number"
        if node in self.storage.names or node.op == "symbol":
            code = Code(self.storage.stored(node, at))
        else:
            code = self.expression(node, at, hoist and not hoists)
        if not hoists or code.text.isidentifier():
            return code
        if code.text not in self.hoisted:
            self.hoisted[code.text] = name = self.storage.variables.identifiers.numbered("c")
            self.before.append((0, f"{name} = ", code.text))
        return Code(self.hoisted[code.text])

    def expression(self, node: Node, at: Subscripts, hoist: bool = True) -> Code:
        match node.op:
            case "number":
                return number(node.value)
            case "length":
                return Code(f"float({self.storage.size(node.indices[0])})")
            case "position":
                return Code(f"float({at[node.indices[0]]})")
            case "rename" | "pick":
                return self.code(node.args[0], through(node, at), hoist)
            case "gather":
                return self.code(node.args[0], self._labelled(node, at), hoist=False)
        return arithmetic(node, _Operands(self, node, at, hoist))


class _Operands:
    """The code of the arguments of one elementwise node."""

    def __init__(self, nest: Nest, node: Node, at: Subscripts, hoist: bool) -> None:
        self.nest, self.node, self.at, self.hoist = nest, node, at, hoist

    def __call__(self, node: Node) -> Code:
        return self.nest.code(node, self.at, self.hoist)

    def is_step(self, node: Node) -> bool:
        return node is not self.node and node in self.nest.storage.names
