"""The rows of each label, as they would have been read from a table of their own."""

import datetime
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.inputs.labels import coded, distinct_labels
from morgen.tables.dataset import Dataset
from morgen.tables.values import OMIT


def split(dataset: Dataset) -> dict[Any, Dataset]:
    assert dataset.by
    title, column = dataset.by
    distinct, places = distinct_labels(column)
    codes, levels = coded(title, distinct, dataset.reading["levels"].get(title))
    lengths = {name: len(array) for name, array in dataset.arrays.items()}
    for kind in ("sigma", "weights"):
        given = dataset.options[kind]
        by_output = given if isinstance(given, Mapping) else {"": given}
        lengths |= {f"{kind} {y}".strip(): len(a) for y, a in by_output.items() if np.ndim(a)}
    for name, length in lengths.items():
        if column.shape != (length,):
            raise ValueError(f"{name} has {length} rows, but {title!r} has shape {column.shape}.")
    codes = codes[places]
    if (absent := np.isnan(codes)).any() and dataset.options["missing"] != "omit":
        raise ValueError(f"Row {absent.argmax()} has no label in the column {title!r}. {OMIT}")
    if not levels:
        raise ValueError(f"There is nothing to fit: the column {title!r} has no labels.")
    order = np.argsort(codes, kind="stable")
    ends = np.searchsorted(codes[order], np.arange(len(levels)), "right")
    pieces = zip(levels, np.split(order, ends), strict=False)  # the last has the missing labels
    return {label: _some(dataset, rows, title, label) for label, rows in pieces}


def _some(dataset: Dataset, rows: Array, title: str, label: Any) -> Dataset:
    def cut(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: cut(each) for name, each in given.items()}
        return np.asanyarray(given)[rows] if np.ndim(given) else given

    arrays, origins, classes = cut(dataset.arrays), dataset.origins, dict(dataset.classes)
    earliest = min((np.fmin.reduce(arrays[x], None, initial=np.inf) for x in origins), default=0)
    if 0 < earliest < np.inf:
        origins = {x: at + datetime.timedelta(seconds=earliest) for x, at in origins.items()}
        arrays |= {x: arrays[x] - earliest for x in origins}
    for y in classes.keys() - dataset.reading["levels"].keys():
        if (seen := (arrays[y] > 0).any(axis=0)).sum() > 1:
            arrays[y], classes[y] = arrays[y][:, seen], [classes[y][at] for at in seen.nonzero()[0]]
    options = dataset.options | {kind: cut(dataset.options[kind]) for kind in ("sigma", "weights")}
    return replace(
        dataset, arrays=arrays, origins=origins, classes=classes, options=options, by=None,
        reading=dataset.reading | {"by": title, "label": label},
        remarks=[*dataset.remarks, f"Took the {len(rows)} rows with {title} = {label}."],
    )  # fmt: skip
