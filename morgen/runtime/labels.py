"""Columns of group labels."""

from typing import Any

import numpy as np

from morgen.runtime.checks import require_known
from morgen.runtime.spec import Array, Spec, Values

Levels = dict[str, list[Any]]


def distinct_labels(given: Any) -> tuple[list[Any], Array]:
    """The labels that occur, with None for a missing one, and where each row is among them."""
    array = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    if np.ma.is_masked(given):
        array = np.where(given.mask, None, array.astype(object))  # type: ignore[call-overload]
    if array.dtype.kind == "O":
        seen: dict[Any, int] = {}
        places = np.array([seen.setdefault(label, len(seen)) for label in array.flat], int)
        labels = [label.item() if isinstance(label, np.generic) else label for label in seen]
    else:
        unique, places = np.unique(array, return_inverse=True)
        labels = unique.tolist()
    # NaN differs from itself, and pandas' NA cannot say.
    labels = [label if (label == label) is True else None for label in labels]
    return labels, places.reshape(array.shape)


def encode_labels(spec: Spec, given: Values, levels: Any) -> tuple[Values, Levels]:
    """Each column of labels as positions among its levels (NaN if missing), and the levels."""
    require_known("levels", levels or {}, spec.labels)
    found = {name: distinct_labels(given[name]) for name in spec.labels}
    codes, chosen = {}, {}
    for name, (labels, places) in found.items():
        alike = [other for other, axis in spec.labels.items() if axis == spec.labels[name]]
        stated = [levels[other] for other in alike if other in (levels or {})]
        if stated:
            chosen[name] = np.asarray(stated[0], dtype=object).tolist()
        else:
            present = {label for other in alike for label in found[other][0]} - {None}
            chosen[name] = sorted(present, key=lambda label: (isinstance(label, str), label))
        position: dict[Any, float] = {label: at for at, label in enumerate(chosen[name])}
        if len(position) < len(chosen[name]):
            raise ValueError(f"levels[{name!r}] lists a label twice.")
        position[None] = np.nan
        for label in labels:
            if label not in position:
                raise ValueError(f"{name} has the unseen label {label!r}. Levels: {chosen[name]}.")
        codes[name] = np.array([position[label] for label in labels], float)[places]
    return codes, chosen
