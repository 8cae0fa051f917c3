"""Libraries that only some features need."""

import importlib.util

# What to install for each module, where the two names differ.
_PACKAGES = {
    "dask": '"dask[array,distributed]"',
    "distributed": '"dask[array,distributed]"',
    "sklearn": "scikit-learn",
}


def require(module: str, purpose: str) -> None:
    """Say how to install `module` if it is absent. Call this before importing it."""
    if importlib.util.find_spec(module) is None:
        remedy = f"Install it with: python -m pip install {_PACKAGES.get(module, module)}"
        raise ModuleNotFoundError(f"{purpose} needs {module}. {remedy}", name=module)
