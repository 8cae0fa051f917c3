"""What the solvers ask of a problem, whatever the structure of its Jacobian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.box import active_set_step


@dataclass(kw_only=True)
class LeastSquares:
    """A sum of squares in one vector x. A subclass may add a first axis for many fits."""

    linear: Array  # which parameters the model is linear in
    nonlinear: Array
    lower: Any
    upper: Any  # equal to `lower` for a fixed parameter
    loss: Any = None  # the cost of an entry, if it is not a plain square
    roots: bool = True  # whether models are in square-root form, which loses no digits
    bounded: bool = True
    iterator: Any = None  # runs Levenberg-Marquardt on it
    refinements: Any = ()  # further looks at a fit that ended in doubt
    monitor: Any = None  # hears of each iteration

    def linearize(self, x: Array) -> Any:
        """The quadratic model of the cost around `x`."""
        raise NotImplementedError

    def iterate(self, x: Array, settings: Any) -> Any:
        return self.iterator(self, x, settings)

    def retry(self, chosen: Any, solution: Any, again: Any) -> Any:
        """`solution`, or for the `chosen` fits what `again(problem, solution)` finds."""
        return again(self, solution) if chosen else solution

    def report(self, x: Array, cost: Any) -> Any:
        return self.monitor and self.monitor(x, cost)

    def dot(self, a: Array, b: Array) -> Any:
        return a.dot(b)

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        return yes if condition else no

    def any(self, condition: Any) -> Any:
        return condition

    def constraints(self, x: Array, gradient: Array) -> tuple[Any, ...]:
        return gradient, self.lower, self.upper

    def step_in_box(self, *arguments: Any) -> Any:
        return active_set_step(*arguments)

    def damped_step(self, x: Array, model: Any, damping: Any, moving: Any = True) -> Any:
        """The best point under the damped model, within the bounds; and the fall that it expects."""
        gradient, lower, upper = self.constraints(x, model.gradient)
        free = moving & (lower < upper) if self.bounded else moving
        back = model.factor(damping, free).solve(gradient)
        if not self.bounded or not np.count_nonzero((x - back < lower) | (x - back > upper)):
            return x - back, self.dot(gradient + damping * back, back)
        low, high = np.where(free, lower - x, 0.0), np.where(free, upper - x, 0.0)
        step = self.step_in_box(model, damping, gradient, low, high)
        trial = np.where(step <= lower - x, lower, np.where(step >= upper - x, upper, x + step))
        return np.clip(trial, lower, upper), -self.dot(2 * gradient + model.times(step), step)

    def solve_linear(self, x: Array, model: Any, among: Any = True) -> tuple[Array, Any]:
        """With the linear parameters at their best for the others."""
        x = self.damped_step(x, model, 0.0, self.linear)[0]
        return x, self.linearize(x)

    def scaled_step(self, x: Array, model: Any, extremes: Any, damping: Any, project: bool) -> Any:
        """The trial point, its gain, its squared length in the metric, and the new extremes."""
        steepest, largest, metric = damping_metric(
            *extremes, model.diagonal, x, model.size[..., None]
        )
        metric = metric * self.nonlinear if project else metric
        trial, gain = self.damped_step(x, model, (damping * metric.T).T)
        return trial, gain, self.dot(metric * (move := trial - x), move), (steepest, largest)

    def first_extremes(self, x: Array) -> tuple[Array, Array]:
        return 0 * x, first_largest(x)

    def is_near(self, trial: Array, x: Array, share: Any) -> Any:
        return (share * abs(x).T >= abs(trial - x).T).all(axis=0)

    def fall_by_slopes(self, x: Array, model: Any, trial: Array, reached: Any) -> Any:
        slope = self.constraints(x, model.gradient)[0]
        return self.dot(2 * slope + (reached.gradient - model.gradient), x - trial)

    def magnitude(self, x: Array, model: Any) -> Any:
        """The squares of the data, and of the terms of the model."""
        return model.size + self.dot(model.diagonal * x, x)


def first_largest(x: Any) -> Any:
    """A parameter that starts at 0 has no size of its own to be measured by: it gets infinity."""
    return (x * x + 1e-320) / (x * x > 0)


def damping_metric(steepest: Any, largest: Any, diagonal: Any, x: Any, size: Any) -> Any:
    """A step is long if it changes the prediction much, or a parameter by its largest size yet."""
    steepest, largest = np.maximum(steepest, diagonal), np.maximum(largest, x * x)
    return steepest, largest, np.maximum(steepest, size / largest)
