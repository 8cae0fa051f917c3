"""A fit as strict JSON. People keep these files, so old ones must stay readable."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from morgen.frontend.options import by_name
from morgen.frontend.statements import read_statements
from morgen.problem import Problem

FORMAT = 1  # raise it when a field changes its meaning, but not for a new field
LARGEST_COVARIANCE = 2_500  # parameters, whose matrix takes 150 MB of text
_ORIGIN = r"\w+ [-+:.T0-9]+"  # a name and a date, and nothing that could end a comment

_FIELDS = (
    "columns", "params", "stderr", "derived", "derived_stderr", "levels", "constants", "cost",
    "dof", "converged", "message", "method", "history", "notes",
)  # fmt: skip


def to_json(fit: Any) -> str:
    """A result of `morgen.fit`, with a line for each field. Floats keep every bit."""
    record = {
        "format_version": FORMAT,
        "model": list(_equations(fit.problem).values()),
        "inputs": list(fit.problem.declaration.inputs),
        "outputs": list(fit.problem.declaration.outputs),
        "sizes": by_name(fit.problem.arguments["sizes"], "sizes"),
        **{name: getattr(fit, name) for name in _FIELDS},
        "origins": {name: origin.isoformat() for name, origin in fit.origins.items()},
        **_covariance(fit),
    }
    lines = (
        f'  "{name}": {json.dumps(_plain(value), allow_nan=False)}'
        for name, value in record.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}"


def _covariance(fit: Any) -> dict[str, Any]:
    """The matrix; or if it is too large, the blocks from which it follows."""
    estimate = fit._estimate
    if estimate.theta.size <= LARGEST_COVARIANCE:
        return {"covariance": fit.covariance}
    with np.errstate(all="ignore"):
        blocks = [each for part in estimate.parts for each in _blocks(part)]
    return {"covariance": None, "covariance_blocks": blocks}


def _blocks(part: Any) -> Iterator[dict[str, Any]]:
    layout, sandwich = part.layout, part.sandwich
    within, cross, shared = sandwich.blocks(part.meat)
    for at, positions in enumerate(layout.positions):
        yield {
            "own_positions": positions[: layout.owned].reshape(layout.blocks, layout.width),
            "shared_positions": positions[layout.owned :],
            "within": within[at],
            "cross": cross[at],
            "shared": shared[at],
            "response": sandwich.follow[at],
        }


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(record, dict) or "params" not in record:
        raise ValueError(f"{path} has no params. Write it with `morgen fit ... --json`.")
    if (version := record.get("format_version", FORMAT)) != FORMAT:
        raise ValueError(
            f"{path} has format_version {version!r:.20}, but this morgen reads {FORMAT}. "
            "Upgrade morgen."
        )
    for name in ("params", "levels", "constants", "sizes", "origins"):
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
    declared = _equations(problem)
    kept = read_statements(record["model"], data=_data_of(problem)) if "model" in record else None
    for equation in kept.equations if kept else ():
        if (now := declared.get(equation.target.name, str(equation))) != str(equation):
            raise ValueError(
                f"The fit was of\n    {equation}\nbut the declaration says\n    {now}\n"
                "Fit again or, if the two mean the same, remove `model` from the JSON file."
            )


def _equations(problem: Problem) -> dict[str, str]:
    model, features = problem.arguments["model"], problem.arguments["features"]
    statements = read_statements(model, features, data=_data_of(problem))
    return {equation.target.name: str(equation) for equation in statements.equations}


def _data_of(problem: Problem) -> list[str]:
    return [*problem.declaration.inputs, *problem.declaration.constants]
