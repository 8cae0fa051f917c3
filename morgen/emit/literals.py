"""Write values as Python source. Users' text reaches a module only through here."""

import datetime
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from morgen.printers.kernel import WIDTH

_SHORT_ITEM = 64  # characters, up to which an item shares its line with others


class Verbatim(NamedTuple):
    source: str


class Call(NamedTuple):
    function: str
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}


def literal(value: Any, indent: int = 0, lead: int = 0) -> str:
    """`value` on one line if that fits after `indent + lead` columns, or else on several."""
    opening, items, closing = _parts(value)
    flat = _flat(value)
    if indent + lead + len(flat) < WIDTH:
        return flat
    margin = " " * (indent + 4)
    if isinstance(value, str):
        pieces = (_flat(value[start : start + 40]) for start in range(0, len(value), 40))
        return "(\n" + "".join(f"{margin}{piece}\n" for piece in pieces) + " " * indent + ")"
    lines, flows = list[str](), False
    for prefix, item in items:
        text = f"{prefix}{literal(item, indent + 4, len(prefix))},"
        flows, follows = len(text) <= _SHORT_ITEM and "\n" not in text, flows
        if flows and follows and len(margin + lines[-1] + text) < WIDTH:
            lines[-1] += f" {text}"
        else:
            lines.append(text)
    body = "".join(f"{margin}{line}\n" for line in lines)
    return f"{opening}\n{body}{' ' * indent}{closing}" if items else flat


def formatted(head: str, opening: str, items: Iterable[str], closing: str, indent: int = 0) -> str:
    """Items in brackets: on one line, or else on as few more as they need."""
    items, margin = list(items), " " * indent
    if indent + len(line := f"{head}{opening}{', '.join(items)}{closing}") <= WIDTH:
        return line
    lines = [f"    {items[0]}"]
    for item in items[1:]:
        fits = indent + len(f"{lines[-1]}, {item},") <= WIDTH
        lines[-1:] = [f"{lines[-1]}, {item}"] if fits else [f"{lines[-1]},", f"    {item}"]
    inner = f"\n{margin}".join(lines) + "," * (len(lines) > 1)
    return f"{head}{opening}\n{margin}{inner}\n{margin}{closing}"


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """The brackets of a container and its items, each with the text that goes before it."""
    match value:
        case Verbatim():
            return "", [], ""
        case Call(function, args, keywords):
            named = [(f"{name}=", item) for name, item in keywords.items()]
            return f"{function}(", [("", item) for item in args] + named, ")"
        case dict():
            return "{", [(f"{_flat(key)}: ", item) for key, item in value.items()], "}"
        case list():
            return "[", [("", item) for item in value], "]"
        case tuple():
            return "(", [("", item) for item in value], ")"
    return "", [], ""


def _flat(value: Any) -> str:
    opening, items, closing = _parts(value)
    if opening:
        comma = "," * (type(value) is tuple and len(value) == 1)
        return opening + ", ".join(prefix + _flat(item) for prefix, item in items) + comma + closing
    match value:
        case Verbatim(source):
            return source
        case float() if not math.isfinite(value):
            return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
        case str() if '"' not in value and "'" not in value:
            return f'"{repr(str(value))[1:-1]}"'
        case str() | bool() | int() | float() | None:
            return repr(value)
        case datetime.date() if not getattr(value, "tzinfo", None):
            return f'np.datetime64("{value.isoformat()}").item()'
        case datetime.timedelta():
            return f'np.timedelta64({value // datetime.timedelta(microseconds=1)}, "us").item()'
    raise ValueError(f"A module can hold numbers and text, but not {value!r}.")
