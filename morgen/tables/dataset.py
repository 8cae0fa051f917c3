"""All that a fit takes from a table, read and bound to the names of a problem."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from morgen.problem import Problem
from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.weights import require_missing
from morgen.tables import values
from morgen.tables.alignment import aligned
from morgen.tables.binding import Binding, bind
from morgen.tables.files import read_file
from morgen.tables.frames import from_frame
from morgen.tables.header import Sought
from morgen.tables.labels import classes_in, labels
from morgen.tables.reading import Origins, read_data, side_by_side
from morgen.tables.selection import seeker, select
from morgen.tables.table import Table, abridged
from morgen.tables.times import Dates, as_date, finer
from morgen.tables.vocabulary import Vocabulary
from morgen.tables.weighting import weighting_columns, whole_numbers_read

FILE_OPTIONS = ("transpose", "header", "lines", "separator", "decimal", "encoding", "sheet")


@dataclass(frozen=True)
class Dataset:
    problem: Problem
    module: Any
    columns: dict[str, list[str]]  # the titles of those that each name reads
    origins: Origins = field(default_factory=dict)
    classes: dict[str, list[Any]] = field(default_factory=dict)  # of outputs given as labels
    reading: Values = field(default_factory=dict)  # the options that would read the table again
    arrays: Values = field(default_factory=dict)  # in the order in which the module takes them
    options: Values = field(default_factory=dict)  # its sigma, weights, missing and levels
    remarks: list[str] = field(default_factory=list)  # on what was left out
    by: tuple[str, Array] | None = None  # the title and the labels of a column that splits the fit

    def notes(self) -> list[str]:
        """The lines that head a summary."""
        data = [
            name if chosen == [name] else f"{name} = {abridged(chosen, 8)}"
            for name, chosen in self.columns.items()
        ]
        return [
            f"Data: {'; '.join(data)}",
            f"Fitted: {', '.join(self.problem.declaration.parameters)}",
            *(f"{x} is in seconds since {at.isoformat()}." for x, at in self.origins.items()),
            *(
                f"The classes of {y} are, from 0: {abridged([*map(str, each)], 20)}."
                for y, each in self.classes.items()
            ),
            *self.remarks,
        ]


def read_dataset(
    model: Any,
    arguments: Mapping[str, Any],
    table: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    rows: Mapping[str, Any] | None = None,
    sigma: Any = None,
    weights: Any = None,
    missing: str = "raise",
    levels: Mapping[str, Any] | None = None,
    by: Any = None,
    target: str = "numpy",
    **file_options: Any,
) -> Dataset:
    """`arguments` are those of the problem, and the options those of `morgen.fit`."""
    require_missing(missing)
    words, columns, omit = Vocabulary(arguments), dict(columns or {}), missing == "omit"
    if isinstance(table, str | os.PathLike):
        needed = [name for name in words.needed if name not in columns], columns, sigma, weights, by
        sought = Sought(seeker(needed), seeker([words.candidates, needed]))
        table = read_file(table, sought, **file_options)
    elif file_options:
        raise ValueError(f"{', '.join(file_options)} can only be given with a file.")
    else:
        table = from_frame(table)

    binding = bind(words, table, columns)
    inputs = [name for name in words.candidates if name in binding or words.stated]
    problem = _declared(model, arguments if words.stated else {**arguments, "inputs": inputs})
    module = problem.load() if target == "numpy" else problem.load(target=target)
    spec, declaration, levels = module.SPEC, problem.declaration, dict(levels or {})
    table = aligned(table, [at for each in binding.values() for at in each], spec)
    table = _restricted(table, rows or {}, columns, omit)
    classes = {
        y: classes_in(table, binding[y][0], omit, levels.get(y))
        for y in words.outputs
        if declaration.cost_name == "multinomial" and spec.outputs[y] and y not in declaration.lefts
        if len(binding[y]) == 1 and table.is_flat(binding[y][0])
    }
    arrays, origins = read_data(table, binding, spec, omit, levels, classes=classes)
    reading = {"rows": rows, "missing": missing, "levels": levels, **file_options}
    split = None if by is None else _labels_of_fits(table, by, omit, levels)
    elsewhere = {*classes, *([by, split[0]] if split else [])} - {*spec.labels}
    options: Values = {"missing": missing}
    options["levels"] = {name: each for name, each in levels.items() if name not in elsewhere}
    if split and by in levels:
        levels[split[0]] = levels[by]
    outputs = {y: binding.get(y, []) for y in spec.outputs}
    for kind, given in (("sigma", sigma), ("weights", weights)):
        reading[kind] = given = whole_numbers_read(kind, given, table)
        chosen = weighting_columns(kind, given, table, outputs)
        options[kind] = _weighting(kind, given, chosen, table, omit)
        binding |= {f"{kind}.{output}": each for output, each in chosen.items()}
    titles = {name: [table.names[at] for at in each] for name, each in binding.items()}
    return Dataset(
        problem, module, titles, origins, classes, reading, arrays, options, table.notes, split
    )


def _labels_of_fits(
    table: Table, by: Any, omit: bool, levels: Mapping[str, Any]
) -> tuple[str, Array]:
    if not isinstance(by, str | int) or len(chosen := select(table, by)) > 1:
        raise ValueError(f"`by` takes one column of labels, not {by!r:.60}. Join several into one.")
    title = table.names[chosen[0]]
    return title, labels(table, chosen[0], omit, levels.get(str(by), levels.get(title)))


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
            precision = getattr(table.columns[column], "dtype", None)  # which a mask would hide
            if not isinstance(found, Dates) and str(precision) == "float32":
                found = found.astype(np.float32)
            for limit, sign in zip(limits, (1, -1), strict=True):
                kept = kept & (limit is None or _is_inside(name, found, limit, sign))
    if kept is True:
        return table
    if not kept.any():
        raise ValueError(f"No row of {table.source} lies in the range {dict(ranges)}.")
    return table.only(kept, f"Took the {kept.sum()} of {len(kept)} rows that lie in range.")


def _is_inside(name: str, found: Array | Dates, limit: Any, sign: int) -> Array:
    """Whether each value is at least `limit` or, if `sign` is -1, at most that."""
    date = as_date(limit)
    if isinstance(found, Dates) and date:
        seconds = found.since(date.astimezone(datetime.UTC) if date.tzinfo else date)
        if sign < 0 and ":" not in str(limit) and date.time() == datetime.time():  # a whole day
            return seconds < datetime.timedelta(days=1).total_seconds()
        return sign * (seconds - finer(str(limit))) >= 0
    if isinstance(found, Dates) or date:
        raise ValueError(f"rows[{name!r}] needs dates if the column holds dates, and else numbers.")
    with np.errstate(over="ignore"):  # 0.1 is to mean the column's own 0.1, in any precision
        end = numeric(f"rows[{name!r}]", limit).astype(np.result_type(found, 0.0))
    return found >= end if sign > 0 else found <= end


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
