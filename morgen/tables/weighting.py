"""The columns that `sigma` and `weights` name."""

from collections.abc import Mapping
from typing import Any

from morgen.runtime.inputs.arrays import require_known
from morgen.tables.binding import Binding
from morgen.tables.selection import named, select
from morgen.tables.table import Table


def _names_columns(given: Any) -> bool:
    """Whether `given` is text, since numbers here are the values themselves."""
    parts = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(part, str) for part in parts)


def whole_numbers_read(kind: str, given: Any, table: Table) -> Any:
    """Text such as "2" is that value, unless it could as well be a column."""
    if isinstance(given, Mapping):
        return {output: whole_numbers_read(kind, each, table) for output, each in given.items()}
    if not isinstance(given, str) or not given.isdecimal():
        return given
    if given in table.positions:
        raise ValueError(
            f"{kind} {given} could be a value or a column. "
            f"Write {given}.0 for the value, or {given}:{given} for the column."
        )
    return float(given)


def weighting_columns(kind: str, given: Any, table: Table, outputs: Binding) -> Binding:
    """For each output whose `kind` names columns: one column, or one for each of its own."""
    if isinstance(given, Mapping):
        require_known(kind, given, outputs)
        parts = (weighting_columns(kind, given[y], table, {y: outputs[y]}) for y in given)
        return {output: columns for part in parts for output, columns in part.items()}
    if not _names_columns(given):
        return {}
    observed = [column for columns in outputs.values() for column in columns]
    chosen = _paired(given, table, observed) or select(table, given)
    if len(chosen) == 1:
        return dict.fromkeys(outputs, chosen)
    if len(chosen) != len(observed):
        raise ValueError(
            f"{kind} selects {len(chosen)} columns, but it needs one, or one for each of the "
            f"{len(observed)} columns of {', '.join(outputs)}."
        )
    remaining = iter(chosen)
    return {output: [next(remaining) for _ in columns] for output, columns in outputs.items()}


def _paired(pattern: Any, table: Table, observed: list[int]) -> list[int]:
    """`sigma_*` gives the column top the column sigma_top, wherever that stands."""
    if not isinstance(pattern, str) or pattern.count("*") != 1:
        return []
    partners = [named(table, pattern.replace("*", table.names[column])) for column in observed]
    return [] if None in partners else [column for column in partners if column is not None]
