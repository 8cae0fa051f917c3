"""Panels for one numeric input: data, curves, bands and components, above the residuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from morgen.plots import marks
from morgen.plots.components import components
from morgen.plots.poles import poles
from morgen.plots.scales import Scale, scale_of, vertical_scale
from morgen.plots.scene import Scene
from morgen.runtime.aliases import Array

MOST_LEGEND_ENTRIES = 12
_MARKERS = "os^DvP"  # so that groups differ in grey print too


class Curve(NamedTuple):
    scene: Scene
    output: int
    group: int
    name: str = ""

    @property
    def series(self) -> marks.Series:
        return self.scene.series(self.output, self.scene.x[:, 0], self.group)


def scales_for(curves: Sequence[Curve]) -> tuple[Scale, Scale]:
    scene, all_series = curves[0].scene, [curve.series for curve in curves]
    x = np.concatenate([series.x for series in all_series])
    origin = getattr(scene.fit, "origins", {}).get(next(iter(scene.shapes)))
    horizontal = Scale(origin=origin) if origin else scale_of(x)
    if len(x):
        horizontal = horizontal._replace(span=(x.min(), x.max()))
    return horizontal, vertical_scale(all_series, horizontal)


def draw_curves(
    curves: Sequence[Curve], scales: tuple[Scale, Scale], top: Any, below: Any, small: bool = False
) -> dict[str, Any]:
    """Returns the entries of a legend. `small` is for one of many panels."""
    (horizontal, vertical), scene, is_alone = scales, curves[0].scene, len(curves) == 1
    horizontal.apply(top, "x")
    vertical.apply(top, "y")
    drawn, entries = [], dict[str, Any]()
    if below is not None:
        horizontal.apply(below, "x")
    for at, curve in enumerate(curves):
        series = curve.series
        if not len(series.x):
            continue
        grid = horizontal.grid(series.x, 100 if small else 600)
        series = series._replace(x=horizontal.placed(series.x))
        style: dict[str, Any] = {"marker": _MARKERS[at % len(_MARKERS)]}
        style |= {"color": marks.INK} if is_alone else {}
        style |= {"markersize": 2.5} if small and len(series.x) <= marks.DENSE else {}
        points = marks.data(top, series, **style)
        if below is not None:
            marks.residuals(below, series, **style | {"color": points.get_color()})
        drawn.append((curve, grid, points))
    with marks.in_view(top):
        for curve, grid, points in drawn:
            colour = None if is_alone else points.get_color()
            line, extras = _model(curve, grid, horizontal.placed(grid), top, colour)
            name = "data, in bins" if curve.series.is_binary else "data"
            own = {name: points, "fit": line} if is_alone else {curve.name: (points, line)}
            entries = {k: v for k, v in entries.items() if k not in extras} | own | extras
    marks.label(top, y=", ".join(dict.fromkeys(c.scene.outputs[c.output] for c in curves)))
    for axes in filter(None, (top, below)):
        if not axes.dataLim.width:  # Matplotlib would make up a range around the one value
            ends = horizontal.placed(np.array(horizontal.span))
            axes.update_datalim(np.c_[ends, ends], updatey=False)
        marks.label(axes, x=scene.inputs[0])
        horizontal.mark_break(axes)
    return entries if len(curves) <= MOST_LEGEND_ENTRIES else {}


def _model(curve: Curve, grid: Array, x: Array, axes: Any, colour: Any) -> tuple[Any, Any]:
    """The line, and by name what else was drawn. Without a colour, it has the panel alone."""
    scene, output, group, _ = curve
    fitted, extras = scene.predict(grid[:, None], group)[:, output], {}
    gaps = poles(lambda at: scene.predict(at[:, None], group)[:, output], grid, fitted)

    def broken(values: Array) -> Array:
        return np.insert(values, gaps, np.nan)

    x, fitted = np.insert(x, gaps, x[gaps]), broken(fitted)
    (line,) = axes.plot(x, fitted, color=colour, linewidth=1.4, zorder=3)
    band = [broken(side[:, output]) for side in scene.band(grid[:, None], group)]
    if np.isfinite(band).any():
        area = axes.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        extras[f"{100 * scene.level:g}% confidence"] = area
    if colour is None and (parts := components(scene, grid[:, None], group, output)):
        parts = [*map(broken, parts)]
        baseline = fitted - sum(parts)
        for part in parts:
            y = baseline + part
            if axes.get_yscale() == "symlog":  # whose linear end would bend it
                y[y < axes.yaxis.get_transform().linthresh] = np.nan
            (edge,) = axes.plot(x, y, linewidth=1, linestyle="--", zorder=2.5)
            shade = {"color": edge.get_color(), "alpha": 0.12, "linewidth": 0, "zorder": 0.5}
            if axes.get_yscale() == "linear":
                axes.fill_between(x, baseline, y, **shade)
            extras.setdefault("components", edge)
    return line, extras
