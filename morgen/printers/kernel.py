"""What the code printers share: a kernel's description, its arguments and its names."""

import textwrap
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from morgen.graph import algebra
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.schedule import Schedule
from morgen.printers.identifiers import Identifiers
from morgen.printers.step_names import describe

WIDTH = 100
FIT = Index("F", "#fits")


@dataclass(frozen=True)
class Kernel:
    """A function to print. It returns a tuple with one array for each result.

    A plain kernel takes arrays as declared, points first, and returns fresh arrays in the full
    layout of its results. A batched one serves the solvers: every argument has a first axis for
    the fits (of length 1 if they share it) and its points last. So do the results, which may be
    views and have length 1 along axes on which they do not depend. A small one serves one
    small fit: it is a batched one without the axis for the fits.
    """

    name: str
    summary: str
    schedule: Schedule
    batched: bool = False
    hot: bool = True  # whether it runs often enough to be worth compiling
    small: bool = False

    @property
    def points_last(self) -> bool:
        return self.batched or self.small

    def layout(self, axes: Iterable[Index]) -> tuple[Index, ...]:
        """`axes` in the order in which this kernel stores them."""
        axes = list(axes)
        middle = tuple(index for index in axes if index not in (POINT, FIT))
        points = (POINT,) if POINT in axes else ()
        fits = (FIT,) if self.batched else ()
        return (*fits, *middle, *points) if self.points_last else (*points, *middle)


class Variables:
    """The identifiers of one kernel. Arguments are added as the printer asks for them.

    `common` are identifiers that all the kernels of a module give to their arguments.
    """

    def __init__(
        self,
        kernel: Kernel,
        declared: Iterable[Node],
        reserved: Iterable[str],
        common: Mapping[Node, str] = {},
        language: type[Identifiers] = Identifiers,
    ) -> None:
        self.identifiers, self.common = language([*reserved, *common.values()]), common
        used = dict.fromkeys(
            node for node in walk(r.node for r in kernel.schedule.results) if node.op == "symbol"
        )
        ordered = dict.fromkeys([*(node for node in declared if node in used), *used])
        self.arguments = {node: self._issue(node, node.name) for node in ordered}
        named = [step for step in kernel.schedule.steps if step.name]
        self.steps = {step.node: self.identifiers.issue(step.name) for step in named}
        known = ChainMap(self.steps, self.arguments)
        for step in kernel.schedule.steps:
            if not step.name:
                self.steps[step.node] = self.identifiers.issue(describe(step.node, known))

    def _issue(self, node: Node, wanted: str) -> str:
        return self.common.get(node) or self.identifiers.issue(wanted)

    def length(self, index: Index) -> str:
        node = algebra.length(index)
        if node not in self.arguments:
            self.arguments[node] = self._issue(node, "rows" if index == POINT else size_name(index))
        return self.arguments[node]


def size_name(index: Index) -> str:
    return {POINT: "P", FIT: "F"}.get(index) or index.axis.upper().replace(".", "")


def statement(head: str, value: str, comment: str = "", indent: int = 4) -> str:
    """`head value  # comment`, in brackets over several lines if one is too short."""
    margin, tail = " " * indent, f"  # {comment}" if comment else ""
    line = f"{margin}{head}{value}{tail}"
    if len(line) <= WIDTH:
        return line
    return f"{margin}{head}(\n{filled(value, indent + 4)}\n{margin}){tail[: WIDTH - indent - 1]}"


def filled(text: str, indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def signature(name: str, arguments: Iterable[str], returns: str = "", indent: int = 0) -> str:
    """Further lines start below the first argument."""
    opening, space = f"def {name}(", "\N{NO-BREAK SPACE}"
    words = [each.replace(" ", space) for each in arguments]
    text = f"{opening.replace(' ', space)}{', '.join(words)}){returns.replace(' ', space)}:"
    margin = " " * (indent + (len(opening) if len(opening) < WIDTH // 2 else 8))
    lines = textwrap.wrap(
        text, WIDTH, initial_indent=" " * indent, subsequent_indent=margin, break_long_words=False,
        break_on_hyphens=False,
    )  # fmt: skip
    return "\n".join(lines).replace(space, " ").lstrip()
