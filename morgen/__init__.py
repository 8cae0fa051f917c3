"""morgen turns a symbolic regression problem into a standalone NumPy module."""

import importlib
from typing import TYPE_CHECKING, Any

from morgen.errors import DeclarationError
from morgen.problem import Problem

if TYPE_CHECKING:
    from morgen.plots import plot
    from morgen.results.comparison import compare
    from morgen.results.loading import load
    from morgen.results.writing import save
    from morgen.runtime.convergence.verdict import ConvergenceWarning
    from morgen.runtime.fitting.result import Fit
    from morgen.symbolic import axes, hat, label, logsumexp, relu, sigmoid, softplus, where
    from morgen.tables.fitting import fit

__all__ = [
    "ConvergenceWarning",
    "DeclarationError",
    "Fit",
    "Problem",
    "axes",
    "compare",
    "load",
    "save",
    "fit",
    "hat",
    "label",
    "logsumexp",
    "plot",
    "relu",
    "sigmoid",
    "softplus",
    "where",
]

_HOMES = {
    "ConvergenceWarning": "morgen.runtime.convergence.verdict",
    "Fit": "morgen.runtime.fitting.result",
    "compare": "morgen.results.comparison",
    "load": "morgen.results.loading",
    "save": "morgen.results.writing",
    "fit": "morgen.tables.fitting",
    "plot": "morgen.plots",
}


def __getattr__(name: str) -> Any:
    """What needs a heavy library loads on use."""
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "morgen.symbolic")), name)
    if name in ("dask", "sklearn"):
        return importlib.import_module(f"morgen.{name}")
    raise AttributeError(f"module 'morgen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
