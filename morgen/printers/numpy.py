"""Print a kernel as NumPy array expressions."""

import re
import string
from collections.abc import Collection, Iterable, Sequence

from morgen.graph.algebra import ONE, ZERO
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.schedule import Result
from morgen.printers.arithmetic import ATOM, MATMUL, POWER, UNARY, Code, Layout, arithmetic, number
from morgen.printers.kernel import FIT, WIDTH, Kernel, Variables, filled, size_name, statement


class Operands:
    """The code of the arguments of one elementwise node, all brought to one layout."""

    def __init__(self, printer: "NumpyPrinter", node: Node) -> None:
        self.printer = printer
        widest_first = sorted(node.args, key=lambda arg: -len(arg.axes))
        axes = dict.fromkeys(i for arg in widest_first for i in printer.layout_of(arg))
        self.layout = printer.ordered(axes)

    def __call__(self, node: Node) -> Code:
        return self.printer.aligned(self.printer.code(node), self.layout)

    def is_step(self, node: Node) -> bool:
        return node in self.printer.known


class NumpyPrinter:
    def __init__(
        self,
        kernel: Kernel,
        variables: Variables,
        tuned: bool = False,
        threaded: bool = False,
        plain: bool = False,
    ) -> None:
        self.plain = plain  # whether to prefer NumPy's own functions to faster helpers
        self.kernel = kernel
        self.variables = variables
        self.known: dict[Node, Code] = {}
        self._inline: dict[Node, Code] = {}
        self._lines: list[str] = []
        self.threaded = threaded  # whether blocks of rows may run side by side
        self._pairs = _sine_pairs(kernel) if tuned else {}

    def body(self) -> list[str]:
        for step in self.kernel.schedule.steps:
            code = self.code(step.node)
            if step.node not in self.known:
                self._assign({step.node: self.variables.steps[step.node]}, code)
        lines = self._lines
        results = [self.result(result) for result in self.kernel.schedule.results]
        returned = f"({results[0]},)" if len(results) == 1 else ", ".join(results)
        if len(f"    return {returned}") <= WIDTH or all(map(str.isidentifier, results)):
            return [*lines, statement("return ", returned)]
        return [*lines, "    return (", *(filled(f"{each},", 8) for each in results), "    )"]

    def _assign(self, names: dict[Node, str], code: Code) -> None:
        self.known |= {node: Code(name, ATOM, code.layout) for node, name in names.items()}
        sizes = [size_name(index) for index in code.layout]
        shape = f"({', '.join(sizes)}{',' * (len(sizes) == 1)})" if sizes else ""
        self._lines.append(statement(f"{', '.join(names.values())} = ", code.text, shape))

    def _assign_pair(self, pair: tuple[Node, Node]) -> None:
        phase, variables = self.code(pair[0].args[0]), self.variables
        wanted = phase.text if phase.text.isidentifier() else "phase"
        names = {
            node: variables.steps.get(node) or variables.identifiers.issue(f"{node.name}_{wanted}")
            for node in pair
        }
        self._assign(names, Code(f"sin_and_cos({phase.text})", ATOM, phase.layout))

    def result(self, result: Result) -> str:
        layout = self.kernel.layout(result.layout)
        code = self.code(result.node)
        if self.kernel.small:
            return self.aligned(code, layout).text
        if self.kernel.batched:
            if not code.layout:
                return f"np.full({(1,) * len(layout)}, {code.text}, float)"
            return self.aligned(code, layout, leading=True).text
        first = next(other for other in self.kernel.schedule.results if other.node is result.node)
        is_fresh = result.node in self.known and first is result
        if not layout:
            return code.text if result.node.roles else f"np.float64({code.text})"
        if result.node in (ZERO, ONE):
            return f"np.{'zeros' if result.node is ZERO else 'ones'}({self.shape(layout)})"
        if is_fresh and set(code.layout) == set(layout):
            return self.aligned(code, layout).text
        return f"np.full({self.shape(layout)}, {self.aligned(code, layout).text}, float)"

    def shape(self, layout: Layout) -> str:
        lengths = [self.variables.length(index) for index in layout]
        return lengths[0] if len(lengths) == 1 else f"({', '.join(lengths)})"

    def ordered(self, axes: Collection[Index]) -> Layout:
        """`axes` in the kernel's order. What comes from indices alone has no axis for the fits."""
        return tuple(index for index in self.kernel.layout(axes) if index in axes)

    def layout_of(self, node: Node) -> Layout:
        return self.code(node).layout

    def code(self, node: Node) -> Code:
        if node in self._pairs and node not in self.known:
            self._assign_pair(self._pairs[node])
        if node in self.known:
            return self.known[node]
        if node not in self._inline:
            self._inline[node] = self._expression(node)
        return self._inline[node]

    def aligned(self, code: Code, layout: Layout, leading: bool = False) -> Code:
        """`code` transposed and given new axes, so that it broadcasts against `layout`."""
        present = tuple(index for index in layout if index in code.layout)
        if present != code.layout:
            order = [code.layout.index(index) for index in present]
            view = "T" if len(order) == 2 else f"transpose({', '.join(map(str, order))})"
            code = Code(f"{code.within(ATOM)}.{view}", ATOM, present)
        if present:
            slots = [":" if index in present else "None" for index in layout]
            slots = slots if leading else slots[slots.index(":") :]
            if "None" in slots:
                subscript = re.sub(r"(, :)+$", "", ", ".join(slots))
                code = Code(f"{code.within(ATOM)}[{subscript}]")
        return code._replace(layout=layout)

    def _expression(self, node: Node) -> Code:
        match node.op:
            case "number":
                return number(node.value)
            case "symbol":
                return Code(self.variables.arguments[node], ATOM, self.kernel.layout(node.indices))
            case "length":
                return Code(f"np.float64({self.variables.length(node.indices[0])})")
            case "position":
                length = self.variables.length(node.indices[0])
                return Code(f"np.arange({length}, dtype=float)", ATOM, node.indices)
            case "add" | "multiply" | "apply":
                operands = Operands(self, node)
                return arithmetic(node, operands)._replace(layout=operands.layout)
            case "stack":
                return self._stack(node)
            case "contract":
                return self._contract(node)
            case "gather" | "scatter":
                return self._by_label(node)
        return self._along_axes(node, self.code(node.args[0]))

    def _along_axes(self, node: Node, arg: Code) -> Code:
        if node.op == "rename":
            letters = dict(zip(node.args[0].axes, node.indices, strict=True))
            return arg._replace(layout=tuple(letters.get(index, index) for index in arg.layout))
        layout = _without(arg.layout, node.indices)
        places = tuple(sorted(arg.layout.index(index) for index in node.indices))
        axis = f"axis={places[0] if len(places) == 1 else places}" if layout else ""
        if node.op == "pick":
            return Code(f"{arg.within(ATOM)}[{':, ' * places[0]}{int(node.value)}]", ATOM, layout)
        if node.op == "logsumexp":
            return Code(f"logsumexp({arg.text}, {axis or 'axis=None'})", ATOM, layout)
        if node.indices == (POINT,) and layout and not (self.kernel.points_last or self.plain):
            return Code(f"sum_rows({arg.text})", ATOM, layout)
        return Code(f"{arg.within(ATOM)}.sum({axis})", ATOM, layout)

    def _stack(self, node: Node) -> Code:
        operands = Operands(self, node)
        listed = ", ".join(operands(arg).text for arg in node.args)
        layout = self.ordered((*operands.layout, *node.indices))
        return Code(f"stack([{listed}], axis={layout.index(node.indices[0])})", ATOM, layout)

    def _by_label(self, node: Node) -> Code:
        (index,), (values, labels) = node.indices, map(self.code, node.args)
        rest = _without(values.layout, (index, POINT, FIT))
        if node.op == "scatter":
            text = self.aligned(values, (POINT, *rest), leading=True).text
            length = self.variables.length(index)
            return Code(f"sum_by_label({text}, {labels.text}, {length})", ATOM, (index, *rest))
        if self.kernel.batched:
            table = self.aligned(values, (FIT, *rest, index), leading=True)
            chosen = self.aligned(labels, (FIT, *rest, POINT))
            text = f"np.take_along_axis({table.text}, {chosen.text}, axis=-1)"
            return Code(text, ATOM, chosen.layout)
        table = self.aligned(values, (index, *rest))
        return Code(f"{table.within(ATOM)}[{labels.text}]", ATOM, (POINT, *rest))

    def _contract(self, node: Node) -> Code:
        a, b = map(self.code, node.args)
        kept = _without(dict.fromkeys(a.layout + b.layout), node.indices)
        layout = self.ordered(kept)
        own = [_without(code.layout, (*node.indices, FIT)) for code in (a, b)]
        if not node.name and not layout and a.layout == b.layout:
            if self.threaded and POINT in a.layout:
                return Code(f"inner({a.text}, {b.text})")
            if len(a.layout) > 1:
                return Code(f"np.vdot({a.text}, {b.text})")
        is_matmul = len(node.indices) == 1 and all(len(axes) <= 1 for axes in own)
        if node.name or not is_matmul or (own[0] and own[0] == own[1]):
            return _einsum(node.name, a, b, layout)
        if self._comes_first(own[1], own[0]):
            a, b, own = b, a, own[::-1]
        if FIT not in kept:
            left, right = (
                self.aligned(a, own[0] + node.indices),
                self.aligned(b, node.indices + own[1]),
            )
            return Code(f"{left.within(UNARY)} @ {right.within(POWER)}", MATMUL, own[0] + own[1])
        spare = (Index("", "#spare"),)
        left = self.aligned(a, (FIT, *(own[0] or spare), *node.indices), leading=True)
        right = self.aligned(b, (FIT, *node.indices, *(own[1] or spare)), leading=True)
        text, layout = f"{left.within(UNARY)} @ {right.within(POWER)}", (FIT, *own[0], *own[1])
        if own[0] and own[1]:
            return Code(text, MATMUL, layout)
        return Code(f"({text})[:, {':' if own[0] else 0}, {':' if own[1] else 0}]", ATOM, layout)

    def _comes_first(self, these: Layout, those: Layout) -> bool:
        """Whether a product's axes `these` belong before `those`."""
        if POINT in these + those:
            return (POINT in these) != self.kernel.points_last
        return any(result.layout == these + those for result in self.kernel.schedule.results)


def _sine_pairs(kernel: Kernel) -> dict[Node, tuple[Node, Node]]:
    """For each sine or cosine over the points, both, if the kernel needs both."""
    nodes = walk(result.node for result in kernel.schedule.results)
    cosines = {node.args: node for node in nodes if node.calls("cos") and POINT in node.axes}
    pairs = [
        (node, cosines[node.args]) for node in nodes if node.calls("sin") and node.args in cosines
    ]
    return {node: pair for pair in pairs for node in pair}


def _without(layout: Iterable[Index], dropped: Sequence[Index]) -> Layout:
    return tuple(index for index in layout if index not in dropped)


def _einsum(product: str, a: Code, b: Code, layout: Layout) -> Code:
    letters: dict[Index, str] = {}
    for index in dict.fromkeys(a.layout + b.layout):
        choices = (index.name, *string.ascii_letters)
        letters[index] = next(
            c
            for c in choices
            if len(c) == 1 and c in string.ascii_letters and c not in letters.values()
        )
    left, right, out = ("".join(letters[i] for i in axes) for axes in (a.layout, b.layout, layout))
    function = "chain_sum" if product else "np.einsum"
    return Code(f'{function}("{left},{right}->{out}", {a.text}, {b.text})', ATOM, layout)
