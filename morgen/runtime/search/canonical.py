"""Of points that fit equally well, take the same one whatever the draws were.

Widths and frequencies are positive, phases lie within half a turn of 0, and like components are in
ascending order. Of two parameters that can trade places, the first declared is the larger.
Whether the model allows a change is simply tried: the cost must come out the same.
"""

import itertools
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.linearize.subproblem import holding
from morgen.runtime.search.components import components, families, located, of_kind_of_anchor
from morgen.runtime.search.frequencies import aliases, retuned
from morgen.runtime.search.polish import lowest, polished, screened

MOST_NAMES = 8  # of nonlinear parameters, among which pairs are tried
SAME_COST = 1e-7  # as a share of the cost: the search polishes no further than that
NEAR_COST = 0.05  # a swap is refitted if one linear step brings it within this share of the cost
STEP_ERROR = 1e-9  # the share of its gain that rounding may take from such a step
SAME_VALUE = 1e-3  # values that differ by less than this share are the same solution
SIGNIFICANT = 9  # mean costs of a row: noise favours a wrong alias by more once in 700 fits
OFF_ZERO = 1e-9  # the share of its size that a parameter keeps, and with it its sign


class Equivalents:
    """The best points of some fits, and changes of them that keep the cost."""

    def __init__(self, rounds: Any) -> None:
        self.problem, self.open, self.x = rounds.problem, rounds.open, rounds.best.copy()
        self.layout, self.names = rounds.problem.layout, [*rounds.problem.layout.part.components]
        self.twins = rounds.problem.regression.twins
        cost = screened(self.problem, self.x[:, None].copy())[:, 0]
        self.limit = cost + SAME_COST * abs(cost) + rounds.zero

    def tried(self, x: Array) -> tuple[Array, Any]:
        """`x` with its linear parameters solved for, and whether it is as good."""
        x = np.where(self.open, x, self.x).clip(self.problem.lower, self.problem.upper)[:, None]
        screened(self.problem, x)  # from far away, one solve leaves too much error
        return x[:, 0], screened(self.problem, x)[:, 0] <= self.limit

    def offer(self, x: Array, is_wanted: Any = None) -> None:
        if (changed := (x != self.x).any(axis=1)).any():
            x, is_same = self.tried(x)
            is_same &= changed & (is_wanted is None or is_wanted(x))
            self.x = np.where(is_same[:, None], x, self.x)


def make_positive(points: Equivalents) -> None:
    pairs = itertools.combinations(points.names[:MOST_NAMES], 2)  # as in b*sin(v*x)
    for names in *zip(points.names), *pairs:
        points.offer(np.where(points.layout.mask(names), abs(points.x), points.x))


def fold_aliases(points: Equivalents) -> None:
    """Take a lower frequency that the rows hardly tell apart, unless it is significantly worse."""
    for fit in np.arange(len(points.x))[:, None]:
        one, is_open, limit = points.problem.take(fit), points.open[fit], points.limit[fit]
        for alias in aliases(one, points.x[fit], is_open):
            (x,), (costs,) = retuned(one, alias[None], is_open, np.random.default_rng(0))
            if costs.min() <= limit + SIGNIFICANT * abs(limit) / one.data.rows:
                points.x[fit] = x[lowest(costs[None], 1)[0]]
                points.limit[fit] = np.fmax(limit, costs.min() + SAME_COST * abs(costs.min()))


def turn_waves(points: Equivalents) -> None:
    """A wave may run either way, and half a turn changes the sign of its amplitude."""
    fold_aliases(points)
    numbers, linear = components(points.layout), points.problem.linear
    frequencies = of_kind_of_anchor(points.layout, "frequency")
    shifts, turns = located(points.layout) & ~frequencies, np.zeros(len(linear))
    for name, turn in itertools.product(points.names[:MOST_NAMES], (2 * np.pi, 1.0)):
        mask = points.layout.mask([name]) & shifts & (turns == 0)  # in radians, or else in cycles
        if mask.any() and points.tried(points.x + turn * mask)[1].any():
            turns[mask] = turn
    phases = turns > 0
    for number in np.unique(numbers[frequencies])[:MOST_NAMES]:
        backwards = points.x[:, [np.argmax(frequencies & (numbers == number))]] < 0
        points.offer(points.x * (-1) ** (backwards & (numbers == number) & (phases | frequencies)))
    for at in np.flatnonzero(phases)[: 4 * MOST_NAMES]:
        negatives = ((points.x < 0) & linear).sum(axis=1)
        turned = points.x + turns / 2 * (np.arange(len(phases)) == at)
        points.offer(turned, lambda x, most=negatives: ((x < 0) & linear).sum(axis=1) < most)
    points.offer(points.x - turns * np.ceil(points.x / np.where(phases, turns, 1) - 0.5))


def sort_components(points: Equivalents) -> None:
    for places, _ in families(points.layout):
        keys = points.x[:, places[:, located(points.layout)[places[0]].argmax()]]
        x = points.x.copy()
        x[:, places] = np.take_along_axis(x[:, places], keys.argsort(axis=1)[..., None], axis=1)
        points.offer(x)


def order_twins(points: Equivalents) -> None:
    """Two parameters may trade places if the others make up for it, as two rates and a volume."""
    problem, places, terms = points.problem, points.layout.places, points.layout.part.components
    for first, second in itertools.combinations(points.names[:MOST_NAMES], 2):
        if places[first].shape != places[second].shape or terms[first] != terms[second]:
            continue
        a, b, pair = places[first], places[second], points.layout.mask([first, second])
        swapped, ordered = points.x.copy(), points.x.copy()
        swapped[:, a], swapped[:, b] = points.x[:, b], points.x[:, a]
        ordered[:, a] = np.fmax(points.x[:, a], points.x[:, b])
        ordered[:, b] = np.fmin(points.x[:, a], points.x[:, b])
        model = problem.linearize(swapped)
        left = model.cost - problem.damped_step(swapped, model, 0.0, ~pair)[1]
        is_twin = left <= points.limit + NEAR_COST * abs(points.limit) + STEP_ERROR * model.cost
        is_twin &= points.open[:, pair].all(1)
        if is_twin.any() and (refitted(points, swapped, pair)[1] & is_twin).any():
            x, is_same = refitted(points, ordered, pair)
            points.x = np.where((is_same & is_twin)[:, None], x, points.x)
            points.twins.append(f"exchanging {first} and {second}")


def refitted(points: Equivalents, x: Array, held: Array) -> tuple[Array, Any]:
    x = x.clip(points.problem.lower, points.problem.upper)
    some = holding(points.problem, held, x)
    # The others keep their signs, so that no step of one group leaps over a pole at 0.
    edge = np.where(some.nonlinear, x * OFF_ZERO, np.nan)
    some.lower = np.where(edge > 0, np.fmax(some.lower, edge), some.lower)
    some.upper = np.where(edge < 0, np.fmin(some.upper, edge), some.upper)
    return points.tried(polished(some, x[:, None], 100)[0][:, 0])


def note_mirrors(points: Equivalents) -> None:
    """Note each change of sign that other values make up for, as when top and bottom swap."""
    sizes = abs(points.tried(points.x)[0])
    for name in points.names[:MOST_NAMES]:
        x, is_same = points.tried(points.x * (-1) ** points.layout.mask([name]))
        if (is_same & (abs(abs(x) - sizes) > SAME_VALUE * sizes).any(axis=1)).any():
            points.twins.append(f"changing the sign of {name}")


def canonical(rounds: Any) -> Any:
    points = Equivalents(rounds)
    for change in make_positive, *rounds.search.symmetries, note_mirrors:
        change(points)
    return points.x
