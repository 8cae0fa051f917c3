"""The runtime must stay in the form that can be copied into a module."""

import ast
from collections import Counter

from morgen.emit import linker

STATEMENTS = [
    node
    for text in linker.runtime_files().values()
    for node in ast.parse(text).body[1:]
    if not isinstance(node, ast.Import | ast.ImportFrom)
]
NAMES = [name for node in STATEMENTS for name in linker.defined_names(node)]


def test_no_name_is_defined_twice():
    assert [name for name, count in Counter(NAMES).items() if count > 1] == []


def test_every_definition_is_copied_whole():
    copied = ast.parse(linker.copied(linker.reached({*NAMES})[0], headed=True)).body
    assert sorted(map(ast.dump, copied)) == sorted(map(ast.dump, STATEMENTS))


def test_annotations_count_as_uses():
    """Python 3.14 evaluates them lazily, so that its compiled code does not show them."""
    assert linker.needed_names("def f(x: Data) -> Fit:\n    return x") == {"Data", "Fit"}
