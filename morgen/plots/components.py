"""The terms of a sum of peaks or decays, found from the parameters in which the model is linear.

The model with one amplitude alone, less the model with none, is that amplitude's term. Terms that
have the same nonlinear parameters, as the top and bottom of a sigmoid do, are one component.
"""

from typing import Any, NamedTuple

import numpy as np

from morgen.plots.scene import Scene
from morgen.runtime.aliases import Array, Values

MOST_TERMS = 40  # beyond which the sum is a basis or a network, and no set of peaks
_NUDGE = 1e-3  # of a parameter, as a share of it
_ROUNDING = 1e-10  # as a share of a term


class Slice(NamedTuple):
    """A parameter at one place along its summed axes, for every group and channel."""

    name: str
    at: tuple[Any, ...]

    @property
    def place(self) -> tuple[int, ...]:
        return tuple(each for each in self.at if isinstance(each, int))

    def __str__(self) -> str:
        return f"{self.name}{list(self.place) or ''}"


def slices(scene: Scene, linear: bool) -> list[Slice]:
    """Of the linear parameters, or of the others."""
    spec, found = scene.spec, list[Slice]()
    whole = {*spec.labels.values(), *(axis for axes in spec.outputs.values() for axis in axes)}
    for name, axes in spec.parameters.items():
        if (name in scene.estimate.structure.linear) == linear:
            lengths = zip(axes, np.shape(scene.fit.params[name]), strict=True)
            for at in np.ndindex(*(1 if axis in whole else length for axis, length in lengths)):
                pairs = zip(axes, at, strict=True)
                found.append(Slice(name, tuple(slice(None) if a in whole else i for a, i in pairs)))
    return found


def terms(scene: Scene, x: Array, group: int) -> list[tuple[Slice, Array, frozenset[int]]]:
    """Each amplitude, its term, and the positions in `slices` of its nonlinear parameters."""
    amplitudes, others = slices(scene, linear=True), slices(scene, linear=False)
    if len(amplitudes) > MOST_TERMS or len(others) > 4 * MOST_TERMS:
        return []
    fitted = scene.fit.params
    none = fitted | {each.name: np.zeros(np.shape(fitted[each.name])) for each in amplitudes}

    def evaluated(params: Values, x: Array) -> list[Array]:
        rest = scene.predict(x, group, params)
        alone = (_with(params, each, np.asarray(fitted[each.name])[each.at]) for each in amplitudes)
        return [scene.predict(x, group, each) - rest for each in alone]

    found = evaluated(none, x)
    # A few rows show what depends on what, if they include the top of every peak.
    tops = [int(np.nan_to_num(abs(term)).max(axis=1).argmax()) for term in found]
    rows = np.unique([*tops, *range(0, len(x), len(x) // 20 + 1)])
    changes = []
    for other in others:
        value = np.asarray(fitted[other.name])[other.at]
        nudged = evaluated(_with(none, other, value + _NUDGE * np.where(value, value, 1)), x[rows])
        pairs = zip(nudged, found, strict=True)
        changes.append([(abs(a - b[rows]) > _ROUNDING * abs(b).max()).any() for a, b in pairs])
    felt = (frozenset(i for i, row in enumerate(changes) if row[at]) for at in range(len(found)))
    return list(zip(amplitudes, found, felt, strict=True))


def components(scene: Scene, x: Array, group: int, output: int) -> list[Array]:
    """Those that keep one sign, as peaks and decays do, if there are several."""
    merged: dict[Any, Any] = {}
    if scene.estimate and slices(scene, linear=False):
        for amplitude, term, felt in terms(scene, x, group):
            if felt:
                key = felt, amplitude.place
                merged[key] = merged.get(key, 0) + term[:, output]
    found = [each for each in merged.values() if (each > 0).any() != (each < 0).any()]
    return found if len(found) > 1 else []


def _with(params: Values, part: Slice, value: Any) -> Values:
    array = np.array(params[part.name], float)
    array[part.at] = value
    return params | {part.name: array}
