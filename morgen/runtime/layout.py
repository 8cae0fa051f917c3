"""Where the solvers keep each parameter of a part.

Their vector holds first the slices that single channels own, channel by channel, and then what
the channels share. So the Hessian is an arrowhead: small blocks, and one border that couples them.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.checks import require_sizes
from morgen.runtime.plan import Part, Plan
from morgen.runtime.spec import Array, Spec, Values
from morgen.runtime.vectors import unflatten


class Output(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of its channels
    channels: slice  # among those of the part
    spans: list[tuple[slice, tuple[int, ...], bool]]  # of each Column: place, shape, is it mixed
    width: int  # the number of columns
    own: int  # how many of them, from the first, are for a channel's own parameters
    owners: Array | None  # maps the others to the shared parameters; None if one to one
    by_channel: bool
    mixed: bool


class Layout:
    """With `split`, each channel becomes a fit of its own, and there are `copies` of the vector."""

    def __init__(self, spec: Spec, plan: Plan, part: Part, sizes: dict[str, int], split: bool):
        lengths = (key[1:] for key in spec.kernels["model"].keys if key[0] == "#")
        require_sizes(sizes, [axis for axis in lengths if axis != "points"])
        self.part, self.algebra = part, plan.algebra
        self.split = {axis: sizes[axis] for axis in part.independent} if split else {}
        self.copies = math.prod(self.split.values())
        self.sizes = sizes | dict.fromkeys(self.split, 1)
        self.shapes = shapes_of(spec.parameters, self.sizes)
        self.output_shapes = shapes_of({y: spec.outputs[y] for y in part.outputs}, self.sizes)
        self.channels = sum(map(math.prod, self.output_shapes.values())) or 1
        self.places = self._places()
        self.outputs = self._outputs()
        self.selectors = [
            (name, (slice(None), place if place.ndim else place.item()))
            for name, place in self.places.items()
        ]

        # From here to the vector of all parameters, whose extra last element takes the padding.
        whole = shapes_of(spec.parameters, sizes)
        total = sum(map(math.prod, whole.values()))
        self.positions = np.full((self.copies, self.size), total)
        self.linear = np.zeros(self.size, bool)
        self.nonlinear = np.zeros(self.size, bool)
        everything = unflatten(np.arange(total)[None], whole)
        for name, place in self.places.items():
            self.positions[:, place] = self.spread(everything[name], spec.parameters[name], 1)
            (self.linear if name in plan.linear else self.nonlinear)[place] = True
        self.nonlinear_count = int(np.count_nonzero(self.nonlinear))
        # The nonlinear parameters of one peak, decay or unit have the same number here.
        self.components = np.full(self.size, -1)
        for name, term in part.components.items():
            place = self.places[name]
            last = np.arange(place.shape[-1]) + 1 if place.ndim else 0
            self.components[place] = term * (self.size + 1) + last
        in_order = np.array_equal(self.positions, [range(self.size)])
        self.span = slice(self.size) if in_order else self.positions.ravel()  # the faster index
        self.padded = bool((self.positions == total).any())

    def _places(self) -> dict[str, Array]:
        """For each parameter, an array of its shape that holds its places in the vector."""
        own: dict[str, tuple[Array, Array, tuple[int, ...]]] = {}
        first = self.width = 0
        for y, columns in self.part.outputs.items():
            channels = first + np.arange(math.prod(self.output_shapes[y]))
            first, used = first + len(channels), 0
            for column in columns:
                if column.own and self.channels > 1:
                    size = math.prod(self.shapes[column.parameter]) // len(channels)
                    own[column.parameter] = channels, used + np.arange(size), column.own
                    used += size
            self.width = max(self.width, used)
        self.owned = self.size = self.channels * self.width
        places = {}
        for name in self.part.parameters:
            shape = self.shapes[name]
            if name in own:
                channels, within, slots = own[name]
                order = [*slots, *(at for at in range(len(shape)) if at not in slots)]
                place = (channels[:, None] * self.width + within).reshape(
                    [shape[at] for at in order]
                )
                places[name] = place.transpose(np.argsort(order))
            else:
                places[name] = np.arange(self.size, self.size + math.prod(shape)).reshape(shape)
                self.size += math.prod(shape)
        self.shared = self.size - self.owned
        return places

    def _outputs(self) -> list[Output]:
        outputs, first = [], 0
        for y, columns in self.part.outputs.items():
            spans, targets, width, own = [], [], 0, 0
            for column in columns:
                sizes = self.shapes[column.parameter]
                summed = [self.sizes[axis] for axis in column.summed]
                shape = (*(size for at, size in enumerate(sizes) if at not in column.own), *summed)
                spans.append((slice(width, width + math.prod(shape)), shape, column.mixed))
                width += math.prod(shape)
                if column.own and self.channels > 1:
                    own = width
                else:
                    place = self.places[column.parameter] - self.owned
                    targets += np.repeat(place, math.prod(summed)).tolist()
            one_to_one = targets == list(range(self.shared))
            count = math.prod(self.output_shapes[y])
            outputs.append(
                Output(
                    y,
                    self.output_shapes[y],
                    slice(first, first + count),
                    spans,
                    width,
                    own,
                    None if one_to_one else np.equal.outer(targets, range(self.shared)) * 1.0,
                    any(column.by_channel for column in columns),
                    any(column.mixed for column in columns),
                )
            )
            first += count
        return outputs

    @functools.cached_property
    def swaps(self) -> Array:
        """Orders of the vector that each exchange two components of the same length."""
        numbers = np.unique(self.components[self.components >= 0])
        groups = [np.flatnonzero(self.components == number) for number in numbers[:12]]
        orders = []
        for first, second in itertools.combinations(groups, 2):
            if len(first) == len(second):
                orders.append(np.arange(self.size))
                orders[-1][first], orders[-1][second] = second, first
        return np.array(orders, int).reshape(-1, self.size)

    def params(self, x: Array) -> Values:
        return {name: x[selector] for name, selector in self.selectors}

    def vector(self, arrays: Any, fits: int) -> Array:
        """The inverse of `params`, for arrays in the order of the part's parameters."""
        x = np.zeros((fits, self.size))
        for (_, selector), array in zip(self.selectors, arrays, strict=True):
            x[selector] = array
        return x

    def halves(self, x: Array) -> tuple[Array, Array]:
        """What the channels own, by channel, and what they share."""
        own = x[..., : self.owned].reshape(*x.shape[:-1], self.channels, self.width)
        return own, x[..., self.owned :]

    def joined(self, own: Array, shared: Array) -> Array:
        if not self.width:
            return shared
        own = own if own.shape[1] == self.channels else own.repeat(self.channels, axis=1)
        return np.concatenate([own.reshape(len(shared), -1), shared], axis=1)

    def spread(self, array: Array, axes: tuple[str, ...], fits: int) -> Array:
        """Move the split axes of `array` into its first axis, which is that of the fits."""
        if not self.split:
            return array
        for at, axis in enumerate(self.split, 1):
            array = np.expand_dims(array, at)
            if axis in axes:
                array = array.swapaxes(at, at + 1 + axes.index(axis))
        lead, rest = array.shape[: 1 + len(self.split)], array.shape[1 + len(self.split) :]
        if math.prod(lead) > 1:
            array = np.broadcast_to(array, (fits, *self.split.values(), *rest))
        return array.reshape(-1, *rest)


def shapes_of(
    axes: dict[str, tuple[str, ...]], sizes: dict[str, int]
) -> dict[str, tuple[int, ...]]:
    return {name: tuple([sizes[axis] for axis in along]) for name, along in axes.items()}


LAYOUTS: dict[Any, Layout] = {}


def layout_of(spec: Spec, plan: Plan, part: Part, sizes: dict[str, int], split: bool) -> Layout:
    """Remembered, since working it out takes longer than a small fit."""
    key = (id(part), split, *sizes.items())
    layout = LAYOUTS.get(key)
    if layout is None:
        if len(LAYOUTS) > 16:
            LAYOUTS.clear()
        layout = LAYOUTS[key] = Layout(spec, plan, part, sizes, split)
    return layout
