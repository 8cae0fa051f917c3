"""Go on where the squares of a derivative leave the range of floats, as in a*exp(k*year).

One weight on all rows moves that range, and no optimum.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.convergence.optimality import FAINT, SINGULAR
from morgen.runtime.convergence.runaway import EDGE
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linearize.channel_weights import reweighted_channels

FEW = 0.05  # as a share of the amplitudes
SHIFTS = 1e70, 1e140, 1e210, 1e260, 1e295


def past_overflow(problem: Any, solution: Any, method: Any) -> Any:
    """For one fit: the weighted problem, its solution, and the parameters without an error."""
    if solution.status[0] in (CONVERGED, STOPPED) or len(solution.x) > 1 or problem.data.lead:
        return None
    decades = np.log10(abs(solution.x))
    extreme = problem.linear & (abs(decades) > EDGE) & np.isfinite(decades)
    # A weight that suits a few of very many amplitudes would only put the others out of range.
    suits = np.count_nonzero(extreme) > FEW * np.count_nonzero(problem.linear)
    for shift in SHIFTS if suits and not problem.layout.part.penalty else ():
        weight = shift ** np.sign(decades[extreme][0])
        weighted = reweighted_channels(problem, np.full(problem.layout.channels, weight))
        solution = method(weighted := replace(weighted, report=silence), solution.x)
        model = replace(weighted, loss=None).linearize(solution.x)
        is_in_range = min(model.size.min(), model.diagonal.min()) > FAINT
        is_sound = np.isfinite(solution.cost).all() and solution.variance_inflation[0] < SINGULAR
        if solution.status[0] == CONVERGED and is_sound and is_in_range:
            # A known sigma would count the weight as precision, so then all errors are lost.
            lost = extreme | bool(problem.data.known_sigma)
            return weighted, solution._replace(cost=solution.cost / weight), lost
    return None
