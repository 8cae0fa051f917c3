"""Read the start, bounds and fixed values of a fit.

A key is a parameter's name, or an element such as "W[0, 1]" or "Vm[treated]". `ticks` lists, for
each axis of each parameter, the labels along it or the range of its positions.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric, require_known


def merged(argument: str, declared: Values, given: Any, names: Any) -> Values:
    """The declared defaults under what the call gives. None removes a default."""
    if given is None:
        return declared
    given = {str(key): given[key] for key in given} if isinstance(given, Mapping) else given
    stems = {key.partition("[")[0]: 0 for key in given} if isinstance(given, dict) else given
    require_known(argument, stems, names)
    kept = {key: value for key, value in declared.items() if key.partition("[")[0] not in given}
    return {key: value for key, value in (kept | given).items() if value is not None}


def sides(bounds: Values) -> list[Values]:
    """The lower and the upper bounds that are given."""
    for key, pair in bounds.items():
        if not np.iterable(pair) or isinstance(pair, set | dict) or len(list(pair)) != 2:
            raise ValueError(f"bounds[{key!r}] must be a pair (lower, upper), not {pair!r}.")
    ends = {key: list(pair) for key, pair in bounds.items()}
    infinite = enumerate((-np.inf, np.inf))
    return [{k: far if e[at] is None else e[at] for k, e in ends.items()} for at, far in infinite]


def element(key: str, ticks: Any) -> tuple[int, ...]:
    """The subscripts in a key. A label goes before a position."""
    written, found = key.partition("[")[2].removesuffix("]").split(",", len(ticks) - 1), []
    for text, along in zip((each.strip().strip("'\"") for each in written), ticks, strict=False):
        choices = [*map(str, along), *map(str, range(len(along)))]
        found += [choices.index(text) % len(along)] if text in choices else []
    if not found or len(found) != len(ticks) or not key.endswith("]"):
        raise ValueError(f"{key!r} is not an element. The subscripts can be: {ticks or 'none'}.")
    return tuple(found)


def as_vector(
    argument: str, given: Values, default: float, places: Values, ticks: Values, lead: Any = ()
) -> Array:
    """The values at their `places` in a vector, behind any `lead` axes. Elements go last."""
    vector = np.full((*lead, sum([place.size for place in places.values()])), default)
    for key in sorted(given, key=lambda key: "[" in key):
        name, value, title = key.partition("[")[0], given[key], f"{argument}[{key!r}]"
        place = places[name] if key == name else places[name][element(key, ticks[name])]
        if type(value) is not float or not abs(value) < np.inf:
            value = numeric(title, value)
            if value.dtype == bool or not (
                lead or argument == "bounds" or np.isfinite(value).all()
            ):
                raise ValueError(f"{title} must be finite, and the value itself, not {value}.")
            pairs = zip(value.shape[::-1], place.shape[::-1], strict=False)
            if value.ndim > len(lead) + place.ndim or any(n not in (1, m) for n, m in pairs):
                raise ValueError(f"{title} should broadcast to {place.shape}, not {value.shape}.")
        vector[..., place] = value
    return vector


def element_names(ticks: Values) -> list[str]:
    """A name for each element, in `pack` order."""
    return [
        f"{name}[{', '.join(str(t[i]) for t, i in zip(along, at, strict=True))}]" if at else name
        for name, along in ticks.items()
        for at in np.ndindex(*map(len, along))
    ]


def read_limits(
    start: Values, bounds: Values, fixed: Values, asked: Any, places: Values, ticks: Values
) -> list[Array]:
    """The start, NaN where there is none; and the bounds, which meet at a fixed value.

    A declared start moves inside the bounds. One that was `asked` for must lie inside.
    """
    lower, upper = (
        as_vector("bounds", side, far, places, ticks)
        for side, far in zip(sides(bounds), (-np.inf, np.inf), strict=True)
    )
    stated = {key: start[key] for key in map(str, asked or ()) if key in start}
    first, held = (
        as_vector(*each, np.nan, places, ticks) for each in (("start", start), ("fixed", fixed))
    )
    inside = np.where(np.isnan(held), as_vector("start", stated, np.nan, places, ticks), held)
    for fault, wrong in limit_faults(lower, upper, inside).items():
        if wrong.any():
            raise ValueError(fault.format(element_names(ticks)[wrong.argmax()]))
    return with_fixed(first, lower, upper, held)


def limit_faults(lower: Array, upper: Array, inside: Array) -> dict[str, Array]:
    has_room = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    return {
        "The bounds of {} leave no room.": ~has_room,
        "The start or fixed value of {} is outside its bounds.": (inside < lower)
        | (inside > upper),
    }


def with_fixed(start: Array, lower: Array, upper: Array, fixed: Array) -> list[Array]:
    lower, upper = (np.where(np.isnan(fixed), side, fixed) for side in (lower, upper))
    return [np.where(lower == upper, lower, np.clip(start, lower, upper)), lower, upper]
