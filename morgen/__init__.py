"""morgen turns a symbolic regression problem into a standalone NumPy module."""

import importlib
from typing import TYPE_CHECKING, Any

from morgen.errors import DeclarationError
from morgen.problem import Problem

if TYPE_CHECKING:
    from morgen.plots import plot
    from morgen.symbolic import axes, hat, logsumexp, relu, sigmoid, softplus, where
    from morgen.tables.fitting import fit

__all__ = [
    "DeclarationError",
    "Problem",
    "axes",
    "fit",
    "hat",
    "logsumexp",
    "plot",
    "relu",
    "sigmoid",
    "softplus",
    "where",
]


def __getattr__(name: str) -> Any:
    """What needs a heavy library loads on use."""
    if name in __all__:
        home = {"fit": "morgen.tables.fitting", "plot": "morgen.plots"}.get(name, "morgen.symbolic")
        return getattr(importlib.import_module(home), name)
    if name in ("dask", "sklearn"):
        return importlib.import_module(f"morgen.{name}")
    raise AttributeError(f"module 'morgen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
