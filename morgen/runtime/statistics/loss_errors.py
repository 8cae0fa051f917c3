"""The noise and the curvature of one part at its optimum, for other sums over entries."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linearize.channels import root_arrowhead
from morgen.runtime.linearize.losses import Robust
from morgen.runtime.statistics.errors import PartErrors, data_model, known_channels
from morgen.runtime.statistics.robust_errors import robust_meat
from morgen.runtime.statistics.uneven import (
    Uneven,
    curvature_by_weight,
    own_curvature,
    robust_moments,
    scatter_by_weight,
)


class Information(NamedTuple):
    """As a loss: each entry's weight in the covariance."""

    loss: Any

    def weighted(self, observed: Any, hat: Any, declared: Any) -> tuple[Any, ...]:
        """The cost is left out, and the slope has the size of the noise."""
        terms = self.loss.entries(observed, hat, declared)
        weight = np.nan_to_num(self.loss.information(observed, terms) + 0 * observed.y, posinf=0)
        return 0.0, *(observed.times(observed.weights, each) for each in (terms[1], weight))


def moment_sums(weigh: Any, loss: Any, jacobian: Any) -> Any:
    """Those of the loss, and last whether its errors must allow for the weights."""
    given = jacobian.observed, jacobian.hat, weigh.declared(jacobian)
    if isinstance(loss, Robust):
        terms = robust_moments(loss, *given)
    else:
        terms = [*loss.moments(*given)[1], np.zeros(jacobian.observed.y.shape)]
    zeros = np.zeros((len(jacobian.columns), 1))
    return np.stack([each.sum(axis=2) + zeros for each in terms], axis=2)


def loss_errors(estimate: Any, known: Any = False, exact: Any = None) -> Any:
    """`exact` is the loss at the optimum, if the solvers use a stand-in."""
    for problem, x, free, _ in estimate.at_optimum():
        yield part_errors(estimate, problem, x, free, known, exact or problem.loss)


def part_errors(estimate: Any, problem: Any, x: Array, free: Array, known: Any, loss: Any) -> Any:
    layout, information, structure = problem.layout, Information(loss), estimate.structure
    work = functools.partial(moment_sums, structure.weigh, loss)
    *sums, is_uneven = np.moveaxis(np.hstack(problem.reduce(work, add_each, x)), 2, 0)
    inner, outer = (each[..., None] for each in layout.of_rows(np.sqrt(loss.bend(sums))))
    model_at = replace(problem, roots=estimate.careful, loss=replace(problem.loss, caution=1e-2))

    def rows_of(factors: Any) -> tuple[Any, Any]:
        some = replace(problem, loss=Uneven(information, factors) if factors else information)
        return some, data_model(estimate, some, x, None)[0]

    def errors_of(rows: Any, bent: Any, noise_for: Any) -> PartErrors:
        curved = root_arrowhead(bent, bent.own * inner, bent.coupling * inner, bent.shared * outer)
        curved = problem.penalized(curved, x)
        return PartErrors(layout, rows, curved, free, noise_for, model_at.linearize)

    informed, rows = rows_of(None)
    noise_for = functools.partial(loss.noise, sums, known=known_channels(problem) | known)
    noise = (errors := errors_of(rows, rows, noise_for)).noise
    if isinstance(loss, Robust) and structure.correlate is robust_meat:
        errors = errors_of(rows, rows_of(own_curvature)[1], lambda _: noise)
    elif is_uneven.any():
        informed, rows = rows_of(scatter_by_weight)
        errors = errors_of(rows, rows_of(curvature_by_weight)[1], lambda _: noise)
    return errors.on_rows(informed, x, loss.bend(sums))


def absolute_errors(estimate: Any) -> Any:
    """A kink is the sharpest bend, so its mean curvature is the density at 0 (Powell, 1991)."""
    return loss_errors(estimate, exact=Robust())
