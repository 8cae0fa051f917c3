"""`morgen.compare`: which of several models the same data favour."""

import html
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from morgen.results.checksums import agree, checksums
from morgen.runtime.aliases import Values
from morgen.runtime.convergence.verdict import ConvergenceWarning
from morgen.runtime.inputs.vectors import unflatten
from morgen.tables.display import aligned
from morgen.tables.rowless import CRITERIA
from morgen.tables.significance import chi_squared_test, f_test
from morgen.tables.table import abridged

SLACK = 1e-5  # in a log-likelihood or a count of parameters, which rounding may leave


class Comparison:
    """It prints as a table, with a row for each fit in the order given."""

    def __init__(self, columns: Values, remarks: list[str]) -> None:
        self._columns, self._remarks = columns, remarks

    def table(self) -> dict[str, Any]:
        """Columns for a data frame."""
        return {name: cells.copy() for name, cells in self._columns.items()}

    def summary(self) -> str:
        return "\n".join([aligned(self._columns), "", *self._remarks])

    __repr__ = summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


def compare(*fits: Any, nested: bool = False) -> Comparison:
    """Information criteria and Akaike weights, for fits of the same data.

    nested: whether each model is a special case of the next. It is then tested against that.
    """
    if any(isinstance(fit, Mapping) for fit in fits):
        raise TypeError(
            "compare takes single fits, and not a mapping such as the result of by=. "
            "Compare one label at a time, as in compare(lines[label], parabolas[label])."
        )
    if len(fits) < 2 or not all(hasattr(fit, "_estimate") and not fit.shape for fit in fits):
        raise TypeError("compare takes two or more single fits, as in compare(line, parabola).")
    for at, fit in enumerate(fits, 1):
        if np.isnan(fit.log_likelihood):
            raise ValueError(
                f"Fit {at} has no likelihood to compare. Least squares has one, as have "
                "`noise` and the costs poisson, binomial and multinomial."
            )
    sums = [checksums(fit) for fit in fits]
    for at in range(1, len(fits)):
        if fault := _difference(fits[0], fits[at], sums[0], sums[at], nested):
            raise ValueError(f"Fits 1 and {at + 1} cannot be compared: {fault}")
    criteria = {name: np.array([getattr(fit, name) for fit in fits]) for name in CRITERIA}
    sizes = np.array([_size(fit, each) for fit, each in zip(fits, sums, strict=True)])
    with np.errstate(invalid="ignore"):
        aicc = criteria["aicc"]
        odds = np.where(aicc == aicc.min(), aicc.min() < np.inf, np.exp((aicc.min() - aicc) / 2))
        columns = {
            "model": [f"{at}: {_title(fit)}" for at, fit in enumerate(fits, 1)],
            "parameters": sizes,
            **criteria,
            "weight": odds / odds.sum(),
        }
    remarks = ["The weights are Akaike's, from the AICc. A lower criterion is better."]
    if nested:
        tests = [_test(at, fits, sizes, sums[0]["outputs"][0]) for at in range(1, len(fits))]
        columns["p_value"] = np.array([np.nan, *(p for p, _ in tests)])
        names = " or ".join(dict.fromkeys(name for _, name in tests))
        remarks.append(f"Each p-value is that of the {names} of the fit above against this one.")
    if failed := [str(at) for at, fit in enumerate(fits, 1) if not fit.converged]:
        remarks.append(f"Not converged, so its criteria may be too high: fit {', '.join(failed)}.")
        warnings.warn(remarks[-1], ConvergenceWarning, stacklevel=2)
    return Comparison(columns, remarks)


def _title(fit: Any) -> str:
    """The parameters, with those that are fixed at the end, where abridging keeps one."""
    is_fixed = unflatten(fit._estimate.fixed[0], fit._estimate.regression.shapes)
    fixed = {
        name: f"{name} = {value:g}" if not np.ndim(value) else f"{name} ({count} fixed)"
        for name, value in fit.params.items()
        if (count := np.count_nonzero(is_fixed[name]))
    }
    return abridged([*(name for name in fit.params if name not in fixed), *fixed.values()], 8)


def _is_squares(fit: Any) -> bool:
    """By name, since a standalone module has its own copy of the class."""
    return type(fit._estimate.structure.likelihood).__name__ == "Normal"


def _difference(one: Any, other: Any, sums: Values, others: Values, nested: bool) -> str:
    same = {name: name in others and agree(sums[name], others[name]) for name in sums}
    if not same["outputs"]:
        return (
            f"they are of different data, with {sums['outputs'][0]} and {others['outputs'][0]} "
            "values. The left sides must have the same values, in the same rows and units."
        )
    if one.spec.implicit and not all(same[name] for name in same if name.startswith("input")):
        return "they are of different data, in their inputs."
    if len({fit._estimate.structure.likelihood.is_stated for fit in (one, other)}) > 1:
        return "one has a probability of counts, and the other a density."
    # Only least squares takes a weight as a precision. Elsewhere it repeats its row.
    if not same["weights"] and (nested or not (_is_squares(one) and _is_squares(other))):
        return "they are of different data, in their weights."
    if nested and not same["sigma"]:
        return "they differ in sigma, so one is no special case of the other."
    return ""


def _size(fit: Any, sums: Values) -> float:
    """The parameters that the criteria count, among which is an estimated noise."""
    if np.isfinite(fit.aic):
        return float(np.round(fit.aic / 2 + fit.log_likelihood, 6))
    return float(sums["outputs"][0] - fit.dof + 1)  # least squares with no residual at all


def _test(at: int, fits: Any, sizes: Any, entries: int) -> tuple[float, str]:
    pair = smaller, larger = fits[at - 1], fits[at]
    if any("penalty" in fit.spec.kernels for fit in pair):
        raise ValueError("A fit with a penalty has no test. Leave out nested=True.")
    extra, gain = sizes[at] - sizes[at - 1], larger.log_likelihood - smaller.log_likelihood
    if extra < -SLACK or (extra < SLACK and gain > SLACK):
        raise ValueError(
            f"Fit {at} is not nested in fit {at + 1}: they have {sizes[at - 1]:g} and "
            f"{sizes[at]:g} parameters. List the fits from the smallest model to the largest."
        )
    if gain < -SLACK:
        raise ValueError(
            f"Fit {at + 1} is worse than fit {at}, so either that is not nested in it, or it "
            "missed its best optimum. Start it from the smaller fit's values."
        )
    gain = 0.0 if extra < SLACK else gain  # what was added rests on a bound
    if all(_is_squares(fit) and not fit._estimate.known for fit in pair):
        return f_test(np.exp(-2 * gain / entries), extra, larger.dof), "F test"
    return chi_squared_test(2 * gain, extra), "likelihood-ratio test"
