"""The parts of a model that a search can redraw or exchange: peaks, decays and units."""

import functools
import itertools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array


@functools.lru_cache(maxsize=16)
def components(layout: Any) -> Array:
    """A number for each parameter, the same within one peak, decay or unit; -1 if it is linear."""
    numbers = np.full(layout.size, -1)
    for name, term in layout.part.components.items():
        place = layout.places[name]
        within = np.arange(place.shape[-1]) + 1 if place.ndim else 0
        numbers[place] = term * (layout.size + 1) + within
    return numbers


@functools.lru_cache(maxsize=16)
def swaps(layout: Any) -> Array:
    """Orders of the vector that each exchange two components of the same length."""
    numbers, orders = components(layout), []
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers[numbers >= 0])[:12]]
    for first, second in itertools.combinations(groups, 2):
        if len(first) == len(second):
            orders.append(np.arange(layout.size))
            orders[-1][first], orders[-1][second] = second, first
    return np.array(orders, int).reshape(-1, layout.size)


@functools.lru_cache(maxsize=16)
def families(layout: Any) -> list[tuple[Array, Array]]:
    """For each set of like components, a row for each: its nonlinear places, and its amplitudes."""
    return [
        (
            np.vstack([places_along(layout, axis, inner) for inner, _ in terms]),
            np.vstack([places_along(layout, axis, outer) for _, outer in terms]),
        )
        for axis, terms in layout.part.families
    ]


def places_along(layout: Any, axis: str, names: Any) -> Array:
    """The places of those of `names` that have `axis`, in rows along it. With no axis, one row."""
    along = [(layout.places[name], layout.spec.parameters[name]) for name in names]
    along = [(place, axes) for place, axes in along if not axis or axis in axes]
    turned = [np.moveaxis(a, axes.index(axis), 0) if axis else a[None] for a, axes in along]
    return np.hstack([each.reshape(len(each), -1) for each in turned])


def of_kind_of_anchor(layout: Any, *kinds: str) -> Any:
    anchors = (anchor for _, stage in layout.part.anchors for anchor in stage)
    return layout.mask([anchor.parameter for anchor in anchors if anchor.kind in kinds])


def located(layout: Any) -> Any:
    """The parameters that say where a component lies, and not what shape it has."""
    return of_kind_of_anchor(layout, "location", "frequency", "phase")


def jumping(problem: Any) -> Any:
    """The free parameters that move a jump of the model."""
    return of_kind_of_anchor(problem.layout, "jump") & (problem.lower < problem.upper)


@functools.lru_cache(maxsize=16)
def anchor_powers(layout: Any, kind: str) -> Array:
    """The power in which each parameter is of this kind, as -1 for a period or a width; or 0."""
    powers = np.zeros(layout.size)
    for anchor in (a for _, stage in layout.part.anchors for a in stage if a.kind == kind):
        powers[layout.places[anchor.parameter]] = anchor.power
    return powers
