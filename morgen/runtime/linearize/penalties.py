"""Add a penalty to the quadratic model of a subproblem."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linalg.arrowhead import RootArrowhead, alike
from morgen.runtime.linalg.gram import GramModel
from morgen.runtime.linalg.roots import gram_root


class Penalty(NamedTuple):
    kernel: Any  # its smooth terms, their gradient and their curvature
    dense: bool = False  # whether that is a full matrix; then no block has parameters of its own

    def __call__(self, problem: Any, model: Any, x: Array) -> Any:
        places, half = list(problem.layout.places.values()), problem.count[:, None] / 2
        value, *derivatives = self.kernel(problem.values | problem.layout.params(x))
        results, gradient = iter(derivatives), np.zeros(x.shape)
        for place in places:
            gradient[:, place] = next(results)
        cost = model.cost + problem.count * value
        model = model._replace(cost=cost, gradient=model.gradient + half * gradient)
        curvature = np.zeros((*x.shape, x.shape[1]) if self.dense else x.shape)
        for row in places:
            for column in places if self.dense else ():
                curvature[:, row.reshape(row.shape + (1,) * column.ndim), column] = next(results)
            if not self.dense:
                curvature[:, row] = np.maximum(next(results), 0)
        return with_curvature(model, (half[..., None] if self.dense else half) * curvature)


def diagonal_matrices(vectors: Array) -> Any:
    return vectors[..., None] * np.eye(vectors.shape[-1])


def with_curvature(model: Any, curvature: Array) -> Any:
    """Add to H a diagonal; or a full matrix, if all parameters are shared."""
    is_full = curvature.ndim == 3
    diagonal = curvature.diagonal(axis1=1, axis2=2) if is_full else curvature
    model = model._replace(diagonal=model.diagonal + diagonal)
    if isinstance(model, GramModel):
        added = curvature if is_full else diagonal_matrices(diagonal)
        return model._replace(matrix=model.matrix + added)
    own, shared = model.halves(diagonal)
    own, shared = diagonal_matrices(*alike(own)), diagonal_matrices(shared)
    if not isinstance(model, RootArrowhead):
        return model._replace(own=model.own + own, shared=model.shared + shared)
    lead, width = np.broadcast_shapes(own.shape[:2], model.own.shape[:2]), own.shape[-1]
    rows = [np.broadcast_to(each, lead + each.shape[2:]) for each in (model.own, np.sqrt(own))]
    further = gram_root(curvature) if is_full else np.sqrt(shared)
    return model._replace(
        own=np.concatenate(rows, axis=2),
        coupling=np.pad(model.coupling, [(0, 0), (0, 0), (0, width), (0, 0)]),
        shared=np.concatenate([model.shared, further], axis=1),
    )


def require_positive_factors(l1: Array) -> Array:
    if (l1 < 0).any():
        raise ValueError("The penalty has a negative factor on an abs. Check its constants.")
    return l1


class AbsPenalty(NamedTuple):
    kernel: Any

    def __call__(self, regression: Any) -> Array:
        """The factor of each abs(parameter) in g."""
        factors = regression.evaluate(self.kernel, regression.start[:1])
        return require_positive_factors(regression.joined(factors, (1,)))
