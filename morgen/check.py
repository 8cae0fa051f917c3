"""Compare a generated module's derivatives with finite differences."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from morgen.declaration import Declaration
from morgen.emit.full import default_sizes
from morgen.emit.stored import Stored
from morgen.passes.objective import Objective
from morgen.sampling import Sample, growing_sizes, samples

TOLERANCE = 1e-6
_STEP = 1e-5
_POINTS = 4  # compared at least, and up to _MOST_POINTS while some derivative is 0 at all of them
_MOST_POINTS = 24
_MOST_ELEMENTS = 30  # of one parameter
_ATTEMPTS = 400


class Comparison(NamedTuple):
    function: str
    parameter: str
    error: float  # relative, beyond the uncertainty of the differences; NaN if they could not tell
    is_zero: bool  # whether the differences vanish


@dataclass(frozen=True)
class Check:
    """The worst comparison for each function and parameter."""

    comparisons: tuple[Comparison, ...]
    points: int

    @property
    def passed(self) -> bool:
        agree = all(each.error <= TOLERANCE for each in self.comparisons)
        return agree and not all(each.is_zero for each in self.comparisons)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if not self.points:
            return (
                "FAILED: nothing could be compared, as the cost was not finite at any point tried. "
                "Declare a `start` inside the model's domain."
            )
        width = max(len(each.parameter) for each in self.comparisons)
        lines = [
            f"{each.function:<17}  by {each.parameter:<{width}}  {_verdict(each)}"
            for each in self.comparisons
        ]
        if self.passed:
            end = f"Passed: the derivatives match finite differences at {self.points} points."
        elif any(each.error > TOLERANCE for each in self.comparisons):
            end = f"FAILED: a derivative is off finite differences by more than {TOLERANCE:g}."
        else:
            end = "FAILED: too little could be compared. Declare a `start` where the model varies."
        return "\n".join([*lines, end])


def _verdict(comparison: Comparison) -> str:
    if np.isnan(comparison.error):
        return "not compared: the differences did not settle"
    if comparison.error > TOLERANCE:
        return f"WRONG, relative error {comparison.error:.1e}"
    return "ok, but 0 at every point" if comparison.is_zero else "ok"


def check(declaration: Declaration, module: Any, seed: int = 0) -> Check:
    """Check the gradient, plain and weighted, and the Jacobian of a declaration's module.

    If the module has fixed sizes, `module` is a function that makes it for given ones.
    """
    worst: dict[tuple[str, str], Comparison] = {}
    points = 0
    with np.errstate(all="ignore"):
        for sizes in growing_sizes(declaration):
            sized = module(sizes) if callable(module) else module
            points += _try(sized, samples(declaration, seed, _ATTEMPTS, sizes), worst)
            if not any(each.is_zero for each in worst.values()):
                break
    return Check(tuple(worst.values()), points)


def _try(module: Any, drawn: Iterator[Sample], worst: dict[tuple[str, str], Comparison]) -> int:
    """Update `worst`, and return the number of points compared."""
    points = 0
    for sample in drawn:
        if not np.isfinite(module.cost(sample.params, *sample.data, levels=sample.levels)):
            continue
        points += 1
        for new in _comparisons(module, sample):
            old = worst.get(new[:2], new)
            worst[new[:2]] = new._replace(
                error=float(np.fmax(old.error, new.error)), is_zero=old.is_zero and new.is_zero
            )
        is_open = any(each.is_zero or np.isnan(each.error) for each in worst.values())
        if points >= (_MOST_POINTS if is_open else _POINTS):
            break
    return points


def compiled_for_samples(objective: Objective) -> Callable[[dict[str, int]], Any]:
    """From sizes to the functions of a C header, for the groups that `check` tries."""
    return functools.partial(_compiled, objective)


def _compiled(objective: Objective, sizes: dict[str, int]) -> Any:
    from morgen.emit.c.header import Header
    from morgen.emit.c.library import compiled

    declaration = objective.declaration
    levels = next(samples(declaration, 0, 1)).levels
    stored = Stored({}, declaration.constant_values, levels)
    header = Header(objective, "checked", stored, default_sizes(objective) | sizes, "float64")
    header.add_descent()
    header.add_jacobian()
    return compiled([header])[0]


def _comparisons(module: Any, sample: Sample) -> Iterator[Comparison]:
    params, levels = sample.params, sample.levels

    def cost(**options: Any) -> Callable[[Any], Any]:
        return lambda at: np.array([module.cost(at, *sample.data, levels=levels, **options)])

    def gradient(**options: Any) -> Any:
        slopes = module.gradient(params, *sample.data, levels=levels, **options)
        return np.concatenate([np.ravel(slopes[name]) for name in params])[None]

    def predictions(at: Any) -> Any:
        outputs = module.model(at, *sample.inputs, levels=levels)
        return np.concatenate(outputs if isinstance(outputs, tuple) else [outputs], axis=None)

    weighted = {"weights": sample.weights}
    if hasattr(module, "SPEC") and module.SPEC.takes_sigma:  # C has no sigma
        weighted["sigma"] = sample.sigma
    for title, function, derivative in (
        ("gradient", cost(), gradient()),
        ("weighted gradient", cost(**weighted), gradient(**weighted)),
        ("jacobian", predictions, module.jacobian(params, *sample.inputs, levels=levels)),
    ):
        ends = np.cumsum([value.size for value in params.values()])
        for name, columns in zip(params, np.split(derivative, ends[:-1], axis=1), strict=True):
            chosen = np.random.default_rng(0).permutation(params[name].size)[:_MOST_ELEMENTS]
            differences = _differences(function, params, name, chosen)
            yield Comparison(title, name, *_compare(columns[:, chosen], *differences))


def _differences(
    function: Callable[[Any], Any], params: Any, name: str, elements: Any
) -> tuple[Any, Any]:
    """The derivative of `function` by some elements of one parameter, and its uncertainty."""
    slopes, doubts = [], []
    for place in elements:
        step = np.zeros(params[name].shape)
        step.flat[place] = size = _STEP * abs(params[name].flat[place])
        far_left, left, middle, right, far_right = values = np.array(
            [function(params | {name: params[name] + k * step}) for k in (-2, -1, 0, 1, 2)]
        )
        near, far = (right - left) / (2 * size), (far_right - far_left) / (4 * size)
        # The fourth difference is small for a smooth function, and shows a kink or noise.
        roughness = abs(far_left + far_right - 4 * (left + right) + 6 * middle)
        rounding = np.finfo(float).eps * abs(values).max(axis=0)
        slopes.append((4 * near - far) / 3)
        doubts.append(abs(near - far) + (roughness + rounding) / size)
    return np.transpose(slopes), np.transpose(doubts)


def _compare(generated: Any, slopes: Any, doubts: Any) -> tuple[float, bool]:
    scale = abs(slopes[np.isfinite(slopes)]).max(initial=0)
    if not scale and not generated.any():
        return (0.0 if np.isfinite(slopes).any() else np.nan), True
    # A generated NaN is as wrong as can be.
    gaps = np.nan_to_num(abs(generated - slopes), nan=np.inf)
    scale = max(scale, abs(generated[np.isfinite(generated)]).max(initial=0))
    settled = doubts <= 10 * TOLERANCE * scale
    if not settled.any():
        return np.nan, True
    excess = np.maximum(gaps - 100 * doubts, 0)[settled].max()
    return float(excess / scale), not slopes[settled].any()
