"""Print a kernel as the body of a C function: the plan of the Numba target, one row at a time."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from morgen.functions import FUNCTIONS, Trait
from morgen.graph.nodes import POINT, Index, Node
from morgen.printers.arithmetic import PRODUCT, UNARY, Code, arithmetic
from morgen.printers.c_arithmetic import C, number
from morgen.printers.kernel import WIDTH, Kernel, Variables
from morgen.printers.loops_plan import Loop, Plan, Task, sums_points
from morgen.printers.loops_storage import Subscripts, through
from morgen.printers.step_names import describe

ROW = "p"  # the counter of the rows, of which there are P
_SUMS = ("sum", "contract", "scatter")
_GLUE = "\N{NO-BREAK SPACE}"


class Place(NamedTuple):
    """Where an argument or a result lies.

    The first `flat` axes share one subscript of the pointer `name`. Then comes any `member`, and
    a subscript for each other axis of one row.
    """

    name: str
    flat: int = 0
    member: str = ""


class Body:
    """`places` says where each symbol lies, and `results` where each result goes."""

    def __init__(
        self,
        kernel: Kernel,
        variables: Variables,
        sizes: Mapping[str, int],
        places: Mapping[Node, Place],
        results: Sequence[Place],
    ) -> None:
        self.kernel, self.variables, self.sizes = kernel, variables, sizes
        self.places, self.results = places, results
        self.plan = Plan(kernel, tiled=False)
        self.names: dict[Node, str] = {}
        for node in filter(self.plan.kept.__contains__, self.plan.order):
            self.names[node] = variables.steps.get(node) or self._name(node)
        self.numbers = 0  # on the stack
        self._counters = {POINT: ROW}

    def _name(self, node: Node) -> str:
        identifiers = self.variables.identifiers
        if node.op in _SUMS:
            return identifiers.numbered("sum")
        return identifiers.issue(describe(node, self.variables.arguments | self.names))

    def lines(self, guard: Sequence[str] = ()) -> list[str]:
        """`guard` opens the work on each row."""
        lines: list[str] = []
        for stage in self.plan.stages:
            lines += self._nests(stage.before)
            tasks = (task for loop in stage.sweep for task in loop.tasks)
            sums = (t.node for t in tasks if t.kind == "term" and sums_points(t.node))
            lines += self._declared(sums)
            if sweep := self._nests(stage.sweep):
                lines += block(f"for (size_t {ROW} = 0; {ROW} < P; {ROW}++)", [*guard, *sweep])
        return lines

    def filled(self, slot: int, value: str) -> list[str]:
        """Statements that set one row of a result."""
        layout = self.kernel.schedule.results[slot].layout
        target = self._entry(self.results[slot], layout, self._at(layout))
        return self._nested(layout, [f"{target} = {value};"])

    def _at(self, axes: Iterable[Index]) -> Subscripts:
        for index in axes:
            if index not in self._counters:
                self._counters[index] = self.variables.identifiers.issue(index.name or "i")
        return {index: self._counters[index] for index in (POINT, *axes)}

    def _nested(self, axes: Sequence[Index], lines: list[str]) -> list[str]:
        for index in reversed(_in_row(axes)):
            i, size = self._counters[index], self.sizes[index.axis]
            lines = block(f"for (size_t {i} = 0; {i} < {size}; {i}++)", lines)
        return lines

    def _nests(self, loops: list[Loop]) -> list[str]:
        """One scope. What outlives a loop is declared ahead of the first loop that sets it."""
        lines, declared = list[str](), set[Node]()
        for loop in loops:
            written = dict.fromkeys(task.node for task in loop.tasks if self._outlives_loop(task))
            lines += self._declared(node for node in written if node not in declared)
            declared.update(written)
            axes = loop.tasks[0].axes
            lines += self._nested(axes, [self._task(task, self._at(axes)) for task in loop.tasks])
        return lines

    def _outlives_loop(self, task: Task) -> bool:
        if task.kind == "term":
            return not sums_points(task.node)  # those outlive the whole scope
        return task.kind != "result" and self._is_array(task.node)

    def _is_array(self, node: Node) -> bool:
        is_local = node.op not in (*_SUMS, "logsumexp", "stack") and node not in self.plan.arrays
        return bool(_in_row(node.axes)) and not is_local

    def _declared(self, nodes: Iterable[Node]) -> list[str]:
        """Arrays, and sums with no term in them yet."""
        variables, cleared = [], []
        for node in nodes:
            axes = _in_row(node.axes)
            shape = [self.sizes[index.axis] for index in axes]
            self.numbers += math.prod(shape)
            zeros = f" = {'{' * len(shape)}0{'}' * len(shape)}" * (node.op in _SUMS)
            variables.append(self.names[node] + subscripts(shape) + zeros)
            if node.op == "logsumexp":
                entry = self.code(node, self._at(axes)).text
                cleared += self._nested(axes, [f"{entry} = -INFINITY;"])
        return [f"double {', '.join(variables)};", *cleared] if variables else []

    def _task(self, task: Task, at: Subscripts) -> str:
        node = task.node
        if task.kind == "result":
            layout = self.kernel.schedule.results[task.slot].layout
            return (
                f"{self._entry(self.results[task.slot], layout, at)} = {self.code(node, at).text};"
            )
        if task.kind == "element":
            target = self.code(node, {**at, node.indices[0]: str(task.slot)})
            return f"{target.text} = {self.code(task.operands[0], at).text};"
        if task.kind == "term":
            return self._term(node, at)
        statement = f"{self.code(node, at).text} = {self._expression(node, at).text};"
        if self._is_array(node):
            return statement
        self.numbers += 1
        is_condition = node.op == "apply" and Trait.CONDITION in FUNCTIONS[node.name].traits
        return f"const {'int' if is_condition else 'double'} {statement}"

    def _term(self, node: Node, at: Subscripts) -> str:
        term = self.code(node.args[0], at)
        target = self.code(node, self._labelled(node, at) if node.op == "scatter" else at).text
        if node.op == "logsumexp":
            return f"{target} = {FUNCTIONS['logaddexp'].c.format(u=target, v=term.text)};"
        if node.op != "contract":
            return f"{target} += {term.text};"
        other = self.code(node.args[1], at)
        if node.name:
            return f"{target} += {FUNCTIONS[node.name].c.format(u=term.text, v=other.text)};"
        return f"{target} += {term.within(PRODUCT)} * {other.within(UNARY)};"

    def _labelled(self, node: Node, at: Subscripts) -> Subscripts:
        return {**at, node.indices[0]: self._entry(self.places[node.args[1]], [POINT], at)}

    def _entry(self, place: Place, axes: Sequence[Index], at: Subscripts) -> str:
        terms, stride = list[str](), 1
        for index in reversed(axes[: place.flat]):
            terms.insert(0, at[index] if stride == 1 else f"{stride} * {at[index]}")
            stride *= self.sizes.get(index.axis, 1)
        flat = f"[{' + '.join(terms) or 0}]" if place.flat else ""
        rest = subscripts(at[index] for index in _in_row(axes[place.flat :]))
        return place.name + flat + place.member + rest

    def code(self, node: Node, at: Subscripts) -> Code:
        """One entry of `node`."""
        if node not in self.names:
            return self._expression(node, at)
        axes = _in_row(node.axes) if self._is_array(node) else []
        return Code(self.names[node] + subscripts(at[index] for index in axes))

    def _expression(self, node: Node, at: Subscripts) -> Code:
        match node.op:
            case "number":
                return number(node.value)
            case "symbol":
                entry = self._entry(self.places[node], node.indices, at)
                return Code(f"(double){entry}", UNARY) if node.role == "labels" else Code(entry)
            case "length":
                return number(self.sizes[node.indices[0].axis])
            case "position":
                return Code(f"(double){at[node.indices[0]]}", UNARY)
            case "rename" | "pick":
                return self.code(node.args[0], {**through(node, at), POINT: ROW})
            case "gather":
                return self.code(node.args[0], self._labelled(node, at))
        return arithmetic(node, _Operands(self, node, at), C)


class _Operands(NamedTuple):
    """The code of the arguments of one elementwise node."""

    body: Body
    node: Node
    at: Subscripts

    def __call__(self, node: Node) -> Code:
        return self.body.code(node, self.at)

    def is_step(self, node: Node) -> bool:
        return node is not self.node and node in self.body.names


def _in_row(axes: Iterable[Index]) -> list[Index]:
    return [index for index in axes if index != POINT]


def subscripts(each: Iterable[object]) -> str:
    return "".join(f"[{subscript}]" for subscript in each)


def block(head: str, lines: Sequence[str]) -> list[str]:
    inner = [f"    {line}" for line in lines]
    return [f"{head} {{", *inner, "}"] if lines[1:] else [head, *inner]


def wrapped(lines: Iterable[str]) -> Iterator[str]:
    """Within the width, except for strings and directives, which cannot be broken."""
    for line in lines:
        text = line.lstrip()
        if len(line) <= WIDTH or text[0] in '#"':
            yield line
            continue
        margin = line[: -len(text)]
        further = {"/*": " * ", "* ": "* "}.get(text[:2], "    ")
        # An argument, and an operator with what follows it, stay on one line.
        glued = re.sub(r"(?<=[-+*/&|?:]) ", _GLUE, text) if text[0] not in "/*" else text
        glued = re.sub(r"(?<!,) ", _GLUE, text) if text.startswith("static inline") else glued
        for piece in textwrap.wrap(
            glued, WIDTH, initial_indent=margin, subsequent_indent=margin + further,
            break_long_words=False, break_on_hyphens=False,
        ):  # fmt: skip
            yield piece.replace(_GLUE, " ")
