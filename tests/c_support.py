"""Compile headers for the tests. One call of the compiler should take many."""

import os
import shutil
import subprocess

import pytest

from morgen.emit.c import library
from morgen.emit.c.header import make_header

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return program


def require_c():
    return require(os.environ.get("CC", "cc").split()[0])


def compiled(headers):
    require_c()
    return library.compiled(headers, ["-O0", *STRICT])


def libraries(cases):
    """For each key's problem and the options of its header."""
    headers = [
        make_header(problem.objective, f"case{at}", **options)
        for at, (problem, options) in enumerate(cases.values())
    ]
    return dict(zip(cases, compiled(headers), strict=True))


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout
