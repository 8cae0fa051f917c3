"""A fit in words and a table."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from morgen.runtime.fitting.regression import ticks_of
from morgen.runtime.inputs.vectors import flatten
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.robust_errors import robust_meat

MOST_ROWS = 60
MOST_CORRELATED = 2000  # parameters, beyond which their pairs take too long to look through
STRONG_CORRELATION = 0.9


def element_names(ticks: Any) -> list[str]:
    elements = ((name, at) for name in ticks for at in itertools.product(*ticks[name]))
    return [f"{name}[{', '.join(map(str, at))}]" if at else name for name, at in elements]


def describe(fit: Any, estimate: Estimate) -> str:
    """The summary of one fit."""
    names = element_names(ticks_of(fit.data, fit.spec.parameters))
    method = f"Method: {fit.method}" + (f", because {fit.reason}." if fit.reason else ".")
    search = "Search: {} of {} restarts agreed on the lowest cost.".format(*fit.restarts)
    others = ", or by ".join(dict.fromkeys(estimate.regression.twins))
    twins = others and f"Another solution has the same cost. It is reached by {others}."
    doubts = " and ".join(doubts_of(estimate))
    remarks = (
        doubts
        and f"The residuals show {doubts}, which the standard errors do not allow for. Check the "
        'model. If it is right, use the robust errors, from errors="robust".',
        twins,
        *missing_errors(fit, estimate, names),
        correlations(fit, names),
        conventions(fit, estimate),
    )
    paragraphs: list[Iterable[str]] = [
        fit.notes,
        wrapped([fit.message, method, search if fit.restarts[1] else ""]),
        parameter_table(fit, estimate),
        wrapped(goodness_lines(fit, estimate)),
        wrapped(remarks),
    ]
    return "\n\n".join(map("\n".join, filter(None, paragraphs)))


def wrapped(lines: Iterable[str]) -> Iterator[str]:
    return (textwrap.fill(line, 100, subsequent_indent="  ") for line in lines if line)


def labelled(fit: Any, estimate: Estimate) -> tuple[list[str], list[str]]:
    """The name of each parameter and derived quantity, and a note on it."""
    derived = element_names(ticks_of(fit.data, {n: fit.spec.features[n] for n in fit.derived}))
    states = (estimate.fixed, estimate.on_bound, estimate.astray, estimate.undetermined)
    notes = np.select(states, ["fixed", "on its bound", "runs off", "not determined"], "")
    names = element_names(ticks_of(fit.data, fit.spec.parameters))
    return names + derived, notes[0].tolist() + ["derived"] * len(derived)


def doubts_of(estimate: Estimate) -> list[str]:
    """None are left if the errors are robust."""
    return [] if estimate.structure.correlate is robust_meat else estimate.doubts


def parameter_table(fit: Any, estimate: Estimate) -> Iterator[str]:
    arrays, (labels, notes) = fit.params | fit.derived, labelled(fit, estimate)
    values, errors = flatten(arrays), {"std. error": flatten(fit.stderr | fit.derived_stderr)}
    errors |= {"robust error": estimate.robust_stderr[0]} if doubts_of(estimate) else {}
    # Of a long table, show the start of each array.
    most = max(4, MOST_ROWS // len(arrays)) if len(labels) > MOST_ROWS else MOST_ROWS
    width = min(max(map(len, [*labels, "parameter"])), 50)
    yield f"{'parameter':<{width}}  {'value':>15}  {'  '.join(f'{title:>11}' for title in errors)}"
    first = 0
    for name, array in arrays.items():
        for at in range(first, first + min(array.size, most)):
            cells = "  ".join(f"{e[at]:>{max(len(title), 11)}.6g}" for title, e in errors.items())
            yield f"{labels[at]:<{width}}  {values[at]:>15.8g}  {cells}  {notes[at]}".rstrip()
        if array.size > most:
            yield f"... and {array.size - most} more of {name}"
        first += array.size


def goodness_lines(fit: Any, estimate: Estimate) -> Iterator[str]:
    points = int(estimate.regression.count[0])
    yield f"cost g = {fit.cost:.10g}, from P = {points} rows with {fit.dof:.7g} degrees of freedom"
    if omitted := fit.data.rows - points:
        yield f"Omitted {omitted} of {fit.data.rows} rows, which lack a value or have no weight."
    if not (estimate.structure.likelihood.resembles or fit.spec.takes_sigma):
        return
    for name, r_squared in fit.r_squared.items():
        if not np.isfinite(each := np.ravel(r_squared)).any():
            continue  # the data do not vary
        shown = ", ".join(f"{value:.6g}" for value in each)
        if len(each) > 6:
            shown = f"{np.fmin.reduce(each):.6g} to {np.fmax.reduce(each):.6g}"
        yield f"R² of {name} = {shown}"
    aic = "" if np.isnan(fit.aic) else f", AIC = {fit.aic:.6g}"
    yield f"reduced chi² = {fit.reduced_chi_squared:.6g}{aic}"


def listing(names: list[str], mask: Any) -> str:
    chosen = [name for name, is_chosen in zip(names, mask, strict=False) if is_chosen]
    return ", ".join(chosen[:20]) + f" and {len(chosen) - 20} more" * (len(chosen) > 20)


def missing_errors(fit: Any, estimate: Estimate, names: list[str]) -> Iterator[str]:
    unknown = np.isnan(flatten(fit.stderr))
    for mask, reason in (
        (estimate.on_bound[0], "on a bound. The other errors take that value as exact"),
        (estimate.astray[0], "it runs off, or is too far from 1 for its variance to be a float"),
        (estimate.undetermined[0], "not determined by the data, as other values fit equally well"),
        (estimate.kinked[0], "the cost has kinks there, so it has no curvature to measure"),
        (unknown, "no degrees of freedom are left to estimate the noise"),
    ):
        if (mask & unknown).any():
            yield f"No error for {listing(names, mask & unknown)}: {reason}."
        unknown = unknown & ~mask


def correlations(fit: Any, names: list[str]) -> str:
    if len(names) > MOST_CORRELATED:
        return ""
    size = np.sqrt(fit.covariance.diagonal())
    correlation = np.triu(fit.covariance / size / size[:, None], 1)
    strength = np.nan_to_num(np.abs(correlation), posinf=0)
    # Beyond 1, it is the rounding error of a variance of 0.
    pairs = np.argwhere((strength > STRONG_CORRELATION) & (strength < 1.001))
    strongest = pairs[np.argsort(-strength[tuple(pairs.T)], kind="stable")[:6]]
    listed = [f"{names[i]} and {names[j]} ({correlation[i, j]:+.4f})" for i, j in strongest]
    if len(pairs) > len(listed):
        listed.append(f"and {len(pairs) - len(listed)} more")
    return f"Strong correlations: {'; '.join(listed)}." if listed else ""


def conventions(fit: Any, estimate: Estimate) -> str:
    data, structure = estimate.regression.data, estimate.structure
    is_penalised, source = "penalty" in data.spec.kernels, structure.likelihood.source
    scalars = [f"{k} = {v:g}" for k, v in fit.constants.items() if getattr(v, "ndim", 1) == 0]
    found = ["g = (1/P) sum(weight · cost)" + (" + penalty" if is_penalised else "")]
    if scalars:
        found[0] += f", with {', '.join(scalars[:6])}"
    if structure.correlate is robust_meat and estimate.parts[0].problem:
        found.append("errors are robust to uneven noise, and to correlation from row to row")
    else:
        found += ["sigma is taken as known, and is not rescaled"] * bool(
            estimate.known and not source
        )
        if source or len(estimate.known) < len(data.spec.outputs):
            found.append(source or "the noise is estimated from the residuals, per output")
        if any(part.most_freedom is not None for part in estimate.parts):
            found.append("errors allow for the correlation between the outputs of a row")
    found += ["an entry's noise is sigma/sqrt(weight)"] * (not source and data.weighted)
    if is_penalised:
        found.append("errors leave out the penalty's bias")
    return f"Conventions: {'; '.join(found)}."
