"""Options that several commands share, and the NAME=VALUE form."""

import re
from collections.abc import Callable
from typing import Any

import click

from morgen.emit.targets import TARGETS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Between two assignments in one option, as in `a=1, k[0]=2`.
_BETWEEN = r"[,;\s]+(?=[^\W\d]\w*(?:\[[^\]=]*\])?\s*=)"


def numbers(text: str) -> Any:
    """A number, or a list: `1,2`, `[1,2]` or `[[1,2],[3,4]]`."""
    lists: list[list[Any]] = [[]]
    for token in re.findall(r"[][]|[^][,\s]+", text):
        if token == "[":
            lists.append([])
        elif token == "]" and len(lists) > 1:
            lists[-2].append(lists[-1])
            lists.pop()
        else:
            lists[-1].append(float(token))
    if len(lists) > 1 or not lists[0]:
        raise ValueError(text)
    return lists[0][0] if len(lists[0]) == 1 else lists[0]


def limits(text: str, read: Callable[[str], Any] = numbers) -> tuple[Any, ...]:
    """`low:high`, where either may be left out."""
    low, high = text.split(":")
    return tuple(read(side) if side.strip() else None for side in (low, high))


def assignments(
    flag: str, form: str, read: Callable[[str], Any], about: str, several: bool = False
) -> Decorator:
    """A repeatable option that gives a dict. With `several`, one use may set several names."""

    def collect(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        collected = {}
        for text in (
            part for each in texts for part in (re.split(_BETWEEN, each) if several else [each])
        ):
            try:
                name, value = map(str.strip, text.split("=", 1))
                if name in collected:
                    raise click.BadParameter(f"{name!r} is given twice.")
                collected[name] = read(value)
            except ValueError:
                raise click.BadParameter(f"{text!r} is not of the form {form}.") from None
        return collected

    return click.option(flag, metavar=form, multiple=True, callback=collect, help=about)


def by_output(flag: str, form: str, read: Callable[[str], Any], about: str) -> Decorator:
    """An option with one value for all outputs, or OUTPUT=... for each."""

    def collect(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        pairs = [re.fullmatch(r"(?:\s*(\w+)\s*=(?!=))?(.*)", text, re.DOTALL) for text in texts]
        given = {pair[1]: read(pair[2]) for pair in pairs if pair}
        if len(given) < len(texts) or (None in given and len(given) > 1):
            raise click.BadParameter(f"Give it once, or once for each output as OUTPUT={form}.")
        return given.get(None, given or None)

    return click.option(flag, metavar=form, multiple=True, callback=collect, help=about)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


declaration = together(
    click.argument("declaration"),
    click.option(
        "--inputs",
        metavar="NAMES",
        multiple=True,
        callback=lambda _, __, texts: " ".join(texts) if texts else None,
        help="The names that are data.",
    ),
    click.option("--features", metavar="FORMULAS", help="Named intermediate values."),
    click.option("--cost", metavar="COST", help="A name such as huber, or an expression."),
    by_output("--noise", "FORMULA", str, "The noise's standard deviation, as in s*hat(y)."),
    click.option("--penalty", metavar="FORMULA", help="An expression in the parameters."),
    assignments("--constants", "NAME=NUMBERS", numbers, "Known values.", several=True),
    assignments("--sizes", "INDEX=LENGTH", int, "Lengths of axes.", several=True),
    assignments("--start", "NAME=NUMBERS", numbers, "Starting values.", several=True),
    assignments("--bounds", "NAME=LOW:HIGH", limits, "Bounds, as in k=0:inf.", several=True),
    assignments("--fixed", "NAME=NUMBERS", numbers, "Parameters to hold still.", several=True),
)

target = click.option(
    "--target", type=click.Choice(TARGETS), default="numpy", help="What the code runs on."
)
