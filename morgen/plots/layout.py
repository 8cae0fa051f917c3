"""Put panels on a figure of their own, or into the user's axes."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from morgen.plots import marks

MOST_STRIPS = 12  # small panels with residuals of their own. More share one strip
# Okabe and Ito's colours, which the colour-blind can tell apart, and three of Tol's.
_COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #332288 #882255 #999933 #777777"
_LETTERS_PER_INCH = 13  # of a title
_MOST_INSIDE = 5  # entries of a legend, beyond which it would hide data
_WARNING = "#B00020"


class Panel(NamedTuple):
    """`draw(top, below)` may return the entries of a legend. `below` may be None."""

    draw: Callable[[Any, Any], Any]
    # "stacked" has residuals below on the same horizontal axis, and "apart" or "3d" on another.
    kind: str = "stacked"  # "plain" has none
    title: str = ""
    doubt: str = ""  # such as "not converged"


def into_axes(panels: Sequence[Panel], axes: Sequence[Any]) -> None:
    """One for each panel, and then perhaps as many for their residuals."""
    belows = axes[len(panels) :] or [None] * len(panels)
    for at, (panel, top, below) in enumerate(zip(panels, axes, belows, strict=False)):
        if (entries := _draw(panel, top, below)) and not at:
            marks.legend(top, entries)


def on_new_figure(panels: Sequence[Panel], alike: int, footer: Any, shown: bool) -> Any:
    """Panels that come in runs of `alike` are small. `footer(axes)` draws below them all."""
    count, small = len(panels), alike > 1
    across, width, height = _small_cells(count, alike) if small else _large_cells(panels)
    is_pooled = small and count > MOST_STRIPS
    kinds = ["plain" if is_pooled else panel.kind for panel in panels]
    rows = [kinds[at : at + across] for at in range(0, count, across)]
    # One flat grid, since Matplotlib does not align the axes of nested ones.
    shares = [[1.0] if {*row} == {"plain"} else [0.75, 0.25] for row in rows]
    heights = [height * share for row in shares for share in row]
    heights += [1.1] * (is_pooled + bool(footer))
    figure = _figure((across * width + 0.6 * small, sum(heights) + 0.4 * small), shown)
    grid, pairs = figure.add_gridspec(len(heights), across, height_ratios=heights), []
    for at, kind in enumerate(kinds):
        row, column = divmod(at, across)
        first = sum(map(len, shares[:row]))
        fills_row = at == count - 1 and not small and len({*kinds}) > 1
        columns = slice(column, None if fills_row else column + 1)
        if kind == "plain":
            pairs.append((_subplot(figure, grid[first : first + len(shares[row]), columns]), None))
        else:
            pairs.append(_pair(figure, grid[first, columns], grid[first + 1, columns], kind))
    pool = _subplot(figure, grid[-1 - bool(footer), :]) if is_pooled else None
    for at, (panel, (top, below)) in enumerate(zip(panels, pairs, strict=True)):
        letters = int(_LETTERS_PER_INCH * width)
        title, doubt = (textwrap.fill(each, letters) for each in (panel.title, panel.doubt))
        entries = _draw(panel._replace(title=title, doubt=doubt), top, below or pool, small)
        if entries and not (small or at):
            _legend(figure, top, entries)
    if small:
        _share_axes(figure, pairs, across, is_pooled)
    if footer:
        footer(_subplot(figure, grid[-1, :]))
    return figure


def _small_cells(count: int, alike: int) -> tuple[int, float, float]:
    """How many lie in a row, and their size in inches. 96 make the 8 by 12 of a plate."""
    wanted = count if count <= 4 else math.ceil(math.sqrt(1.5 * count))
    across = next((wanted + n for n in (0, -1, 1, 2) if not alike % (wanted + n)), wanted)
    across = min(across, alike)
    if count <= MOST_STRIPS:
        return across, 2.3, 2.5
    return (across, 1.25, 1.1) if count == alike > 30 else (across, 1.8, 1.45)


def _large_cells(panels: Sequence[Panel]) -> tuple[int, float, float]:
    count = len(panels)
    across = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    if any(panel.kind == "plain" for panel in panels):
        return across, 3.9, 3.2
    if any(panel.kind == "3d" for panel in panels):
        return across, 4.4, 4.9
    return (1, 5.2, 4.3) if count == 1 else (across, 4.2, 3.9)


def _share_axes(figure: Any, pairs: list[Any], across: int, is_pooled: bool) -> None:
    """Give small panels the same ranges where that suits, and label only the outer ones."""
    tops, belows = ([axes for axes in each if axes] for each in zip(*pairs, strict=True))
    # Sharing Matplotlib's axes takes time that grows with the square of their number.
    same_x, same_y = _same_limits(tops, "x"), _same_limits(tops, "y")
    same_residuals = _same_limits(belows, "y")
    titles = {side: {getattr(a, f"get_{side}label")() for a in tops} - {""} for side in "xy"}
    for at, (top, below) in enumerate(pairs):
        is_first, is_last = not at % across, at + across >= len(pairs)
        for axes, is_same in ((top, same_y), (below, same_residuals))[: 1 + bool(below)]:
            axes.tick_params(labelsize="small")
            axes.tick_params(which="both", labelleft=is_first or not is_same)
            axes.yaxis.label.set_visible(is_first or (axes is top and len(titles["y"]) > 1))
            _thin_ticks(axes)
        if same_x and not is_last:
            (below or top).tick_params(which="both", labelbottom=False)
        if is_pooled and len(titles["y"]) == 1:
            top.yaxis.label.set_visible(False)
        if is_pooled or not is_last and len(titles["x"]) == 1:
            (below or top).xaxis.label.set_visible(False)
    if is_pooled and len(titles["y"]) == 1:
        figure.supylabel(*titles["y"], **marks.PLAIN)


def _same_limits(all_axes: Sequence[Any], side: str) -> bool:
    """Give them one range, unless that would flatten most of them. Returns whether it did."""
    used = [axes for axes in all_axes if axes.lines]
    if len({(axis.get_scale(), axis.get_label_text()) for axis in _sides(used, side)}) != 1:
        return False
    limits = np.array([getattr(axes, f"get_{side}lim")() for axes in used])
    placed = _sides(used, side)[0].get_transform().transform(limits.ravel()).reshape(-1, 2)
    if np.median(np.ptp(placed, axis=1)) < np.ptp(placed) / 5:
        return False
    for axes in used:
        getattr(axes, f"set_{side}lim")(limits.min(), limits.max())
    return True


def _sides(all_axes: Sequence[Any], side: str) -> list[Any]:
    return [getattr(axes, f"{side}axis") for axes in all_axes]


def _thin_ticks(axes: Any) -> None:
    """Few enough for a small panel. Minor ticks would also take most of the time to draw."""
    from matplotlib.ticker import AutoLocator

    axes.minorticks_off()
    for axis in axes.xaxis, axes.yaxis:
        if axis.get_scale() != "linear":
            low, high = axis.get_view_interval()
            decades = [at for at in axis.get_majorticklocs() if low <= at <= high]
            axis.set_ticks(decades[:: math.ceil(len(decades) / 4) or 1])
        elif isinstance(axis.get_major_locator(), AutoLocator):
            axis.get_major_locator().set_params(nbins=4)


def _legend(figure: Any, axes: Any, entries: Mapping[str, Any]) -> None:
    """A long one gets room of its own, beside the panels."""
    if len(entries) <= _MOST_INSIDE:
        marks.legend(axes, entries)
    else:
        box = marks.legend(figure, entries, "outside right upper")
        figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / figure.dpi)


def _draw(panel: Panel, top: Any, below: Any, small: bool = False) -> Any:
    """Returns the entries of a legend."""
    entries = panel.draw(top, below)
    if panel.title or panel.doubt:
        words = [panel.title or top.get_title(), panel.doubt]
        colour = {"color": _WARNING} if panel.doubt else {}
        text, size = "\n".join(filter(None, words)), "small" if small else "medium"
        top.set_title(text, fontsize=size, pad=3, **colour, **marks.PLAIN)
    if below is not None and top.get_shared_x_axes().joined(top, below):
        top.xaxis.label.set_visible(False)
        top.tick_params(which="both", labelbottom=False)
    return entries


def _pair(figure: Any, upper: Any, lower: Any, kind: str) -> tuple[Any, Any]:
    top = figure.add_subplot(upper, projection="3d") if kind == "3d" else _subplot(figure, upper)
    below = _subplot(figure, lower, sharex=top if kind == "stacked" else None)
    if kind == "stacked":
        figure.align_ylabels([top, below])
    return top, below


def _subplot(figure: Any, cell: Any, **options: Any) -> Any:
    import matplotlib

    axes = figure.add_subplot(cell, **options)
    if matplotlib.rcParams["axes.prop_cycle"] == matplotlib.rcParamsDefault["axes.prop_cycle"]:
        axes.set_prop_cycle(color=_COLOURS.split())
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _figure(size: tuple[float, float], shown: bool) -> Any:
    # pyplot picks a window system and keeps its figures alive, and a file needs neither.
    if shown:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")
