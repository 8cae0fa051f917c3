"""`morgen.fit`: from a model and a table to a fit."""

from collections.abc import Mapping
from typing import Any

from morgen.sources import model_arguments
from morgen.tables.dataset import FILE_OPTIONS, read_dataset
from morgen.tables.result import fit_dataset
from morgen.tables.separate import fit_separately

_SOLVING = ("method", "restarts", "seed", "callback", "errors", "max_iterations", "tolerance")


def fit(
    model: Any,
    table: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    rows: Mapping[str, tuple[float | None, float | None]] | None = None,
    sigma: Any = None,
    weights: Any = None,
    missing: str = "raise",
    levels: Mapping[str, list[Any]] | None = None,
    by: str | None = None,
    target: str = "numpy",
    **options: Any,
) -> Any:
    """Fit a model to a table. Names that are columns are data, and the others are fitted.

    model: a formula, the path of a TOML file, or a `Problem`.
    table: a pandas or Polars frame, an xarray Dataset, a dict of arrays, or the path of a file.
    columns: for a name in the model, its column, or a list, pattern or range of columns.
    rows: for a column, the lowest and highest value of the rows to use.
    sigma, weights: columns, chosen in the same way, or the values themselves.
    by: a column of labels, for a separate fit of each. The result then maps labels to fits.
    options: those of `Problem` (inputs, cost, noise, start, bounds, ...), those of a module's
        `fit` (method, restarts, seed, callback, errors, max_iterations, tolerance), and how to
        read a file (transpose, header, lines, separator, decimal, encoding, sheet).

    The result is a `Fit` that also has `problem`, `columns`, `origins` and `classes`.
    """
    reading = {name: options.pop(name) for name in FILE_OPTIONS if name in options}
    solving = {name: options.pop(name) for name in _SOLVING if name in options}
    dataset = read_dataset(
        model, model_arguments(model, options), table, columns=columns, rows=rows, sigma=sigma,
        weights=weights, missing=missing, levels=levels, by=by, target=target, **reading,
    )  # fmt: skip
    return fit_separately(dataset, solving) if dataset.by else fit_dataset(dataset, solving)
