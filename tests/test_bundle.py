"""The runtime must stay in the form that can be copied into a module."""

import ast
from collections import Counter

from morgen.emit.bundle import bundle
from tests.conftest import ROOT

STATEMENTS = [
    node
    for path in (ROOT / "morgen" / "runtime").glob("[a-z]*.py")
    for node in ast.parse(path.read_text("utf-8")).body[1:]
    if not isinstance(node, ast.Import | ast.ImportFrom)
]


def name_of(node):
    return getattr(node, "name", None) or (getattr(node, "target", None) or node.targets[0]).id


def test_no_name_is_defined_twice():
    assert [name for name, count in Counter(map(name_of, STATEMENTS)).items() if count > 1] == []


def test_every_definition_is_copied_whole():
    copied = ast.parse("\n".join(bundle(", ".join(map(name_of, STATEMENTS))).definitions)).body
    assert sorted(map(ast.dump, copied)) == sorted(map(ast.dump, STATEMENTS))
