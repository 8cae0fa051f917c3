"""The solver of a header: whether the problem suits it, and what its template needs."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from morgen.emit.c import functions
from morgen.emit.c.functions import Function
from morgen.emit.c.interface import Interface
from morgen.emit.c.penalty import penalty_rows
from morgen.emit.c.values import declared_limits, initializer
from morgen.graph.algebra import ZERO
from morgen.graph.nodes import Node
from morgen.passes.degrees import degree
from morgen.passes.structure import Structure
from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import NEARLY_SINGULAR
from morgen.runtime.linalg.roots import RANK_FLOOR
from morgen.runtime.statistics.correlation import CERTAIN, FEWEST_PAIRS, LIKELY

MOST_PARAMETERS = 200  # the solver's matrices then take about 2 MB of stack
_MOST_STEPS = 500
_BLOCK = 32  # entries that are folded at a time: enough to hide the square roots and divisions
_STRIP = 16  # rows of the outputs' covariance that are held at a time


class Limits(NamedTuple):
    """The solver's thresholds in one precision."""

    step: float  # the last one, relative to the residuals
    gain: float  # the share of the cost that a converged fit may leave, however noisy the cost is
    rank: float  # the share of a column that is rounding error
    singular: float  # the variance inflation of a linear parameter that is 100 times above that
    nearly_singular: float  # that of a nonlinear one, beyond which it may be running away
    underflow: float  # about the root of the smallest normal number
    faint: float  # the length of a column, below which what underflows may matter
    dof: float  # degrees of freedom that are rounding error


LIMITS = {
    "float64": Limits(1e-9, 1e-8, RANK_FLOOR, 1e22, NEARLY_SINGULAR, 1e-153, 1e-145, 1e-6),
    "float32": Limits(1e-6, 1e-5, 1e-6, 1e10, 1e6, 1e-18, 1e-15, 1e-2),
}


