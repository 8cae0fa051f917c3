"""The noise and the curvature of one part at its optimum, for other sums over entries."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linearize.channels import root_arrowhead
from morgen.runtime.linearize.losses import Robust
from morgen.runtime.statistics.bandwidth import bandwidth, smoothed
from morgen.runtime.statistics.errors import PartErrors, data_model, known_channels


class Information(NamedTuple):
    """As a loss: each entry's weight in the covariance."""

    loss: Any

    def weighted(self, observed: Any, hat: Any, declared: Any) -> tuple[Any, ...]:
        """The cost is left out, and the slope has the size of the noise."""
        terms = self.loss.entries(observed, hat, declared)
        weight = np.nan_to_num(self.loss.information(observed, terms) + 0 * observed.y, posinf=0)
        return 0.0, *(observed.times(observed.weights, each) for each in (terms[1], weight))


def moment_sums(weigh: Any, loss: Any, jacobian: Any) -> Any:
    observed, declared = jacobian.observed, weigh.declared(jacobian)
    if isinstance(loss, Robust):
        width = bandwidth((jacobian.hat - observed.y) / observed.sigma, observed.weights > 0)
        declared = functools.partial(smoothed, declared, width)
    terms = loss.moments(observed, jacobian.hat, declared)[1]
    zeros = np.zeros((len(jacobian.columns), 1))
    return np.stack([each.sum(axis=2) + zeros for each in terms], axis=2)


def loss_errors(estimate: Any, known: Any = False, exact: Any = None) -> Any:
    """`exact` is the loss at the optimum, if the solvers use a stand-in."""
    for problem, x, free, _ in estimate.at_optimum():
        layout, loss = problem.layout, exact or problem.loss
        informed = replace(problem, loss=Information(loss))
        rows = data_model(estimate, informed, x, None)[0]
        work = functools.partial(moment_sums, estimate.regression.structure.weigh, loss)
        sums = np.moveaxis(np.hstack(problem.reduce(work, add_each, x)), 2, 0)
        inner, outer = (each[..., None] for each in layout.of_rows(np.sqrt(loss.bend(sums))))
        curved = root_arrowhead(rows, rows.own * inner, rows.coupling * inner, rows.shared * outer)
        noise_for = functools.partial(loss.noise, sums, known=known_channels(problem) | known)
        bent = replace(problem.loss, caution=1e-2)
        model_at = replace(problem, roots=estimate.careful, loss=bent).linearize
        errors = PartErrors(layout, rows, problem.penalized(curved, x), free, noise_for, model_at)
        yield errors.on_rows(informed, x, loss.bend(sums))


def absolute_errors(estimate: Any) -> Any:
    """A kink is the sharpest bend, so its mean curvature is the density at 0 (Powell, 1991)."""
    return loss_errors(estimate, exact=Robust())
