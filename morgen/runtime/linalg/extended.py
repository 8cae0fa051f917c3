"""Sums and products in twice the precision (Ogita, Rump and Oishi, 2005)."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array

SPLITTER = 2.0**27 + 1  # cuts a float into two halves whose products are exact


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    part = (total := a + b) - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product, and exactly what the rounding lost (Dekker)."""
    a_high, b_high = (each * SPLITTER - (each * SPLITTER - each) for each in (a, b))
    product, a_low, b_low = a * b, a - a_high, b - b_high
    return product, (a_high * b_high - product + a_high * b_low + a_low * b_high) + a_low * b_low


def exact_slopes(columns: Array, step: Array, hat: Array, y: Array, weight: Any) -> Any:
    """U (weight * (hat + U^T step - y)) for the `columns` U, as a high and a low part."""
    (high, low), slopes = two_sum(hat, -y), np.zeros((2, *step.shape))
    for at in range(step.shape[-1]):
        product, error = two_product(columns[..., at, :], step[..., at, None])
        high, carry = two_sum(high, product)
        low = low + (error + carry)
    residual = np.where(weight > 0, weight * (high + low), 0.0)
    for at in range(step.shape[-1]):
        product, error = two_product(np.where(weight > 0, columns[..., at, :], 0.0), residual)
        # Adding and removing a large number leaves only digits that sum exactly.
        large = 4 * product.shape[-1] * abs(product).max(axis=-1, keepdims=True)
        coarse = (product + (large := np.ldexp(1.0, np.frexp(large)[1]))) - large
        slopes[..., at] = coarse.sum(axis=-1), (product - coarse + error).sum(axis=-1)
    return slopes[0], slopes[1]
