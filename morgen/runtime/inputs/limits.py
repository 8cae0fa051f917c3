"""Read the start, bounds and fixed values of a fit.

A key is a parameter's name, or an element such as "W[0, 1]" or "Vm[treated]". `places` has each
parameter's positions in the vector, and `ticks` the labels or positions along each of its axes.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric, require_known


def merged(argument: str, declared: Values, given: Any, names: Any) -> Values:
    """The declared defaults under what the call gives. None removes a default."""
    if not isinstance(given := {} if given is None else given, Mapping):
        require_known(argument, given)
    given = {str(key): value for key, value in given.items()}
    require_known(argument, {key.partition("[")[0]: key for key in given}, names)
    kept = {key: value for key, value in declared.items() if key.partition("[")[0] not in given}
    return {key: value for key, value in (kept | given).items() if value is not None}


def place_of(key: str, places: Values, ticks: Values) -> Any:
    """In a subscript, a label goes before a position."""
    name, bracket, written = key.partition("[")
    axes = ticks[name] if bracket else []
    at = [text.strip(" '\"]") for text in written.split(",", len(axes) - 1) if bracket]
    known = [{str(x): i for ids in (range(len(a)), a) for i, x in enumerate(ids)} for a in axes]
    if len(at) != len(axes) or None in map(dict.get, known, at):
        raise ValueError(f"{key!r} is not an element. The subscripts can be: {axes or 'none'}.")
    return places[name][tuple(map(dict.get, known, at))]


def as_vector(title: str, given: Values, default: float, places: Values, ticks: Values) -> Array:
    """The values at their places. Elements go last."""
    vector = np.full(sum([place.size for place in places.values()]), default)
    for key in sorted(given, key=lambda key: "[" in key):
        place, name = place_of(key, places, ticks), f"{title}[{key!r}]"
        value = numeric(name, default if given[key] is None else given[key])
        if value.dtype == bool or not (title == "bounds" or np.isfinite(value).all()):
            rule = "the value itself" if value.dtype == bool else "finite"
            raise ValueError(f"{name} must be {rule}, not {value}.")
        try:
            vector[place] = np.broadcast_to(value, place.shape) if value.ndim else value
        except ValueError:
            raise ValueError(f"{name} has shape {value.shape}, not {place.shape}.") from None
    return vector


def side_of(bounds: Values, at: int) -> Values:
    for key, pair in bounds.items():
        if not np.iterable(pair) or isinstance(pair, set | dict) or len([*pair]) != 2:
            raise ValueError(f"bounds[{key!r}] must be a pair (lower, upper), not {pair!r}.")
    return {key: [*pair][at] for key, pair in bounds.items()}


def read_limits(start: Any, bounds: Any, fixed: Any, asked: Any, *layout: Any) -> list[Array]:
    """The start or NaN, and the bounds. A start that was not `asked` for moves inside them."""
    lower = as_vector("bounds", side_of(bounds, 0), -np.inf, *layout)
    upper = as_vector("bounds", side_of(bounds, 1), np.inf, *layout)
    held = as_vector("fixed", fixed, np.nan, *layout)
    stated = {key: start[key] for key in map(str, asked or ()) if key in start}
    inside = np.where(np.isnan(held), as_vector("start", stated, np.nan, *layout), held)
    has_room = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    for at in np.flatnonzero(~has_room | (inside < lower) | (inside > upper)):
        name = element_names(layout[1])[at]
        outside = f"The start or fixed value of {name} is outside its bounds."
        raise ValueError(outside if has_room[at] else f"The bounds of {name} leave no room.")
    lower, upper = np.where(np.isnan(held), [lower, upper], held)
    start = as_vector("start", start, np.nan, *layout).clip(lower, upper)
    return [np.where(lower == upper, lower, start), lower, upper]


def element_names(ticks: Values) -> list[str]:
    elements = ((name, at) for name in ticks for at in itertools.product(*ticks[name]))
    return [f"{name}[{', '.join(map(str, at))}]" if at else name for name, at in elements]
