"""Copy into a module those definitions of `morgen.runtime` that it reaches, and no others."""

import ast
import graphlib
import itertools
import re
import symtable
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from morgen.cache import remembered

_PACKAGE = "morgen.runtime."
_DIRECTORY = Path(__file__).parent.parent / "runtime"

# A top-level statement with its comments and decorators. The formatter keeps the runtime regular
# enough for a pattern, and parsing all of it would double the time that a module takes.
_STATEMENT = re.compile(
    r"""^(?:[#@].*\n)*
        (?: from\ (?P<module>[\w.]+)\ import[ ] | import[ ]
          | (?:def\ |class\ |(?=\w+(?:\ =|:\ \S+[\[ ])))(?P<name>\w+) )
        (?P<body>.*\n(?:[ )\]}].*\n|\n(?=\ ))*)""",
    re.MULTILINE | re.VERBOSE,
)


class _Import(NamedTuple):
    module: str
    member: str  # empty for a plain `import`
    alias: str | None = None


class _Library(NamedTuple):
    definitions: dict[str, str]  # source by name, each after those that it needs
    imports: dict[str, _Import]  # by the name that they bind


class Bundle(NamedTuple):
    imports: str
    definitions: list[str]


@cache
def _library() -> _Library:
    files: dict[str, dict[str, str]] = {}
    needs: dict[str, list[str]] = {}
    imports = {"special": _Import("scipy", "special")}
    for path in sorted(_DIRECTORY.glob("[a-z]*.py")):
        files[path.stem], needs[path.stem] = {}, []
        for statement in _STATEMENT.finditer(path.read_text(encoding="utf-8")):
            if statement["name"]:
                files[path.stem][statement["name"]] = statement.group().strip()
            elif (module := statement["module"] or "").startswith(_PACKAGE):
                needs[path.stem].append(module.removeprefix(_PACKAGE))
            elif module:
                members = re.findall(r"\w+", statement["body"])
                imports |= {member: _Import(module, member) for member in members}
            else:
                module, _, alias = statement["body"].strip().partition(" as ")
                imports[alias or module] = _Import(module, "", alias or None)
    order = graphlib.TopologicalSorter(needs).static_order()
    return _Library({name: text for stem in order for name, text in files[stem].items()}, imports)


@cache
def runtime_names() -> set[str]:
    return set(remembered("names", lambda: [*_library().definitions, *_library().imports]))


def global_names(source: str) -> set[str]:
    """The names that `source` uses and does not define."""

    def within(table: symtable.SymbolTable) -> Iterator[str]:
        if isinstance(table, symtable.Function):
            yield from table.get_globals()
        else:
            yield from (each.get_name() for each in table.get_symbols() if each.is_global())
        for child in table.get_children():
            yield from within(child)

    top = symtable.symtable(source, "<generated>", "exec")
    return set(within(top)) - {each.get_name() for each in top.get_symbols() if each.is_assigned()}


@cache
def _pruned(name: str, never: frozenset[str]) -> str:
    """A definition without the `if` statements that ask for something in `never`."""
    source = _library().definitions[name]
    tests = " ".join(re.findall(r"^ +if .*", source, re.MULTILINE)).replace('"', "'")
    if not any(condition in tests for condition in never):
        return source
    dead: set[int] = set()
    for parent in ast.walk(ast.parse(source)):
        body = getattr(parent, "body", None)
        # One statement is left in each block, so that it is still Python.
        for node in _dead_branches(body, never)[: len(body) - 1] if isinstance(body, list) else ():
            dead.update(range(node.lineno - 1, node.end_lineno or 0))
    return "\n".join(line for at, line in enumerate(source.splitlines()) if at not in dead)


def _dead_branches(block: list[ast.stmt], never: frozenset[str]) -> list[ast.If]:
    branches = (node for node in block if isinstance(node, ast.If) and not node.orelse)
    return [node for node in branches if never & _conditions(node.test)]


def _conditions(test: ast.expr) -> set[str]:
    """What must all hold for `test` to hold, whichever object leads to the spec or plan."""
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    return {re.sub(r"(\w+\.)+(spec|plan)\b", r"\2", ast.unparse(part)) for part in parts}


@cache
def _needs(definition: str) -> set[str]:
    return global_names(definition)


def bundle(source: str, never: frozenset[str] = frozenset()) -> Bundle:
    """What `source` needs around it to run on its own.

    `never` are conditions, such as "spec.labels", that are false for this problem.
    """
    names = global_names(source)
    return Bundle(*remembered((sorted(names), sorted(never)), lambda: _reached(names, never)))


def _reached(pending: set[str], never: frozenset[str]) -> Bundle:
    definitions, imports = _library()
    reached: set[str] = set()
    while pending:
        reached |= pending
        texts = (_pruned(name, never) for name in pending & definitions.keys())
        pending = {used for text in texts for used in _needs(text)} - reached
    return Bundle(
        _import_block(imports[name] for name in reached & imports.keys()),
        _paragraphs(_pruned(name, never) for name in definitions if name in reached),
    )


def _paragraphs(definitions: Iterable[str]) -> list[str]:
    """Each definition, but those of one line together with their neighbours."""
    paragraphs: list[str] = []
    for is_long, group in itertools.groupby(definitions, key=lambda text: "\n" in text):
        texts = list(group)
        paragraphs += texts if is_long else ["\n".join(texts)]
    return paragraphs


def _import_block(imports: Iterable[_Import]) -> str:
    """Import statements, in the order that linters ask for."""
    statements: dict[tuple[bool, bool, str], list[str]] = {}
    for module, member, alias in sorted(
        imports, key=lambda each: (each.member.islower(), each[:2])
    ):
        is_third_party = module.partition(".")[0] not in sys.stdlib_module_names
        head = f"from {module} import " if member else f"import {module}"
        tail = member or (f" as {alias}" if alias else "")
        statements.setdefault((is_third_party, bool(member), head), []).append(tail)
    sections = [
        "\n".join(
            key[2] + ", ".join(statements[key]) for key in sorted(statements) if key[0] == side
        )
        for side in (False, True)
    ]
    return "\n\n".join(sections).strip()
