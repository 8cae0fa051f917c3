"""Weigh whole channels anew, which changes their say in the cost or the range of its squares."""

from dataclasses import replace
from typing import Any

from morgen.runtime.aliases import Array
from morgen.runtime.spec import Key


def reweighted_channels(problem: Any, factors: Array) -> Any:
    """The problem with a further weight for each channel."""
    data = problem.data.weighted_copy()
    for output in problem.layout.outputs:
        weights = data.arrays[key := Key("weights", output.name)]
        data.arrays[key] = weights * factors[output.channels].reshape(output.shape)
    return replace(problem).reading(data)
