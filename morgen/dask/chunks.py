"""The tasks that workers run on a chunk of rows. What they are sent and return is packed."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from morgen.dask.heap import reuse_freed_blocks
from morgen.dask.shipping import Courier
from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import fold_serially, slices
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.deltas import with_deltas
from morgen.runtime.inputs.labels import encode_labels


@dataclasses.dataclass
class Chunk:
    """All that a pass needs of some rows, as one value, so that Dask keeps it on one worker."""

    module: Any
    first_row: int
    arrays: Values
    weights: Any
    sigma: Any

    def __sizeof__(self) -> int:
        """By which Dask decides what to spill, and that a task had better come to the chunk."""
        return int(sizeof([self.arrays, self.weights, self.sigma]))

    def data(self, header: Data) -> Data:
        data = copy.copy(header)
        data.first_row = self.first_row
        data.arrays, data.axes = dict(self.arrays), dict(header.axes)
        data.rows = data.count = len(next(iter(self.arrays.values())))
        if header.weighted:
            data.attach_weights(self.weights, self.sigma)
        return with_deltas(data, header.by_output["delta"]) if header.by_output else data


def make_chunk(
    module: Any, first_row: int, levels: Values, arrays: Values, weights: Any, sigma: Any
) -> Chunk:
    arrays = arrays | encode_labels(module.SPEC, arrays, levels)[0]
    arrays = {name: numeric(name, array) for name, array in arrays.items()}
    return Chunk(module, first_row, arrays, weights, sigma)


@functools.cache
def courier_of(module: Any) -> Courier:
    return Courier(module.SPEC)


def visit(parcel: bytes, chunk: Chunk, *arguments: Any) -> bytes:
    reuse_freed_blocks()
    courier = courier_of(chunk.module)
    header, action = courier.unpack(parcel)
    with np.errstate(all="ignore"):
        return courier.pack(action(chunk.data(header), *arguments))


def merge(parcel: bytes, module: Any, *results: bytes) -> bytes:
    courier = courier_of(module)
    return courier.pack(fold_serially(courier.unpack, courier.unpack(parcel), results))


def fold_blocks(work: Callable[[Data, slice], Any], combine: Any, step: int, data: Data) -> Any:
    return fold_serially(functools.partial(work, data), combine, slices(data.rows, step))


def pick_rows(data: Data, rows: Array) -> list[Values]:
    return [{key: array[rows - data.first_row] for key, array in data.arrays.items()}]
