"""Give a module the definitions of `morgen.runtime` that it reaches: as imports, or as copies.

A definition is copied whole or not at all. What a problem does not need is left out because its
module does not name it.
"""

import ast
import graphlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from morgen.cache import digest, remembered
from morgen.emit.literals import Call, Verbatim, literal

PACKAGE = "morgen.runtime"
_DIRECTORY = Path(__file__).parent.parent / "runtime"
_WORTH_A_HEADING = 90  # lines


class Definition(NamedTuple):
    file: str  # as a module within the runtime
    names: list[str]
    uses: list[str]
    text: str


class _Library(NamedTuple):
    version: str
    definitions: list[Definition]  # each after those of the files that its own imports
    homes: dict[str, Definition]
    imports: dict[str, list[str]]  # module and member, by the name that they bind
    headings: dict[str, str]


def runtime_files() -> dict[str, str]:
    """The text of each file, by its path within the runtime."""
    paths = sorted(_DIRECTORY.rglob("*.py"))
    return {path.relative_to(_DIRECTORY).as_posix(): path.read_text("utf-8") for path in paths}


def free_names(node: ast.AST) -> set[str]:
    """The names that a statement takes from its module."""
    if isinstance(node, ast.ClassDef):
        return set().union(*map(free_names, [*node.decorator_list, *node.bases, *node.body]))
    names = [
        each for each in ast.walk(node) if isinstance(each, ast.Name | ast.arg | ast.FunctionDef)
    ]
    used = {each.id for each in names if isinstance(each, ast.Name)}
    return used - set(map(_bound_name, names))


def _bound_name(node: ast.Name | ast.arg | ast.FunctionDef) -> str:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else ""
    return node.arg if isinstance(node, ast.arg) else node.name


def defined_names(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return [each.id for each in names if isinstance(each.ctx, ast.Store)]


def _read_runtime() -> list[object]:
    files, needs, headings, sources = {}, {}, {}, runtime_files()
    imports = {"special": ["scipy", "special"], "ArrayLike": ["numpy.typing", "ArrayLike"]}
    for path, source in sources.items():
        file = path.removesuffix(".py").replace("/", ".")
        tree, lines = ast.parse(source), source.splitlines()
        files[file], needs[file] = list[Definition](), list[str]()
        headings[file] = ast.get_docstring(tree)
        for before, node in zip(tree.body, tree.body[1:], strict=False):
            if isinstance(node, ast.Import):
                imports |= {each.asname or each.name: [each.name, ""] for each in node.names}
            elif not isinstance(node, ast.ImportFrom):
                text = "\n".join(lines[before.end_lineno : node.end_lineno]).strip()
                files[file].append(
                    Definition(file, defined_names(node), sorted(free_names(node)), text)
                )
            elif (module := node.module or "").startswith(PACKAGE):
                needs[file].append(module.removeprefix(f"{PACKAGE}."))
            else:
                imports |= {each.name: [module, each.name] for each in node.names}
    definitions = [each for file in _in_reading_order(needs) for each in files[file]]
    return [digest(repr(sources))[:12], definitions, imports, headings]


def _in_reading_order(needs: dict[str, list[str]]) -> Iterator[str]:
    """Each file after those that it imports, and otherwise a folder at a time."""
    folders = [
        "aliases",
        "kernels",
        "spec",
        "inputs",
        "evaluation",
        "linalg",
        "convergence",
        "linearize",
        "solvers",
    ]
    sorter, ready = graphlib.TopologicalSorter(needs), list[str]()
    sorter.prepare()
    while sorter.is_active():
        ready += sorter.get_ready()
        ready.sort(key=lambda file: ([*folders, top := file.partition(".")[0]].index(top), file))
        sorter.done(ready[0])
        yield ready.pop(0)


@cache
def _library() -> _Library:
    version, listed, imports, headings = remembered("runtime", _read_runtime)
    definitions = [Definition(*each) for each in listed]
    homes = {name: each for each in definitions for name in each.names}
    return _Library(version, definitions, homes, imports, headings)


def runtime_version() -> str:
    """It changes with any line of the runtime."""
    return _library().version


def runtime_names() -> set[str]:
    return {*_library().homes, *_library().imports}


def needed_names(source: str) -> set[str]:
    """The names that `source` uses and does not define."""
    body = ast.parse(source).body
    return set().union(*map(free_names, body)) - {
        name for each in body for name in defined_names(each)
    }


def reached(names: set[str]) -> tuple[list[Definition], set[str]]:
    """The definitions that `names` lead to, and all the names on the way."""
    library, seen = _library(), set[str]()
    while names:
        seen |= names
        names = {
            use for name in names & library.homes.keys() for use in library.homes[name].uses
        } - seen
    return [each for each in library.definitions if seen.intersection(each.names)], seen


def copied(definitions: Iterable[Definition], headed: bool) -> str:
    """Their text. A method gets its file's docstring as a heading.

    With `headed`, every long file does. Without, the constants come first.
    """
    ordered = list(definitions) if headed else sorted(definitions, key=_follows_code)
    lengths = Counter(each.file for each in ordered for _ in each.text.splitlines())
    text, last, begun = "", None, set[str]()
    for each in ordered:
        is_new = each.file not in begun and (headed or _is_block(each))
        heading = _library().headings[each.file].splitlines() if is_new else []
        if not each.file.startswith("solvers."):
            heading = heading[: headed and lengths[each.file] > _WORTH_A_HEADING]
        together = last and not (heading or _is_block(last) or _is_block(each))
        text += "\n" if together else "\n\n\n"
        text += "".join(f"# {line}\n" for line in heading if line) + each.text
        last, begun = each, begun | ({each.file} if is_new else set())
    return text.strip()


def _follows_code(definition: Definition) -> bool:
    used = (_library().homes[name] for name in definition.uses if name in _library().homes)
    return _is_block(definition) or any(map(_follows_code, used))


def _is_block(definition: Definition) -> bool:
    return any(line.startswith(("def ", "class ")) for line in definition.text.splitlines())


def outside_imports(names: set[str]) -> str:
    """Statements for those of `names` that other packages define, in the order of linters."""
    statements: dict[tuple[bool, bool, str], list[str]] = {}
    for name in sorted(names & _library().imports.keys(), key=_import_order):
        module, member = _library().imports[name]
        is_third_party = module.partition(".")[0] not in sys.stdlib_module_names
        head = f"from {module} import " if member else f"import {module}"
        tail = member or f" as {name}" * (name != module)
        statements.setdefault((is_third_party, bool(member), head), []).append(tail)
    sections = [
        "\n".join(
            key[2] + ", ".join(statements[key]) for key in sorted(statements) if key[0] == side
        )
        for side in (False, True)
    ]
    return "\n\n".join(sections).strip()


def _import_order(name: str) -> tuple[bool, bool, str]:
    return not name.isupper(), name[0].islower(), name.lower()


def runtime_imports(names: set[str], package: str, indent: int = 0) -> str:
    """Statements that import those of `names` that the runtime defines, from a copy of it."""
    files: dict[str, list[Verbatim]] = {}
    for name in sorted(names & _library().homes.keys(), key=_import_order):
        files.setdefault(_library().homes[name].file, []).append(Verbatim(name))
    lines = []
    for file, members in sorted(files.items()):
        head = f"{' ' * indent}from {package}.{file} import "
        listed = literal(Call("", tuple(members)), indent, len(head) - indent - 2)
        lines.append(head + (listed if "\n" in listed else listed[1:-1]))
    return "\n".join(lines)
