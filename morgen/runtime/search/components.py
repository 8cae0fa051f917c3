"""The parts of a model that a search can redraw or exchange: peaks, decays, units and groups."""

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
