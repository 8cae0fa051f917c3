"""Draw nonlinear parameters at the scales that the data and the formula suggest."""

import math
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.linearize.rows import taken
from morgen.runtime.spec import ROWS, Key

PROBES = 64  # rows at which draws look, where the fit is poor and again at random


class Anchor(NamedTuple):
    """How to draw a parameter: unit * parameter^power is of a size set by `kind` and the rest."""

    parameter: str
    kind: str
    power: float
    log_factor: float = 0.0  # if not 0, that holds for exp(log_factor * parameter) instead
    frequencies: Any = None  # draws them, for that kind


class Draws:
    """Draws for a batch of fits. Each fit gets the same random numbers as it would alone."""

    def __init__(self, problem: Any, best: Array, misfit: Array, rng: np.random.Generator) -> None:
        """`misfit` is what is still unexplained, by fit, channel and row."""
        misfit = np.broadcast_to(misfit, (len(best), *misfit.shape[1:]))
        self.problem, self.best, self.misfit, self.rng = problem, best, misfit, rng
        self.rows = problem.values | problem.whole().values
        self.fits, count = len(best), misfit.shape[2]
        # Half of the weight goes by the fourth power, lest much noise hide a few large residuals.
        squares = ((misfit / (abs(misfit).max(axis=(1, 2), keepdims=True) + 1e-300)) ** 2).sum(1)
        weights = [
            each / each.sum(axis=1)[:, None] for each in (squares + 1e-30, squares**2 + 1e-30)
        ]
        shares = np.cumsum(np.nan_to_num(weights[0] + weights[1]), axis=1)
        marks = (np.arange(PROBES) + rng.random()) / PROBES
        poor = np.array([np.searchsorted(row, marks * row[-1]) for row in shares])
        anywhere = np.broadcast_to(rng.integers(count, size=PROBES), poor.shape)
        chosen = np.minimum(np.concatenate([poor, anywhere], axis=1), count - 1)
        self.probes: Values = problem.values | {Key("length", ROWS): 2 * PROBES}
        for name in problem.data.spec.inputs | problem.data.spec.outputs:
            array = self.rows[name]
            at = chosen.reshape(self.fits, *(1,) * (array.ndim - 2), -1)
            self.probes[name] = np.take_along_axis(array, at, axis=-1)

    def draw(self, redrawn: Array, x: Any = None) -> Any:
        """`x` or else copies of `best`, by fit and draw, with new values where `redrawn` says."""
        layout, count = self.problem.layout, redrawn.shape[1]
        x = np.repeat(self.best[:, None], count, axis=1) if x is None else x
        periodic = [each for _, stage in layout.part.anchors for each in stage if each.frequencies]
        # Parameters of one kind tend to share their sign, whichever the formula makes it.
        self.positive = self.rng.choice([1.0, 0.5, 0.0], p=[0.55, 0.3, 0.15], size=(count, 1))
        probes = taken(self.probes, np.repeat(np.arange(self.fits), count))
        for kernel, anchors in layout.part.anchors:
            results = kernel(probes | layout.params(x.reshape(-1, layout.size)))
            seen: dict[str, int] = {}
            for at, anchor in enumerate(anchors):
                if anchor.kind == "jump":
                    continue
                place = layout.places[anchor.parameter]
                unit, rest = (self._pairs(results[2 * at + i], place.shape, count) for i in (0, 1))
                if anchor.frequencies:
                    units = kernel(self.rows | layout.params(x[:, 0]))[2 * at]
                    value = anchor.frequencies(self, units, place.shape, count) ** (
                        1 / anchor.power
                    )
                    value = value * self._signs(value, 0.6 if place.ndim > 1 or periodic[1:] else 1)
                else:
                    value = self._value(anchor, unit, rest)
                if anchor.log_factor:
                    value = np.log(np.abs(value)) / anchor.log_factor
                # Of several anchors, each serves an equal share of the draws.
                seen[anchor.parameter] = rank = seen.get(anchor.parameter, 0) + 1
                chosen = self.rng.random((count, 1)) < 1 / rank
                place = place.ravel()
                value = self._within_bounds(value, place)
                x[:, :, place] = np.where(chosen & redrawn[:, :, place], value, x[:, :, place])
        return x

    def _pairs(self, array: Array, shape: tuple[int, ...], count: int) -> list[Array]:
        """For each fit, draw and element: values at a poor row and at any, and a size between."""
        size = math.prod(shape)
        lead = (self.fits, count) if len(array) > 1 else (1, 1)
        array = array.reshape(*lead, *array.shape[1 : 1 + len(shape)], -1, array.shape[-1])
        sizes = np.log(np.where(array != 0, abs(array), np.nan))
        ends = np.stack([np.fmin.reduce(sizes, axis=-1), np.fmax.reduce(sizes, axis=-1)], axis=-1)
        ends = np.broadcast_to(ends, (self.fits, count, *shape, array.shape[-2], 2))
        array = np.broadcast_to(array, (*ends.shape[:-1], 2 * PROBES))
        element = np.unravel_index(np.arange(size), shape) if shape else ()
        other = (self.rng.random((count, size)) * array.shape[-2]).astype(int)
        first = self.rng.integers(PROBES * 3 // 2, size=(count, size))
        second = PROBES + self.rng.integers(PROBES, size=(count, size))
        draws = np.arange(count)[:, None]
        places: tuple[Any, ...] = (slice(None), draws, *element, other)
        low, high, share = ends[(*places, 0)], ends[(*places, 1)], self.rng.random((count, size))
        return [
            array[(*places, first)],
            array[(*places, second)],
            np.exp(low + share * (high - low)),
        ]

    def _signs(self, like: Array, positive: Any) -> Array:
        return np.where(self.rng.random(like.shape[1:]) < positive, 1.0, -1.0)

    def _value(self, anchor: Anchor, unit: list[Array], rest: list[Array]) -> Array:
        rng, shape, power = self.rng, unit[0].shape[1:], anchor.power
        signs = self._signs(unit[0], 1.0 if power % 2 == 0 or power % 1 else self.positive)

        def decades(low: float, high: float) -> Array:
            return np.asarray(10 ** rng.uniform(low, high, shape))

        if anchor.kind in ("location", "offset"):
            # Either the term cancels the rest near some row, or it is of about the same size.
            spread = np.where(rng.random(shape) < 0.85, 0.02, 2.0) * rng.normal(size=shape)
            spread *= np.where(rng.random(shape) < 0.5, decades(-4, 0), 1.0)
            cancels = (spread * (rest[1] - rest[0]) - rest[0]) / unit[0]
            cancels = np.sign(cancels) * np.abs(cancels) ** (1 / power)
            alike = signs * (np.abs(rest[1] / unit[1]) * decades(-2, 2)) ** (1 / power)
            share = 0.9 if anchor.kind == "location" else 0.2
            return np.asarray(np.where(rng.random(shape) < share, cancels, alike))
        if anchor.kind == "scale":
            # A rate goes with the distance between rows, unless the data's zero matters too.
            apart = np.abs(unit[1] - unit[0])
            size = np.where((rng.random(shape) < 0.5) & (apart > 0), apart, np.abs(unit[1]))
            usual = size ** (-1 / power) * decades(-1, 1.7) ** np.sign(power)
            # Or it suits any distance down to the least, as the width of a narrow line does.
            return np.asarray(
                signs * np.where(rng.random(shape) < 0.25, unit[2] ** (-1 / power), usual)
            )
        if anchor.kind == "base":
            apart = np.abs(rest[1] - rest[0]) + 0.1 * np.abs(rest[1])
            size = np.exp(self._signs(unit[0], 0.5) * decades(-1, 1) / apart)
        else:
            size = rng.uniform(0, np.pi, shape) if anchor.kind == "phase" else decades(-0.7, 0.8)
        return np.asarray(signs * np.abs(size / unit[0]) ** (1 / power))

    def _within_bounds(self, value: Array, place: Array) -> Array:
        value = np.where(np.isfinite(value), value, self.rng.normal(size=value.shape[1:]))
        if not self.problem.bounded:
            return value
        lower, upper = self.problem.lower[:, None, place], self.problem.upper[:, None, place]
        share = self.rng.random(value.shape[1:])
        wide = (lower > 0) & (upper > 100 * lower)
        between = np.where(wide, lower * (upper / lower) ** share, lower + share * (upper - lower))
        edge = np.where(np.isfinite(lower), lower, upper)
        inward = np.where(np.isfinite(lower), 1, -1)
        beyond = edge + inward * np.abs(value) * share
        # Very wide bounds say nothing about the scale, so try the other sign before using them.
        value = np.where((value < lower) | (value > upper), -value, value)
        other = np.where(np.isfinite(upper - lower), between, beyond)
        return np.where((value < lower) | (value > upper), other, value)
