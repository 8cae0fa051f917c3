"""Which columns a name, a pattern, a range or a list selects."""

import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from morgen.errors import suggestion
from morgen.tables.table import Table


def loose(name: str) -> str:
    """What `Time (s)`, `TIME` and `time` have in common."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    name = re.sub(r"(?<=\S)\s*(\(.*\)|\[(?!\d+\]).*\])$", "", name)
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "_", name)


def named(table: Table, name: str) -> int | None:
    """The column of this name or, failing that, of nearly this name."""
    found = table.positions.get(name)
    # A unit that is stated must agree.
    for same in (str.casefold, loose) if "(" not in name and "[" not in name else (str.casefold,):
        found = found or [at for at, each in enumerate(table.names) if same(each) == same(name)]
    if found and len(found) > 1:
        listed = " and ".join(f"{table.names[at]!r} (number {at})" for at in found[:5])
        raise ValueError(
            f"In {table.source}, {name!r} could be the column {listed}. "
            "Choose one by its exact name or its number, with --columns (columns=...)."
        )
    return found[0] if found else None


def numbered(table: Table, name: str) -> dict[int, int]:
    """The columns such as x1, x_02 or x[3] for the name x, and the number of each."""
    for flags in (0, re.IGNORECASE):
        pattern = re.compile(rf"{re.escape(name)}[_ \[]?([0-9]+)\]?", flags)
        matches = {at: pattern.fullmatch(each) for at, each in enumerate(table.names)}
        if found := {at: int(match[1]) for at, match in matches.items() if match}:
            return dict(sorted(found.items(), key=lambda item: item[1]))
    return {}


def select(table: Table, choice: Any) -> list[int]:
    """The columns meant by a name, a number from 0, `first:last`, a pattern, or a list of those."""
    if isinstance(choice, numbers.Integral):
        if not -len(table.names) <= int(choice) < len(table.names):
            raise ValueError(f"There is no column number {choice}, from 0. {table.listing()}")
        return [int(choice) % len(table.names)]
    if not isinstance(choice, str):
        if not isinstance(choice, Iterable) or not (parts := list(choice)):
            raise ValueError(f"Columns are chosen by name or number, not by {choice!r:.60}.")
        return [column for part in parts for column in select(table, part)]
    choice = choice.strip()
    if (column := named(table, choice)) is not None:
        return [column]
    if re.fullmatch(r"-?[0-9]+", choice):
        return select(table, int(choice))
    if "," in choice:
        return select(table, choice.split(","))
    if choice.count(":") == 1:
        first, last = choice.split(":")
        start, stop = select(table, first or 0)[0], select(table, last or -1)[-1]
        if start > stop:
            raise ValueError(f"The range {choice!r} runs backwards. {table.listing()}")
        return list(range(start, stop + 1))
    for flags in (0, re.IGNORECASE):
        pattern = re.compile(_expression(choice), flags)
        if found := [at for at, name in enumerate(table.names) if pattern.fullmatch(name)]:
            return found
    raise ValueError(
        f"No column of {table.source} matches {choice!r}.{suggestion(choice, table.names)} "
        f"{table.listing()}"
    )


def _expression(pattern: str) -> str:
    """Only * and ? are wild, since brackets often hold a unit."""
    return re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", ".")


def seeker(choices: Iterable[Any]) -> Callable[[str], bool]:
    """A test of whether a cell could be the name of a column that one of `choices` selects."""
    parts = [part for text in _texts(choices) for part in (text, *re.split("[,:]", text))]
    worded = {loose(part) for part in parts if re.search(r"[^\W\d]", part)}
    pattern = re.compile(rf"({'|'.join(map(_expression, worded))})([_\[]?[0-9]+\]?)?")
    return lambda cell: bool(
        worded and re.search(r"[^\W\d]", cell) and pattern.fullmatch(loose(cell))
    )


def _texts(choices: Iterable[Any]) -> Iterator[str]:
    for choice in choices:
        if isinstance(choice, str):
            yield choice
        elif isinstance(choice, Mapping | list | tuple):
            yield from _texts(choice.values() if isinstance(choice, Mapping) else choice)
