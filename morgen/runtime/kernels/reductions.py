"""Operations along axes that kernels call."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.kernels.elementwise import chain
from morgen.runtime.linalg.products import ones

LONGEST_DOT = 10_000  # that OpenBLAS keeps to one thread


def inner(a: Any, b: Any) -> Any:
    """The sum of `a * b`, in pieces so short that BLAS starts no threads to compete with ours."""
    if a.size <= LONGEST_DOT:
        return np.vdot(a, b)
    a, b, starts = a.ravel(), b.ravel(), range(0, a.size, LONGEST_DOT)
    return sum([np.vdot(a[at : at + LONGEST_DOT], b[at : at + LONGEST_DOT]) for at in starts])


def sum_rows(array: Array) -> Any:
    """The sum over the first axis. A matrix product is much faster at it than `sum`."""
    return ones(len(array)).dot(array) if array.ndim == 2 else array.sum(axis=0)


def sin_and_cos(u: Array) -> tuple[Any, Any]:
    """Both from one tangent. On many numbers that is faster, and with AVX-512 several times so."""
    if u.size < 500:
        return np.sin(u), np.cos(u)
    sine = np.tan(0.5 * u)
    cosine = sine * sine
    cosine += 1
    np.divide(2, cosine, out=cosine)
    sine *= cosine
    cosine -= 1
    return sine, np.cos(u, out=cosine, where=abs(cosine) < 0.01)  # there the digits cancel


def stack(elements: list[Any], axis: int) -> Array:
    return np.stack(np.broadcast_arrays(*elements), axis=axis, dtype=float)


def logsumexp(array: Array, axis: int | tuple[int, ...] | None) -> Any:
    peak = array.max(axis=axis, keepdims=True)
    peak[np.isinf(peak)] = 0
    return np.log(np.exp(array - peak).sum(axis=axis)) + peak.squeeze(axis=axis)


def sum_by_label(values: Any, labels: Array, levels: int) -> Array:
    """The sum of the rows of `values` that carry each label."""
    shape = np.shape(values)[1:]
    width = int(np.prod(shape))
    bins = labels[:, None] * width + np.arange(width)
    flat = np.broadcast_to(values, (len(labels), *shape)).ravel()
    return np.bincount(bins.ravel(), flat, levels * width).reshape(levels, *shape).astype(float)


def chain_sum(subscripts: str, a: Array, b: Array) -> Any:
    """`np.einsum`, with the products of `chain`."""
    result = np.einsum(subscripts, a, b, optimize=a.size + b.size > 10_000)
    if not np.isnan(result).any():
        return result
    operands, kept = subscripts.split("->")
    every = "".join(dict.fromkeys(operands.replace(",", "")))
    spread = (a, np.ones_like(b)), (np.ones_like(a), b)
    spread_out = (np.einsum(f"{operands}->{every}", *pair) for pair in spread)
    return np.einsum(f"{every}->{kept}", chain(*spread_out))
