"""A fit as strict JSON. People keep these files, so old ones must stay readable."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from morgen.frontend.statements import read_statements
from morgen.problem import Problem

FORMAT = 1  # raise it when a field changes its meaning, but not for a new field
_ORIGIN = r"\w+ [-+:.T0-9]+"  # a name and a date, and nothing that could end a comment


def record_text(record: Mapping[str, Any]) -> str:
    """With a line for each field. Floats keep every bit."""
    lines = (
        f'  "{name}": {json.dumps(_plain(value), allow_nan=False)}'
        for name, value in ({"format_version": FORMAT} | dict(record)).items()
    )
    return "{\n" + ",\n".join(lines) + "\n}"


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    if hasattr(value, "__array__"):
        value = np.asanyarray(value).tolist()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def read_record(path: str | os.PathLike[str], several: bool = False) -> dict[str, Any]:
    """With `several`, it may instead hold the `fits` of each label."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if isinstance(record, dict) and (version := record.get("format_version", FORMAT)) != FORMAT:
        raise ValueError(
            f"{path} has format_version {version!r:.20}, but this morgen reads {FORMAT}. "
            + ("Upgrade morgen." if isinstance(version, int) else "It must be a whole number.")
        )
    if not (isinstance(record, dict) and isinstance(record.get("fits"), list)):
        return _checked(record, path)
    if not several:
        raise ValueError(
            f"{path} holds a fit for each label. Keep one of them with "
            "morgen.save(morgen.load(path)[label], ...)."
        )
    return record | {"fits": [_checked(each, path) for each in record["fits"]]}


def _checked(record: Any, path: str | os.PathLike[str]) -> dict[str, Any]:
    if not isinstance(record, dict) or "params" not in record:
        raise ValueError(f"{path} has no params. Write it with `morgen fit ... --json`.")
    for name in ("params", "levels", "constants", "sizes", "origins", "declaration"):
        if not isinstance(record.setdefault(name, {}), dict):
            raise ValueError(f"In {path}, {name} must be an object, with an entry for each name.")
    for name, labels in record["levels"].items():
        if not isinstance(labels, list) or not all(
            isinstance(x, str | int | float) for x in labels
        ):
            raise ValueError(f"In {path}, the levels of {name!r} must be a list of labels.")
    for name, origin in record["origins"].items():
        if name not in record.get("inputs", [name]) or not re.fullmatch(
            _ORIGIN, f"{name} {origin}"
        ):
            raise ValueError(f"In {path}, origins must give an ISO date for an input's name.")
    return record


def origin_remarks(record: Mapping[str, Any]) -> str:
    """Comments for a module that keeps this fit, since it takes dates only as seconds."""
    origins = record["origins"].items()
    return "".join(f"# The input {name} is in seconds since {at}.\n" for name, at in origins)


def require_same_model(record: Mapping[str, Any], problem: Problem) -> None:
    """Values that were fitted to other formulas would predict nonsense without complaint."""
    declared = equations_of(problem)
    kept = read_statements(record["model"], data=_data_of(problem)) if "model" in record else None
    for equation in kept.equations if kept else ():
        if (now := declared.get(equation.target.name, str(equation))) != str(equation):
            raise ValueError(
                f"The fit was of\n    {equation}\nbut the declaration says\n    {now}\n"
                "Fit again or, if the two mean the same, remove `model` from the JSON file."
            )


def equations_of(problem: Problem) -> dict[str, str]:
    model, features = problem.arguments["model"], problem.arguments["features"]
    statements = read_statements(model, features, data=_data_of(problem))
    return {equation.target.name: str(equation) for equation in statements.equations}


def _data_of(problem: Problem) -> list[str]:
    return [*problem.declaration.inputs, *problem.declaration.constants]
