"""Blocks of rows as the solvers take them: by fit, channel and row."""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.data import Data, unrepeated
from morgen.runtime.linearize.layout import Layout, Output
from morgen.runtime.spec import ROWS, Key


class Observed(NamedTuple):
    """The entries of an output."""

    y: Array
    size: Any  # their weighted squares
    weights: Any = 1.0
    sigma: Any = 1.0
    scale: Any = None  # sqrt(weights) / sigma, if there are any
    holes: bool = False

    def times(self, factor: Any, array: Any) -> Any:
        """With a factor for each entry. In a hole it is 0, whatever the model gives there."""
        return np.where(factor == 0, 0.0, array * factor) if self.holes else array * factor


class Block(NamedTuple):
    values: Values  # for the kernels
    observed: list[Observed]


def by_channel(array: Array, output: Output) -> Array:
    """`array` with one axis for all the channels, of length 1 if they are alike."""
    if array.ndim > 3 and math.prod(array.shape[1:-1]) > 1:
        array = np.broadcast_to(array, (len(array), *output.shape, array.shape[-1]))
    return array if array.ndim == 3 else array.reshape(len(array), -1, array.shape[-1])


def read_block(
    layout: Layout, shared: Values, which: Any, data: Data, rows: slice, keep: bool = False
) -> Block:
    """Some rows of the fits `which`, with what can be worked out once."""
    at, values = (slice(None) if data.lead else None, rows), {}
    for key, array in data.arrays.items():
        array = array[at] if type(key) is str else unrepeated(array[at])
        values[key] = array.astype(float, copy=False)
    for key, array in (data.filled(values, 1)[0] if data.holes else values).items():
        array = array if array.ndim == 2 else array.transpose(0, *range(2, array.ndim), 1)
        array = layout.spread(array, data.axes[key], data.fits)
        array = array if which is None or len(array) == 1 else array[which]
        array = array.astype(np.intp) if key in data.spec.labels else array
        values[key] = np.ascontiguousarray(array) if keep else array
    values[Key("length", ROWS)] = len(range(data.rows)[rows])
    if layout.form.prepare:
        keys = [Key("prepared", name) for name in layout.form.prepared]
        values.update(zip(keys, layout.form.prepare(shared | values), strict=True))
    observed = []
    for output in layout.outputs:
        y = values[output.name]
        if (left := values.get(Key("prepared", f"left.{output.name}"))) is not None:
            y = np.where(values.get(Key("weights", output.name), 1) > 0, left, 0 * y)
        y = weighted = by_channel(y, output)
        noise: tuple[Any, ...] = ()
        if data.weighted:
            weights = by_channel(values[Key("weights", output.name)], output)
            sigma = by_channel(values[Key("sigma", output.name)], output)
            scale = np.sqrt(weights) / sigma
            is_alike = (scale == scale[:, :1]).all()
            noise = weights, sigma, scale[:, :1] if is_alike else scale, data.holes
            weighted = y * scale
        observed.append(Observed(y, np.einsum("fcp,fcp->f", weighted, weighted), *noise))
    return Block(values, observed)


def side_by_side(left: Any, right: Any) -> list[Array]:
    """Each output's array for two blocks of rows, as one."""
    return [np.concatenate(pair, axis=-1) for pair in zip(left, right, strict=True)]


def mapped(change: Any, *trees: Any) -> Any:
    """Apply `change` to the corresponding arrays in tuples, lists and dicts of them."""
    first = trees[0]
    if isinstance(first, dict):
        return {key: mapped(change, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple | list):
        items = [mapped(change, *each) for each in zip(*trees, strict=True)]
        return getattr(first, "_make", type(first))(items)
    return change(*trees) if isinstance(first, np.ndarray) else first


def taken(tree: Any, which: Any) -> Any:
    """The fits `which` of each array. One of length 1 serves all fits."""
    take = np.ndarray.__getitem__ if isinstance(which, slice) else lambda a, at: a.take(at, axis=0)
    return mapped(lambda array: take(array, which) if len(array) > 1 else array, tree)
