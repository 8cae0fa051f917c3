"""The docstrings of a module, in the problem's own names and shapes."""

import textwrap
from collections.abc import Iterable, Mapping

from morgen.emit.kernels import feature_layouts
from morgen.graph.nodes import Index, Node
from morgen.passes.objective import Objective
from morgen.printers.kernel import WIDTH, size_name

_MOST_NAMED = 8  # in one sentence


def docstring(summary: str, *paragraph: str | list[str], indent: int = 4) -> str:
    margin, opening = " " * indent, f'"""{summary}'
    if not paragraph and indent + len(opening) + 3 <= WIDTH:
        return f'{margin}{opening}"""'
    lines = [line for each in paragraph for line in ([each] if isinstance(each, str) else each)]
    filled = [
        textwrap.fill(line, WIDTH, initial_indent=margin, subsequent_indent=margin)
        for line in (opening, *lines)
    ]
    return "\n".join([filled[0], *[""] * bool(lines), *filled[1:], f'{margin}"""'])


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


def phrases(objective: Objective) -> dict[str, str | list[str]]:
    declaration = objective.declaration
    forms = "one number, one for each row" + ", or shaped like the output" * any(
        y.indices[1:] for y in objective.outputs
    )
    options = [
        f"weights: multiply the cost; {forms}." if objective.terms else "weights: one for each row."
    ]
    options += [
        "sigma: known errors that divide the residual, in the same forms."
    ] * objective.takes_sigma
    options.append('missing: "omit" leaves out what is NaN.')
    if declaration.constants:
        options.append(f"constants: other values for {_listed(list(declaration.constants))}.")
    if declaration.label_axes:
        options.append(
            f"levels: the groups of {_listed(list(declaration.label_axes))}, by default its sorted labels."
        )
    return {
        "outputs": _listed(_of(declaration.outputs)),
        "for_inputs": f", for {_listed(_of(declaration.inputs))}" * bool(declaration.inputs),
        "data": _listed(_of(declaration.inputs | declaration.outputs)),
        "parameters": _listed(_of(declaration.parameters)),
        "features": _listed(_shaped(feature_layouts(objective))),
        "options": options,
    }
