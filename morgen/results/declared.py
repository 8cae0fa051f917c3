"""The declaration of a fit, in text and plain numbers."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from morgen.errors import DeclarationError
from morgen.problem import Problem
from morgen.runtime.aliases import Values
from morgen.tables.dataset import Dataset
from morgen.tables.result import TableFit

_TITLED = re.compile(r"(cost|penalty|noise)(?: of (\w+))?: (.*)", re.DOTALL)


def formulas(lines: Iterable[str]) -> Values:
    """The arguments of `Problem` that give these `Declaration.lines`."""
    found: Values = {"model": []}
    for line in lines:
        if not (titled := _TITLED.fullmatch(line)):
            found["model"].append(line)
        elif titled[2]:
            found.setdefault("noise", {})[titled[2]] = titled[3]
        else:
            found[titled[1]] = titled[3]
    return found


def arguments_of(problem: Problem) -> Values:
    """`Problem(**arguments_of(problem))` is the same problem, however that was spelt."""
    declared = problem.declaration
    stated = {k: v for k, v in declared.constant_values.items() if k not in declared.implied}
    return formulas(declared.lines) | {
        "inputs": [*declared.inputs],
        "sizes": declared.sizes,
        "constants": stated,
        **{name: getattr(declared, name) for name in ("start", "bounds", "fixed")},
    }


def as_table_fit(fit: Any, problem: Problem | None) -> TableFit:
    """The fit of a module, with what its call changed as part of its declaration."""
    regression, spec = fit._estimate.regression, fit.spec
    data, arguments = regression.data, arguments_of(problem) if problem else _from_header(spec)
    start, lower, upper = (
        regression.params(getattr(regression, name)[0]) for name in ("start", "lower", "upper")
    )

    pairs = {name: (lower[name], upper[name]) for name in lower}
    arguments |= {
        "inputs": [*spec.inputs],
        "sizes": {axis: data.sizes[axis] for axis in spec.sizes},
        "constants": {k: v for k, v in data.constants.items() if k not in data.by_output},
        "start": {name: value for name, value in start.items() if np.isfinite(value).all()},
        "bounds": {name: pair for name, pair in pairs.items() if np.isfinite(pair).any()},
        "fixed": None,
    }  # fmt: skip
    try:
        problem = Problem(**arguments)
    except DeclarationError as error:
        raise ValueError(
            "The declaration of this fit cannot be read from its module. Pass it, as in "
            f"morgen.save(fit, path, problem=problem). {error}"
        ) from None
    if [*problem.declaration.parameters] != [*spec.parameters]:
        raise ValueError(
            f"This fit has the parameters {', '.join(spec.parameters)}, not {problem}."
        )
    reading: Values = {"missing": "omit" if data.holes else "raise"}
    columns = {name: [name] for name in problem.declaration.data}
    return TableFit(fit, Dataset(problem, problem.load(), columns, reading=reading))


def _from_header(spec: Any) -> Values:
    """A module's docstring lists the formulas, indented, and wraps them with a deeper indent."""
    text = spec.kernels["model"].function.__globals__.get("__doc__") or ""
    return formulas(re.findall(r"^ {4}(\S.*)", re.sub(r"\n {8}", " ", text), re.MULTILINE))
