"""Words for the faults that only a nonlinear model or a custom cost can have."""

from typing import Any

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.verdict import BLOWN_UP, FLAT, RUNAWAY
from morgen.runtime.fitting.regression import ticks_of
from morgen.runtime.statistics.summary import element_names, listing

FAULTS = {
    FLAT: "The cost is flat in {names}, so the fit cannot locate {names} by gradient. Smooth any "
    "step in the model, start where the data feel it, or fix it.",
    RUNAWAY: "From here the cost never rises while these grow without limit: {names}.{widths} So "
    "this is no minimum, and the data may not determine them. Bound or fix them, or shift a large "
    "input.",
    BLOWN_UP: "Terms far larger than the data cancel each other, on a way that leads to "
    "infinity. Bound their amplitudes, or fit fewer terms.",
}


def explain_fault(regression: Any, status: int, at_fault: Array) -> str:
    names = ", ".join(name for name, mask in regression.params(at_fault).items() if mask.any())
    if status == RUNAWAY:  # by element, so that it names the groups
        data = regression.data
        names = listing(element_names(ticks_of(data, data.spec.parameters)), at_fault)
    widths = " (A width shrinks to 0 instead.)" * (not regression.structure.at_fault)
    return FAULTS[status].format(names=names, widths=widths)
