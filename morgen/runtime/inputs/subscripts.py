"""Subscripts that choose one group: a label in quotes, or a position."""

from typing import Any, NamedTuple


def is_label(text: str, level: Any) -> bool:
    return text in (str(level), str(level).removesuffix(".0") if type(level) is float else None)


def label_position(text: str, levels: list[Any]) -> int:
    for at, level in enumerate(levels):
        if is_label(text, level):
            return at
    raise ValueError(f"The model uses the group {text!r}, but the levels are {levels[:20]}.")


class QuotedLabels(NamedTuple):
    uses: dict[str, tuple[str, str]]  # a column and a label, by the length that is its position

    def __call__(self, levels: Any) -> dict[str, int]:
        return {key: label_position(text, levels[name]) for key, (name, text) in self.uses.items()}


class NumberedGroups(NamedTuple):
    uses: tuple[tuple[str, str, int], ...]  # an array, a column of labels, and a position

    def __call__(self, levels: Any) -> None:
        for name, column, at in self.uses:
            found = [is_label(str(at), level) for level in levels[column]]
            if any(found) and not found[at]:
                there = str(levels[column][at])
                raise ValueError(
                    f"In a formula {name}[{at}] is a position, counted from 0, but {at} is also "
                    f"the label of another group in {column}. Write {name}['{at}'] for that "
                    f"group, or {name}[{there!r}] for the one at this position."
                )
