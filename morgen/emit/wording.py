"""The docstrings of a module, in the problem's own names and shapes."""

import textwrap
from collections.abc import Iterable, Mapping

from morgen.emit.kernels import feature_layouts
from morgen.graph.nodes import Index, Node
from morgen.passes.objective import Objective
from morgen.printers.kernel import WIDTH, size_name

_MOST_NAMED = 8  # in one sentence
_LONGEST_PHRASE = 42  # characters


def docstring(summary: str, *paragraph: str | list[str], indent: int = 4) -> str:
    margin, opening = " " * indent, f'"""{summary}'
    lines = [line for each in paragraph for line in ([each] if isinstance(each, str) else each)]
    *begun, last = opening, *lines
    filled = [
        textwrap.fill(line, WIDTH, initial_indent=margin, subsequent_indent=margin)
        for line in (*begun, f'{last}"""')
    ]
    return "\n".join([filled[0], *[""] * bool(lines), *filled[1:]])


def wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, WIDTH - 4, subsequent_indent="    ", break_on_hyphens=False)


def _shaped(layouts: Mapping[str, Iterable[Index]]) -> list[str]:
    sizes = {name: ", ".join(map(size_name, layout)) for name, layout in layouts.items()}
    return [f"{name} ({shape})" if shape else name for name, shape in sizes.items()]


def _of(symbols: Mapping[str, Node]) -> list[str]:
    return _shaped({name: node.indices for name, node in symbols.items()})


def _listed(items: list[str]) -> str:
    items = items if len(items) <= _MOST_NAMED else [*items[: _MOST_NAMED - 1], "the others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shape_lines(objective: Objective) -> Iterable[str]:
    declaration = objective.declaration
    for title, symbols in (
        ("Data", declaration.inputs | declaration.outputs),
        ("Parameters", declaration.parameters),
        ("Constants", declaration.constants),
    ):
        yield from wrapped(f"{title}: {', '.join(_of(symbols))}") if symbols else ()


def _briefly(layouts: Mapping[str, Iterable[Index]], otherwise: str) -> str:
    """With shapes, or else by name, if that leaves room for the rest of a line."""
    choices = _listed(_shaped(layouts)), _listed([*layouts])
    return next((each for each in choices if len(each) <= _LONGEST_PHRASE), otherwise)


def phrases(objective: Objective) -> dict[str, str | list[str]]:
    declaration = objective.declaration
    inputs, outputs, parameters = (
        {name: node.indices for name, node in symbols.items()}
        for symbols in (declaration.inputs, declaration.outputs, declaration.parameters)
    )
    by_entry = objective.terms and any(y.indices[1:] for y in objective.outputs)
    forms = "one number, or one for each row" + " or entry" * bool(by_entry)
    errors = "; `sigma`, known errors, likewise" * objective.takes_sigma
    options = [f"Options, here and below: `weights`, {forms}{errors};"]
    options.append('`missing="omit"`, to leave out what is NaN')
    if declaration.constants:
        options[-1] += f"; `constants`, other values for {_listed([*declaration.constants])}"
    if declaration.label_axes:
        options[-1] += f"; `levels`, the groups of {_listed([*declaration.label_axes])} in order"
    known = {"`constants`": declaration.constants, "`levels`": declaration.label_axes}
    taken = _listed([name for name, declared in known.items() if declared])
    return {
        "outputs": _briefly(outputs, "of each output"),
        "for_inputs": f", for {_briefly(inputs, 'the inputs')}" * bool(inputs),
        "data": _briefly(inputs | outputs, "the data"),
        "parameters": _briefly(parameters, "the parameters"),
        "features": _briefly(feature_layouts(objective), "of the declaration"),
        "options": [" ".join(options) + "."],
        "point_options": f" It takes {taken}." * bool(taken),
    }
