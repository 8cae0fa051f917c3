"""The history of a fit, and its callback."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values


class Progress(NamedTuple):
    """What a callback receives. It stops the fit by returning True."""

    stage: str  # "search", or the method
    iteration: int
    cost: float
    params: Values


def silence(x: Array, cost: Any) -> bool:
    return False


class Monitor:
    """Solvers call it with a point and P * g, and stop if it returns True."""

    def __init__(self, callback: Any, method: str) -> None:
        if callback is not None and not callable(callback):
            raise ValueError(f"callback must be a function of the progress, not {callback!r}.")
        self.callback, self.method, self.stopped, self.iteration = callback, method, False, 0
        self.follow(None, 0.0, 1.0)

    def follow(self, params_of: Any, offset: float, count: float) -> None:
        """Begin a new history, for a solver whose points and costs convert so."""
        self.history: list[float] = []
        self.params_of, self.offset, self.count = params_of, offset, count

    def extend(self, costs: Any) -> None:
        """The costs of iterations of which no callback needs to hear."""
        self.history += [(cost + self.offset) / self.count for cost in costs]

    def __call__(self, x: Array, costs: Any, stage: str = "") -> bool:
        self.extend([float(np.add.reduce(costs, axis=None))])
        if self.callback and not self.stopped:
            self.iteration += 1
            stage = stage or self.method
            self.tell(Progress(stage, self.iteration, self.history[-1], self.params_of(x)))
        return self.stopped

    def tell(self, progress: Progress) -> None:
        try:
            answer = self.callback(progress)
        except StopIteration:
            answer = True
        self.stopped = isinstance(answer, bool | np.bool_) and bool(answer)
