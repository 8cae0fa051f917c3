"""The checked-in files in generated/ are what the examples give today."""

import difflib

import pytest

from tests.regenerate import FOLDER, expected_files
from tests.support import EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_generated_files_are_fresh(example):
    for path, text in expected_files(example).items():
        stored = path.read_text(encoding="utf-8") if path.exists() else ""
        diff = [*difflib.unified_diff(stored.splitlines(True), text.splitlines(True), path.name)]
        if diff:
            shown = "".join(diff[:80])
            pytest.fail(f"{shown}\n{path.name} is stale. Run: python -m tests.regenerate", False)


def test_every_generated_file_has_an_example():
    assert {path.stem for path in FOLDER.glob("*.*")} <= {path.stem for path in EXAMPLES}
