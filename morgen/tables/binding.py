"""Decide which of a model's names are data, and which columns each of them reads."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from morgen.errors import suggestion
from morgen.tables.selection import loose, named, numbered, select
from morgen.tables.table import Table
from morgen.tables.vocabulary import Vocabulary

Binding = dict[str, list[int]]


def bind(words: Vocabulary, table: Table, chosen: Mapping[str, Any]) -> Binding:
    """The columns of each input, in order, and then those of each output."""
    names = [*words.candidates, *words.outputs]
    for name in chosen:
        if name not in names:
            raise ValueError(
                f"`columns` names {name!r}, which is not data in this model."
                f"{suggestion(name, names)} It may name {', '.join(names)}."
            )
    found = {name: select(table, choice) for name, choice in chosen.items()}
    exact = [name for name in names if name not in found and name in table.positions]
    claimed = {column for columns in found.values() for column in columns}
    for name in [*exact, *(name for name in names if name not in found and name not in exact)]:
        columns = _columns_of(name, words, table)
        if columns and (name in exact or claimed.isdisjoint(columns)):
            found[name] = columns
            claimed.update(columns)
        elif name in words.required and name in words.ranks:
            raise ValueError(_absent(name, table, claimed))
    if not words.stated:
        _check_guesses(words, table, found, chosen)
    _check_overlap(words, table, found)
    return {name: found[name] for name in names if name in found}


def _columns_of(name: str, words: Vocabulary, table: Table) -> list[int]:
    family = numbered(table, name) if words.ranks.get(name) and name not in table.positions else {}
    # Whether x[1] is the column x1 or x2 is anyone's guess, unless they count from 0.
    if family and name in words.picked and list(family.values()) != list(range(len(family))):
        listed = ",".join(table.names[column] for column in family)
        raise ValueError(
            f"{name}[0] is the first element of {name}, but the columns {listed} do not count "
            f"from 0. State their order, as in --columns {name}={listed} (columns=...)."
        )
    column = None if family else named(table, name)
    return list(family) if column is None else [column]


def _absent(name: str, table: Table, claimed: set[int]) -> str:
    unclaimed = [column for at, column in enumerate(table.names) if at not in claimed]
    headerless = table.names == [str(at) for at in range(len(table.names))]
    advice = (
        " It has no header, so choose its columns by number from 0, and pass --transpose if each "
        "row is a variable."
    )
    return (
        f"{name!r} is data, but no column of {table.source} has that name."
        f"{suggestion(name, unclaimed)} {table.listing()}{advice * headerless} "
        f"Bind it with --columns {name}=COLUMN (columns=...)."
    )


def _check_guesses(
    words: Vocabulary, table: Table, found: Binding, chosen: Mapping[str, Any]
) -> None:
    """Refuse where a column may have been taken for a parameter, or the other way round."""
    used = {column for columns in found.values() for column in columns}
    inputs = [name for name in words.candidates if name in found]
    settle = f"or list all the inputs, as in --inputs '{' '.join(inputs)}' (inputs=...)."
    for name in words.candidates:
        for at, column in enumerate(table.names if name not in found else []):
            if _resembles(name, column, unused=at not in used):
                raise ValueError(
                    f"{name!r} would be fitted, but it resembles the column {column!r}. If it is "
                    f"that column, mend the formula or pass --columns '{name}={column}'. If it is "
                    f"a parameter, give it a start, {settle}"
                )
    if not inputs and len(used) < len(table.names):
        raise ValueError(
            f"None of the names {', '.join(words.candidates)} is a column of {table.source}, so "
            f"the model would have no input. {table.listing()} Bind one with --columns "
            "NAME=COLUMN (columns=...), or pass --inputs '' if there is none."
        )
    # In a formula, K and k are different letters. Only a header in another case excuses them.
    spelt = {name: table.names[columns[0]] for name, columns in found.items() if name not in chosen}
    letters = [name for name in inputs if len(name) == 1 and spelt.get(name) == name.swapcase()]
    if letters and len(inputs) > len(letters) and any(name == spelt[name] for name in spelt):
        name = letters[0]
        raise ValueError(
            f"{name!r} could be a parameter or the column {spelt[name]!r}. If it is that column, "
            f"pass --columns {name}={spelt[name]}. If it is a parameter, give it a start."
        )


def _resembles(name: str, column: str, unused: bool) -> bool:
    name, column = loose(name), loose(column)
    stems = [re.sub(r"_?[0-9]+$", "", each) for each in (name, column)]
    if stems[0] != name and stems[0] == stems[1]:  # x3 beside x1 is suspect, and x0 beside x is not
        return unused and stems[1] != column
    if column in name.split("_") or min(len(name), len(column)) < 3 or name == column:
        return False
    close = difflib.SequenceMatcher(None, name, column).ratio() >= 0.75
    return close or (unused and (column.startswith(name) or name.startswith(column)))


def _check_overlap(words: Vocabulary, table: Table, found: Binding) -> None:
    """A pattern or a range that reaches too far would fit a column to itself."""
    for name, columns in found.items():
        if len(columns) > 1 and words.ranks.get(name) != 1:
            raise ValueError(
                f"{name!r} is given {len(columns)} columns, but only a name with one index, "
                f"such as {name}[n], takes several."
            )
        for output in words.outputs:
            shared = set(columns) & set(found[output])
            if shared and columns != found[output]:
                raise ValueError(
                    f"The column {table.names[min(shared)]!r} is selected for both {name!r} and "
                    f"{output!r}. Narrow the pattern or the range."
                )
