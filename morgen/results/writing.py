"""`morgen.save`: from a fit to its record."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from morgen.problem import Problem
from morgen.records import record_text
from morgen.results.checksums import checksums
from morgen.results.declared import arguments_of, as_table_fit
from morgen.results.uncertainty import uncertainty
from morgen.runtime.aliases import Values
from morgen.tables.result import TableFit
from morgen.tables.rowless import CRITERIA, RowlessFit
from morgen.tables.separate import SeparateFits

_FIELDS = (
    "columns", "params", "stderr", "derived", "derived_stderr", "levels", "constants", "cost",
    "dof", "converged", "message", "method", "history", "notes", "classes", "reason", "restarts",
)  # fmt: skip
_MEASURES = (*CRITERIA, "r_squared", "reduced_chi_squared")


def save(fit: Any, path: str | os.PathLike[str], *, problem: Problem | None = None) -> None:
    """Write a fit as JSON, without its rows, for `morgen.load` and `morgen generate --params`.

    fit: from `morgen.fit`, with or without `by`, or from the `fit` of a full module.
    problem: for the latter, its declaration, if the module has lost its docstring.
    """
    if not isinstance(fit, TableFit | SeparateFits):
        if not hasattr(fit, "_estimate") or fit.shape:
            raise TypeError(
                "save takes a result of morgen.fit, or one fit of a full module (include='fit'), "
                f"but not {fit!r:.80}. Of a batch, take fits[index]."
            )
        fit = as_table_fit(fit, problem)
    Path(path).write_text(to_json(fit) + "\n", encoding="utf-8")


def to_json(fit: TableFit | SeparateFits) -> str:
    if isinstance(fit, TableFit):
        return record_text(_record(fit))
    records = [_record(each) for each in fit.values()]
    # The first says how the table was read, which may take a weight for each of its rows.
    records[1:] = [
        each | {"reading": {name: each["reading"][name] for name in ("by", "label")}}
        for each in records[1:]
    ]
    return record_text({"by": fit.by, "labels": [*fit], "notes": fit.notes, "fits": records})


def _record(fit: TableFit) -> Values:
    if isinstance(fit, RowlessFit) and "model" in fit.record:
        return fit.record
    declaration = arguments_of(fit.problem)
    record = {
        "model": declaration.pop("model"),
        "inputs": declaration.pop("inputs"),
        "outputs": list(fit.problem.declaration.outputs),
        "sizes": declaration.pop("sizes"),
        **{name: getattr(fit, name) for name in _FIELDS},
        "origins": {name: origin.isoformat() for name, origin in fit.origins.items()},
        "declaration": declaration,
        "reading": {name: each for name, each in fit._reading.items() if each is not None},
        "lengths": fit.data.sizes,
    }
    if isinstance(fit, RowlessFit):  # it has no result
        return record | fit.record
    with np.errstate(all="ignore"):
        return record | uncertainty(fit) | {
            "errors": "robust" if _is_robust(fit) else "model",
            **{name: getattr(fit, name) for name in _MEASURES},
            "twins": [*dict.fromkeys(fit._estimate.regression.twins)],
            "checksums": checksums(fit),
            "summary": fit.summary().split("\n"),
        }  # fmt: skip


def _is_robust(fit: TableFit) -> bool:
    """By name, since a standalone module has its own copy of the function."""
    return getattr(fit._estimate.structure.correlate, "__name__", "") == "robust_meat"
