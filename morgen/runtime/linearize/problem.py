"""What the solvers ask of a problem, whatever the structure of its Jacobian."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.box import active_set_step


@dataclass(kw_only=True)
class LeastSquares:
    """A sum of squares in a vector x of parameters. A `model` is its quadratic approximation."""

    linear: Array  # which parameters the model is linear in
    lower: Any
    upper: Any  # equal to `lower` for a fixed parameter
    report: Any = None  # hears of each point and its cost, and stops the fit by returning True
    bounded: bool = True
    loss: Any = None  # the cost of an entry, if it is not a plain square
    linearize: ClassVar[Any]  # from x to the model around it
    dot: ClassVar[Any] = staticmethod(np.dot)
    any: ClassVar[Any] = bool
    step_in_box: ClassVar[Any] = staticmethod(active_set_step)

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        return yes if condition else no

    def constraints(self, x: Array, gradient: Array) -> tuple[Any, ...]:
        return gradient, self.lower, self.upper

    def damped_step(self, x: Array, model: Any, damping: Any, moving: Any = True) -> Any:
        """The best point under the damped model and within the bounds, and its expected gain."""
        gradient, lower, upper = self.constraints(x, model.gradient)
        free = moving & (lower < upper) if self.bounded else moving
        back = model.factor(damping, free).solve(gradient)
        if not self.bounded or not np.count_nonzero((x - back < lower) | (x - back > upper)):
            return x - back, self.dot(gradient + damping * back, back)
        low, high = np.where(free, lower - x, 0.0), np.where(free, upper - x, 0.0)
        step = self.step_in_box(model, damping, gradient, low, high, np.zeros(x.shape))
        trial = np.where(step <= lower - x, lower, np.where(step >= upper - x, upper, x + step))
        return np.clip(trial, lower, upper), -self.dot(2 * gradient + model.times(step), step)

    def solve_linear(self, x: Array, model: Any, among: Any = True) -> tuple[Array, Any]:
        x = self.damped_step(x, model, 0.0, self.linear)[0]
        return x, self.linearize(x)

    def scaled_step(self, x: Array, model: Any, extremes: Any, damping: Any, project: bool) -> Any:
        extremes, metric = damping_metric(extremes, model.diagonal, x, model.size[..., None])
        metric = metric * ~self.linear if project else metric
        trial, gain = self.damped_step(x, model, (damping * metric.T).T)
        return trial, gain, self.dot(metric * (move := trial - x), move), extremes

    def is_near(self, trial: Array, x: Array, share: Any) -> Any:
        return (share * abs(x).T >= abs(trial - x).T).all(axis=0)

    def fall_by_slopes(self, x: Array, model: Any, trial: Array, reached: Any) -> Any:
        slope = self.constraints(x, model.gradient)[0]
        return self.dot(2 * slope + (reached.gradient - model.gradient), x - trial)

    def magnitude(self, x: Array, model: Any) -> Any:
        return model.size + self.dot(model.diagonal * x, x)  # the squares of data and terms


def damping_metric(extremes: Any, diagonal: Any, x: Any, size: Any) -> Any:
    """A step is long if it changes the prediction much, or a parameter by its largest size yet."""
    steepest, largest = np.maximum(extremes[0], diagonal), np.maximum(extremes[1], x * x)
    largest = (largest + 1e-320) / (largest > 0)  # infinite for good, if it starts with no size
    return (steepest, largest), np.maximum(steepest, size / largest)
