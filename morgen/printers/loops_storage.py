"""Where the values of a kernel's loops live: names, lengths, arrays and subscripts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.schedule import is_view
from morgen.printers.arithmetic import number
from morgen.printers.kernel import FIT, Kernel, Variables, size_name
from morgen.printers.loops_plan import Plan

Subscripts = Mapping[Index, str]
Line = tuple[int, str, str]  # depth, head and value


class Storage:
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
        self.measured: list[Line] = []

    def _name(self, node: Node) -> str:
        identifiers = self.variables.identifiers
        if node.op == "symbol":
            return identifiers.issue(f"{node.name}_tile")
        return self.variables.steps.get(node) or identifiers.numbered("t")

    def counter(self, index: Index) -> str:
        if index not in self._counters:
            wanted = "fit" if index == FIT else index.name
            self._counters[index] = self.variables.identifiers.issue(wanted)
        return self._counters[index]

    def size(self, index: Index) -> str:
        """The length of an axis: from the arguments or a list if they tell it."""
        if index.axis in self._sizes:
            return self._sizes[index.axis]
        if self.kernel.small:
            return self.variables.length(index)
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
        self.measured.append((0, f"{name} = ", value))
        return name

    def allocations(self) -> Iterator[Line]:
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
        for slot, result in enumerate(self.kernel.schedule.results):
            name = self.outputs[slot]
            varies = (FIT, *result.node.axes) if self.kernel.batched else result.layout
            layout = self.kernel.layout(result.layout)
            shape = _shape(self.size(index) if index in varies else "1" for index in layout)
            value = f"float({number(result.node.value).text})" * (result.node.op == "number")
            if self.kernel.small:
                yield 0, f"{name} = ", f"piece_of(results.ravel(), at[{slot}], {shape})"
                yield from [(0, "", f"{name}.fill({value})")] * bool(value)
            elif value:
                yield 0, f"{name} = ", f"np.full({shape}, {value})" if layout else value
            elif layout:
                yield 0, f"{name} = ", f"np.empty({shape})"

    def unpacking(self) -> Iterator[Line]:
        """The arguments of a small kernel, out of its flat arrays. Call this last."""
        shapes = {
            node: list(map(self.size, self.kernel.layout(node.indices))) for node in self.symbols
        }
        slots = enumerate(self.variables.arguments.items(), len(self.outputs))
        for slot, (node, name) in sorted(slots, key=lambda each: each[1][0].op != "length"):
            memory = "params" if node.role == "parameter" else "given"
            if node.op == "length":
                yield 0, f"{name} = ", f"at[{slot}]"
            elif node.indices:
                yield 0, f"{name} = ", f"piece_of({memory}, at[{slot}], {_shape(shapes[node])})"
            else:
                yield 0, f"{name} = ", f"{memory}[at[{slot}]]"

    def cleared(self, node: Node) -> Line:
        name, empty = self.names[node], "-np.inf" if node.op == "logsumexp" else "0.0"
        return (0, f"{name}.fill({empty})", "") if node.axes else (0, f"{name} = ", empty)

    def nested(self, axes: Sequence[Index], lines: Iterable[Line]) -> list[Line]:
        heads = []
        for depth, index in enumerate(axes):
            length = self.count if index == POINT else self.size(index)
            heads.append((depth, f"for {self.counter(index)} in range({length}):", ""))
        return [*heads, *deeper(lines, len(axes))]

    def stored(self, node: Node, at: Subscripts) -> str:
        """An entry of a kept node's array, or of an argument."""
        if is_view(node):
            return self.stored(node.args[0], through(node, at))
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


def through(view: Node, at: Subscripts) -> Subscripts:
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


def deeper(lines: Iterable[Line], levels: int) -> list[Line]:
    return [(depth + levels, head, value) for depth, head, value in lines]
