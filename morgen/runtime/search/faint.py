"""Outputs in units so small that the cost hardly feels them."""

from typing import Any

import numpy as np

from morgen.runtime.linearize.channel_weights import reweighted_channels
from morgen.runtime.linearize.subproblem import holding
from morgen.runtime.search.sampling import misfit
from morgen.runtime.solvers.careful import Settings, converge

FAINT_SHARE = 1e-3  # of the widest spread; a cost then has too few digits left for such a channel


def spreads(problem: Any) -> Any:
    """Of each channel, as a share of the widest; or 1 where that says nothing or is no fault."""
    spread = np.sqrt((misfit(problem, None) ** 2).mean(axis=(0, 2)))
    share = spread / spread.max()
    return np.where((share > 0) & (share < FAINT_SHARE) & (not problem.layout.split), share, 1.0)


def balanced(problem: Any) -> Any:
    """For a search, in which every channel should have its say."""
    shares = spreads(problem)
    return reweighted_channels(problem, shares**-2) if (shares < 1).any() else problem


def refine_faint(problem: Any, solution: Any) -> Any:
    """Fit the parameters that only faint channels feel, on those channels alone."""
    if not problem.blocks or not (is_faint := spreads(problem) < 1).any():
        return solution
    loud, faint = (reweighted_channels(problem, 1.0 * each) for each in (~is_faint, is_faint))
    held = loud.linearize(solution.x).diagonal > 0
    found = converge(holding(faint, held, solution.x), solution.x, Settings(project=True))
    return solution._replace(x=found.x, model=None).faulted(True, found.status)
