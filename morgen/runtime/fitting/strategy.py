"""Check the method, restarts and seed of a fit, and choose the method."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.convergence.verdict import CONVERGED, MESSAGES
from morgen.runtime.inputs.shapes import shapes_of
from morgen.runtime.inputs.vectors import size_of_all

LARGE_NETWORK = 500  # nonlinear parameters that act together, beyond which L-BFGS is the faster
WIDE = 2_000  # parameters times classes, likewise
FIRST_ORDER = ("lbfgs", "gradient_descent", "adam")
ALIASES = {"lm": "levenberg_marquardt", "varpro": "variable_projection", "irls": "reweighted"}


class Strategy(NamedTuple):
    method: str
    solve: Any
    reason: str
    restarts: int | None
    seed: Any
    success: str = MESSAGES[CONVERGED]  # the message of a fit that converges


def is_wide(regression: Any) -> bool:
    """A Newton step costs as much as one gradient for each parameter and class."""
    classes = size_of_all(shapes_of(regression.data.spec.outputs, regression.data.sizes))
    is_dense = regression.structure.likelihood.ties or classes == 1
    return bool(is_dense and not regression.data.levels and regression.start.size * classes > WIDE)


def read_strategy(regression: Any, method: Any, restarts: Any, seed: Any) -> Strategy:
    structure, methods = regression.structure, regression.structure.methods
    if seed is None or isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(seed).integers(2**62)
    for name, value in (("restarts", 0 if restarts is None else restarts), ("seed", seed)):
        if not isinstance(value, int | numbers.Integral) or value < 0:
            raise ValueError(f"{name} must be a whole number from 0, or None, not {value!r}.")
    if isinstance(method, np.ndarray):  # as `fit_many` reports it
        method = ", ".join(dict.fromkeys(map(str, method.flat)))
    if method == "auto":
        name, (_, reason) = next(iter(methods.items()))
        if structure.search and structure.search.is_too_wide(regression):
            name, reason = "lbfgs", f"more than {LARGE_NETWORK} nonlinear parameters act together"
        elif name == "newton" and is_wide(regression):
            name, reason = "lbfgs", "Newton steps would be slow with so many parameters"
    else:
        name = str(method).lower().replace("l-bfgs", "lbfgs").replace("-", "_")
        reason = "it was asked for"
        if (name := ALIASES.get(name, name)) not in methods:
            choices = f"Choose from: auto, {', '.join(methods)}."
            raise ValueError(f"The method {method!r} does not suit this problem. {choices}")
    return Strategy(name, methods[name][0], reason, restarts, seed)
