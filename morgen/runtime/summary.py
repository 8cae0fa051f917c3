"""A fit in words and a table."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from morgen.runtime.estimate import Estimate
from morgen.runtime.options import element_names

MOST_ROWS = 60
STRONG_CORRELATION = 0.9


def describe(fit: Any, estimate: Estimate) -> str:
    """The summary of one fit."""
    data = estimate.task.source.data
    names = element_names(data)
    method = f"Method: {fit.method}" + (f", because {fit.reason}." if fit.reason else ".")
    search = "Search: {} of {} restarts agreed on the lowest cost.".format(*fit.restarts)
    paragraphs = [
        [fit.message, method, *[search] * bool(fit.restarts[1])],
        list(parameter_table(fit, estimate, names)),
        list(goodness_lines(fit, estimate)),
        [*missing_errors(fit, estimate, names), *correlations(fit, names), *conventions(estimate)],
    ]
    return "\n\n".join(
        "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)
        for lines in paragraphs
    )


def parameter_table(fit: Any, estimate: Estimate, names: list[str]) -> Iterator[str]:
    task = estimate.task
    derived = {name: task.spec.features[name] for name in fit.derived}
    notes = np.select(
        [estimate.fixed[0], estimate.on_bound[0], estimate.undetermined[0]],
        ["fixed", "on its bound", "not determined"],
        "",
    ).tolist()[:-1]
    labels = names + element_names(task.source.data, derived)
    values, errors = (
        np.concatenate([*a.values(), *b.values()], axis=None)
        for a, b in ((fit.params, fit.derived), (fit.stderr, fit.derived_stderr))
    )
    notes += ["derived"] * (len(labels) - len(names))
    # Of a long table, show the start of each array.
    share = max(4, MOST_ROWS // len(fit.params)) if len(labels) > MOST_ROWS else MOST_ROWS
    arrays = [*fit.params.values(), *fit.derived.values()]
    width = min(max(map(len, [*labels, "parameter"])), 50)
    yield f"{'parameter':<{width}}  {'value':>15}  {'std. error':>11}"
    first = 0
    for size in map(np.size, arrays):
        for at in range(first, first + min(size, share)):
            row = f"{labels[at]:<{width}}  {values[at]:>15.8g}  {errors[at]:>11.6g}  {notes[at]}"
            yield row.rstrip()
        if size > share:
            yield f"... and {size - share} more of {labels[first].partition('[')[0]}"
        first += size


def goodness_lines(fit: Any, estimate: Estimate) -> Iterator[str]:
    points = int(estimate.task.count[0])
    yield f"cost g = {fit.cost:.10g}, from P = {points} rows with {fit.dof:.7g} degrees of freedom"
    for name, r_squared in fit.r_squared.items():
        each = np.ravel(r_squared)
        shown = ", ".join(f"{value:.6g}" for value in each)
        shown = shown if len(each) <= 6 else f"{np.nanmin(each):.6g} to {np.nanmax(each):.6g}"
        yield f"R² of {name} = {shown}"
    yield f"reduced χ² = {fit.reduced_chi_squared:.6g}" + (
        f", AIC = {fit.aic:.6g}" if np.isfinite(fit.aic) else ""
    )


def listing(names: list[str], mask: Any) -> str:
    chosen = [name for name, is_chosen in zip(names, mask, strict=False) if is_chosen]
    return ", ".join(chosen[:20]) + f" and {len(chosen) - 20} more" * (len(chosen) > 20)


def missing_errors(fit: Any, estimate: Estimate, names: list[str]) -> Iterator[str]:
    unknown = np.isnan(np.concatenate([*fit.stderr.values(), 0.0], axis=None))
    for mask, reason in (
        (estimate.on_bound[0], "on a bound. The other errors take that value as exact"),
        (estimate.undetermined[0], "not determined by the data, as other values fit equally well"),
        (estimate.kinked[0], "the cost has kinks there, so it has no curvature to measure"),
        (unknown, "no degrees of freedom are left to estimate the noise"),
    ):
        if (mask & unknown).any():
            yield f"No error for {listing(names, mask & unknown)}: {reason}."
        unknown = unknown & ~mask


def correlations(fit: Any, names: list[str]) -> Iterator[str]:
    if len(names) > 2000:
        return
    size = np.sqrt(fit.covariance.diagonal())
    correlation = np.nan_to_num(
        np.triu(fit.covariance / size / size[:, None], 1), posinf=0, neginf=0
    )
    pairs = np.argwhere(np.abs(correlation) > STRONG_CORRELATION)
    pairs = pairs[np.argsort(-np.abs(correlation[tuple(pairs.T)]), kind="stable")]
    listed = [f"{names[i]} and {names[j]} ({correlation[i, j]:+.4f})" for i, j in pairs[:6]]
    if listed:
        more = f"; and {len(pairs) - 6} more" * (len(pairs) > 6)
        yield f"Strong correlations: {'; '.join(listed)}{more}."


def conventions(estimate: Estimate) -> Iterator[str]:
    spec, loss = estimate.task.spec, estimate.task.plan.loss
    penalty = " + penalty" * ("penalty" in spec.kernels)
    estimated = [y for y in spec.outputs if y not in estimate.known]
    if loss in ("squares", "quadratic"):
        noise = ["sigma is taken as known, and is not rescaled"] * bool(estimate.known)
        noise += ["the noise is estimated from the residuals, per output"] * bool(estimated)
        errors = " and ".join(noise) + "; errors are sandwich estimates" * bool(penalty)
    else:
        errors = {
            "poisson": "errors come from the Fisher information",
            "robust": "errors are sandwich estimates, with the noise estimated per output",
            "absolute": "a cost with kinks gives no errors",
        }.get(loss, "errors are sandwich estimates from each row's gradient")
    yield f"Conventions: g = (1/P) Σ weight · cost{penalty}; {errors}."
