"""Of points that fit equally well, take the same one whatever the draws were.

Widths and frequencies are positive, phases lie within half a turn of 0, and like components are in
ascending order. Of two parameters that can trade places, the first declared is the larger.
Whether the model allows a change is simply tried: the cost must come out the same.
"""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.search.components import components, families, located, of_kind_of_anchor
from morgen.runtime.search.polish import polished, screened

MOST_NAMES = 8  # of nonlinear parameters, among which pairs are tried


class Equivalents:
    """The best points of some fits, and changes of them that keep the cost."""

    def __init__(self, rounds: Any) -> None:
        self.problem, self.open, self.x = rounds.problem, rounds.open, rounds.best.copy()
        self.layout, self.names = rounds.problem.layout, [*rounds.problem.layout.part.components]
        cost = screened(self.problem, self.x[:, None].copy())[:, 0]
        self.limit = cost + 1e-7 * abs(cost) + rounds.zero

    def tried(self, x: Array) -> tuple[Array, Any]:
        """`x` with its linear parameters solved for, and whether it is as good."""
        x = np.where(self.open, x, self.x).clip(self.problem.lower, self.problem.upper)[:, None]
        return x[:, 0], screened(self.problem, x)[:, 0] <= self.limit

    def offer(self, x: Array, is_wanted: Any = None) -> None:
        if (changed := (x != self.x).any(axis=1)).any():
            x, is_same = self.tried(x)
            is_same &= changed & (is_wanted is None or is_wanted(x))
            self.x = np.where(is_same[:, None], x, self.x)

    def make_positive(self) -> None:
        for name in self.names:
            self.offer(np.where(self.layout.mask([name]), abs(self.x), self.x))

    def turn_waves(self) -> None:
        """A wave may run either way, and half a turn changes the sign of its amplitude."""
        numbers, phases = components(self.layout), of_kind_of_anchor(self.layout, "phase")
        frequencies, linear = of_kind_of_anchor(self.layout, "frequency"), self.problem.linear
        for number in np.unique(numbers[frequencies])[:MOST_NAMES]:
            backwards = self.x[:, [np.argmax(frequencies & (numbers == number))]] < 0
            self.offer(self.x * (-1) ** (backwards & (numbers == number) & (phases | frequencies)))
        for at in np.flatnonzero(phases)[: 4 * MOST_NAMES]:
            negatives = ((self.x < 0) & linear).sum(axis=1)
            turned = self.x + np.pi * (np.arange(len(phases)) == at)
            self.offer(turned, lambda x, most=negatives: ((x < 0) & linear).sum(axis=1) < most)
        self.offer(self.x - 2 * np.pi * phases * np.ceil(self.x / (2 * np.pi) - 0.5))

    def sort_components(self) -> None:
        for places, _ in families(self.layout):
            keys = self.x[:, places[:, located(self.layout)[places[0]].argmax()]]
            x = self.x.copy()
            x[:, places] = np.take_along_axis(x[:, places], keys.argsort(axis=1)[..., None], axis=1)
            self.offer(x)

    def order_twins(self) -> Any:
        """Yield words for each change that leads to a different solution of the same cost."""
        problem, places, terms = self.problem, self.layout.places, self.layout.part.components
        for first, second in itertools.combinations(self.names[:MOST_NAMES], 2):
            if places[first].shape != places[second].shape or terms[first] != terms[second]:
                continue
            a, b, pair = places[first], places[second], self.layout.mask([first, second])
            swapped, ordered = self.x.copy(), self.x.copy()
            swapped[:, a], swapped[:, b] = self.x[:, b], self.x[:, a]
            ordered[:, a], ordered[:, b] = (
                np.fmax(*(both := (self.x[:, a], self.x[:, b]))),
                np.fmin(*both),
            )
            model = problem.linearize(swapped)
            left = model.cost - problem.damped_step(swapped, model, 0.0, ~pair)[1]
            is_twin = (left <= self.limit + 0.05 * abs(self.limit) + 1e-9 * model.cost) & self.open[
                :, pair
            ].all(1)
            if is_twin.any() and (self.refitted(swapped, pair)[1] & is_twin).any():
                x, is_same = self.refitted(ordered, pair)
                self.x = np.where((is_same & is_twin)[:, None], x, self.x)
                yield f"exchanging {first} and {second}"

    def refitted(self, x: Array, held: Array) -> tuple[Array, Any]:
        x = x.clip(self.problem.lower, self.problem.upper)
        lower, upper = (
            np.where(held, x, each) for each in (self.problem.lower, self.problem.upper)
        )
        some = replace(self.problem, lower=lower, upper=upper, bounded=True)
        return self.tried(polished(some, x[:, None], 60)[0][:, 0])

    def mirrored(self) -> Any:
        """Yield words for each change of sign that other values make up for, as top and bottom."""
        sizes = abs(self.tried(self.x)[0])
        for name in self.names[:MOST_NAMES]:
            x, is_same = self.tried(self.x * (-1) ** self.layout.mask([name]))
            if (is_same & (abs(abs(x) - sizes) > 1e-3 * sizes).any(axis=1)).any():
                yield f"changing the sign of {name}"


def canonical(rounds: Any) -> Array:
    points = Equivalents(rounds)
    points.make_positive()
    points.turn_waves()
    points.sort_components()
    rounds.problem.regression.twins += [*points.order_twins(), *points.mirrored()]
    return points.x
