"""A model's data from the columns that are bound to its names."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.spec import Spec
from morgen.tables.binding import Binding
from morgen.tables.labels import labels, one_hot
from morgen.tables.table import Table
from morgen.tables.times import Dates
from morgen.tables.values import numbers, numbers_or_dates

Origins = dict[str, datetime.datetime]


def read_data(
    table: Table,
    binding: Binding,
    spec: Spec,
    omit: bool,
    levels: Mapping[str, Any] | None,
    origins: Origins | None = None,
    classes: Mapping[str, list[Any]] | None = None,
) -> tuple[Values, Origins]:
    """The array of each name, and the origin of those that are dates.

    Unless `origins` are known, all count from the earliest date, so that they can be subtracted.
    """
    data, columns = {}, {}
    for name, chosen in binding.items():
        if name in spec.labels:
            data[name] = labels(table, chosen[0], omit, (levels or {}).get(name))
        elif classes and name in classes:
            data[name] = one_hot(table, chosen[0], omit, classes[name])
        else:
            read = numbers_or_dates if name in spec.inputs else numbers
            columns[name] = [read(table, column, omit) for column in chosen]
    dates = [(name, each) for name in columns for each in columns[name] if isinstance(each, Dates)]
    if origins is None:
        starts = [each.earliest() for _, each in dates if not np.isnat(each.instants).all()]
        origin = min(starts, key=lambda start: start.replace(tzinfo=None), default=None)
        origins = {name: origin for name, _ in dates if origin}
    for name, parts in columns.items():
        arrays = [in_seconds(name, part, origins) for part in parts]
        data[name] = side_by_side(arrays, bool((spec.inputs | spec.outputs)[name] or arrays[1:]))
    return {name: data[name] for name in binding}, origins


def in_seconds(name: str, values: Array | Dates, origins: Origins) -> Array:
    if not isinstance(values, Dates):
        return values
    if name not in origins:
        raise ValueError(f"{name} is given as dates, but the fit had no dates for it.")
    return values.since(origins[name])


def side_by_side(arrays: list[Array], indexed: bool) -> Array:
    if not indexed or (len(arrays) == 1 and arrays[0].ndim > 1):
        return arrays[0]
    return np.stack(arrays, axis=1)
