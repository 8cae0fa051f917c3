"""Copy into a module those definitions of `morgen.runtime` that it reaches, and no others."""

import ast
import graphlib
import symtable
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = "morgen.runtime."
_DIRECTORY = Path(__file__).parent.parent / "runtime"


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
        text = path.read_text(encoding="utf-8")
        lines, end = text.splitlines(), 0
        files[path.stem], needs[path.stem] = {}, []
        for node in ast.parse(text).body:
            start, end = end, node.end_lineno or end
            match node:
                case ast.ImportFrom(module=str(module)) if module.startswith(_PACKAGE):
                    needs[path.stem].append(module.removeprefix(_PACKAGE))
                case ast.ImportFrom(module=str(module), names=members):
                    imports |= {each.name: _Import(module, each.name) for each in members}
                case ast.Import(names=[each]):
                    imports[each.asname or each.name] = _Import(each.name, "", each.asname)
                case (
                    ast.FunctionDef(name=name)
                    | ast.ClassDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)])
                    | ast.AnnAssign(target=ast.Name(id=name))
                ):
                    files[path.stem][name] = "\n".join(lines[start:end]).strip()
    order = graphlib.TopologicalSorter(needs).static_order()
    return _Library({name: text for stem in order for name, text in files[stem].items()}, imports)


def runtime_names() -> set[str]:
    return {*_library().definitions, *_library().imports}


def global_names(source: str) -> set[str]:
    def within(table: symtable.SymbolTable) -> Iterator[str]:
        yield from (each.get_name() for each in table.get_symbols() if each.is_global())
        for child in table.get_children():
            yield from within(child)

    return set(within(symtable.symtable(source, "<generated>", "exec")))


@cache
def _needs(name: str) -> set[str]:
    return global_names(_library().definitions[name])


def bundle(source: str) -> Bundle:
    """What `source` needs around it to run on its own."""
    definitions, imports = _library()
    reached: set[str] = set()
    pending = global_names(source)
    while pending:
        reached |= pending
        pending = {used for name in pending & definitions.keys() for used in _needs(name)} - reached
    return Bundle(
        _import_block(imports[name] for name in reached & imports.keys()),
        [text for name, text in definitions.items() if name in reached],
    )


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
