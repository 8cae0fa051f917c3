"""How a fit ended. A status only ever gets worse, as further tests find fault."""

from typing import Any, NamedTuple

import numpy as np

CONVERGED, COLLAPSED, FLAT, STALLED, EXHAUSTED, RUNAWAY, BLOWN_UP, STOPPED, NOT_FINITE = range(9)
MESSAGES = {
    CONVERGED: "Converged: no step can lower the cost by more than its rounding error.",
    COLLAPSED: "Terms of the model have merged or vanished, so this may be a saddle or a plateau. "
    "Start elsewhere, or fix a parameter that is redundant.",
    STALLED: "No step lowers the cost, yet its gradient does not vanish. The best point may lie at "
    "a kink, at infinity or at the edge of the model's range: add bounds, or shift an input.",
    EXHAUSTED: "The cost was still falling after the last iteration. Continue with "
    "start=fit.params, add bounds, or fit fewer parameters.",
    NOT_FINITE: "The cost or its gradient is not finite at the start. Start where the model is "
    "defined for every row, or add bounds that keep it there.",
}
STOP_MESSAGE = "The callback stopped the fit at its best point. Continue with start=fit.params."


class ConvergenceWarning(RuntimeWarning):
    """A fit ended without reaching an optimum."""


class Solution(NamedTuple):
    x: Any
    cost: Any  # P * g, up to a constant
    status: Any
    variance_inflation: Any  # about the square of the condition number
    model: Any = None  # the quadratic one at `x`, if the solver still had it

    def faulted(self, found: Any, status: int) -> "Solution":
        return self._replace(status=np.maximum(self.status, found * status))


def either(problem: Any, chosen: Any, new: Solution, old: Solution) -> Solution:
    return Solution(*(problem.where(chosen, *pair) for pair in zip(new[:4], old[:4], strict=True)))


def check_termination(optimal: Any, rested: Any, cost: Any, stopped: bool = False) -> Any:
    """The status when a method ends: its test is passed, or no step helps, or time is up."""
    unfinished = STOPPED if stopped else np.where(rested, STALLED, EXHAUSTED)
    return np.where(np.isfinite(cost), np.where(optimal, CONVERGED, unfinished), NOT_FINITE)
