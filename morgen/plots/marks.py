"""What every panel is made of: points with their error bars, residuals, and text."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array

DENSE = 1000  # above so many, points are small, have no bars, and are a bitmap in a vector file
MOST_BINS = 12  # for data that are 0 or 1
INK = "0.2"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' `$` and `_` stay text


class Series(NamedTuple):
    """Entries of one output, and where they lie along the horizontal axis."""

    x: Array
    observed: Array
    predicted: Array
    noise: Array  # the standard deviation, or NaN
    weights: Array
    has_bars: bool
    is_binary: bool  # whether these are outcomes of 0 or 1
    support: tuple[float, float]  # of the data

    def binned(self) -> "Series":
        """Outcomes of 0 or 1 say little alone, so pool neighbours (Gelman and Hill, 2007)."""
        if not self.is_binary or not len(self.x):
            return self
        count = min(MOST_BINS, math.isqrt(len(self.x)))
        edges = np.unique(self.x)
        if len(edges) > MOST_BINS:
            edges = np.unique(np.quantile(self.x, np.arange(count) / count, method="lower"))
        bins, weights = (
            np.searchsorted(edges, self.x, "right") - 1,
            np.nan_to_num(self.weights, nan=1),
        )
        totals = np.bincount(bins, weights)
        x, observed, predicted = (np.bincount(bins, weights * a) / totals for a in self[:3])
        noise = np.sqrt(np.bincount(bins, (weights * self.noise) ** 2)) / totals
        return Series(x, observed, predicted, noise, totals, True, False, self.support)


def points(axes: Any, *coordinates: Array, **style: Any) -> Any:
    count = len(coordinates[0])
    size, alpha = (1.5, 0.4) if count > DENSE else (2.5, 0.7) if count > 100 else (4, 0.9)
    if count > 10 * DENSE and style.get("color") == INK:  # a solid cloud would hide the curve
        style["color"] = "0.6"
    style = {"marker": "o", "markersize": size, "markeredgewidth": 0, "alpha": alpha} | style
    return axes.plot(*coordinates, linestyle="none", rasterized=count > DENSE, **style)[0]


def data(axes: Any, series: Series, **style: Any) -> Any:
    """The points, with bars of one standard deviation where the noise is stated."""
    shown = series.binned()
    marks = points(axes, shown.x, shown.observed, **style)
    if shown.has_bars and len(shown.x) <= DENSE and np.isfinite(shown.noise).any():
        ends = ((shown.observed + side * shown.noise).clip(*shown.support) for side in (-1, 1))
        alpha = 0.8 if len(shown.x) <= 100 else 0.3
        with in_view(axes):
            axes.vlines(shown.x, *ends, color=marks.get_color(), linewidth=0.8, alpha=alpha)
    if series.is_binary:
        ticks = {"marker": "|", "markersize": 5, "markeredgewidth": 0.6, "alpha": 0.4}
        points(axes, series.x, series.observed, color=marks.get_color(), **ticks)
    return marks


def residuals(axes: Any, series: Series, **style: Any) -> None:
    """In units of the noise, if that is known."""
    shown = series.binned()
    found, is_scaled = scaled_residuals(shown.observed, shown.predicted, shown.noise)
    points(axes, shown.x, found, **style)
    axes.axhline(0, color="0.35", linewidth=0.7)
    axes.set_ylabel(residual_title(is_scaled))
    axes.update_datalim([(0, side * np.nanmax([0, *abs(found)])) for side in (-1, 1)], False)
    axes.margins(y=0.12)


def scaled_residuals(observed: Array, predicted: Array, noise: Array) -> tuple[Array, bool]:
    """And whether they are in units of the noise."""
    found = observed - predicted
    if not (noise > 0).any() or np.isnan(noise[np.isfinite(found)]).any():
        return found, False
    scaled = np.where(found == 0, 0.0, found / noise)
    return np.where(np.isfinite(scaled), scaled, np.nan), True


def residual_title(is_scaled: bool) -> str:
    return "residual / σ" if is_scaled else "residual"


@contextlib.contextmanager
def in_view(axes: Any, reach: float = 0.3) -> Iterator[None]:
    """What is drawn inside may widen the vertical range by this share only, as at a pole."""
    scale, before = axes.yaxis.get_transform(), axes.dataLim.intervaly.copy()
    yield
    low, high = scale.transform(before)
    if low < high:
        limits = np.array([low, high]) + reach * (high - low) * np.array([-1, 1])
        axes.dataLim.intervaly = axes.dataLim.intervaly.clip(*scale.inverted().transform(limits))


def label(axes: Any, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    if x:
        axes.set_xlabel(x, **PLAIN)
    if y:
        axes.set_ylabel(y, **PLAIN)
    if title:
        axes.set_title(title, fontsize="medium", **PLAIN)


def legend(axes: Any, entries: Mapping[str, Any], place: str = "best") -> Any:
    # Seeking the best place among very many points is slow.
    is_slow = sum(len(line.get_xdata()) for line in axes.lines) > 20 * DENSE
    options = {"loc": "upper right" if is_slow else place, "edgecolor": "none", "framealpha": 0.7}
    # Matplotlib would drop a label that starts with an underscore, so the texts are set afterwards.
    box = axes.legend([*entries.values()], ["-"] * len(entries), fontsize="small", **options)
    for text, words in zip(box.texts, entries, strict=True):
        text.set(text=words, **PLAIN)
    return box
