"""The tasks that workers run on a chunk of rows. What they are sent and return is packed."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from morgen.dask.heap import reuse_freed_blocks
from morgen.dask.shipping import Courier
from morgen.runtime.blocks import fold_serially, slices
from morgen.runtime.checks import numeric
from morgen.runtime.data import Data
from morgen.runtime.labels import Levels, encode_labels
from morgen.runtime.spec import Array, Values
from morgen.runtime.weights import attach_weights, check_values, scan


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
        data.arrays, data.axes = dict(self.arrays), dict(header.axes)
        data.rows = data.count = len(next(iter(self.arrays.values())))
        if header.weighted:
            attach_weights(data, self.weights, self.sigma)
        return data


def make_chunk(
    module: Any, first_row: int, levels: Levels, arrays: Values, weights: Any, sigma: Any
) -> Chunk:
    arrays = arrays | encode_labels(module.SPEC, arrays, levels)[0]
    arrays = {name: numeric(name, array) for name, array in arrays.items()}
    return Chunk(module, first_row, arrays, weights, sigma)


@functools.cache
def courier_of(module: Any) -> Courier:
    return Courier(vars(module))


def visit(parcel: bytes, chunk: Chunk, *arguments: Any) -> bytes:
    reuse_freed_blocks()
    courier = courier_of(chunk.module)
    header, action = courier.unpack(parcel)
    with np.errstate(all="ignore"):
        return courier.pack(action(chunk.data(header), chunk.first_row, *arguments))


def merge(parcel: bytes, module: Any, *results: bytes) -> bytes:
    courier = courier_of(module)
    return courier.pack(fold_serially(courier.unpack, courier.unpack(parcel), results))


def fold_blocks(
    work: Callable[[Data, slice], Any], combine: Any, step: int, data: Data, first_row: int
) -> Any:
    return fold_serially(functools.partial(work, data), combine, slices(data.rows, step))


def pick_rows(data: Data, first_row: int, rows: Array) -> list[Values]:
    return [{key: array[rows - first_row] for key, array in data.arrays.items()}]


class Census(NamedTuple):
    complaint: str = ""  # about the first value that can never be right
    holes: bool = False
    counted: float = 0  # the rows that remain

    def merged(self, later: "Census") -> "Census":
        complaint = self.complaint or later.complaint
        return Census(complaint, self.holes or later.holes, self.counted + later.counted)


def census_of(missing: str, data: Data, first_row: int) -> Census:
    data.scanned = True
    try:
        for rows in data.blocks():  # as `scan` does, but with the rows' numbers in the whole
            for key, array in data.block(rows).items():
                check_values(key, array, first_row + rows.start, missing)
        scan(data, missing)
    except ValueError as error:
        return Census(str(error))
    return Census("", data.holes, data.count)
