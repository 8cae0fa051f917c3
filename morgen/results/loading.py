"""`morgen.load`: from a record, and perhaps its table, to a fit."""

import contextlib
import datetime
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.problem import Problem
from morgen.records import read_record
from morgen.results.checksums import agree, checksums
from morgen.results.early import completed, require_same_statistics, with_lengths
from morgen.runtime.aliases import Values
from morgen.tables.dataset import FILE_OPTIONS, Dataset, read_dataset
from morgen.tables.rebuilding import on_rows, regression_for
from morgen.tables.result import TableFit, like_levels
from morgen.tables.rowless import RowlessFit, floats
from morgen.tables.separate import SeparateFits
from morgen.tables.splitting import split

_READING = ("columns", "rows", "sigma", "weights", "missing", "levels", "by", *FILE_OPTIONS)


def load(path: str | os.PathLike[str], table: Any = None, **options: Any) -> Any:
    """The fit, or the fits by label, that `morgen.save` or `morgen fit --json` wrote.

    table: the one that was fitted. Residuals and profile intervals need it.
    options: those of `morgen.fit` on how to read it, where they differ from the recorded ones.
    """
    if unknown := [name for name in options if name not in _READING or table is None]:
        raise TypeError(f"With a table, load takes {', '.join(_READING)}; but not {unknown[0]!r}.")
    whole = read_record(path, several=True)
    with _blaming(path):
        records = whole.get("fits", [whole])
        problem = Problem(**_arguments(completed(records[0])))
        fits = [_rowless(problem, completed(each)) for each in records]
        reading = _reading(fits[0].record, isinstance(table, str | os.PathLike)) | options
        for fit in fits[1:]:  # only the first record says how the table was read
            fit._reading = fit.record["reading"] = fits[0]._reading | fit._reading
        labels = [fit.record["reading"].get("label") for fit in fits]
    found: list[TableFit] = [*fits]
    if table is not None:
        dataset = read_dataset(problem, problem.arguments, table, **reading)
        parts = split(dataset) if dataset.by else {None: dataset}
        labels = [*like_levels(labels, [*parts])]
        if absent := [label for label in labels if label not in parts]:
            raise ValueError(f"The table has no rows with {reading['by']} = {absent[0]}.")
        found = [_with_rows(fit, parts[label]) for fit, label in zip(fits, labels, strict=True)]
    if "fits" not in whole:
        return found[0]
    with _blaming(path):
        return SeparateFits(whole["by"], dict(zip(labels, found, strict=True)), whole["notes"])


@contextlib.contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is not a whole fit: it lacks {error}.") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a fit as morgen writes it: {error}") from None


def _arguments(record: Values) -> Values:
    arguments = record["declaration"] | {
        name: record[name] for name in ("model", "inputs", "sizes")
    }
    arguments["bounds"] = {
        name: (floats(lower, absent=-np.inf), floats(upper, absent=np.inf))
        for name, (lower, upper) in arguments.get("bounds", {}).items()
    }
    return dict(arguments)


def _rowless(problem: Problem, record: Values) -> RowlessFit:
    module = problem.load()
    if {*record["params"]} != {*module.SPEC.parameters}:
        raise ValueError(
            f"its model has the parameters {', '.join(module.SPEC.parameters)}, "
            f"and its values are for {', '.join(record['params'])}."
        )
    if [*record["params"]] not in ([*module.SPEC.parameters], sorted(record["params"])):
        raise ValueError("its params are not in the order of its model, as its covariance must be.")
    for name, value in record["params"].items() if record["converged"] else ():
        if not np.isfinite(floats(value)).all():
            raise ValueError(f"its value of {name} is not a finite number.")
    origins = {x: datetime.datetime.fromisoformat(at) for x, at in record["origins"].items()}
    columns = {name: [*map(str, titles)] for name, titles in record["columns"].items()}
    dataset = Dataset(problem, module, columns, origins, record["classes"], record["reading"])
    return RowlessFit(dataset, with_lengths(record, module.SPEC))


def _reading(record: Values, is_file: bool) -> Values:
    """The options with which the table was read."""
    kept = {k: v for k, v in record["reading"].items() if k in _READING}
    kept = {k: v for k, v in kept.items() if is_file or k not in FILE_OPTIONS}
    columns, data = record["columns"], [*record["inputs"], *record["outputs"]]
    for kind in ("sigma", "weights"):
        given = kept.get(kind)
        given = given if isinstance(given, Mapping) else dict.fromkeys(record["outputs"], given)
        by_output = {
            y: columns.get(f"{kind}.{y}") or (None if each is None else floats(each))
            for y, each in given.items()
        }
        kept[kind] = {y: each for y, each in by_output.items() if each is not None} or None
    return kept | {"columns": {name: columns[name] for name in data if name in columns}}


def _with_rows(kept: RowlessFit, dataset: Dataset) -> TableFit:
    if not np.isfinite(kept._estimate.theta).all():
        return kept
    labels = {x: like_levels(dataset.arrays[x], each) for x, each in kept.levels.items()}
    options = dataset.options | {"levels": kept.levels}
    dataset = replace(dataset, arrays=dataset.arrays | labels, options=options)
    regression = regression_for(dataset, kept.record.get("errors", "model"))
    if dataset.origins != kept.origins or regression.shapes != kept._estimate.regression.shapes:
        raise ValueError("This is not the table that was fitted: its dates or its shapes differ.")
    fit = on_rows(kept, regression, dataset)
    if "checksums" not in kept.record:
        require_same_statistics(fit, kept)
        return fit
    found, recorded = checksums(fit), checksums(kept)
    if others := [name for name in found if not agree(found[name], recorded.get(name, [0] * 3))]:
        counts = (
            f"It has {found['outputs'][0]} values to fit, and the fit had {recorded['outputs'][0]}."
        )
        raise ValueError(
            f"This is not the table that was fitted: it differs in {', '.join(others)}. {counts} "
            "The rows must be in the same order. A sigma or weights that a module's fit was "
            "given must be passed again."
        )
    return fit
