"""Assemble a header from its functions, its values and the templates."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from morgen.emit.c import functions, values
from morgen.emit.c.functions import Function
from morgen.emit.c.interface import Interface, prefix_of
from morgen.emit.c.solver import Solver
from morgen.emit.full import default_sizes
from morgen.emit.module import DTYPES, MARK
from morgen.emit.rendering import render
from morgen.emit.stored import Stored, read_values
from morgen.passes.objective import Objective
from morgen.printers.c_arithmetic import in_double_precision, in_single_precision
from morgen.printers.c_loops import wrapped
from morgen.printers.c_names import commented, shielded
from morgen.printers.kernel import WIDTH
from morgen.runtime.inputs.shapes import Lengths

C_INCLUDES = ("solver", "descent", "predict")
# Names at the top of a header that appear among the user's own, like those of the helpers.
_SHARED = (
    "params", "result", "data", "constants", "stored", "model", "count", "cost_and_gradient",
    "solve",
)  # fmt: skip
_FRAME = 128  # bytes of stack that a call takes besides its numbers: registers, pointers, counters
_SOLVER_DEPTH = 8  # calls


def make_header(
    objective: Objective,
    name: str | None = None,
    include: str | None = None,
    dtype: str = "float64",
    params: Mapping[str, Any] | None = None,
    levels: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> "Header":
    """Without `include`, it has a solver if the problem suits one."""
    if include not in (None, *C_INCLUDES):
        raise ValueError(f"For C, include must be one of {', '.join(C_INCLUDES)}, not {include!r}.")
    if dtype not in DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}.")
    stored, lengths = read_values(objective, params, levels, constants)
    name = "model" if name is None else name
    header = Header(objective, name, stored, _sizes(objective, lengths), dtype)
    if include != "predict":
        if objective.declaration.start and not stored.params:
            header.add(values.start(header.interface))
        header.add_descent()
    if include in (None, "solver"):
        header.add_solver(is_required=include == "solver")
    return header


def _sizes(objective: Objective, lengths: Lengths) -> dict[str, int]:
    """From the values given, or else the declared sizes, or else the shape of a declared start."""
    declaration = objective.declaration
    for name, value in (declaration.start | declaration.fixed).items():
        indices = declaration.parameters[name].indices if name in declaration.parameters else ()
        shape = np.shape(value) if np.ndim(value) == len(indices) else ()  # or it is broadcast
        for index, size in zip(indices, shape, strict=False):
            if index.axis not in lengths.sizes | declaration.sizes:
                lengths.add(f"the declared value of {name}", (size,), (index.axis,))
    return default_sizes(objective) | lengths.complete()


class Header:
    """It starts with what a predictor needs."""

    def __init__(
        self, objective: Objective, name: str, stored: Stored, sizes: Mapping[str, int], dtype: str
    ) -> None:
        shared = (*_SHARED, *helpers())
        self.interface = interface = Interface(objective, prefix_of(name), stored, sizes, shared)
        self.dtype, self.parts, self.notes = dtype, list[str](), list[str]()
        self.stack: dict[str, int] = {}  # bytes, by function
        self.add(functions.model(interface))
        if stored.params:
            self.add(functions.predict(interface), "model")
        for each in functions.features(interface):
            self.add(each)

    def add(self, function: Function, *called: str) -> None:
        self.parts.append("\n".join(function.lines()))
        below = max((self.stack[name] for name in called), default=0)
        own = _FRAME + (function.numbers + len(function.arguments)) * np.dtype(self.dtype).itemsize
        self.stack[function.head.partition("$")[2]] = own + below

    def add_descent(self) -> None:
        interface = self.interface
        self.add(functions.count(interface))
        self.add(functions.cost_and_gradient(interface), "count")
        self.add(functions.step(interface), "cost_and_gradient")

    def add_jacobian(self) -> None:
        self.add(functions.jacobian(self.interface))

    def add_solver(self, is_required: bool) -> None:
        solver = Solver(self.interface)
        if obstacle := solver.obstacle():
            if is_required:
                raise ValueError(
                    f"C has no solver for this problem, since {obstacle}. Use include='descent'."
                )
            self.notes.append(f"There is no $fit, since {obstacle}.")
            return
        self.add_jacobian()
        if self.interface.objective.lefts:
            self.add(functions.left_sides(self.interface))
        self.parts.append(render("solver.h.j2", solver.context(self.dtype)).strip())
        self.add(solver.fit()._replace(numbers=solver.numbers()), "jacobian", "cost_and_gradient")
        self.stack["fit"] += _SOLVER_DEPTH * _FRAME

    def source(self) -> str:
        prefix, code = self.interface.prefix, "\n\n".join(self.parts)
        for name, helper in reversed(helpers().items()):
            code = f"{helper}\n\n{code}" if f"${name}(" in code else code
        code = "\n\n".join([*values.definitions(self.interface, code), code]).replace("$", prefix)
        code = in_single_precision(code) if self.dtype == "float32" else in_double_precision(code)
        code = shielded(code, [*self.interface.names.values(), *self.interface.objective.features])
        needs = {"float.h": "_EPSILON" in code, "math.h": True}
        needs["string.h" if "memset(" in code else "stddef.h"] = True
        context = {
            "prefix": prefix,
            "mark": MARK.removeprefix("# "),
            "about": list(self._about()),
            "includes": [name for name, is_needed in needs.items() if is_needed],
            "code": "\n".join(wrapped(code.splitlines())),
        }
        return render("header.h.j2", context)

    def _about(self) -> Iterator[str]:
        """The opening comment, which is the only place that has the user's own text."""
        interface, declaration = self.interface, self.interface.declaration
        lines = [f"Data, for P rows in C order: {interface.arrays(interface.data)}."]
        for name, axis in declaration.label_axes.items():
            levels = enumerate(interface.stored.levels.get(name, []))
            listed = ", ".join(f"{at} for {label!r}" for at, label in levels)
            groups = listed or f"from 0 to {interface.sizes[axis] - 1}"
            lines.append(f"{interface.names[declaration.inputs[name]]} holds groups: {groups}.")
        if renamed := [f"{s.name} is {c}" for s, c in interface.names.items() if s.name != c]:
            lines.append(f"In C, {', '.join(renamed)}.")
        lines += [note.replace("$", interface.prefix) for note in self.notes]
        fit = self.stack.get("fit")
        most = _rounded(max(size for name, size in self.stack.items() if name != "fit"))
        in_fit = f", or {_rounded(fit)} in {interface.prefix}fit" if fit else ""
        lines.append(f"Stack, for any P and besides <math.h>'s: under {most} bytes{in_fit}.")
        for margin, texts in (("    ", declaration.lines), ("", lines)):
            yield ""
            for text in texts:
                yield from textwrap.wrap(
                    commented(text), WIDTH - 3, initial_indent=margin,
                    subsequent_indent=margin + "    ", break_on_hyphens=False,
                )  # fmt: skip


def _rounded(size: int) -> str:
    return f"{-(-size // 100) * 100:,}"


@cache
def helpers() -> dict[str, str]:
    pieces = render("helpers.h.j2", {}).strip().split("\n\n")
    return {re.findall(r"\$(\w+)\(", piece)[0]: piece for piece in pieces}
