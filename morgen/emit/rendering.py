"""The Jinja2 environment, with the functions that lay out Python for the templates."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from morgen.emit import wording
from morgen.emit.literals import formatted, literal
from morgen.printers.kernel import WIDTH, signature


def _define(name: str, arguments: Iterable[str], returns: str, indent: int = 0) -> str:
    return signature(name, arguments, f" -> {returns}", indent)


def _call(
    head: str, items: Iterable[str], closing: str = ")", indent: int = 4, opening: str = "("
) -> str:
    return formatted(head, opening, items, closing, indent)


def _if_all(tests: list[str], indent: int) -> str:
    line, margin = f"if {' and '.join(tests)}:", " " * indent
    if indent + len(line) <= WIDTH:
        return line
    return f"if (\n{margin}    " + f"\n{margin}    and ".join(tests) + f"\n{margin}):"


@cache
def _environment() -> jinja2.Environment:
    package = Path(__file__).parent.parent
    environment = jinja2.Environment(
        # A wheel carries the templates inside the package; a checkout has them beside it.
        loader=jinja2.FileSystemLoader([package / "templates", package.parent / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "define": _define,
        "call": _call,
        "if_all": _if_all,
        "doc": wording.docstring,
        "typed": lambda names, kind="ArrayLike": [f"{name}: {kind}" for name in names],
    }
    environment.filters["literal"] = literal
    return environment


def render(template: str, context: Mapping[str, Any]) -> str:
    return _environment().get_template(template).render(context)
