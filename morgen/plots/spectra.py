"""Panels for many outputs, such as the wavelengths of a global fit."""

import functools
from typing import Any

import numpy as np

from morgen.plots import marks
from morgen.plots.components import Slice, slices, terms
from morgen.plots.curves import Curve, draw_curves, scales_for
from morgen.plots.layout import Panel
from morgen.plots.scales import Scale
from morgen.plots.scene import Scene
from morgen.plots.titles import coordinates
from morgen.runtime.aliases import Array
from morgen.runtime.statistics.student import half_width

_HEAT_ROWS = 1000  # more than a picture can show
_TRACES = 4
_MOST_AMPLITUDES = 10


def spectra_panels(scene: Scene) -> list[Panel]:
    """Maps of the data, the fit and the residuals; some of the curves; and the amplitudes."""
    residuals, is_scaled = marks.scaled_residuals(scene.observed, scene.predicted, scene.noise)
    shared = "viridis", np.nanmin(scene.observed), np.nanmax(scene.observed)
    maps = [("data", scene.observed, shared), ("fit", scene.predicted, shared)]
    maps.append((marks.residual_title(is_scaled), residuals, ("RdBu_r", None, None)))
    panels = [Panel(functools.partial(_heat_map, scene, *each), "plain") for each in maps]
    panels[1] = panels[1]._replace(doubt=scene.doubt)
    if _is_along_input(scene):
        panels.append(traces(scene))
    if scene.estimate and 0 < len(found := _amplitudes(scene)) <= _MOST_AMPLITUDES:
        panels.append(Panel(functools.partial(_draw_amplitudes, scene, found), "plain"))
    return panels


def traces(scene: Scene) -> Panel:
    """A few curves, from all over the outputs."""
    chosen = ((np.arange(_TRACES) + 0.5) * len(scene.outputs) / _TRACES).astype(int).tolist()
    curves = [Curve(scene, at, 0, scene.outputs[at]) for at in chosen]

    def draw(top: Any, below: Any) -> None:
        marks.legend(top, draw_curves(curves, scales_for(curves), top, below))
        marks.label(top, y=", ".join(dict.fromkeys(scene.owners[at] for at in chosen)))

    return Panel(draw)


def _is_along_input(scene: Scene) -> bool:
    return len(scene.inputs) == 1 and len(scene.groups) == 1


def _channel_axis(scene: Scene, axes: Any, side: str) -> Array:
    """Label an axis with the outputs, and return their places along it."""
    axis, count = getattr(axes, f"{side}axis"), len(scene.outputs)
    if found := coordinates(scene.outputs):
        axis.set_label_text(found[0], **marks.PLAIN)
        return np.array(found[1])
    ticks = np.unique(np.linspace(0, count - 1, 12).round().astype(int))
    slant = {"rotation": 45, "ha": "right"} if side == "x" else {}
    axis.set_ticks(ticks, [scene.outputs[at] for at in ticks], **slant, **marks.PLAIN)
    return np.arange(count)


def _heat_map(scene: Scene, title: str, values: Array, colours: Any, axes: Any, _: Any) -> None:
    x, scale = np.arange(len(scene.x), dtype=float), Scale()
    if _is_along_input(scene):
        x, scale = scene.x[:, 0], scales_for([Curve(scene, 0, 0)])[0]
    distinct, places = np.unique(x, return_inverse=True)
    bins = places // -(-len(distinct) // _HEAT_ROWS)
    x, values = _means(x, bins), _means(values, bins)
    name, low, high = colours
    if low is None:
        high = np.quantile([0, *abs(values[np.isfinite(values)])], 0.995) or 1.0
        low = -high
    scale.apply(axes, "x")
    # Each cell reaches half way to its neighbours, and the outer ones end at the data.
    edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]] if len(x) > 1 else x[0] + np.array([-1, 1])
    y = _channel_axis(scene, axes, "y")
    across = np.r_[1.5 * y[0] - y[1] / 2, (y[1:] + y[:-1]) / 2, 1.5 * y[-1] - y[-2] / 2]
    mesh = axes.pcolormesh(
        scale.placed(edges), across, values.T, cmap=name, vmin=low, vmax=high, rasterized=True
    )
    marks.label(axes, x=scene.inputs[0] if _is_along_input(scene) else "row", title=title)
    axes.figure.colorbar(mesh, ax=axes)


def _means(array: Array, bins: Array) -> Array:
    order = np.argsort(bins, kind="stable")
    array, starts = array[order], np.flatnonzero(np.diff(bins[order], prepend=-1))
    totals = np.add.reduceat(np.where(np.isfinite(array), array, 0), starts)
    return np.asarray(totals / np.add.reduceat(np.isfinite(array), starts, dtype=float))


def _amplitudes(scene: Scene) -> list[Slice]:
    """The linear parameters that have a value for each output."""
    axes, *others = scene.spec.outputs.values()
    return [
        each
        for each in slices(scene, linear=True)
        if not others
        and {*axes} <= {*scene.spec.parameters[each.name]}
        and np.shape(scene.fit.params[each.name][each.at]) == (len(scene.outputs),)
    ]


def _draw_amplitudes(scene: Scene, amplitudes: list[Slice], axes: Any, _: Any) -> None:
    """Each is named with the nonlinear parameters that only its own term has, such as a rate."""
    fit, x, entries = scene.fit, _channel_axis(scene, axes, "x"), {}
    sample = scene.x[:: len(scene.x) // _HEAT_ROWS + 1]
    felt = {str(amplitude): own for amplitude, _, own in terms(scene, sample, 0)}
    nonlinear, width = slices(scene, linear=False), half_width(scene.level, np.array([fit.dof]))
    for each in amplitudes:
        name, values = str(each), fit.params[each.name][each.at]
        others = (found for other, found in felt.items() if other != name)
        own = [nonlinear[at] for at in sorted(felt.get(name, frozenset()).difference(*others))]
        named = [(part, np.asarray(fit.params[part.name])[part.at]) for part in own[:2]]
        words = ", ".join(f"{part} = {value:.3g}" for part, value in named if not value.shape)
        (line,) = axes.plot(x, values, marker="o" if len(x) <= 60 else "", markersize=2.5)
        reach = width * fit.stderr[each.name][each.at]
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        axes.fill_between(x, values - reach, values + reach, **shade)
        entries[f"{name}: {words}" if words else name] = line
    axes.axhline(0, color="0.45", linewidth=0.7, zorder=1)
    marks.label(axes, y="amplitude" if nonlinear else "coefficient")
    marks.legend(axes, entries)
