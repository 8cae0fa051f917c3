"""Where the solvers keep each parameter of a part: first what each block owns, then the rest."""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.shapes import shape_of, shapes_of
from morgen.runtime.inputs.vectors import size_of_all, unflatten
from morgen.runtime.spec import Spec
from morgen.runtime.structure import Column, Linearization, Part


class Output(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of its channels
    channels: slice  # among those of the part
    spans: list[tuple[slice, tuple[int, ...], bool]]  # of each Column: place, shape, is it factored
    width: int  # the number of columns
    own: int  # how many of them, from the first, are for a block's own parameters
    owners: Any  # the matrix from the others to the shared parameters; None if one to one
    by_channel: bool
    is_noise: bool = False  # whether it stands for the declared noise of the output `name`


class Layout:
    """With `split`, each independent channel is a fit of its own, with a copy of the vector."""

    def __init__(self, spec: Spec, part: Part, form: Linearization, sizes: Values, split: bool):
        self.spec, self.part, self.form = spec, part, form
        self.split = {axis: sizes[axis] for axis in part.independent if split}
        self.copies = math.prod(self.split.values())
        self.sizes = sizes | dict.fromkeys(self.split, 1)
        self.shapes = {p: shape_of(spec.parameters[p], self.sizes) for p in part.parameters}
        counts = [math.prod(self._shape(y)) for y in form.outputs]
        self.channels, firsts = sum(counts) or 1, np.cumsum([0, *counts]).tolist()
        channels = dict(zip(form.outputs, map(slice, firsts, firsts[1:]), strict=True))
        self._place(channels)
        self.outputs = [self._output(y, channels[y]) for y in form.outputs]
        # From here to the vector of all parameters. Blocks of unequal width leave padding, at -1.
        whole = shapes_of(spec.parameters, sizes)
        self.positions = np.full((self.copies, self.size), -1)
        everything = unflatten(np.arange(size_of_all(whole))[None], whole)
        for name, place in self.places.items():
            self.positions[:, place] = self.spread(everything[name], spec.parameters[name], 1)
        self.real = np.flatnonzero(self.positions >= 0)
        self.padded = len(self.real) < self.positions.size

    def _shape(self, y: str) -> tuple[int, ...]:
        return shape_of(self.spec.outputs[y.removesuffix(".noise")], self.sizes)

    def block_ranges(self, channels: dict[str, slice]) -> dict[str, range]:
        """The blocks of each output that has any."""
        return {y: range(self.channels)[some] for y, some in channels.items() if self.channels > 1}

    def _place(self, channels: dict[str, slice]) -> None:
        """For each parameter, an array of its shape that holds its places in the vector."""
        own, self.blocks, self.width = {}, self.channels, 0
        for y, blocks in self.block_ranges(channels).items():
            self.blocks, used = blocks.stop, 0
            for column in (each for each in self.form.outputs[y] if each.own):
                count = math.prod(self.shapes[column.parameter]) // len(blocks)
                own[column.parameter] = np.array(blocks), used + np.arange(count), column.own
                used += count
            self.width = max(self.width, used)
        self.owned = self.size = self.blocks * self.width
        self.places: Values = {}
        for name, shape in self.shapes.items():
            if name in own:
                block, within, slots = own[name]
                order = [*slots, *(at for at in range(len(shape)) if at not in slots)]
                place = (block[:, None] * self.width + within).reshape([shape[at] for at in order])
                self.places[name] = place.transpose(np.argsort(order))
            else:
                self.places[name] = self.size + np.arange(math.prod(shape)).reshape(shape)
                self.size += math.prod(shape)
        self.shared = self.size - self.owned

    def _output(self, y: str, channels: slice) -> Output:
        columns: list[Column] = self.form.outputs[y]
        spans, targets, width, own = [], [], 0, 0
        for column in columns:
            sizes, summed = self.shapes[column.parameter], shape_of(column.summed, self.sizes)
            shape = (*(size for at, size in enumerate(sizes) if at not in column.own), *summed)
            spans.append((slice(width, width := width + math.prod(shape)), shape, column.factored))
            if column.own and self.width:
                own = width
            else:
                place = self.places[column.parameter] - self.owned
                targets += np.repeat(place, math.prod(summed)).tolist()
        owners = None if targets == [*range(self.shared)] else np.eye(self.shared)[targets]
        name, by_channel = y.removesuffix(".noise"), any(c.by_channel for c in columns)
        shape = self._shape(y)
        return Output(name, shape, channels, spans, width, own, owners, by_channel, name != y)

    def params(self, x: Array) -> Values:
        return {name: x.take(place, axis=1) for name, place in self.places.items()}

    def mask(self, names: Any) -> Array:
        mask = np.zeros(self.size, bool)
        for name in self.places.keys() & names:
            mask[self.places[name]] = True
        return mask

    def gather(self, theta: Array, fits: int = 1) -> Array:
        """This part's vectors, out of those of all parameters, for all `fits` or for each."""
        x = theta.take(self.positions, axis=1)
        x = np.where(self.positions < 0, x.dtype.type(0), x) if self.padded else x
        x = x.repeat(fits, axis=0) if len(x) < fits and self.copies > 1 else x
        return x.reshape(-1, self.size)

    def scatter(self, x: Array, theta: Array) -> None:
        theta[:, self.positions.take(self.real)] = x.reshape(len(theta), -1).take(self.real, axis=1)

    def spread(self, array: Array, axes: tuple[str, ...], fits: int) -> Array:
        """Move the split axes of `array` into its first axis, which is that of the fits."""
        if not self.split:
            return array
        for at, axis in enumerate(self.split, 1):
            array = np.expand_dims(array, at)
            array = array.swapaxes(at, at + 1 + axes.index(axis)) if axis in axes else array
        lead, rest = array.shape[: 1 + len(self.split)], array.shape[1 + len(self.split) :]
        if math.prod(lead) > 1:
            array = np.broadcast_to(array, (fits, *self.split.values(), *rest))
        return array.reshape(-1, *rest)
