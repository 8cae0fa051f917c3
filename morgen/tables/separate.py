"""A separate fit for each label of a column."""

import html
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.convergence.optimality import ILL_CONDITIONED
from morgen.runtime.convergence.verdict import ConvergenceWarning
from morgen.runtime.fitting.regression import Regression
from morgen.runtime.spec import Key
from morgen.tables.dataset import Dataset
from morgen.tables.display import aligned
from morgen.tables.rebuilding import on_rows, regression_for, unchecked_data
from morgen.tables.result import TableFit, fit_dataset
from morgen.tables.rowless import failed_fit
from morgen.tables.splitting import split
from morgen.tables.table import abridged

MOST_PADDED = 4_096  # rows, beyond which a fit gains nothing from a batch
STOPPED = "The callback stopped the fits before this one."
_COLUMNS = ("name", "value", "stderr", "lower", "upper", "note", "converged")


class SeparateFits(Mapping[Any, TableFit]):
    """A `Fit` for each label of the column `by`. One that has no result holds NaN."""

    def __init__(self, by: str, fits: dict[Any, TableFit], notes: list[str]) -> None:
        self.by, self.notes, self._fits = by, notes, fits

    def __getitem__(self, label: Any) -> TableFit:
        return self._fits[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def table(self, level: float = 0.95) -> dict[str, Any]:
        """The table of each fit, between a column of its label and one of its verdict."""
        tables = {label: fit.table(level) for label, fit in self.items()}
        labels = [label for label, table in tables.items() for _ in table["name"]]
        whole: Values = {f"by_{self.by}" if self.by in _COLUMNS else self.by: labels}
        for title in _COLUMNS[:-1]:
            cells = [cell for table in tables.values() for cell in table[title]]
            whole[title] = cells if title in ("name", "note") else np.array(cells)
        return whole | {"converged": np.array([self[label].converged for label in labels])}

    def summary(self) -> str:
        table, failures = self.table(), dict[str, list[str]]()
        for label in (label for label, fit in self.items() if not fit.converged):
            failures.setdefault(self[label].message, []).append(str(label))
        table["converged"] = np.where(table["converged"], "yes", "no")
        verdict = f"{self._count()} converged. The limits are those of 95% Wald intervals."
        reasons = [f"{abridged(labels, 20)}: {message}" for message, labels in failures.items()]
        lines = [verdict, *(textwrap.fill(each, 100, subsequent_indent="  ") for each in reasons)]
        return "\n\n".join(["\n".join(self.notes), aligned(table), "\n".join(lines)])

    def _count(self) -> str:
        return f"{sum(fit.converged for fit in self.values())} of {len(self)} fits"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def __repr__(self) -> str:
        return f"<Fits by {self.by!r}: {self._count()} converged>"


def fit_separately(dataset: Dataset, solving: Values) -> SeparateFits:
    assert dataset.by
    parts, shapes, stops = split(dataset), unchecked_data(dataset), list[Any]()
    callback: Any = solving.get("callback")

    def report(progress: Any) -> bool:
        stops.extend(filter(None, [callback(progress)]))
        return bool(stops)

    solving = solving | {"callback": callback and report}
    fits, faults, batches = {}, {}, dict[Any, dict[Any, Regression]]()
    for label, part in parts.items():
        try:
            regression = regression_for(part, solving.get("errors", "model"))
        except ValueError as error:
            faults[label] = error
        else:
            batches.setdefault(_likeness(regression), {})[label] = regression
    if not batches:
        raise next(iter(faults.values()))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for members in batches.values():
            is_worth = len(members) > 1 and not stops
            found = _fit_together(parts[next(iter(members))], members, solving) if is_worth else {}
            for label, regression in members.items():
                if label in found:
                    fits[label] = on_rows(found[label], regression, parts[label])
                elif not stops:
                    fits[label] = fit_dataset(parts[label], solving)
    for label in parts.keys() - fits.keys():
        fits[label] = failed_fit(parts[label], shapes, str(faults.get(label, STOPPED)))
    if failed := [str(label) for label in parts if not fits[label].converged]:
        words = f"{len(failed)} of {len(fits)} fits did not converge: {abridged(failed, 8)}."
        warnings.warn(words, ConvergenceWarning, stacklevel=3)
    notes = [note for note in dataset.notes() if " is in seconds since " not in note]
    notes += [f"{x} is in seconds since each fit's earliest date." for x in dataset.origins]
    return SeparateFits(dataset.by[0], {label: fits[label] for label in parts}, notes)


def _likeness(regression: Regression) -> Any:
    """Fits share a batch if they have the same groups, and padding at most doubles their rows."""
    data = regression.data
    groups = [(data.arrays[x].tobytes(), *data.levels[x]) for x in data.spec.labels]
    length = data.rows.bit_length() if data.rows <= MOST_PADDED else data.rows
    return length, *data.sizes.items(), *groups


def _fit_together(first: Dataset, members: dict[Any, Regression], solving: Values) -> Values:
    """Those that converge to a clear optimum. The others get their verdict from a fit alone."""
    every = [regression.data for regression in members.values()]
    spec, rows = every[0].spec, max(data.rows for data in every)

    def stacked(key: Any) -> Array:
        """Padded with copies of the rows, which have no weight."""
        found, like = [], key if isinstance(key, str) else key.name
        for data in every:
            array = data.arrays[key] if key in data.arrays else np.ones(data.arrays[like].shape)
            found.append(array[np.arange(rows) % data.rows])
            if key == Key("weights", like):
                found[-1][data.rows :] = 0
        return np.stack(found)

    arrays = [first.arrays[x] if x in spec.labels else stacked(x) for x in first.arrays]
    options = first.options | {"sigma": None, "weights": None}
    if any(data.weighted or data.rows < rows for data in every):
        options["weights"] = {y: stacked(Key("weights", y)) for y in spec.outputs}
        options["sigma"] = {y: stacked(Key("sigma", y)) for y in every[0].known_sigma} or None
    fits = first.module.fit_many(*arrays, **options, **solving)
    if fits.shape != (len(members),):  # the labels were all their data
        return {}
    fits.seal = tuple  # nobody else has these arrays, and each check would read them all
    is_clear = fits.converged & (fits.inflation < ILL_CONDITIONED) & ~fits.astray.any(axis=1)
    return {label: fits[at] for at, label in enumerate(members) if is_clear[at]}
