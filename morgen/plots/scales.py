"""Linear, logarithmic or dated axes, as the data ask."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from morgen.plots.marks import Series
from morgen.runtime.aliases import Array

LEAST_RATIO = 99  # of the largest to the smallest value on a logarithmic axis: two decades
_DAY = 86_400


class Scale(NamedTuple):
    kind: str = "linear"  # or "log", or "symlog" for a logarithmic axis with a place for 0
    threshold: float = 0.0  # below which "symlog" is linear
    origin: datetime.datetime | None = None  # if the values are seconds since a date
    span: tuple[float, ...] = ()  # of the data in all panels

    def placed(self, x: Array) -> Array:
        """As Matplotlib takes them: dates are days since its own origin."""
        from matplotlib.dates import date2num

        return x if self.origin is None else date2num(self.origin) + x / _DAY  # type: ignore[no-untyped-call]

    def grid(self, x: Array, count: int) -> Array:
        """Points for a smooth curve. Quantiles add detail where the data are dense."""
        low, high = x.min(), x.max()
        parts = [np.linspace(low, high, count), np.quantile(x, np.linspace(0, 1, count))]
        if self.kind != "linear" and high > 0:
            parts[0] = np.geomspace(low or self.threshold, high, count)
            parts.append(np.linspace(low, parts[0][0], count // 10))
        return np.unique(np.concatenate(parts))

    def apply(self, axes: Any, side: str) -> None:
        """To the axis "x" or "y". One that the user has made logarithmic stays so."""
        from matplotlib import dates

        axis = getattr(axes, f"{side}axis")
        if self.origin is not None:
            zone = self.origin.tzinfo
            axis.axis_date(zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
        elif self.kind == "log" and axis.get_scale() == "linear":
            getattr(axes, f"set_{side}scale")("log")
        elif self.kind == "symlog" and axis.get_scale() == "linear":
            getattr(axes, f"set_{side}scale")("symlog", linthresh=self.threshold, linscale=0.8)

    def mark_break(self, axes: Any) -> None:
        """Two strokes across the horizontal axis, between 0 and the first decade."""
        if self.kind == "symlog":
            where = {"xycoords": axes.get_xaxis_transform(), "ha": "center", "va": "center"}
            gap = {"facecolor": axes.get_facecolor(), "linewidth": 0, "pad": 0}
            axes.annotate("//", (self.threshold / 2, 0), bbox=gap, in_layout=False, **where)


def scale_of(values: Array) -> Scale:
    """Logarithmic if the values span decades, and lie much more evenly on such an axis."""
    distinct = np.unique(values[np.isfinite(values)])
    positive = distinct[distinct > 0]
    if len(positive) < 3 or distinct[0] < 0 or positive[-1] < LEAST_RATIO * positive[0]:
        return Scale()
    if _unevenness(np.log(positive)) > _unevenness(positive) / 2:
        return Scale()
    if distinct[0] > 0:
        return Scale("log")
    return Scale("symlog", float(10 ** np.floor(np.log10(positive[0]))))


def vertical_scale(all_series: Sequence[Series], horizontal: Scale) -> Scale:
    """Small values deserve room only if their noise is small too, as that of counts is."""
    observed, predicted, noise = (
        np.concatenate(column) for column in zip(*(each[1:4] for each in all_series), strict=True)
    )
    if all_series[0].support == (0, 1) or not len(observed) or not (predicted >= 0).all():
        return Scale()
    is_uneven = all(each.has_bars for each in all_series) and noise.max() > 3 * noise.min()
    is_power_law = horizontal.kind == "log" and (abs(np.log(observed / predicted)) < 1).all()
    return scale_of(observed) if is_uneven or is_power_law else Scale()


def _unevenness(ordered: Array) -> float:
    """The mean distance from evenly spaced values, as a share of the range."""
    shares = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return float(abs(shares - np.linspace(0, 1, len(shares))).mean())
