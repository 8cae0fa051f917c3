"""Columns of group labels."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import require_known
from morgen.runtime.spec import Spec


def coded(name: str, given: Any, levels: Any) -> tuple[Array, list[Any]]:
    """Each label's position among the levels, or NaN if it is missing; and the levels."""
    labels: Any = np.ma.array(given, dtype=object).filled(np.nan)
    present = {x for x in labels.flat if isinstance(x, str) or str(x) not in "nan None <NA> NaT"}
    levels = sorted(present, key=lambda x: (isinstance(x, str), x)) if levels is None else levels
    place = {label: at for at, label in enumerate(np.asarray(levels, dtype=object).tolist())}
    if (unseen := sorted(map(repr, present - place.keys()))) or len(place) < len(levels):
        fault = f"has the unseen label {unseen[0]}" if unseen else "lists a level twice"
        raise ValueError(f"{name} {fault}. Levels: {[*place][:20]}.")
    return np.reshape([place.get(x, np.nan) for x in labels.flat], labels.shape), [*place]


def distinct_labels(given: Any) -> tuple[list[Any], Array]:
    """The labels that occur, and where each row is among them."""
    array = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    if np.ma.is_masked(given):
        array = given.astype(object).filled(np.nan)
    if array.dtype.kind != "O":
        unique, places = np.unique(array, return_inverse=True)
        return unique.tolist(), places.reshape(array.shape)
    seen: dict[Any, int] = {}
    places = np.array([seen.setdefault(label, len(seen)) for label in array.flat], int)
    return [x.item() if isinstance(x, np.generic) else x for x in seen], places.reshape(array.shape)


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
