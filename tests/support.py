"""What several test files need."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import morgen

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.toml"))
_MODULES = {}


def python(script, *arguments, **options):
    """What `script` prints in a new process, which must succeed."""
    command = [sys.executable, "-W", "error", "-c", script, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, **{"cwd": ROOT} | options)
    assert run.returncode == 0, run.stderr
    return run.stdout


def assert_alike(found, expected, rtol):
    """Close, and of the same shape and type. Before NumPy 2, `assert_allclose` has no `strict`."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol, 1e-13)


def kernel(source, name):
    """The source of one kernel of a module."""
    return re.search(rf"def _{name}\(.*?\n\n", source, re.DOTALL).group()


def loaded(model, inputs="x", **options):
    """The module of a declaration, generated once for all the tests that use it."""
    key = repr((model, inputs, options))
    if key not in _MODULES:
        _MODULES[key] = morgen.Problem(model, inputs=inputs, **options).load()
    return _MODULES[key]
