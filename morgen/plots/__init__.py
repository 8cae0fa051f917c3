"""`morgen.plot`: a picture of a fit, of the kind that suits its inputs and outputs."""

import math
import os
from typing import TYPE_CHECKING, Any

from morgen.extras import require
from morgen.plots import panels
from morgen.plots.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_OUTPUTS = 6  # that get panels of their own
_MOST_GROUPS = 30  # that get curves of their own


def plot(
    fit: Any, *data: Any, path: str | os.PathLike[str] | None = None, level: float = 0.95
) -> "Figure":
    """Draw the data, the fitted model, the residuals and the history of the cost.

    data: by default those that were fitted. Or a frame, or the inputs and outputs as arrays.
    path: a PNG, SVG or PDF file to save to. Without it the figure is pyplot's, ready to show.
    level: of the confidence band around a curve.
    """
    require("matplotlib", "morgen.plot")
    scene = Scene(fit, data, level)
    count = len(scene.outputs)
    many = count > _MOST_OUTPUTS
    across = 3 if many else count if count <= 3 else math.ceil(count / 2)
    down = 1 if many else math.ceil(count / across)
    figure = _figure((max(7, 4.6 * across), 4.6 * down + 1.7), shown=path is None)
    grid = figure.add_gridspec(down + 1, across, height_ratios=[4.6] * down + [1.1])
    if many:
        panels.heat_maps(figure, [grid[0, at] for at in range(3)], scene)
    else:
        draw = panels.agreement
        if len(scene.inputs) == 1 and len(scene.groups) <= _MOST_GROUPS:
            draw = panels.curve
        elif len(scene.inputs) == 2 and len(scene.groups) == 1:
            draw = panels.surface
        for at in range(count):
            draw(figure, grid[at].subgridspec(2, 1, height_ratios=[3, 1]), scene, at)
    panels.history(figure.add_subplot(grid[-1, :]), fit)
    if path is not None:
        figure.savefig(path, dpi=130)
    return figure


def _figure(size: tuple[float, float], shown: bool) -> "Figure":
    # pyplot picks a window system and keeps its figures alive, and a file needs neither.
    if shown:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")
