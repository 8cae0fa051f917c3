"""Panels for a batch of fits: each parameter over the batch axes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from morgen.errors import suggestion
from morgen.plots import marks
from morgen.plots.layout import Panel
from morgen.runtime.aliases import Array

MOST_MAPS = 24
_OUTLIERS = 0.01  # the share of values at each end that may lie beyond the colours
_FAILED = "0.8"


def map_panels(fits: Any, names: Sequence[str] | None) -> list[Panel]:
    """`fits` is the result of a module's `fit_many`, or of Dask's."""
    fits = fits.compute() if hasattr(fits.cost, "compute") else fits
    values, errors = fits.params | fits.derived, fits.stderr | fits.derived_stderr
    shape, converged = np.shape(fits.cost), np.asarray(fits.converged)
    elements = {
        f"{name}{_subscript(fits, name, at)}": (name, (..., *at))
        for name, array in values.items()
        for at in np.ndindex(np.shape(array)[len(shape) :])
    }
    wanted = list(values) if names is None else [names] if isinstance(names, str) else names
    for name in wanted:
        if name not in (known := [*values, *elements]):
            raise ValueError(f"The fits have no {name!r}.{suggestion(name, known)}")
    chosen = [title for n in wanted for title, (own, _) in elements.items() if n in (title, own)]
    if not 0 < len(chosen) <= MOST_MAPS:
        raise ValueError(
            f"These fits have {len(chosen)} maps, and a figure holds from 1 to {MOST_MAPS}. "
            f"Choose some, as in names={list(elements)[:2]}."
        )
    axes, panels = _batch_axes(fits.cost), []
    for title in chosen:
        name, at = elements[title]
        value, error = (
            np.where(converged, np.asarray(each[name])[at], np.nan).squeeze()
            for each in (values, errors)
        )
        draw = functools.partial(_image if len(axes) > 1 else _profile, title, axes, value, error)
        panels.append(Panel(draw, "plain"))
    return panels


def _subscript(fits: Any, name: str, at: tuple[int, ...]) -> str:
    """With labels in the place of positions, along the axes of groups."""
    if hasattr(fits, "spec"):
        along = (fits.spec.parameters | fits.spec.features)[name]
        levels = {axis: fits.levels[column] for column, axis in fits.spec.labels.items()}
    else:  # only xarray's results know their axes
        dims = getattr((fits.params | fits.derived)[name], "dims", [None] * len(at))
        along, levels = dims[len(dims) - len(at) :], fits.levels
    words = [str(levels[a][i] if a in levels else i) for a, i in zip(along, at, strict=True)]
    return f"[{', '.join(words)}]" if words else ""


def _batch_axes(cost: Any) -> list[tuple[str, Array]]:
    """The title and coordinates of each that is longer than 1."""
    found = []
    for at, length in enumerate(np.shape(cost)):
        title, places = f"axis {at}", np.arange(length)
        if hasattr(cost, "dims"):
            own = cost[cost.dims[at]]
            title = f"{own.name} ({own.attrs['units']})" if "units" in own.attrs else str(own.name)
            places = np.asarray(own)
        if length > 1:
            found.append((title, places))
    return found or [("fit", np.arange(1))]


def _places(axis: Any, title: str, places: Array) -> Array:
    """Label the axis. Coordinates that are no ordered numbers or dates become its ticks."""
    from matplotlib.ticker import MaxNLocator

    axis.set_label_text(title, **marks.PLAIN)
    if places.dtype.kind in "iufM" and (
        (places[1:] > places[:-1]).all() or (places[1:] < places[:-1]).all()
    ):
        if places.dtype.kind in "iu":
            axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        return places
    ticks = np.arange(0, len(places), len(places) // 13 + 1)
    axis.set_ticks(ticks, [str(each) for each in places[ticks]], **marks.PLAIN)
    return np.arange(len(places))


def _profile(title: str, batch: Any, value: Array, error: Array, axes: Any, _: Any) -> None:
    """One batch axis: each value, with a bar of one standard error."""
    x, value, error = _places(axes.xaxis, *batch[0]), value.ravel(), error.ravel()
    colour = marks.points(axes, x, value).get_color()
    if len(x) <= marks.DENSE:
        with marks.in_view(axes):
            axes.vlines(x, value - error, value + error, color=colour, linewidth=0.8, alpha=0.6)
    if (failed := np.isnan(value)).any():
        style = {"transform": axes.get_xaxis_transform(), "color": "0.45", "markersize": 4}
        (crosses,) = axes.plot(x[failed], np.full(failed.sum(), 0.02), "x", **style)
        marks.legend(axes, {"not converged": crosses})
    marks.label(axes, y=title)


def _image(title: str, batch: Any, value: Array, _: Array, axes: Any, below: Any) -> None:
    """Two batch axes, with the first running down as in an image. More give a tile for each."""
    from matplotlib import colormaps

    finite = value[np.isfinite(value)]
    finite = finite if len(finite) else np.zeros(1)
    low = np.quantile(finite, _OUTLIERS, method="lower")
    high = np.quantile(finite, 1 - _OUTLIERS, method="higher")
    beyond = ("neither", "min", "max", "both")[
        int(finite.min() < low) + 2 * int(finite.max() > high)
    ]
    colours = colormaps["viridis"].with_extremes(bad=_FAILED)
    style = {"cmap": colours, "vmin": low, "vmax": high, "rasterized": True}
    failed = np.isnan(value).sum()
    if len(batch) == 2:
        y, x = _places(axes.yaxis, *batch[0]), _places(axes.xaxis, *batch[1])
        mesh = axes.pcolormesh(x, y, value, shading="nearest", **style)
        axes.yaxis.set_inverted(not y[0] or y[0] > y[-1])
        axes.set_box_aspect(np.clip(len(y) / len(x), 1 / 3, 3))
    else:
        mesh = axes.imshow(_tiled(value, axes), interpolation="nearest", **style)
        marks.label(axes, x=f"tiles along {', '.join(name for name, _ in batch[:-2])}")
        axes.set(xticks=[], yticks=[], frame_on=False)
    marks.label(axes, title=f"{title} (grey: {failed} not converged)" if failed else title)
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.05, 1)), extend=beyond)


def _tiled(value: Array, axes: Any) -> Array:
    """The last two axes as tiles, in reading order, with lines between them."""
    tiles = value.reshape(-1, *value.shape[-2:])
    count, height, width = tiles.shape
    across = int(np.clip(round(np.sqrt(count * height / width)), 1, count))
    down = -(-count // across)
    whole = np.full((down * across, height, width), np.nan)
    whole[:count] = tiles
    for at in range(1, across):
        axes.axvline(at * width - 0.5, color="white")
    for at in range(1, down):
        axes.axhline(at * height - 0.5, color="white")
    if spare := down * across - count:
        left, top = (across - spare) * width - 0.5, (down - 1) * height - 0.5
        axes.fill_between([left, across * width - 0.5], top, top + height, color="white")
    return whole.reshape(down, across, height, width).swapaxes(1, 2).reshape(down * height, -1)
