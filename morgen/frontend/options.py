"""Read and check the arguments of `Problem` that are not formulas."""

import contextlib
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from morgen.errors import MAX_ELEMENTS, DeclarationError, suggestion
from morgen.frontend.names import Names
from morgen.frontend.sympy_names import array_name, key_text
from morgen.graph.nodes import Node
from morgen.runtime.inputs.arrays import numeric


def read_inputs(inputs: Any) -> list[str]:
    if inputs is None:
        raise DeclarationError(
            "Say which names are data, as in inputs='x'. Every other name is a parameter."
        )
    if isinstance(inputs, str):
        inputs = inputs.replace(",", " ").split()
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    names = [name for item in items for name in _names_of(item)]
    for name, count in Counter(names).items():
        if count > 1:
            raise DeclarationError(f"`inputs` lists {name!r} twice.")
    return names


def data_names(inputs: Any, constants: Any) -> list[str] | None:
    """The inputs and constants, if the inputs are stated."""
    return None if inputs is None else [*read_inputs(inputs), *by_name(constants, "constants")]


def _names_of(item: Any) -> Iterable[str]:
    """A SymPy matrix that lists its entries stands for each of them."""
    return dict.fromkeys(map(array_name, item.flat() if hasattr(item, "row_join") else [item]))


def by_name(given: Any, argument: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise DeclarationError(
            f"`{argument}` must be a dict by name, not a {type(given).__name__}."
        )
    return {key_text(key): _without_unit_axes(value, key) for key, value in given.items()}


def _without_unit_axes(value: Any, key: Any) -> Any:
    """A SymPy matrix of one column is a vector, and so its value may come as a column."""
    if not getattr(key, "is_MatrixExpr", False):
        return value
    if isinstance(value, tuple):  # such as a pair of bounds
        return tuple(_without_unit_axes(side, key) for side in value)
    with contextlib.suppress(ValueError):  # any other shape is judged later
        if np.ndim(value) == 2:
            return np.squeeze(np.asarray(value), tuple(i for i in (0, 1) if key.shape[i] == 1))
    return value


def check_keys(argument: str, keys: Iterable[str], parameters: Mapping[str, Node]) -> None:
    """Each key must be a parameter, or a part of one such as "W[0, 1]" or "Vm[treated]"."""
    for key in keys:
        name, bracket, subscripts = key.partition("[")
        if name not in parameters:
            raise DeclarationError(
                f"`{argument}` names {name!r:.60}, which is not a parameter."
                f"{suggestion(name, parameters)} The parameters are {', '.join(parameters)}."
            )
        if bracket and not parameters[name].indices:
            raise DeclarationError(f"`{argument}` names {key!r:.60}, but {name} is one number.")
        if bracket and not subscripts.endswith("]"):
            raise DeclarationError(f"`{argument}` names {key!r:.60}, which lacks its last ']'.")


def check_constants(
    values: Mapping[str, Any], constants: Mapping[str, Node], ranges: Mapping[str, Any]
) -> None:
    for name, symbol in constants.items():
        if np.ndim(values[name]) != len(symbol.indices):
            raise DeclarationError(
                f"The constant {name!r} has {len(symbol.indices)} subscript(s) in the formulas, "
                f"but its value has shape {np.shape(values[name])}."
            )
    for name, (low, high) in ranges.items():
        if not low < values[name] < high:
            raise DeclarationError(f"The constant {name!r} must lie between {low:g} and {high:g}.")


def plain_numbers(value: Any, label: str) -> Any:
    """A number or nested lists of numbers, fit to be written into a module."""
    try:
        return numeric(label, value).astype(float).tolist()
    except ValueError as error:
        fault = f"{label} must be a number or an array of numbers, not {value!r:.60}."
        raise DeclarationError(str(error) if "has units" in str(error) else fault) from None


def read_values(given: Any, argument: str) -> dict[str, Any]:
    values = {
        name: plain_numbers(value, f"{argument}[{name!r}]")
        for name, value in by_name(given, argument).items()
    }
    for name, value in values.items():
        if not np.isfinite(value).all():
            raise DeclarationError(f"{argument}[{name!r}] must be finite.")
    return values


def read_bounds(given: Any) -> dict[str, Any]:
    bounds = {}
    for name, pair in by_name(given, "bounds").items():
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise DeclarationError(f"bounds[{name!r}] must be a pair (lower, upper).")
        lower, upper = bounds[name] = tuple(
            default if side is None else plain_numbers(side, f"bounds[{name!r}]")
            for side, default in zip(pair, (-math.inf, math.inf), strict=True)
        )
        try:
            is_ordered = np.less_equal(lower, upper).all()
        except ValueError:
            raise DeclarationError(f"The two sides of bounds[{name!r}] differ in shape.") from None
        if not is_ordered:
            raise DeclarationError(f"bounds[{name!r}] must have lower <= upper: {pair!r:.60}")
    return bounds


def with_signs(bounds: dict[str, Any], name: str, signs: set[int]) -> dict[str, Any]:
    """`bounds`, narrowed to the signs that SymPy's assumptions give a parameter."""
    if not any(signs):
        return bounds
    least, most = 0.0 if 1 in signs else -math.inf, 0.0 if -1 in signs else math.inf
    narrowed = {name: (least, most)} | bounds
    for key, (lower, upper) in narrowed.items():
        if key.partition("[")[0] == name:
            narrowed[key] = np.maximum(lower, least).tolist(), np.minimum(upper, most).tolist()
            if np.greater(*narrowed[key]).any():
                raise DeclarationError(f"bounds[{key!r}] contradicts the sign of its SymPy symbol.")
    return narrowed


def read_sizes(given: Any, names: Names) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for key, size in by_name(given, "sizes").items():
        letter = names.sized.get(key, key)
        if letter not in names.subscripts:
            raise DeclarationError(
                f"`sizes` names {letter!r}, which is not an index of the model."
                f"{suggestion(letter, names.letters)}"
            )
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or int(size) < 1:
            raise DeclarationError(f"sizes[{letter!r}] must be a whole number from 1: {size!r:.60}")
        if sizes.setdefault(names.axis(letter), int(size)) != size:
            raise DeclarationError(
                f"`sizes` gives {letter!r} and {names.axis(letter)!r} different lengths, "
                "but they run along the same axis."
            )
    return sizes


def check_sizes(
    sizes: dict[str, int], exact: dict[str, int], least: dict[str, int], nodes: list[Node]
) -> None:
    for axis, size in (exact | sizes).items():
        if size != exact.get(axis, size):
            raise DeclarationError(
                f"{axis!r} has size {size}, but a list of {exact[axis]} along it."
            )
        if size < least.get(axis, 0):
            raise DeclarationError(
                f"{axis!r} has size {size}, but the model uses its element {least[axis] - 1}."
            )
    known = least | exact | sizes
    for node in nodes:
        if math.prod(known.get(index.axis, 1) for index in node.axes) > MAX_ELEMENTS:
            along = ", ".join(index.axis for index in node.axes if index.axis in known)
            raise DeclarationError(
                f"The sizes of {along} ask for an array of more than {MAX_ELEMENTS:,} elements."
            )
