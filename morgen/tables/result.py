"""The result of `morgen.fit`, which remembers its table's columns and the origin of its dates."""

import contextlib
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.fitting.result import Fit
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.likelihoods.likelihood import Normal
from morgen.runtime.spec import Spec
from morgen.tables.alignment import aligned
from morgen.tables.dataset import Dataset
from morgen.tables.frames import from_frame, named_columns
from morgen.tables.reading import Origins, in_seconds, read_data
from morgen.tables.selection import named
from morgen.tables.significance import f_test
from morgen.tables.table import Table
from morgen.tables.times import as_date, dates_at
from morgen.tables.values import numbers_or_dates

# The p-value above which a curve is FLAT. It is strict, since a search finds shapes in noise.
SIGNIFICANT = 0.01
FLAT = "no better than a constant"


class TableFit(Fit):
    """A `Fit` whose inputs may be dates, or a frame with the columns that it read."""

    def __init__(self, fit: Fit, dataset: Dataset) -> None:
        # First, so that a pickle loads it before the parts that need it.
        self._module = dataset.module
        vars(self).update(vars(fit))
        self.problem, self.columns, self._reading = (
            dataset.problem,
            dataset.columns,
            dataset.reading,
        )
        self.origins, self.classes = dataset.origins, dataset.classes
        self.notes = [*dataset.notes(), *fit.notes]

    def predict(self, /, *inputs: Any, **named: Any) -> Any:
        """The model at the fitted parameters: for inputs in order, by name, or in a frame."""
        return super().predict(*self._arrays(inputs, named))

    def interval(self, /, *inputs: Any, **named: Any) -> tuple[Any, Any]:
        """Limits shaped like `predict`. Its options are `kind`, `level`, `weights` and `sigma`."""
        own = inspect.signature(Fit.interval).parameters.values()
        keys = [each.name for each in own if each.kind == each.KEYWORD_ONLY and each.name in named]
        options = {key: named.pop(key) for key in keys}
        return super().interval(*self._arrays(inputs, named), **options)

    def inverse(
        self, y: Any, /, level: float = 0.95, *, weights: Any = None, sigma: Any = None,
        **named: Any,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        """The input that gives each new observation, and its limits: as dates, if it held dates."""
        named = {name: self._array(name, given) for name, given in named.items()}
        found = super().inverse(y, level, weights=weights, sigma=sigma, **named)
        if origin := next((at for name, at in self.origins.items() if name not in named), None):
            value, lower, upper = (dates_at(each, origin) for each in found)
            return value, lower, upper
        return found

    def table(self, level: float = 0.95) -> dict[str, Any]:
        """Columns for a data frame, with a row for each parameter and derived quantity."""
        table = super().table(level)
        if shows_no_response(self):
            table["note"] = [", ".join(filter(None, [note, FLAT])) for note in table["note"]]
        return table

    def summary(self) -> str:
        warning = f"This curve is {FLAT} (F test, p ≥ {SIGNIFICANT}). Do not report its values.\n\n"
        return warning * shows_no_response(self) + super().summary()

    def _array(self, name: str, given: Any) -> Any:
        if name in self.spec.labels:
            return like_levels(given, self.levels[name])
        return _as_numbers(name, given, self.origins)

    def _arrays(self, inputs: tuple[Any, ...], by_name: dict[str, Any]) -> list[Any]:
        names = list(self.spec.inputs)
        given = dict(zip(names, inputs, strict=False))
        if len(inputs) == 1 and named_columns(source := inputs[0]) is not None:
            wanted = [name for name in names if name not in by_name]
            if isinstance(source, dict) and source.keys() >= set(wanted):
                given, inputs = {name: source[name] for name in wanted}, ()
            else:
                arrays = columns_like(self, self.spec, source, wanted)
                given, inputs = dict(zip(wanted, arrays, strict=True)), ()
        if inputs[len(names) :] or sorted([*given, *by_name]) != sorted(names):
            raise TypeError(f"Expected the inputs {', '.join(names)}.")
        given |= by_name
        return [self._array(name, given[name]) for name in names]


def shows_no_response(fit: Any) -> bool:
    """Of one label's fit. Noise alone can have a sharp optimum, whose errors then mean nothing."""
    if not isinstance(fit, TableFit) or "by" not in fit._reading:
        return False
    estimate, spec = fit._estimate, fit.spec
    is_curve = [*spec.outputs.values()] == [()] and spec.inputs and not spec.implicit
    if not (is_curve and estimate.structure.search and fit.dof >= 1):
        return False
    if not isinstance(estimate.structure.likelihood, Normal):
        return False
    unexplained, extra = 1 - fit.r_squared[next(iter(spec.outputs))], (~estimate.fixed).sum() - 1
    return not f_test(unexplained, max(extra, 1), fit.dof) < SIGNIFICANT


def fit_dataset(dataset: Dataset, solving: Values) -> TableFit:
    solved = dataset.module.fit(*dataset.arrays.values(), **dataset.options, **solving)
    return TableFit(solved, dataset)


def columns_like(
    fit: Any, spec: Spec, frame: Any, names: Iterable[str] | None = None
) -> list[Array]:
    """The inputs and outputs of a fit, or these `names`, from the same columns of another frame."""
    table = frame if isinstance(frame, Table) else from_frame(frame)
    known = getattr(fit, "columns", {})
    names = [*(spec.inputs | spec.outputs if names is None else names)]
    binding = {x: _columns(table, x, known.get(x, [x])) for x in names if x not in spec.implicit}
    used = [at for each in binding.values() for at in each]
    # An output that is not asked for still shows which dimension holds the rows.
    used += [
        at for y in spec.outputs for x in known.get(y, []) for at in table.positions.get(x, [])
    ]
    table = aligned(table, used, spec)
    origins, classes = getattr(fit, "origins", {}), getattr(fit, "classes", {})
    data, _ = read_data(table, binding, spec, True, fit.levels, origins, classes)
    rows = max(map(len, data.values()), default=0)
    return [data[name] if name in data else np.zeros(rows) for name in names]


def _columns(table: Table, name: str, known: list[str]) -> list[int]:
    """Those that the fit read or, failing that, the one that has the model's own name."""
    for titles in (known, [name]):
        found = [at for title in titles if (at := named(table, title)) is not None]
        if len(set(found)) == len(titles):
            return found
    absent = next((title for title in known if named(table, title) is None), known[0])
    raise ValueError(f"{name} needs the column {absent!r}. {table.listing()}")


def _as_numbers(name: str, given: Any, origins: Origins) -> Any:
    """Numbers stay as they are. Durations and dates become seconds."""
    with contextlib.suppress(ValueError):
        return numeric(name, given)
    values = numbers_or_dates(Table([name], [given], "the inputs"), 0, omit=True)
    return in_seconds(name, values, origins).reshape(np.shape(given))


def like_levels(given: Any, levels: list[Any]) -> Any:
    """A date finds its group in whichever type it is given."""
    dates = {as_date(level): level for level in levels} if as_date(levels[0]) else {}
    if len(dates.keys() - {None}) < len(levels):
        return given
    labels = np.asanyarray(given, dtype=object if isinstance(given, list | tuple) else None)
    found = [dates.get(as_date(label), label) for label in labels.flat]
    return np.array(found, dtype=object).reshape(labels.shape)
