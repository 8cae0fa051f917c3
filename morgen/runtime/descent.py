"""Gradient descent with a fixed step, as textbooks teach it."""

import math
import numbers
import warnings
from typing import Any

import numpy as np

from morgen.runtime.checks import read_params
from morgen.runtime.data import Data
from morgen.runtime.objective import cost_and_gradient_at, observed
from morgen.runtime.predict import evaluate_model
from morgen.runtime.spec import Array, Spec, Values


class ConvergenceWarning(RuntimeWarning):
    """A fit ended without reaching an optimum."""


class Outcome:
    """Where an optimiser ended, and how."""

    def __init__(
        self, data: Data, params: Values, history: Array, converged: Any, message: Any, method: Any
    ) -> None:
        self.params = params
        self.cost: Any = history[..., -1][()]
        self.history = history
        self.converged = converged
        self.message = message
        self.method = method
        self.levels = data.levels
        self.constants = data.constants
        self.spec = data.spec
        self.sizes = data.sizes

    def predict(self, *inputs: Any) -> Any:
        """The model at the fitted parameters."""
        if len(inputs) != len(self.spec.inputs):
            raise TypeError(f"predict takes the inputs {', '.join(self.spec.inputs)}.")
        spec = self.spec._replace(sizes=self.sizes)  # some may have come from the outputs alone
        return evaluate_model(spec, self.params, inputs, self.constants, self.levels)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"<Fit of {', '.join(self.params)} by {self.method}: cost {self.cost:.6g}, {state}>"


def moved(params: Values, gradient: Values, alpha: float) -> Values:
    if not isinstance(alpha, numbers.Real) or not 0 <= alpha < math.inf:
        raise ValueError(
            f"alpha must be a finite number that is not negative, but it is {alpha!r}."
        )
    with np.errstate(all="ignore"):
        return {name: params[name] - alpha * slope for name, slope in gradient.items()}


def descend(
    result: type[Outcome], spec: Spec, params: Any, alpha: float, steps: int, *arguments: Any
) -> Any:
    if not isinstance(steps, numbers.Integral) or steps < 0:
        raise ValueError(f"steps must be a whole number from 0, but it is {steps!r}.")
    params = {name: value.copy() for name, value in read_params(spec, params).items()}
    data = observed(spec, params, *arguments)
    g, gradient = cost_and_gradient_at(data, params)
    if not math.isfinite(g):
        raise ValueError(f"The cost at the start is {g}. Start where the model is defined.")
    data.scanned = True
    history = [g]
    message = f"Took {steps} steps of {alpha}. Fixed steps make no test for an optimum."
    for _ in range(steps):
        trial = moved(params, gradient, alpha)
        g, gradient = cost_and_gradient_at(data, trial)
        if not math.isfinite(g) or g > 1e6 * abs(history[0]) > 0:
            message = f"Step {len(history)} took the cost from {history[0]:.3g} to {g:.3g}"
            message += f": the descent diverges. Try a lower alpha than {alpha}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            break
        params = trial
        history.append(g)
    return result(data, params, np.array(history), False, message, "gradient_descent")
