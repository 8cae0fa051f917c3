"""A second look at the entries of a solved part: each one's score, and what it does to the fit."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.blocks import add_each
from morgen.runtime.linalg.covariance import coordinates
from morgen.runtime.linearize.channels import to_shared
from morgen.runtime.spec import Key

FOUND = Key("prepared", "found")  # what is known of each fit, so that it is shared out with them


def over_entries(part: Any, work: Any, *known: Any, combine: Any = add_each) -> Any:
    """Add up `work(entries, *known)` over the blocks of rows."""
    problem, found = part.problem, (*part.sandwich.whitenings, part.bend, *known)
    weigh = problem.regression.structure.weigh
    on_block = functools.partial(with_entries, work, part.layout, problem.loss, weigh)
    problem = replace(problem, values=problem.values | {FOUND: found})
    return problem.reduce(on_block, combine, part.x, together=True)


def with_entries(work: Any, layout: Any, loss: Any, weigh: Any, jacobians: Any) -> Any:
    return work(Entries(layout, loss, weigh, jacobians), *jacobians[0].values[FOUND][4:])


class Entries:
    """Of a block of rows. Arrays are by fit, channel and row, and then by parameter."""

    def __init__(self, layout: Any, loss: Any, weigh: Any, jacobians: Any) -> None:
        self.layout, self.jacobians, self.values = layout, jacobians, jacobians[0].values
        self.labels = self.values[layout.form.labels] if layout.form.labels else None
        column = layout.form.labels or next(iter(layout.spec.labels), None)
        self.series = self.values[column][0] if column else None  # the group of each row
        found = []
        for jacobian in jacobians:
            observed, hat = jacobian.observed, jacobian.hat
            root = 1.0 if observed.scale is None else observed.scale
            score = residual = observed.times(root, hat - observed.y)
            if "noise" in layout.spec.kernels:
                residual = residual / weigh.declared(jacobian)[1]
            if loss:
                _, slope, weight = loss.weighted(observed, hat, weigh.declared(jacobian))
                score = np.where((root := np.sqrt(weight)) > 0, slope / root, 0.0)
            shape = len(jacobian.columns), *observed.y.shape[1:]
            arrays = hat, root, score, residual
            found.append([np.broadcast_to(each, shape) for each in arrays])
        self.hat, self.root, self.score, self.residual = map(np.hstack, zip(*found, strict=True))

    def coordinates(self) -> tuple[Array, Array]:
        """The weighted rows of the Jacobian, in own and in shared coordinates."""
        layout, whitenings = self.layout, self.values[FOUND][:3]
        own, shared = (np.zeros((*self.root.shape, n)) for n in (layout.width, layout.shared))
        for each in self.jacobians:
            output, columns = each.output, each.columns[:, :, :-1].swapaxes(2, 3)
            own[:, output.channels, :, : output.own] = columns[..., : output.own]
            shared[:, output.channels] = to_shared(output, each, columns[..., output.own :])
        root = self.root[..., None]
        rows = [np.where(root > 0, root * each, 0.0) for each in (own, shared)]
        if self.labels is None:
            return coordinates(whitenings, *rows)
        fits = np.arange(len(root))[:, None]  # each row has the factors of its group
        by_row = (a[fits % len(a), self.labels % a.shape[1]] for a in whitenings[:2])
        own, shared = coordinates((*by_row, whitenings[2]), *(a.swapaxes(1, 2) for a in rows))
        return own.swapaxes(1, 2), shared.swapaxes(1, 2)

    def unit_rows(self, *found: Array) -> Array:
        """Those side by side, scaled so that their squares add up to each entry's leverage."""
        scale = np.sqrt(self.values[FOUND][3])[..., None, None]
        return np.asarray(np.concatenate(found or self.coordinates(), axis=3) * scale)

    def by_block(self, left: Array, right: Array) -> Any:
        """The outer products of two such arrays, summed over the entries of each block."""
        if self.labels is None:
            return left.swapaxes(2, 3) @ right
        products = np.einsum("fcpi,fcpj->fpij", left, right)
        totals = np.zeros((len(left), self.layout.blocks, *products.shape[2:]))
        np.add.at(totals, (np.arange(len(left))[:, None], self.labels), products)
        return totals
