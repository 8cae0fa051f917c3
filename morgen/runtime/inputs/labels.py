"""Columns of group labels."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import require_known
from morgen.runtime.spec import Spec


def plain_label(x: Any) -> Any:
    """In Python's own type. Its times end at microseconds, so a finer one becomes text."""
    if isinstance(x, np.generic):
        return str(x) if (cut := x.astype(x.dtype.str.replace("[ns]", "[us]"))) < x else cut.item()
    return None if x is np.ma.masked else x


def coded(name: str, given: Any, levels: Any) -> tuple[Array, list[Any]]:
    """Each label's position among the levels, or NaN if it is missing; and the levels."""
    given = given.compute() if hasattr(given, "dask") else given
    array = np.asanyarray(given, object if isinstance(given, list | tuple) else None)
    labels = [*map(plain_label, array.flat if array.dtype.kind in "mM" else array.ravel().tolist())]
    present = {x for x in labels if isinstance(x, str) or str(x) not in "nan None <NA> NaT"}
    levels = sorted(present, key=lambda x: (isinstance(x, str), x)) if levels is None else levels
    place = {plain_label(label): at for at, label in enumerate(levels)}
    if (unseen := sorted(map(repr, present - place.keys()))) or len(place) < len(levels):
        fault = f"has the unseen label {unseen[0]}" if unseen else "lists a level twice"
        raise ValueError(f"{name} {fault}. Levels: {[*place][:20]}.")
    return np.reshape([place.get(x, np.nan) for x in labels], array.shape), [*place]


def distinct_labels(given: Any) -> tuple[list[Any], Array]:
    """The labels that occur, and where each row is among them."""
    given = given.compute() if hasattr(given, "dask") else given
    array = np.asanyarray(given, object if isinstance(given, list | tuple) else None)
    if array.dtype.kind != "O" and not np.ma.is_masked(array):
        unique, places = np.unique(np.asarray(array), return_inverse=True)
        labels = [*map(plain_label, unique)] if unique.dtype.kind in "mM" else unique.tolist()
        return labels, places.reshape(array.shape)
    seen: dict[Any, int] = {}
    hashable = (None if label is np.ma.masked else label for label in array.flat)
    places = np.array([seen.setdefault(label, len(seen)) for label in hashable], int)
    return [*map(plain_label, seen)], places.reshape(array.shape)


def encode_labels(spec: Spec, given: Values, levels: Any) -> tuple[Values, Values]:
    """The codes and the levels of each column. Columns on one axis have the same levels."""
    require_known("levels", levels, spec.labels)
    found = {name: distinct_labels(given[name]) for name in spec.labels}
    codes, chosen = {}, {}
    for name, (labels, places) in found.items():
        alike = [other for other, axis in spec.labels.items() if axis == spec.labels[name]]
        stated = next((levels[other] for other in alike if other in levels), None)
        others = [x for other in alike if other != name and stated is None for x in found[other][0]]
        positions, chosen[name] = coded(name, labels + others, stated)
        codes[name] = positions.astype(float)[places]
    return codes, chosen
