"""Turn a block of rows into a linear least-squares problem: residuals, columns and their sums."""

import math
from typing import Any

import numpy as np

from morgen.runtime.algebra import products_in_pieces
from morgen.runtime.blocks import rows_per_block, slices, unthreaded_rows
from morgen.runtime.data import Data
from morgen.runtime.layout import Layout, Output
from morgen.runtime.source import SMALL_DATA, Source, unrepeated
from morgen.runtime.spec import Array, Values
from morgen.runtime.sums import Sums, concatenate_sums, projected, squared
from morgen.runtime.weights import fill_holes

COLUMN_ELEMENTS = 120_000  # in the columns of one block


class Reader:
    """All that is needed to work on rows, without the rows. It can travel to other machines."""

    def __init__(self, source: Source, layout: Layout, loss: Any) -> None:
        self.spec, weighted = source.data.spec, source.data.weighted
        self.layout = layout
        self.kernel = self.spec.kernels[f"columns{layout.part.suffix}"]
        self.loss = loss
        self.lead, self.fits = source.lead, source.fits
        self.which: Array | None = None  # the fits that are still of interest
        self.root = False  # whether to keep roots, which costs more and loses no digits
        self.caution = 1.0  # the share of a safe curvature to use where the true one is less
        self.softness = 0.0  # how much to round off the corners of the loss
        self.widening = 1.0  # how many times wider to make the bend of a robust loss
        self.sharp = False  # whether the residuals are so wide that they feel that bend as a kink
        self.row_width = sum(
            (output.width + 1) * math.prod(output.shape)
            if output.by_channel or loss or weighted
            else output.width + math.prod(output.shape)
            for output in layout.outputs
        )
        # With many columns, the products of a block take long enough for threads on any target.
        is_wide = all(16 < output.width < 64 and not output.by_channel for output in layout.outputs)
        is_long = source.data.rows * self.row_width > 2 * SMALL_DATA and self.fits == 1
        self.thread_rows = is_wide and is_long and unthreaded_rows(self.spec, layout.sizes)

    @property
    def threaded(self) -> bool:
        return bool(self.thread_rows) and not self.root

    def step(self) -> int:
        """The number of rows in a block: few enough for the cache, unless they are very wide."""
        width = self.row_width
        enough = max(COLUMN_ELEMENTS // width, min(1024, 300_000 // width), 1)
        step = min(enough, rows_per_block(self.spec, self.layout.sizes))
        return min(step // 256 * 256 or step, self.thread_rows) if self.thread_rows else step

    def block(self, values: Values, data: Data, rows: slice, keep: bool = False) -> Values:
        """Some rows as batched kernels take them, with what can be worked out once."""
        at = (slice(None) if self.lead else None, rows)
        block: Values = {
            key: (unrepeated(array[at]) if "." in key else array[at]).astype(float, copy=False)
            for key, array in data.arrays.items()
        }
        if data.holes:
            block = fill_holes(self.spec, block, lead=1)[0]
        for key, array in block.items():
            array = array if array.ndim == 2 else array.transpose(0, *range(2, array.ndim), 1)
            array = self.layout.spread(array, data.axes[key], self.fits)
            array = array if self.which is None or len(array) == 1 else array[self.which]
            array = array.astype(np.intp) if key in self.spec.labels else array
            block[key] = np.ascontiguousarray(array) if keep else array
        count = block[self.layout.outputs[0].name].shape[-1]
        block["#points"] = count
        if self.layout.part.prepared:
            prepare = self.spec.kernels[f"prepare{self.layout.part.suffix}"]
            block.update(zip(self.layout.part.prepared, prepare(values | block), strict=True))
        for output in self.layout.outputs:
            name, y = output.name, by_channel(block[output.name], output)
            block[f"flat.{name}"] = y
            if data.weighted:
                weights, sigma = (
                    by_channel(block[f"{k}.{name}"], output) for k in ("weights", "sigma")
                )
                block[f"weights.{name}"], block[f"sigma.{name}"] = weights, sigma
                scale = np.sqrt(weights) / sigma
                block[f"scale.{name}"] = scale[:, :1] if (scale == scale[:, :1]).all() else scale
                y = y * scale
            block[f"size.{name}"] = np.einsum("fcp,fcp->f", y, y)
        block["#holes"] = data.holes
        return block

    def columns(self, values: Values, fits: int) -> list[tuple[Array, Array, Array | None]]:
        """For each output: the prediction, the columns with one spare row, and the mix."""
        results = iter(self.kernel(values))
        count, found = values["#points"], []
        for output in self.layout.outputs:
            hat = by_channel(next(results), output)
            channels = output.shape if output.by_channel else (1,) * len(output.shape)
            columns = np.empty((fits, *channels, output.width + 1, count))
            mix = np.ones((fits, *output.shape, output.width)) if output.mixed else None
            for span, shape, mixed in output.spans:
                place = columns[..., span if shape else span.start, :]
                place = place.reshape(fits, *channels, *shape, count) if shape[1:] else place
                place[...] = next(results)
                if mixed and mix is not None:
                    mix[..., span].reshape(fits, *output.shape, *shape)[...] = next(results)
            if mix is not None:
                mix = mix.reshape(fits, -1, output.width)[..., output.own :]
            found.append((hat, columns.reshape(fits, -1, output.width + 1, count), mix))
        return found

    def sums(self, values: Values, fits: int) -> list[Sums]:
        """`values` are the parameters, the constants and a block."""
        step = max(1, COLUMN_ELEMENTS // (self.row_width * max(values["#points"], 1)))
        if fits > step:
            pieces = [
                self.sums(some_fits(values, part), len(range(fits)[part]))
                for part in slices(fits, step)
            ]
            return [concatenate_sums(each) for each in zip(*pieces, strict=True)]
        weigh = self._weigh_loss if self.loss else self._weigh_squares
        found = zip(self.layout.outputs, self.columns(values, fits), strict=True)
        return [weigh(output, values, *each) for output, each in found]

    def _weigh_squares(
        self, output: Output, values: Values, hat: Array, columns: Array, mix: Array | None
    ) -> Sums:
        y, scale = values[f"flat.{output.name}"], values.get(f"scale.{output.name}")
        size = values[f"size.{output.name}"]
        size = size if len(size) == len(columns) else size.repeat(len(columns))
        if columns.shape[1] == y.shape[1] and not self.root:
            # With the residual as one more column, a single product gives every sum.
            np.subtract(hat, y, out=columns[:, :, -1])
            columns = columns if scale is None else scaled(columns, scale, values)
            products = self.layout.algebra.products
            gram = products_in_pieces(columns, columns) if self.threaded else products(columns)
            return Sums(gram[..., :-1, :-1], gram[..., -1, :-1], gram[..., -1, -1], size, mix)
        residual, columns = hat - y, columns[:, :, :-1]
        if scale is not None:
            columns, residual = scaled(columns, scale, values), scaled(residual, scale, values)
        cost = np.einsum("fcp,fcp->fc", residual, residual)
        cost = cost if len(cost) == len(columns) else cost.repeat(len(columns), axis=0)
        matrix = squared(columns, self.root, self.threaded)
        return Sums(matrix, projected(columns, residual, self.threaded), cost, size, mix)

    def _weigh_loss(
        self, output: Output, values: Values, hat: Array, columns: Array, mix: Array | None
    ) -> Sums:
        cost, slope, curvature, safe = self.entry_losses(output, values, hat)
        weight = np.nan_to_num(np.fmax(np.fmax(curvature, self.caution * safe), 0), posinf=0)
        columns = columns[:, :, :-1]
        if values["#holes"]:
            columns = scaled(columns, values[f"weights.{output.name}"] > 0, values)
        shape = (len(columns), *values[f"flat.{output.name}"].shape[1:])
        size = np.broadcast_to(weight * values[f"flat.{output.name}"] ** 2, shape).sum(axis=(1, 2))
        matrix = squared(columns * np.sqrt(weight)[:, :, None], self.root, self.threaded)
        cost, slope = np.broadcast_to(cost, shape), np.broadcast_to(slope, shape)
        return Sums(matrix, projected(columns, slope, self.threaded), cost.sum(axis=2), size, mix)

    def entry_losses(self, output: Output, values: Values, hat: Array) -> list[Array]:
        """Each entry's weighted cost; then half of its slope, curvature and safe curvature."""
        losses = self.loss(self, output, values, hat)
        weights = values.get(f"weights.{output.name}")
        return losses if weights is None else [scaled(each, weights, values) for each in losses]


def by_channel(array: Array, output: Output) -> Array:
    """`array` with one axis for all the channels, of length 1 if they are alike."""
    if array.ndim > 3 and math.prod(array.shape[1:-1]) > 1:
        array = np.broadcast_to(array, (len(array), *output.shape, array.shape[-1]))
    return array if array.ndim == 3 else array.reshape(len(array), -1, array.shape[-1])


def some_fits(values: Values, which: Array | slice) -> Values:
    return values | {
        key: (value[which] if isinstance(which, slice) else value.take(which, axis=0))
        for key, value in values.items()
        if isinstance(value, np.ndarray) and len(value) > 1
    }


def scaled(array: Array, scale: Array, values: Values) -> Array:
    """`array` times a factor for each entry. In a hole it is 0, whatever the model gives there."""
    scale = scale if array.ndim == 3 else scale[:, :, None]
    return np.where(scale == 0, 0.0, array * scale) if values["#holes"] else array * scale