class Solver:
    def __init__(self, interface: Interface) -> None:
        self.interface, self.objective = interface, interface.objective
        self.structure = Structure(self.objective)
        self.count = interface.count
        self.channels = sum(map(interface.width, self.objective.outputs))
        self.rows = max(max(_BLOCK, self.count) // self.channels, 1)
        self.side = _padded(self.count)
        self.height = _padded(max(self.rows * self.channels, self.count))

    @cached_property
    def penalty(self) -> Array | None:
        penalty, parameters = self.objective.penalty, self.objective.parameters
        if penalty is ZERO:
            return np.zeros((0, self.count + 1))
        return penalty_rows(self.interface) if degree(penalty, parameters) <= 2 else None

    def obstacle(self) -> str:
        """Why the problem has no solver in C, if so."""
        if (
            self.structure.loss != "squares"
            and self.objective.declaration.cost_name != "least_squares"
        ):
            return "the cost is not least squares"
        if self.count > MOST_PARAMETERS:
            return f"there are more than {MOST_PARAMETERS} parameters"
        return "the penalty is not a quadratic with a minimum" * (self.penalty is None)

    def numbers(self) -> int:
        """How many the solver keeps on the stack at most, besides those of the Jacobian."""
        triangles, blocks, vectors = 4, 4, 20  # with the copies that inlining can make
        if self._has_sandwich():
            blocks, vectors = blocks + 1, vectors + 3 * self.channels
        columns = triangles * self.side + blocks * self.height + vectors
        numbers = (self.count + 1) * columns + self.height * bool(self.objective.lefts)
        if found := self._correlation():
            numbers += (self.count + 1) * 2 * self.height + (found["strip"] + 1) * self.channels
        return numbers

    def _correlation(self) -> dict[str, Any]:
        """Where outputs share parameters, the squared scores beyond which their noises count as
        correlated: that of a change in a variance, and the largest of all the correlations.
        """
        count = self.channels
        if count == 1 or not (self.structure.correlates or self.structure.loss == "general"):
            return {}
        return {
            "strip": min(count, _STRIP),
            "fewest_rows": FEWEST_PAIRS,
            "likely": round(LIKELY**2 * 2 * (1 - 1 / count), 4),
            "largest": round(CERTAIN**2 + 2 * math.log(math.comb(count, 2)), 4),
        }

    def _has_sandwich(self) -> bool:
        return self.channels > 1 or self.objective.penalty is not ZERO

    def context(self, dtype: str) -> dict[str, Any]:
        interface, limits = self.interface, declared_limits(self.interface, {})[1:]
        bounds = bool(np.isfinite(limits).any())
        return {
            "count": self.count,
            "rows": self.rows,
            "channels": self.channels,
            "side": self.side,
            "height": self.height,
            "entries": _times(self.channels, "$ROWS"),
            "filled": _times(self.channels, "n"),
            "limit": {name: _short(value) for name, value in LIMITS[dtype]._asdict().items()},
            "bounds": bounds,
            "tables": "\n".join(self._tables(limits if bounds else None, dtype)),
            "has_penalty_rows": self.penalty is not None and self.penalty.size,
            "is_penalized": self.objective.penalty is not ZERO,
            "sandwich": self._has_sandwich(),
            "correlation": self._correlation(),
            "has_linear": bool(self.structure.linear),
            "has_labels": bool(interface.declaration.label_axes),
            "members": self._members(),
            "most_steps": _MOST_STEPS,
            "held_data": [
                *(f"data->{interface.names[a]}" for a in interface.data),
                "data->weights",
            ],
            **self._block_layout(),
        }

    def _members(self) -> str:
        arguments = functions.observations(self.interface)[1:]
        runs = itertools.groupby((each.partition("*") for each in arguments), lambda each: each[0])
        return " ".join(f"{kind}{', '.join(f'*{each[2]}' for each in run)};" for kind, run in runs)

    def _tables(self, limits: Any, dtype: str) -> list[str]:
        interface, parameters = self.interface, self.objective.parameters
        widths = list(map(interface.width, parameters))
        linear = np.repeat([int(each in self.structure.linear) for each in parameters], widths)
        lines = [
            f"static const char $is_linear[$N] = {{{', '.join(map(str, linear))}}};",
            "static const double $undamped[$N] = {0};",
        ]
        if limits:
            largest = np.finfo(dtype).max
            for name, side in zip(("lower", "upper"), limits, strict=True):
                side = np.where(abs(side) > largest, np.copysign(np.inf, side), side)
                lines.append(f"static const double ${name}[$N] = {initializer(side)};")
        if self.penalty is not None and self.penalty.size:
            entries = ", ".join(
                f"{{{column}, {initializer(value)}}}"
                for row in self.penalty
                for column, value in enumerate(row)
                if value or column == self.count
            )
            lines += [
                "/* The penalty is |L x + l|^2 plus a constant. These are the entries of [L l]. */",
                "static const struct { size_t column; double value; }",
                f"$penalty[] = {{{entries}}};",
            ]
        return lines

    def _block_layout(self) -> dict[str, Any]:
        """A block of n rows holds one output after another."""
        interface, outputs, offsets, first = self.interface, [], [], 0
        has_lefts = bool(self.objective.lefts)
        for y in self.objective.outputs:
            width, start = interface.width(y), _times(first, "n")
            at = f"{start} + i" if first else "i"
            in_data = f"{interface.names[y]}[{_times(width, 'p')} + i]"
            offsets.append(f" + {start}" * bool(first))
            outputs.append({
                "count": _times(width, "n"),
                "row": "i" if width == 1 else f"i / {width}",
                "at": at,
                "observed": f"left[{at}]" if has_lefts else f"data->{in_data}",
            })  # fmt: skip
            first += width

        def arguments(given: list[Node], *results: str) -> str:
            rows = (
                f"data->{interface.names[a]} + {_times(interface.width(a), 'p')}" for a in given
            )
            return ", ".join(["n", *rows, *(name + at for name in results for at in offsets)])

        return {
            "outputs": outputs,
            "to_jacobian": arguments(interface.inputs, "predictions", "slopes"),
            "to_left_sides": arguments(interface.data, "left") * has_lefts,
        }

    def fit(self) -> Function:
        interface = self.interface
        names = ", ".join(interface.names[each] for each in interface.data)
        body = [
            f"const $data data = {{P, {functions.counted(interface)}, {names}, weights}};",
            "$result unwanted;",
            "return $solve(&data, params, result ? result : &unwanted);",
        ]
        declaration = interface.declaration
        summary = "Least squares, from the start in `params`, which gets the best point found. "
        summary += "The declared bounds and fixed values hold. " * bool(
            declaration.bounds or declaration.fixed
        )
        summary += "Returns 0 if it converged. `weights` and `result` may be NULL."
        arguments = ["$params *params", *functions.observations(interface), "$result *result"]
        return Function(summary, "int $fit", arguments, body)


def _short(value: float) -> str:
    return np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")


def _padded(length: int) -> int:
    return -(-length // 4) * 4


def _times(factor: int, name: str) -> str:
    return name if factor == 1 else f"{factor} * {name}"
