"""Which panels suit a fit, or several."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from morgen.plots import panels
from morgen.plots.curves import Curve, draw_curves, scales_for
from morgen.plots.given import Given, own_rows
from morgen.plots.layout import MOST_STRIPS, Panel
from morgen.plots.rows import data_names, spec_of
from morgen.plots.scene import NOT_CONVERGED, Scene, labelled
from morgen.plots.spectra import spectra_panels, traces

MOST_OUTPUTS = 6  # that get panels of their own
MOST_OVERLAID = 4  # groups that share a panel unless asked
MOST_GROUPS = 100  # that get curves of their own
MOST_PANELS = 384  # the wells of a large plate

Scenes = list[tuple[str, Scene | None]]  # each with its title. None is a fit without a result


def scenes_of(fits: Any, data: Sequence[Any], level: float) -> Scenes:
    """Of one fit, or of a mapping from labels to fits."""
    given, by, found = Given(data), getattr(fits, "by", None), Scenes()

    def scene_of(fit: Any, label: Any = None) -> Scene | None:
        """None if the table has no row of its label."""
        table = given.table(fit, data_names(spec_of(fit)))
        own = {"by": by, "label": label} if by else getattr(fit, "_reading", {})
        if (kept := own_rows(table, own.get("by"), own.get("label"))) is not None:
            return Scene(fit, table, level, kept) if kept.any() else None
        if by and table:
            raise ValueError(f"These fits need the column {by!r}. {table.listing()}")
        if by and data:
            raise ValueError(f"To plot these fits with other data, pass a frame that has {by!r}.")
        return Scene(fit, table or data, level, slice(None))

    if not isinstance(fits, Mapping):
        if scene := scene_of(fits):
            return [("", scene)]
        raise ValueError("The table has no rows with {by} = {label}.".format_map(fits._reading))
    _require_room(len(fits))
    for label in fits:
        try:
            fit = fits[label]
        except ValueError:  # as a batch does for a fit that has no result
            fit = None
        if fit is None or not np.isfinite(fit.cost):
            found.append((labelled(by, label), None))
        elif scene := scene_of(fit, label):
            found.append((labelled(by, label), scene))
    if not any(scene for _, scene in found):
        raise ValueError("There is no fit with a result and rows to plot.")
    return found


def _require_room(count: int) -> None:
    if count > MOST_PANELS:
        raise ValueError(
            f"A figure holds {MOST_PANELS} panels, and this would have {count}. "
            "Plot a dict of some of the fits."
        )


def panels_of(scenes: Scenes, overlay: bool | None, has_3d: bool) -> tuple[list[Panel], int]:
    """And how many each output has: several small ones if they are for each group or fit."""
    present = [(title, scene) for title, scene in scenes if scene]
    first, is_single = present[0][1], len(scenes) == 1
    if is_single and len(first.outputs) > MOST_OUTPUTS:
        return spectra_panels(first), 1
    if overlay is None:
        overlay = is_single and len(first.groups) <= MOST_OVERLAID
    outputs = range(max(len(scene.outputs) for _, scene in present))
    found: list[Panel] = []
    for output in outputs:
        curves = [_curves(title, scene, output) if scene else [] for title, scene in scenes]
        every = [curve for each in curves for curve in each]
        scales = scales_for(every) if every else None
        if overlay and sum(map(bool, curves)) == len(present):
            found.append(_curve_panel(every, scales))
            continue
        for (title, scene), own in zip(scenes, curves, strict=True):
            if not scene:
                found.append(Panel(panels.blank, "plain", title, doubt=NOT_CONVERGED))
            elif not own and output < len(scene.outputs):
                found.append(_other_panel(title, scene, output, has_3d and is_single))
            small = len(every) * len(outputs) > MOST_STRIPS
            found += [_curve_panel([c], scales, small)._replace(title=c.name) for c in own]
    _require_room(len(found))
    return found, -(-len(found) // len(outputs))


def all_in_one(scenes: Scenes) -> list[Panel]:
    """One panel for every curve of every output; none if there are no curves."""
    present = [(title, scene) for title, scene in scenes if scene]
    curves = [
        curve._replace(name=_joined(curve.name, name if len(scene.outputs) > 1 else ""))
        for title, scene in present
        for output, name in enumerate(scene.outputs)
        for curve in _curves(title, scene, output)
    ]
    if curves and len(present) == len(present[0][1].groups) == 1 and len(curves) > MOST_OUTPUTS:
        return [traces(present[0][1])]
    return [_curve_panel(curves, scales_for(curves))] if curves else []


def _curves(title: str, scene: Scene, output: int) -> list[Curve]:
    groups = range(len(scene.groups))
    if len(scene.inputs) != 1 or len(groups) > MOST_GROUPS or output >= len(scene.outputs):
        return []
    if scene.owners[output] in scene.spec.implicit:
        return []
    return [Curve(scene, output, at, _joined(title, scene.group_title(at))) for at in groups]


def _curve_panel(curves: list[Curve], scales: Any, small: bool = False) -> Panel:
    doubt, *others = {curve.scene.doubt for curve in curves}
    if others:  # then the legend tells which fit has which
        doubt, curves = "", [c._replace(name=_joined(c.name, c.scene.doubt)) for c in curves]
    return Panel(functools.partial(draw_curves, curves, scales, small=small), doubt=doubt)


def _other_panel(title: str, scene: Scene, output: int, has_3d: bool) -> Panel:
    inputs, groups = len(scene.inputs), len(scene.groups)
    draw: Any = panels.agreement
    kind = "stacked"
    if scene.owners[output] in scene.spec.implicit:
        is_curve = inputs == 2 and groups <= MOST_STRIPS
        draw, kind = (panels.contour, "apart") if is_curve else (panels.misses, "plain")
    elif inputs == 2 and groups == 1 and has_3d:
        draw, kind = panels.surface, "3d"
    elif not inputs and groups <= MOST_STRIPS * 3:
        draw = panels.levels
    return Panel(functools.partial(draw, scene, output), kind, title, scene.doubt)


def _joined(*names: str) -> str:
    return ", ".join(filter(None, names))
