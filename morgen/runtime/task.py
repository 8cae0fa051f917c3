"""A whole call of `fit`, or one batch of `fit_many`: its rows, its limits and its progress."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.layout import shapes_of
from morgen.runtime.plan import Plan
from morgen.runtime.source import Source
from morgen.runtime.spec import Array, Values
from morgen.runtime.vectors import unflatten


class Progress(NamedTuple):
    """What a callback receives. It stops the fit by returning True."""

    stage: str  # "search", or the method
    iteration: int
    cost: float
    params: Values


class Limits(NamedTuple):
    """Vectors in `pack` order, for each fit or for all, with one more element for padding."""

    start: Array  # NaN where none was given
    lower: Array
    upper: Array  # equal to `lower` for a fixed parameter
    bounded: bool


class Task:
    def __init__(self, plan: Plan, source: Source, limits: Limits, count: Array) -> None:
        self.plan = plan
        self.source = source
        self.spec, self.sizes, self.fits = source.data.spec, source.data.sizes, source.fits
        self.shapes = shapes_of(self.spec.parameters, self.sizes)
        self.start, self.lower, self.upper, self.bounded = limits
        self.count = count  # P, for each fit or for all
        self.kinks = None
        if "kinks" in self.spec.kernels:
            self.kinks = self.joined(self.batched("kinks", self.start[:1]))
            if (self.kinks < 0).any():
                raise ValueError(
                    "The penalty has a negative factor on an abs. Check its constants."
                )

    def params(self, theta: Array) -> Values:
        return unflatten(theta, self.shapes)

    def batched(self, kernel: str, theta: Array) -> Any:
        """The results of a batched kernel that takes no rows."""
        values = {name: value[None] for name, value in self.source.data.constants.items()}
        values |= {f"#{axis}": size for axis, size in self.sizes.items()}
        return self.spec.kernels[kernel](values | self.params(theta))

    def joined(self, arrays: Any, lead: tuple[int, ...] = (1,)) -> Array:
        """One array for each parameter, as padded vectors along a last axis."""
        flat = [
            np.broadcast_to(array, lead + shape).reshape(*lead, -1)
            for array, shape in zip(arrays, self.shapes.values(), strict=True)
        ]
        return np.concatenate([*flat, np.zeros((*lead, 1))], axis=-1)


class Watch:
    """Keeps the history of one fit, and tells the callback."""

    def __init__(self, callback: Callable[[Progress], Any] | None = None) -> None:
        require_callable(callback)
        self.callback = callback
        self.stage = ""
        self.history: list[float] = []
        self.stopped = False
        self.iteration = 0
        # From a solver's vectors and costs to the parameters and g.
        self.params_of: Callable[[Array], Values] = lambda x: {}
        self.offset, self.count = 0.0, 1.0

    def extend(self, costs: Array) -> None:
        """The costs of one fit's iterations, of which no callback needs to hear."""
        self.history += ((costs + self.offset) / self.count).tolist()

    def report(self, x: Array, costs: Array, stage: str = "") -> None:
        g = (sum(costs.tolist()) + self.offset) / self.count
        self.history.append(g)
        if self.callback and not self.stopped:
            self.iteration += 1
            progress = Progress(stage or self.stage, self.iteration, g, self.params_of(x))
            self.stopped = asks_to_stop(self.callback, progress)


def require_callable(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of the progress, not {callback!r}.")


def asks_to_stop(callback: Callable[[Progress], Any], progress: Progress) -> bool:
    try:
        answer = callback(progress)
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)


class Solution(NamedTuple):
    """Where a solver ended, for each fit."""

    x: Array
    cost: Array  # P * g, up to a constant
    status: Array
    inflation: Array  # about the square of the condition number
    system: Any = None  # the model at `x`, if the solver still had it

    def improved(self, which: Array, other: "Solution") -> "Solution":
        """With `other` in the place of the fits `which`."""
        if len(which) == len(self.x):
            return other
        arrays = [array.copy() for array in self[:4]]
        for array, new in zip(arrays, other[:4], strict=True):
            array[which] = new
        return Solution(*arrays)

    def take(self, which: Array) -> "Solution":
        return self if len(which) == len(self.x) else Solution(*(a[which] for a in self[:4]))
