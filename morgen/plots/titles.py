"""What to call each column: its header if the fit read a table, and else its name in the model."""

import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.spec import Spec

_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")


def titles_of(fit: Any, name: str, shape: tuple[int, ...]) -> list[str]:
    bound = getattr(fit, "columns", {})
    # The columns of a table without a header have numbers, which say less than the names.
    headed = not all(column.isdigit() for columns in bound.values() for column in columns)
    columns = bound.get(name, [])
    elements = [f"{name}{list(at) or ''}" for at in np.ndindex(shape)]
    return list(columns) if headed and len(columns) == len(elements) else elements


def written_left_sides(fit: Any) -> list[str]:
    """As the module's docstring repeats them."""
    owner = fit.spec.kernels["model"].function if hasattr(fit, "spec") else fit.predict
    scope = getattr(owner, "__globals__", None) or vars(sys.modules[owner.__module__])
    return re.findall(r"^ +(.+?) ~ ", scope.get("__doc__") or "", re.MULTILINE)


def output_titles(fit: Any, spec: Spec, shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """For each entry of each output, its left side: `log(y)` may become `log(Mass (g))`."""
    own = {name: titles_of(fit, name, shape) for name, shape in shapes.items()}
    sides = written_left_sides(fit) if "left" in spec.kernels else list(spec.outputs)
    if len(sides) != len(spec.outputs):
        sides = [f"left side of {y}" for y in spec.outputs]
    plain = {name: found[0] for name, found in own.items() if not shapes[name]}
    return [
        title if y in spec.implicit else _renamed(side, plain | {y: title})
        for y, side in zip(spec.outputs, sides, strict=True)
        for title in own[y]
    ]


def _renamed(formula: str, titles: Mapping[str, str]) -> str:
    return re.sub(r"(\w+)(\[.*?\])?", lambda use: titles.get(use[1], use[0]), formula)


def coordinates(titles: list[str]) -> tuple[str, list[float]] | None:
    """The common text and the numbers of titles such as `nm_626.1`, if they rise or fall."""
    rests = {_NUMBER.sub("", title).strip(" _[]") for title in titles}
    found = [_NUMBER.findall(title) for title in titles]
    if len(rests) > 1 or any(len(each) != 1 for each in found):
        return None
    numbers = [float(each[0]) for each in found]
    is_ordered = abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1
    return (rests.pop(), numbers) if is_ordered else None
