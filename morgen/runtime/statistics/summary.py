"""A fit in words and a table."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from morgen.runtime.fitting.regression import ticks_of
from morgen.runtime.inputs.vectors import flatten
from morgen.runtime.statistics.estimate import Estimate

MOST_ROWS = 60
MOST_CORRELATED = 2000  # parameters, beyond which their pairs take too long to look through
STRONG_CORRELATION = 0.9
SOURCE_OF_ERRORS = {
    "poisson": "errors come from the Fisher information",
    "robust": "errors are sandwich estimates, with the noise estimated per output",
    "absolute": "a cost with kinks gives no errors",
    "general": "errors are sandwich estimates from each row's gradient",
}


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
    remarks = (
        twins,
        *missing_errors(fit, estimate, names),
        correlations(fit, names),
        conventions(estimate),
    )
    paragraphs: list[Iterable[str]] = [
        fit.notes,
        wrapped([fit.message, method, search if fit.restarts[1] else ""]),
        parameter_table(fit, estimate, names),
        wrapped(goodness_lines(fit, estimate)),
        wrapped(remarks),
    ]
    return "\n\n".join(map("\n".join, filter(None, paragraphs)))


def wrapped(lines: Iterable[str]) -> Iterator[str]:
    return (textwrap.fill(line, 100, subsequent_indent="  ") for line in lines if line)


def parameter_table(fit: Any, estimate: Estimate, names: list[str]) -> Iterator[str]:
    arrays = fit.params | fit.derived
    derived = element_names(ticks_of(fit.data, {n: fit.spec.features[n] for n in fit.derived}))
    states = (estimate.fixed, estimate.on_bound, estimate.undetermined)
    notes = np.select(states, ["fixed", "on its bound", "not determined"], "")[0].tolist()
    labels, notes = names + derived, notes + ["derived"] * len(derived)
    values, errors = flatten(arrays), flatten(fit.stderr | fit.derived_stderr)
    # Of a long table, show the start of each array.
    most = max(4, MOST_ROWS // len(arrays)) if len(labels) > MOST_ROWS else MOST_ROWS
    width = min(max(map(len, [*labels, "parameter"])), 50)
    yield f"{'parameter':<{width}}  {'value':>15}  {'std. error':>11}"
    first = 0
    for name, array in arrays.items():
        for at in range(first, first + min(array.size, most)):
            row = f"{labels[at]:<{width}}  {values[at]:>15.8g}  {errors[at]:>11.6g}  {notes[at]}"
            yield row.rstrip()
        if array.size > most:
            yield f"... and {array.size - most} more of {name}"
        first += array.size


def goodness_lines(fit: Any, estimate: Estimate) -> Iterator[str]:
    points = int(estimate.regression.count[0])
    yield f"cost g = {fit.cost:.10g}, from P = {points} rows with {fit.dof:.7g} degrees of freedom"
    if estimate.structure.kind == "general" and not fit.spec.takes_sigma:
        return  # the prediction need not resemble the data: it may be a logit, say
    for name, r_squared in fit.r_squared.items():
        each = np.ravel(r_squared)
        shown = ", ".join(f"{value:.6g}" for value in each)
        if len(each) > 6:
            shown = f"{np.fmin.reduce(each):.6g} to {np.fmax.reduce(each):.6g}"
        yield f"R² of {name} = {shown}"
    aic = "" if np.isnan(fit.aic) else f", AIC = {fit.aic:.6g}"
    yield f"reduced χ² = {fit.reduced_chi_squared:.6g}{aic}"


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
    pairs = np.argwhere(strength > STRONG_CORRELATION)
    strongest = pairs[np.argsort(-strength[tuple(pairs.T)], kind="stable")[:6]]
    listed = [f"{names[i]} and {names[j]} ({correlation[i, j]:+.4f})" for i, j in strongest]
    if len(pairs) > len(listed):
        listed.append(f"and {len(pairs) - len(listed)} more")
    return f"Strong correlations: {'; '.join(listed)}." if listed else ""


def conventions(estimate: Estimate) -> str:
    data, loss = estimate.regression.data, estimate.structure.kind
    is_penalised = "penalty" in data.spec.kernels
    scalars = [f"{name} = {value:g}" for name, value in data.constants.items() if not value.ndim]
    found = ["g = (1/P) Σ weight · cost" + (" + penalty" if is_penalised else "")]
    if scalars:
        found[0] += f", with {', '.join(scalars[:6])}"
    by_residuals = loss not in SOURCE_OF_ERRORS
    if by_residuals and estimate.known:
        found.append("sigma is taken as known, and is not rescaled")
    if len(estimate.known) < len(data.spec.outputs) or not by_residuals:
        otherwise = "the noise is estimated from the residuals, per output"
        found.append(SOURCE_OF_ERRORS.get(loss, otherwise))
    found += ["an entry's noise is sigma/√weight"] * (by_residuals and data.weighted)
    if is_penalised and loss in ("squares", "quadratic", "poisson"):
        found.append("errors are sandwich estimates, without the penalty's bias")
    return f"Conventions: {'; '.join(found)}."
