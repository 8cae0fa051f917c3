"""Gradient descent with a fixed step (Cauchy, 1847). Each module states the update rule itself."""

import numbers
import warnings
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.verdict import ConvergenceWarning


def step_length(alpha: Any) -> Any:
    if not isinstance(alpha, numbers.Real) or not 0 <= float(alpha) < np.inf:
        raise ValueError(f"alpha must be a finite number that is not negative, not {alpha!r}.")
    return alpha


def descend(
    evaluate: Any, update: Any, params: Values, alpha: Any, steps: Any
) -> tuple[Values, Array, str]:
    """The parameters after `steps` updates, the cost before each and at the end, and a message."""
    if not isinstance(steps, numbers.Integral) or steps < 0:
        raise ValueError(f"steps must be a whole number from 0, but it is {steps!r}.")
    g, slopes = evaluate(params)
    if not np.isfinite(g):
        raise ValueError(f"The cost at the start is {g}. Start where the model is defined.")
    history, message = [g], f"Took {steps} steps of {alpha}, with no test for an optimum."
    for taken in range(1, int(steps) + 1):
        g, slopes = evaluate(trial := update(params, slopes, alpha))
        if not np.isfinite(g) or g > 1e6 * abs(history[0]) > 0:
            message = f"The descent diverges at step {taken}. Try a lower alpha than {alpha}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            break
        params = trial
        history.append(g)
    return params, np.array(history), message
