"""A model as clients accept it: a formula, the path of a TOML file, or a `Problem`."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from morgen.errors import suggestion
from morgen.frontend.options import by_name
from morgen.problem import Problem, read_toml

BY_NAME = ("constants", "sizes", "start", "bounds", "fixed")


def model_arguments(model: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Problem`. Options replace the model's own, a name at a time."""
    if isinstance(model, Problem):
        arguments = dict(model.arguments)
    elif isinstance(model, os.PathLike) or (isinstance(model, str) and _is_path(model)):
        arguments = read_toml(model)
    else:
        arguments = {"model": model}
    known = inspect.signature(Problem).parameters
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"Unknown option {name!r}.{suggestion(name, known)}")
        if name in BY_NAME and value:
            arguments[name] = by_name(arguments.get(name), name) | by_name(value, name)
        elif name == "noise" and all(isinstance(x, Mapping) for x in (value, arguments.get(name))):
            arguments[name] = {**arguments[name], **value}
        elif name not in BY_NAME and value is not None:
            arguments[name] = value
    return arguments


def _is_path(text: str) -> bool:
    return text.lower().endswith(".toml") or ("~" not in text and os.path.exists(text))
