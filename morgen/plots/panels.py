"""The panels of a picture. Those for one output fill a cell of two rows, residuals below."""

from typing import Any

import numpy as np

from morgen.plots.scene import Scene
from morgen.runtime.aliases import Array

_DENSE = 1000  # above so many, points are small and become a bitmap even in a vector file
_HEAT_ROWS = 1000


def curve(figure: Any, cell: Any, scene: Scene, output: int) -> None:
    """One input: the data, a curve and its band for each group."""
    top = figure.add_subplot(cell[0], ylabel=scene.outputs[output])
    below = figure.add_subplot(cell[1], sharex=top, xlabel=scene.inputs[0])
    x = scene.x[:, 0]
    logarithmic = _spans_decades(x)
    top.set_xscale("log" if logarithmic else "linear")
    top.tick_params(labelbottom=False)
    grouped = bool(scene.groups.shape[1])
    legend: dict[str, Any] = {}
    for group, codes in enumerate(scene.groups):
        rows, colour = scene.group_of_row == group, f"C{group % 10}"
        line_colour = colour if grouped else "C3"
        points = _points(top, x[rows], scene.observed[rows, output], color=colour)
        _points(below, x[rows], scene.residuals[rows, output], color=colour)
        # Quantiles add detail where the data are dense.
        even = (np.geomspace if logarithmic else np.linspace)(x[rows].min(), x[rows].max(), 600)
        grid = np.union1d(even, np.quantile(x[rows], np.linspace(0, 1, 400)))[:, None]
        fitted = scene.predict(grid, codes[None])[:, output]
        (line,) = top.plot(grid[:, 0], fitted, color=line_colour, linewidth=1.4, zorder=3)
        legend |= {scene.group_title(group): line} if grouped else {"data": points, "fit": line}
        band = [side[:, output] for side in scene.band(grid, codes[None])]
        if np.isfinite(band).any():
            area = top.fill_between(grid[:, 0], *band, color=line_colour, alpha=0.2, linewidth=0)
            if group == len(scene.groups) - 1:
                legend[f"{100 * scene.level:g}% confidence"] = area
    if output == 0 and len(scene.groups) <= 10:
        # Seeking the best place among very many points is slow.
        place = "best" if len(x) < 20 * _DENSE else "upper right"
        top.legend(list(legend.values()), list(legend), loc=place, fontsize="small")
    _residual_axes(below, scene)


def surface(figure: Any, cell: Any, scene: Scene, output: int) -> None:
    """Two inputs: the fitted surface among the data."""
    axes = figure.add_subplot(cell[0], projection="3d", title=scene.outputs[output])
    u, v = np.meshgrid(*(np.linspace(x.min(), x.max(), 50) for x in scene.x.T))
    fitted = scene.predict(np.column_stack([u.ravel(), v.ravel()]), scene.groups)[:, output]
    fitted = np.where(np.isfinite(fitted), fitted, np.nan).reshape(u.shape)
    axes.plot_surface(u, v, fitted, cmap="viridis", alpha=0.6, linewidth=0)
    _points(axes, *scene.x.T, scene.observed[:, output], color="black", zorder=10)
    axes.set(xlabel=scene.inputs[0], ylabel=scene.inputs[1])
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize="small", pad=0)
    _residuals_by_prediction(figure.add_subplot(cell[1]), scene, output)


def agreement(figure: Any, cell: Any, scene: Scene, output: int) -> None:
    """Any other inputs: predicted against observed."""
    top = figure.add_subplot(cell[0], ylabel="observed", title=scene.outputs[output])
    top.tick_params(labelbottom=False)
    predicted = scene.predicted[:, output]
    _points(top, predicted, scene.observed[:, output], color="C0")
    ends = [np.fmin.reduce(predicted), np.fmax.reduce(predicted)]
    top.plot(ends, ends, color="C3", linewidth=1.4)
    _residuals_by_prediction(figure.add_subplot(cell[1], sharex=top), scene, output)


def heat_maps(figure: Any, cells: list[Any], scene: Scene) -> None:
    """Many outputs: the data, the fit and the residuals, each as a map."""
    along_input = len(scene.inputs) == 1 and len(scene.groups) == 1
    x = scene.x[:, 0] if along_input else np.arange(len(scene.x), dtype=float)
    order = np.argsort(x, kind="stable")
    x, observed, predicted, residuals = (
        _binned(array[order]) for array in (x, scene.observed, scene.predicted, scene.residuals)
    )
    low, high = np.nanmin(observed), np.nanmax(observed)
    reach = np.nanquantile(abs(residuals), 0.995) or 1.0
    maps = [
        ("data", observed, "viridis", low, high),
        ("fit", predicted, "viridis", low, high),
        (scene.residual_title, residuals, "RdBu_r", -reach, reach),
    ]
    ticks = np.unique(np.linspace(0, len(scene.outputs) - 1, 7).round().astype(int))
    for cell, (title, values, colours, lowest, highest) in zip(cells, maps, strict=True):
        axes = figure.add_subplot(
            cell, title=title, xlabel=scene.inputs[0] if along_input else "row"
        )
        mesh = axes.pcolormesh(
            x, np.arange(len(scene.outputs)), values.T,
            shading="nearest", cmap=colours, vmin=lowest, vmax=highest, rasterized=True,
        )  # fmt: skip
        axes.set_yticks(ticks, [scene.outputs[at] if title == "data" else "" for at in ticks])
        figure.colorbar(mesh, ax=axes)


def history(axes: Any, fit: Any) -> None:
    costs = np.asarray(fit.history, float)
    axes.plot(costs, color="0.25", marker="." if len(costs) <= 60 else "")
    axes.set(xlabel=f"iteration ({fit.method})", ylabel="cost")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if costs.min() > 0 and costs.max() > 30 * costs.min():
        axes.set_yscale("log")
    else:  # with zero in view, a change in the last digits does not look like progress
        axes.axhline(0, linewidth=0)


def _points(axes: Any, *coordinates: Array, **style: Any) -> Any:
    dense = len(coordinates[0]) > _DENSE
    size = 1.5 if dense else 2.5 if len(coordinates[0]) > 100 else 4
    style |= {"markersize": size, "markeredgewidth": 0, "alpha": 0.4 if dense else 0.8}
    return axes.plot(*coordinates, "o", rasterized=dense, **style)[0]


def _residuals_by_prediction(axes: Any, scene: Scene, output: int) -> None:
    _points(axes, scene.predicted[:, output], scene.residuals[:, output], color="C0")
    axes.set_xlabel("predicted")
    _residual_axes(axes, scene)


def _residual_axes(axes: Any, scene: Scene) -> None:
    axes.axhline(0, color="0.25", linewidth=0.8)
    axes.set_ylabel(scene.residual_title)


def _spans_decades(x: Array) -> bool:
    """Whether a linear axis would press most points against its left edge."""
    return bool(x.min() > 0 and x.max() > 300 * x.min() and np.median(x) < 0.08 * x.max())


def _binned(array: Array) -> Array:
    """Means of neighbouring rows, where there are more than a picture can show."""
    starts = np.arange(0, len(array), -(-len(array) // _HEAT_ROWS))
    counts = np.add.reduceat(np.isfinite(array), starts, dtype=float)
    totals = np.add.reduceat(np.where(np.isfinite(array), array, 0), starts)
    return np.asarray(totals / np.where(counts, counts, np.nan))
