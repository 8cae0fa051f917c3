"""Panels for fits that are no curve. Each draws on `top`, and its residuals `below` if it can."""

from typing import Any

import numpy as np

from morgen.plots import marks
from morgen.plots.scene import Scene

_MESH = 120  # points along each input, for a contour


def surface(scene: Scene, output: int, top: Any, below: Any) -> None:
    """Two inputs: the fitted surface among the data."""
    u, v = np.meshgrid(*(np.linspace(x.min(), x.max(), 50) for x in scene.x.T))
    fitted = scene.predict(np.column_stack([u.ravel(), v.ravel()]), 0)[:, output]
    fitted = np.where(np.isfinite(fitted), fitted, np.nan).reshape(u.shape)
    top.plot_surface(u, v, fitted, cmap="viridis", alpha=0.6, linewidth=0)
    marks.points(top, *scene.x.T, scene.observed[:, output], color=marks.INK, zorder=10)
    marks.label(top, scene.inputs[0], scene.inputs[1], scene.outputs[output])
    top.locator_params(nbins=4)
    top.xaxis.labelpad = top.yaxis.labelpad = 1
    top.set_box_aspect(None, zoom=0.92)  # the layout leaves no room for labels in three dimensions
    top.tick_params(labelsize="small", pad=0)
    if below is not None:
        marks.residuals(below, scene.series(output, scene.predicted[:, output]), color=marks.INK)
        marks.label(below, x=f"predicted {scene.outputs[output]}")


def agreement(scene: Scene, output: int, top: Any, below: Any) -> None:
    """Any other inputs: observed against predicted."""
    series = scene.series(output, scene.predicted[:, output])
    marks.data(top, series, color=marks.INK)
    ends = [end.reduce(series.x, initial=np.nan) for end in (np.fmin, np.fmax)]
    top.plot(ends, ends, linewidth=1.4)
    marks.label(top, f"predicted {scene.outputs[output]}", f"observed {scene.outputs[output]}")
    if below is not None:
        marks.residuals(below, series, color=marks.INK)
        marks.label(below, x=top.get_xlabel())


def levels(scene: Scene, output: int, top: Any, below: Any) -> dict[str, Any]:
    """No numeric input: the data of each group, and its fitted level beside them."""
    places, nowhere = range(len(scene.groups)), scene.x[:1]
    series = scene.series(output, scene.group_of_row - 0.1)
    points = marks.data(top, series, color=marks.INK)
    fitted = np.array([scene.predict(nowhere, at)[0, output] for at in places])
    limits = np.array([[side[0, output] for side in scene.band(nowhere, at)] for at in places])
    bars = top.errorbar(np.add(places, 0.1), fitted, abs(limits.T - fitted), fmt="D", markersize=4)
    marks.label(top, y=scene.outputs[output])
    if below is not None:
        marks.residuals(below, series, color=marks.INK)
    names = [scene.group_title(at) for at in places]
    slant = {"rotation": 45, "ha": "right"} if len(names) * max(map(len, names)) > 45 else {}
    for axes in filter(None, (top, below)):
        axes.set_xticks(places, names, **slant, **marks.PLAIN)
        axes.set_xlim(-0.6, len(places) - 0.4)
    return {"data": points, f"fit, {100 * scene.level:g}% confidence": bars}


def contour(scene: Scene, output: int, top: Any, below: Any) -> None:
    """An implicit equation in two inputs: the curve on which it holds."""
    from matplotlib.colors import to_rgba

    for group in range(len(scene.groups)):
        x = scene.x[scene.group_of_row == group]
        colour = marks.points(top, *x.T, zorder=3).get_color()
        ends = zip(x.min(axis=0), x.max(axis=0), np.ptp(x, axis=0) / 8, strict=True)
        u, v = np.meshgrid(*(np.linspace(low - pad, high + pad, _MESH) for low, high, pad in ends))
        mesh = np.column_stack([u.ravel(), v.ravel()])
        left, fitted, lower, upper = (
            each[:, output].reshape(u.shape)
            for each in (
                scene.left_sides(mesh, group), scene.predict(mesh, group), *scene.band(mesh, group)
            )
        )  # fmt: skip
        if (fitted < left).any() and (fitted > left).any():
            top.contour(u, v, fitted - left, [0], colors=[colour], linewidths=1.4)
        if np.isfinite(place := (left - lower) / (upper - lower)).any():
            top.contourf(u, v, place, [0, 1], colors=[to_rgba(colour, 0.2)])
        if below is not None:
            rows = scene.series(output, np.arange(len(scene.x)), group)
            marks.residuals(below, rows, color=colour)
            marks.label(below, x="row")
    # Inputs of like range are probably lengths, and then a circle should look round.
    spans = np.ptp(scene.x, axis=0)
    if spans.max() < 4 * spans.min():
        top.set_aspect("equal", adjustable="datalim")
    marks.label(top, *scene.inputs)


def misses(scene: Scene, output: int, top: Any, below: Any) -> None:
    """Any other implicit equation has only its residuals to show."""
    marks.residuals(top, scene.series(output, np.arange(len(scene.x))), color=marks.INK)
    marks.label(top, x="row")


def blank(top: Any, below: Any) -> None:
    top.text(0.5, 0.5, "no result", transform=top.transAxes, ha="center", va="center", color="0.45")
    top.set(xticks=[], yticks=[])


def history(fit: Any, axes: Any) -> None:
    costs = np.asarray(fit.history, float)
    axes.plot(costs, color=marks.INK, marker="." if len(costs) <= 60 else "")
    marks.label(axes, f"iteration ({fit.method})", "cost")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if costs.min() > 0 and costs.max() > 30 * costs.min():
        axes.set_yscale("log")
    else:  # with zero in view, a change in the last digits does not look like progress
        axes.axhline(0, linewidth=0)
