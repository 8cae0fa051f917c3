"""The noise and the curvature of one part at its optimum, for other sums over entries."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linearize.channels import root_arrowhead
from morgen.runtime.statistics.errors import PartErrors, data_model, known_channels


class Information(NamedTuple):
    """As a loss: each entry's weight in the covariance."""

    loss: Any

    def weighted(self, observed: Any, hat: Any, declared: Any) -> tuple[Any, Any, Any]:
        return 0.0, 0.0, self.loss.moments(observed, hat, declared)[0] + 0 * observed.y


def moment_sums(weigh: Any, loss: Any, jacobian: Any) -> Any:
    terms = loss.moments(jacobian.observed, jacobian.hat, weigh.declared(jacobian))[1]
    zeros = np.zeros((len(jacobian.columns), 1))
    return np.stack([each.sum(axis=2) + zeros for each in terms], axis=2)


def loss_errors(estimate: Any) -> Any:
    for problem, x, free, _ in estimate.at_optimum():
        layout, loss = problem.layout, problem.loss
        rows = data_model(estimate, replace(problem, loss=Information(loss)), x, None)[0]
        work = functools.partial(moment_sums, estimate.regression.structure.weigh, loss)
        sums = np.moveaxis(np.hstack(problem.reduce(work, add_each, x)), 2, 0)
        inner, outer = (each[..., None] for each in layout.of_rows(np.sqrt(loss.bend(sums))))
        curved = root_arrowhead(rows, rows.own * inner, rows.coupling * inner, rows.shared * outer)
        noise_for = functools.partial(loss.noise, sums, known=known_channels(problem))
        bent = replace(loss, caution=1e-2)
        model_at = replace(problem, roots=estimate.careful, loss=bent).linearize
        yield PartErrors(layout, rows, problem.penalized(curved, x), free, noise_for, model_at)
