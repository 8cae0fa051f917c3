"""Columns of xarray and pandas say which axis holds their rows, and which row is which."""

from dataclasses import replace
from typing import Any

from morgen.runtime.spec import Spec
from morgen.tables.table import Table


def aligned(table: Table, used: list[int], spec: Spec) -> Table:
    """With the rows first in every column, and a fault for each that has other rows than `used`.

    The rows lie along the dimension that most of `used` have. One that is named like an index of
    the model is the last choice.
    """
    columns = list(table.columns)
    taken = {str(axis).lower() for axes in (spec.inputs | spec.outputs).values() for axis in axes}
    shapes = [dims for at in used if (dims := getattr(columns[at], "dims", ()))]
    order = sorted(
        dict.fromkeys(dim for dims in shapes for dim in dims),
        key=lambda dim: (-sum(dim in dims for dims in shapes), str(dim).lower() in taken),
    )
    faults = {}
    for at, column in enumerate(columns):
        if order and (dims := getattr(column, "dims", ())):
            columns[at] = column.transpose(*(dim for dim in order if dim in dims), ...)
            if order[0] not in dims:
                faults[at] = f"has the dimensions {dims}, but the rows lie along {order[0]!r}."
    indexes = {at: index for at, each in enumerate(columns) if (index := _index(each)) is not None}
    if (first := next((at for at in used if at in indexes and at not in faults), None)) is not None:
        fault = (
            f"has another index than {table.names[first]!r}. Join them in one frame to pair their "
            "rows by label, or pass .to_numpy() of each to pair them by position."
        )
        faults = {at: fault for at in indexes if not indexes[at].equals(indexes[first])} | faults
    return replace(table, columns=columns, faults=faults)


def _index(column: Any) -> Any:
    if hasattr(column, "iloc"):
        return column.index
    return column.indexes.get(column.dims[0]) if hasattr(column, "coords") and column.ndim else None
