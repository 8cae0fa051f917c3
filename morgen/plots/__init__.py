"""`morgen.plot`: a picture of a fit, of the kind that suits its inputs and outputs."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from morgen.extras import require
from morgen.plots import choice, layout, panels
from morgen.plots.maps import map_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 300  # as journals ask
_MOST_PIXELS = 3600  # across a large figure


def plot(
    fit: Any,
    *data: Any,
    path: str | os.PathLike[str] | None = None,
    level: float = 0.95,
    ax: Any = None,
    history: bool | None = None,
    overlay: bool | None = None,
    names: Sequence[str] | None = None,
) -> "Figure":
    """Draw the data, the fitted model and the residuals; or maps of a batch's parameters.

    fit: one fit, a mapping from labels to fits, or the result of `fit_many`.
    data: by default those that were fitted. Or a frame, a file, or the arrays of the data.
    path: a PNG, SVG or PDF file to save to. Without it the figure is pyplot's, ready to show.
    level: of the confidence band around a curve.
    ax: axes to draw into: one for all curves, or one for each panel. A second such set takes the
        residuals, and a last one the history if that is asked for.
    history: whether to draw the cost by iteration. By default, only for gradient descent.
    overlay: whether groups or fits share a panel. By default, up to four groups do.
    names: the parameters and derived quantities to map. By default, all.
    """
    require("matplotlib", "morgen.plot")
    import matplotlib

    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not at {level}.")
    is_mapping = isinstance(fit, Mapping)
    is_batch = not is_mapping and bool(np.shape(fit.cost))
    if history and (is_mapping or is_batch):
        raise ValueError("A history is drawn for one fit. Take it out of these by its index.")
    if (data and is_batch) or (names is not None and not is_batch):
        raise ValueError("The result of fit_many takes no data to plot, and only it takes names.")
    if history is None and ax is None and not (is_mapping or is_batch):
        history = fit.method == "gradient_descent"
    footer = functools.partial(panels.history, fit) if history else None
    axes = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))

    with np.errstate(all="ignore"):
        if is_batch:
            choices = [(map_panels(fit, names), 1)]
        else:
            scenes = choice.scenes_of(fit, data, level)
            has_3d = ax is None or any(each.name == "3d" for each in axes)
            choices = [choice.panels_of(scenes, overlay, has_3d)]
            if axes and overlay is None:
                choices += [choice.panels_of(scenes, each, has_3d) for each in (False, True)]
            if axes and overlay is not False:
                choices.append((choice.all_in_one(scenes), 1))
        if ax is None:
            figure: Figure = layout.on_new_figure(*choices[0], footer, shown=path is None)
        else:
            figure = _into(axes, [found for found, _ in choices], footer)
    if path is not None:
        # Type 42 fonts can be edited, and many journals refuse Matplotlib's default.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(path, dpi=min(_DPI, _MOST_PIXELS / figure.get_figwidth()))
    return figure


def _into(axes: list[Any], choices: list[list[layout.Panel]], footer: Any) -> Any:
    """Draw the first choice of panels for which the axes suffice. Returns their figure."""
    own = axes[:-1] if footer else axes
    fitting = [found for found in choices if found and len(own) in (len(found), 2 * len(found))]
    if not fitting:
        raise ValueError(
            f"This picture has {len(choices[0])} panel(s), but ax holds {len(axes)} axes. Give one "
            "for each panel, perhaps as many again for the residuals, and a last for any history."
        )
    layout.into_axes(fitting[0], own)
    if footer:
        footer(axes[-1])
    return axes[0].figure.figure  # the whole, if the axes lie in a subfigure
