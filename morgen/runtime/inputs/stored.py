"""Stored values, for data whose groups may differ from theirs."""

from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.labels import coded, encode_labels


def regrouped(values: Array, axis: int, stored: list[Any], levels: list[Any]) -> Array:
    """Each of `levels` gets its stored values, or else the median of all."""
    known = {label: at for at, label in enumerate(stored)}
    table = np.concatenate([values, np.median(values, axis, keepdims=True)], axis)
    return table.take([known.get(label, -1) for label in levels], axis)


def in_stored_order(stored: list[Any], labels: Any) -> list[Any]:
    """The levels of these labels: first those that are stored, in their order, then the rest."""
    known = {label: at for at, label in enumerate(stored)}
    return sorted(coded("", labels, None)[1], key=lambda label: known.get(label, len(known)))


def encode_in_order(stored: Values, spec: Any, given: Values, levels: Any) -> tuple[Values, Values]:
    found = encode_labels(spec, given, levels)[1]
    stated = {spec.labels[name] for name in levels}
    unstated = [name for name, axis in spec.labels.items() if axis not in stated]
    order = {name: in_stored_order(stored[name], found[name]) for name in unstated}
    return encode_labels(spec, given, {**order, **levels})
