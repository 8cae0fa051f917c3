"""Read the start, bounds and fixed values of a fit.

A key is a parameter's name, or an element such as "W[0, 1]" or "Vm[treated]". `places` has each
parameter's positions in the vector, and `ticks` the labels or positions along each of its axes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric, require_known


def merged(argument: str, declared: Values, given: Any, names: Any) -> Values:
    """The declared defaults under what the call gives. None removes a default."""
    stems = {str(k).partition("[")[0]: 0 for k in given} if isinstance(given, Mapping) else given
    require_known(argument, {} if given is None else stems, names)
    given = {str(key): given[key] for key in given or ()}
    kept = {key: value for key, value in declared.items() if key.partition("[")[0] not in given}
    return {key: value for key, value in (kept | given).items() if value is not None}


def places_of(keys: Any, places: Values, ticks: Values) -> Any:
    """Each key with its places, elements last. In a subscript, a label goes before a position."""
    yield from ((key, places[key]) for key in keys if key in places)
    along = [a for axes in ticks.values() for a in axes] * (not places.keys() >= {*keys})
    known = {id(a): {str(x): i for b in (range(len(a)), a) for i, x in enumerate(b)} for a in along}
    for name, _, rest in (key.partition("[") for key in keys if key not in places):
        axes, texts = ticks[name], [t.strip(" '\"]") for t in rest.split(",", len(ticks[name]) - 1)]
        at = tuple(known[id(axis)].get(text) for axis, text in zip(axes, texts, strict=False))
        if len(texts) != len(axes) or None in at:
            raise ValueError(f"'{name}[{rest}' is not an element. The subscripts can be: {axes}.")
        yield f"{name}[{rest}", places[name][at]


def as_vector(title: str, given: Values, places: Values, ticks: Values, side: int = -1) -> Array:
    """The values at their places, or NaN. For bounds, those on one `side`, or infinity."""
    vector = np.full(sum(map(np.size, places.values())), far := (-np.inf, np.inf, np.nan)[side])
    for key, place in places_of(given, places, ticks):
        name, value = f"{title}[{key!r}]", given[key]
        if side >= 0 and (not np.iterable(value) or type(value) is set or len([*value]) != 2):
            raise ValueError(f"{name} must be a pair (lower, upper), not {value!r}.")
        value = numeric(name, value if side < 0 else far if (at := [*value][side]) is None else at)
        fits = all(n in (1, m) for n, m in zip(value.shape[::-1], place.shape[::-1], strict=False))
        rule = "" if fits and value.ndim <= place.ndim else f"able to fill the shape {place.shape}"
        rule = rule or "finite" * (side < 0 and not np.isfinite(value).all())
        if rule := "the value itself" if value.dtype == bool else rule:
            raise ValueError(f"{name} must be {rule}, but it is {value}.")
        vector[place] = value
    return vector


def read_limits(start: Any, bounds: Any, fixed: Any, asked: Any, places: Any, ticks: Any) -> Any:
    """The start or NaN, and the bounds. A start that was not `asked` for moves inside them."""
    lower, upper = (as_vector("bounds", bounds, places, ticks, side) for side in (0, 1))
    stated = {key: start[key] for key in map(str, asked or ()) if key in start}
    first, inside = (as_vector("start", each, places, ticks) for each in (start, stated))
    inside = np.where(np.isnan(held := as_vector("fixed", fixed, places, ticks)), inside, held)
    has_room = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    for at in np.flatnonzero(~has_room | (inside < lower) | (inside > upper)):
        name, place = next(item for item in places.items() if np.any(item[1] == at))
        labels = [str(t[i]) for t, i in zip(ticks[name], np.argwhere(place == at)[0], strict=True)]
        name += f"[{', '.join(labels)}]" * bool(labels)
        outside = f"The start or fixed value of {name} is outside its bounds."
        raise ValueError(outside if has_room[at] else f"The bounds of {name} leave no room.")
    lower, upper = np.where(np.isnan(held), [lower, upper], held)
    return np.where(lower == upper, lower, first.clip(lower, upper)), lower, upper
