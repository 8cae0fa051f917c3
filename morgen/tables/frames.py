"""Other libraries' tables and columns, known by what they offer, so that none is imported."""

import contextlib
import datetime
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.arrays import numeric
from morgen.tables.grid import Cells, cells_of
from morgen.tables.table import Table

_WRITTEN = str | datetime.date | datetime.time | datetime.timedelta | np.datetime64


def named_columns(frame: Any) -> list[tuple[Any, Any]] | None:
    """The columns of a frame, or None if it is no frame."""
    if hasattr(frame, "iloc") and getattr(frame, "ndim", 0) == 2:  # pandas
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        return [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    if hasattr(type(frame), "collect_schema"):  # Polars
        return list(frame.lazy().collect().to_dict().items())
    if hasattr(type(frame), "data_vars"):  # xarray, where `sel` leaves a coordinate of one value
        sizes = frame.sizes if len(frame.sizes) == 1 else {}
        return [
            (name, each if each.ndim else each.set_dims(sizes))
            for name, each in frame.variables.items()
        ]
    if isinstance(frame, Mapping):
        return list(frame.items())
    names = getattr(getattr(frame, "dtype", None), "names", None)  # NumPy's records, and astropy
    return [(name, frame[name]) for name in names] if names else None


def from_frame(frame: Any) -> Table:
    if hasattr(type(frame), "to_dataset"):  # a DataArray
        if frame.name is None:
            raise ValueError("The DataArray needs the name of the output, as in .rename('y').")
        frame = frame.to_dataset()
    if (named := named_columns(frame)) is None:
        raise TypeError(
            "The table must be a path, a pandas or Polars frame, an xarray Dataset or a dict of "
            f"arrays, but it is a {type(frame).__name__}."
        )
    return Table([str(name).strip() for name, _ in named], [cells for _, cells in named])


def as_array(cells: Any) -> Array:
    """With None for what is missing, where NaN would make floats or text of the other cells."""
    if hasattr(type(cells), "has_nulls"):  # Polars, which would also drop a time zone
        has_gaps = cells.has_nulls() and not cells.dtype.is_float()
        if has_gaps or getattr(cells.dtype, "time_zone", None):
            return np.array(cells.to_list(), dtype=object)
    if hasattr(cells, "hasnans") and cells.dtype.kind != "f" and cells.hasnans:
        return np.asarray(cells.astype(object).to_numpy(na_value=None))
    array = np.atleast_1d(np.asanyarray(cells.compute() if hasattr(cells, "dask") else cells))
    is_listed_text = array.dtype.kind == "U" and isinstance(cells, list | tuple)
    return np.array(cells, dtype=object) if is_listed_text else array


def content(name: str, cells: Any) -> Array | Cells:
    """An array of numbers or of NumPy's times; or else cells of text, as other times are."""
    # The columns of pint-pandas and of an astropy `Table` keep their quantity inside.
    cells = getattr(getattr(cells, "array", None), "quantity", cells)
    cells = cells.quantity if hasattr(type(cells), "quantity") and cells.unit else cells
    dtype = getattr(cells, "dtype", None)
    if hasattr(dtype, "freq"):  # pandas' periods count from their start
        cells = getattr(cells, "array", cells).to_timestamp()
    elif getattr(dtype, "time_unit", None) == "ns":  # Polars, whose lists end at microseconds
        zoned = getattr(dtype, "time_zone", None)
        cells = cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.9f%:z") if zoned else cells.to_numpy()
    try:
        return np.atleast_1d(numeric(name, cells))
    except ValueError:
        array = np.empty(0)
        # A quantity warns or fails here, and keeps the error that it had.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(TypeError, ValueError):
            array = as_array(cells)
        if array.dtype.kind in "mM":
            return np.asarray(np.ma.filled(array, array.dtype.type("NaT")))
        if array.ndim > 1 or not any(isinstance(cell, _WRITTEN) for cell in array):
            raise
    return cells_of(
        "" if cell is None or str(cell) == "NaT" else str(cell) for cell in array.tolist()
    )
