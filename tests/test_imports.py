"""Imports point one way, down the table in docs/architecture.md."""

import ast
import re

from tests.support import ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
ROWS = PAGE.partition("| in `morgen/` |")[2].partition("\n\n")[0].splitlines()[2:]
LEVELS = {
    part: level
    for level, row in enumerate(ROWS)
    for part in re.findall(r"`(\w+)", row.split("|")[1])
}
FILES = [path for path in (ROOT / "morgen").rglob("*.py") if not path.match("morgen/__*__.py")]


def part_of(path):
    return path.relative_to(ROOT / "morgen").parts[0].removesuffix(".py")


def imported_parts(path):
    """Imports inside functions count too."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("morgen.")}


def test_the_table_names_every_part():
    assert LEVELS.keys() == set(map(part_of, FILES))


def test_imports_point_down_the_table():
    wrong = [
        f"{path.relative_to(ROOT)} imports {part}"
        for path in FILES
        for part in imported_parts(path) - {part_of(path)}
        if LEVELS[part] <= LEVELS[part_of(path)]
    ]
    assert not wrong
