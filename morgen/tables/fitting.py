"""`morgen.fit`: from a model and a table to a fit."""

import datetime
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.problem import Problem
from morgen.runtime.aliases import Array
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.weights import require_missing
from morgen.sources import model_arguments
from morgen.tables import values
from morgen.tables.binding import Binding, bind
from morgen.tables.files import read_file
from morgen.tables.frames import from_frame
from morgen.tables.header import Sought
from morgen.tables.reading import Origins, read_data, side_by_side
from morgen.tables.result import TableFit
from morgen.tables.result import columns_like as columns_like
from morgen.tables.selection import seeker, select
from morgen.tables.table import Table, abridged
from morgen.tables.times import Dates, as_date
from morgen.tables.vocabulary import Vocabulary
from morgen.tables.weighting import weighting_columns, whole_numbers_read

_READING = ("transpose", "header", "lines", "separator", "decimal", "encoding", "sheet")
_SOLVING = ("method", "restarts", "seed", "callback")


def fit(
    model: Any,
    table: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    rows: Mapping[str, tuple[float | None, float | None]] | None = None,
    sigma: Any = None,
    weights: Any = None,
    missing: str = "raise",
    levels: Mapping[str, list[Any]] | None = None,
    target: str = "numpy",
    **options: Any,
) -> TableFit:
    """Fit a model to a table. Names that are columns are data, and the others are fitted.

    model: a formula, the path of a TOML file, or a `Problem`.
    table: a pandas or Polars frame, an xarray Dataset, a dict of arrays, or the path of a file.
    columns: for a name in the model, its column, or a list, pattern or range of columns.
    rows: for a column, the lowest and highest value of the rows to use.
    sigma, weights: columns, chosen in the same way, or the values themselves.
    options: those of `Problem` (inputs, cost, start, bounds, ...), those of a module's `fit`
        (method, restarts, seed, callback), and how to read a file (transpose, header, lines,
        separator, decimal, encoding, sheet).

    The result is a `Fit` that also has `problem`, `columns` and `origins`.
    """
    require_missing(missing)
    reading = {name: options.pop(name) for name in _READING if name in options}
    solving = {name: options.pop(name) for name in _SOLVING if name in options}
    arguments = model_arguments(model, options)
    words, columns, omit = Vocabulary(arguments), dict(columns or {}), missing == "omit"

    if isinstance(table, str | os.PathLike):
        needed = [name for name in words.needed if name not in columns], columns, sigma, weights
        sought = Sought(seeker(needed), seeker([words.candidates, needed]))
        table = read_file(table, sought, **reading)
    elif reading:
        raise ValueError(f"{', '.join(reading)} can only be given with a file.")
    else:
        table = from_frame(table)
    table = _restricted(table, rows or {}, columns, omit)

    binding = bind(words, table, columns)
    inputs = [name for name in words.candidates if name in binding or words.stated]
    problem = _declared(model, arguments if words.stated else arguments | {"inputs": inputs})
    module = problem.load() if target == "numpy" else problem.load(target=target)
    data, origins = read_data(table, binding, module.SPEC, omit, levels)
    outputs = {name: binding[name] for name in words.outputs}
    for kind, given in (("sigma", sigma), ("weights", weights)):
        given = whole_numbers_read(kind, given, table)
        chosen = weighting_columns(kind, given, table, outputs)
        solving[kind] = _weighting(kind, given, chosen, table, omit)
        binding |= {f"{kind}.{output}": each for output, each in chosen.items()}

    titles = {name: [table.names[at] for at in each] for name, each in binding.items()}
    solved = module.fit(*data.values(), missing=missing, levels=levels, **solving)
    result = TableFit(solved, module, problem, titles, origins)
    result.notes = [*_roles(problem, titles, origins), *table.notes, *solved.notes]
    return result


def _declared(model: Any, arguments: Mapping[str, Any]) -> Problem:
    """The problem of these arguments: `model` itself, with its module, if they are its own."""
    own = isinstance(model, Problem) and all(
        arguments[name] is value for name, value in model.arguments.items()
    )
    return model if own else Problem(**arguments)


def _restricted(
    table: Table, ranges: Mapping[str, Any], columns: Mapping[str, Any], omit: bool
) -> Table:
    """The rows that lie in every range. A range is named by its column, or by the model's name."""
    if not ranges:
        return table
    kept: Any = True
    for name, limits in ranges.items():
        if not isinstance(limits, list | tuple) or len(limits) != 2:
            raise ValueError(f"rows[{name!r}] must be a pair (lowest, highest).")
        for column in select(table, columns.get(name, name)):
            found = values.numbers_or_dates(table, column, omit)
            for limit, sign in zip(limits, (1, -1), strict=True):
                kept = kept & (limit is None or sign * _excess(name, found, limit) >= 0)
    if kept is True:
        return table
    if not kept.any():
        raise ValueError(f"No row of {table.source} lies in the range {dict(ranges)}.")
    return table.only(kept, f"Took the {kept.sum()} of {len(kept)} rows that lie in range.")


def _excess(name: str, found: Array | Dates, limit: Any) -> Array:
    """By how much each value lies above `limit`."""
    date = as_date(limit)
    if isinstance(found, Dates) and date:
        return found.since(date.astimezone(datetime.UTC) if date.tzinfo else date)
    if isinstance(found, Dates) or date:
        raise ValueError(f"rows[{name!r}] needs dates if the column holds dates, and else numbers.")
    return np.asarray(found - numeric(f"rows[{name!r}]", limit).astype(float))


def _weighting(kind: str, given: Any, chosen: Binding, table: Table, omit: bool) -> Any:
    """`sigma` or `weights` as a module takes it, with the columns read."""
    arrays = {}
    for output, columns in chosen.items():
        parts = [values.numbers(table, column, omit) for column in columns]
        array = arrays[output] = side_by_side(parts, indexed=len(columns) > 1)
        if (wrong := array <= 0 if kind == "sigma" else array < 0).any():
            row, *others = np.argwhere(wrong)[0]
            place = table.place(row, columns[others[0] if len(columns) > 1 else 0])
            rule = "be positive" if kind == "sigma" else "not be negative"
            raise ValueError(f"{place} holds {array[wrong][0]:g}, but {kind} must {rule}.")

    def cut(stated: Any) -> Any:
        array = numeric(kind, 0 if stated is None else stated)
        return table.in_range(kind, array) if array.ndim else stated

    if isinstance(given, Mapping):
        return {y: arrays[y] if y in arrays else cut(given[y]) for y in given}
    if len({tuple(columns) for columns in chosen.values()}) == 1:
        return next(iter(arrays.values()))
    return arrays or cut(given)


def _roles(problem: Problem, columns: dict[str, list[str]], origins: Origins) -> list[str]:
    data = [
        name if chosen == [name] else f"{name} = {abridged(chosen, 8)}"
        for name, chosen in columns.items()
    ]
    fitted = ", ".join(problem.declaration.parameters)
    dated = [f"{name} is in seconds since {at.isoformat()}." for name, at in origins.items()]
    return [f"Data: {'; '.join(data)}", f"Fitted: {fitted}", *dated]
