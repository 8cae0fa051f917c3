"""`morgen.fit`: from a model and a table to a fit."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.problem import Problem
from morgen.runtime.aliases import Array
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.weights import require_missing
from morgen.runtime.spec import Spec
from morgen.sources import model_arguments
from morgen.tables import values
from morgen.tables.binding import Binding, bind
from morgen.tables.files import read_file
from morgen.tables.selection import seeker, select
from morgen.tables.table import Table, abridged, from_frame
from morgen.tables.vocabulary import Vocabulary
from morgen.tables.weighting import weighting_columns, whole_numbers_read

_READING = ("transpose", "header", "separator", "decimal", "encoding", "sheet")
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
) -> Any:
    """Fit a model to a table. Names that are columns are data, and the others are fitted.

    model: a formula, the path of a TOML file, or a `Problem`.
    table: a pandas or Polars frame, a dict of arrays, or the path of a file.
    columns: for a name in the model, its column, or a list, pattern or range of columns.
    rows: for a column, the lowest and highest value of the rows to use.
    sigma, weights: columns, chosen in the same way, or the values themselves.
    options: those of `Problem` (inputs, cost, start, bounds, ...), those of a module's `fit`
        (method, restarts, seed, callback), and how to read a file (transpose, header, separator,
        decimal, encoding, sheet).

    The result is the module's `Fit`, which also has `problem` and `columns`.
    """
    require_missing(missing)
    reading = {name: options.pop(name) for name in _READING if name in options}
    solving = {name: options.pop(name) for name in _SOLVING if name in options}
    arguments = model_arguments(model, options)
    words, columns, omit = Vocabulary(arguments), dict(columns or {}), missing == "omit"

    if isinstance(table, str | os.PathLike):
        sought = seeker([words.candidates, words.outputs, columns, sigma, weights])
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
    data = [_data(table, each, module.SPEC, name, omit, levels) for name, each in binding.items()]
    outputs = {name: binding[name] for name in words.outputs}
    for kind, given in (("sigma", sigma), ("weights", weights)):
        given = whole_numbers_read(kind, given, table)
        chosen = weighting_columns(kind, given, table, outputs)
        solving[kind] = _weighting(kind, given, chosen, table, omit)
        binding |= {f"{kind}.{output}": each for output, each in chosen.items()}

    result = module.fit(*data, missing=missing, levels=levels, **solving)
    result.problem = problem
    result.columns = {name: [table.names[at] for at in each] for name, each in binding.items()}
    result.notes = [*_roles(problem, result.columns), *table.notes]
    return result


def _declared(model: Any, arguments: Mapping[str, Any]) -> Problem:
    """The problem of these arguments: `model` itself, with its module, if they are its own."""
    own = isinstance(model, Problem) and all(
        arguments[name] is value for name, value in model.arguments.items()
    )
    return model if own else Problem(**arguments)


def columns_like(result: Any, spec: Spec, frame: Any) -> list[Array]:
    """The inputs and outputs of a fit, read from the same columns of another frame."""
    table, known = from_frame(frame), getattr(result, "columns", {})
    return [
        _data(table, select(table, known.get(name, name)), spec, name, True, result.levels)
        for name in spec.inputs | spec.outputs
    ]


def _data(table: Table, chosen: list[int], spec: Spec, name: str, omit: bool, levels: Any) -> Array:
    if name in spec.labels:
        return values.labels(table, chosen[0], omit, (levels or {}).get(name))
    return _numbers(table, chosen, omit, bool((spec.inputs | spec.outputs)[name] or chosen[1:]))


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
        low = -np.inf if limits[0] is None else limits[0]
        high = np.inf if limits[1] is None else limits[1]
        for column in select(table, columns.get(name, name)):
            numbers = values.numbers(table, column, omit)
            kept = kept & (low <= numbers) & (numbers <= high)
    if not kept.any():
        raise ValueError(f"No row of {table.source} lies in the range {dict(ranges)}.")
    return table.only(kept, f"Took the {kept.sum()} of {len(kept)} rows that lie in range.")


def _numbers(table: Table, chosen: list[int], omit: bool, indexed: bool) -> Array:
    arrays = [values.numbers(table, column, omit) for column in chosen]
    if not indexed or (len(arrays) == 1 and arrays[0].ndim > 1):
        return arrays[0]
    return np.stack(arrays, axis=1)


def _weighting(kind: str, given: Any, chosen: Binding, table: Table, omit: bool) -> Any:
    """`sigma` or `weights` as a module takes it, with the columns read."""
    arrays = {}
    for output, columns in chosen.items():
        array = arrays[output] = _numbers(table, columns, omit, indexed=len(columns) > 1)
        if (wrong := array <= 0 if kind == "sigma" else array < 0).any():
            row, *others = np.argwhere(wrong)[0]
            place = table.place(row, columns[others[0] if len(columns) > 1 else 0])
            rule = "be positive" if kind == "sigma" else "not be negative"
            raise ValueError(f"{place} holds {array[wrong][0]:g}, but {kind} must {rule}.")

    def cut(stated: Any) -> Any:
        return table.in_range(kind, numeric(kind, stated)) if np.ndim(stated) else stated

    if isinstance(given, Mapping):
        return {y: arrays[y] if y in arrays else cut(given[y]) for y in given}
    if len({tuple(columns) for columns in chosen.values()}) == 1:
        return next(iter(arrays.values()))
    return arrays or cut(given)


def _roles(problem: Problem, columns: dict[str, list[str]]) -> list[str]:
    data = [
        name if chosen == [name] else f"{name} = {abridged(chosen, 8)}"
        for name, chosen in columns.items()
    ]
    return [f"Data: {'; '.join(data)}", f"Fitted: {', '.join(problem.declaration.parameters)}"]
