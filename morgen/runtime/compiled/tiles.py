"""What compiled loops do to a tile: a few hundred points, which lie along the last axis."""

import math
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.scalars import LARGEST_PHASE, shifted_sine

TILE = 256
PATCH_ROWS = 2
PATCH_POINTS = 8


def tile_width(points: int) -> int:
    """Whole cache lines, and an odd number of them, so that rows do not evict each other."""
    return (min(points, TILE) + 7) // 8 * 8 | 8


def empty_tile(shape: tuple[int, ...]) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    spare = np.empty(size_of(shape) + 8)
    return piece_of(spare, -(np.intp(spare.ctypes.data) // 8) % 8, shape)


def piece_of(memory: Array, start: Any, shape: tuple[int, ...]) -> Array:
    return memory[start : start + size_of(shape)].reshape(shape)


def size_of(shape: tuple[int, ...]) -> int:
    size = 1
    for length in shape:
        size *= length
    return size


def uncounted(array: Array) -> Array:
    """Under Numba, a view that does not keep `array` alive: counting references is slow."""
    return array


def common_length(*lengths: int) -> int:
    """The length to which these broadcast."""
    for length in lengths:
        if length != 1:
            return length
    return 1


def accumulate(total: float, term: float) -> float:
    """The one addition that the compiler may reorder, as it must to vectorise a sum."""
    return total + term


def checked_label(label: int, levels: int) -> int:
    if not 0 <= label < levels:
        raise IndexError("A label lies outside the levels.")
    return label


def prefetch(address: Any) -> None:
    """Under Numba, have memory send what lies there. Any address is harmless."""


def load_row(row: Array, source: Array, start: int, count: int) -> None:
    # Knowing the stride, the compiler copies whole vectors.
    if source.strides[0] == 8:
        for first in range(0, count, 16):
            ahead = np.intp(source.ctypes.data) + 8 * (start + TILE + first)
            prefetch(ahead)  # the same two cache lines of the next tile
            prefetch(ahead + 64)
            for p in range(first, min(first + 16, count)):
                row[np.uintp(p)] = source[np.uintp(start + p)]
    elif source.strides[0] == 0:
        value = source[start]
        for p in range(count):
            row[p] = value
    else:
        for p in range(count):
            row[p] = source[np.uintp(start + p)]


def load_rows(tile: Array, whole: Array, start: int, count: int) -> None:
    rows, source = uncounted(tile), uncounted(whole)
    patched = len(rows) // PATCH_ROWS * PATCH_ROWS * (source.strides[0] == 8)
    points = count // PATCH_POINTS * PATCH_POINTS
    for p in range(0, points, PATCH_POINTS):
        for i in range(0, patched, PATCH_ROWS):
            copy_patch(rows, source, i, p, start + p)
            # The next tile is asked for bit by bit. Otherwise large data take twice as long.
            ahead = np.intp(source.ctypes.data) + 8 * i + (start + TILE + p) * source.strides[1]
            for point in range(PATCH_POINTS):
                prefetch(ahead + point * source.strides[1])
    for i in range(len(rows)):
        done = points if i < patched else 0
        if done < count:
            load_row(rows[i, done:], source[i], start + done, count - done)


def copy_patch(rows: Array, source: Array, row: int, to: int, start: int) -> None:
    """Copy a few points of a few rows, which lie side by side in `source`."""
    some = slice(row, row + PATCH_ROWS)
    rows[some, to : to + PATCH_POINTS] = source[some, start : start + PATCH_POINTS]


def sine_row(row: Array, phases: Array, quarters: int, count: int) -> None:
    """The sine of `phases`, or with one quarter turn their cosine."""
    too_large = 0
    for p in range(count):
        too_large += abs(phases[p]) > LARGEST_PHASE
        row[p] = shifted_sine(phases[p], quarters)
    for p in range(count if too_large else 0):
        if abs(phases[p]) > LARGEST_PHASE:
            row[p] = math.cos(phases[p]) if quarters else math.sin(phases[p])


def mix_rows(out: Array, mix: Array, rows: Array, count: int) -> None:
    """out = mix @ rows. Four rows at a time spare most of the loads and stores."""
    blocked = len(rows) // 4 * 4
    for i in range(len(out)):
        for p in range(count):
            out[i, p] = 0.0
        for k in range(0, blocked, 4):
            a, b, c, d = mix[i, k], mix[i, k + 1], mix[i, k + 2], mix[i, k + 3]
            for p in range(count):
                partial = out[i, p] + a * rows[k, p] + b * rows[k + 1, p]
                out[i, p] = partial + c * rows[k + 2, p] + d * rows[k + 3, p]
        for k in range(blocked, len(rows)):
            a = mix[i, k]
            for p in range(count):
                out[i, p] += a * rows[k, p]


def add_row_products(out: Array, left: Array, right: Array, count: int) -> None:
    """out += left @ right.T, two rows of each at a time. An odd last row is paired with itself."""
    for i in range(0, len(left), 2):
        for j in range(0, len(right), 2):
            m, n = min(i + 1, len(left) - 1), min(j + 1, len(right) - 1)
            a = b = c = d = 0.0
            for p in range(count):
                a = accumulate(a, left[i, p] * right[j, p])
                b = accumulate(b, left[i, p] * right[n, p])
                c = accumulate(c, left[m, p] * right[j, p])
                d = accumulate(d, left[m, p] * right[n, p])
            sums = out[i, j] + a, out[i, n] + b, out[m, j] + c, out[m, n] + d
            out[i, j], out[i, n], out[m, j], out[m, n] = sums
