"""Costs other than plain squares, entry by entry.

Each function returns the cost, then half of each of: its slope by the prediction, its curvature,
and a safe curvature, which is positive and does not lead a step to overshoot.
"""

import numpy as np

from morgen.runtime.layout import Output
from morgen.runtime.reader import Reader, by_channel
from morgen.runtime.spec import Array, Values


def loss_kernel(reader: Reader, output: Output, values: Values, at: Array) -> list[Array]:
    """The declared cost and two derivatives, at a residual or a prediction."""
    spec, name = reader.spec, output.name
    at = np.broadcast_to(at, (len(at), *values[f"flat.{name}"].shape[1:]))
    variable = {
        f"{'r' if spec.takes_sigma else 'hat'}.{name}": at.reshape(len(at), *output.shape, -1)
    }
    kernel = spec.kernels[f"loss_{list(spec.outputs).index(name) + 1}"]
    return [by_channel(result, output) for result in kernel(values | variable)]


def declared_loss(reader: Reader, output: Output, values: Values, hat: Array) -> list[Array]:
    sigma = values.get(f"sigma.{output.name}", 1.0) * reader.widening
    residual = (hat - values[f"flat.{output.name}"]) / sigma
    at = residual if reader.spec.takes_sigma else hat
    cost, slope, curvature = loss_kernel(reader, output, values, at)
    safe = slope / residual if reader.spec.takes_sigma else curvature
    half = 0.5 * reader.widening / sigma  # far from the bend, the slope stays as it is
    return [cost * reader.widening, slope * half, curvature * (half / sigma), safe * (half / sigma)]


def central_loss(reader: Reader, output: Output, values: Values, hat: Array) -> list[Array]:
    """The square that a robust cost is like near a residual of 0."""
    sigma, y = values.get(f"sigma.{output.name}", 1.0), values[f"flat.{output.name}"]
    curvature = loss_kernel(reader, output, values, np.zeros((1, 1, 1)))[2] * (0.5 / sigma**2)
    return [curvature * (hat - y) ** 2, curvature * (hat - y), curvature, curvature]


def poisson_loss(reader: Reader, output: Output, values: Values, hat: Array) -> list[Array]:
    """The cost less its value at hat = y, so that it is small and keeps its digits.

    With softness, every count is a little larger and a parabola continues the cost to negative
    rates. That leads from any start to one with positive rates.
    """
    y, rate = values[f"flat.{output.name}"], hat
    if reader.softness:
        extra = 0.01 * y.mean(axis=2, keepdims=True) + 1e-100
        y, rate = y + extra, np.maximum(hat, reader.softness * extra)
    ratio = np.where(y > 0, y / rate, 0.0)
    # Both terms come from the one ratio, so that its rounding cancels where they do.
    cost = np.where(rate < 0, np.nan, rate * (1 - ratio) + y * np.log(np.where(y > 0, ratio, 1.0)))
    slope, curvature, below = (1 - ratio) / 2, ratio / rate / 2, hat - rate
    if reader.softness:
        cost, slope = cost + (2 * slope + curvature * below) * below, slope + curvature * below
    return [cost, slope, curvature, 0.5 / rate]


def hinge_slopes(reader: Reader, output: Output, values: Values) -> tuple[Array, Array]:
    """The slope of the cost below and above a zero residual."""
    sigma = values.get(f"sigma.{output.name}", 1.0)
    below, above = (
        loss_kernel(reader, output, values, np.full((1, 1, 1), side))[0] for side in (-1.0, 1.0)
    )
    if (below + above < 0).any():
        raise ValueError("The cost falls as the residual grows, so it has no minimum.")
    return -below / sigma, above / sigma


def absolute_loss(reader: Reader, output: Output, values: Values, hat: Array) -> list[Array]:
    """A smooth stand-in, which brings a fit near the optimum of the true cost."""
    y = values[f"flat.{output.name}"]
    below, above = hinge_slopes(reader, output, values)
    kink, tilt, residual = (above - below) / 2, (above + below) / 2, hat - y
    rounding = 0.003 * y.std(axis=2, keepdims=True) + 1e-9 * np.abs(y).max() + 1e-150
    size = np.hypot(residual, rounding)
    safe = kink / size / 2
    cost = kink * size + tilt * residual
    return [cost, safe * residual + tilt / 2, safe * (rounding / size) ** 2, safe]
