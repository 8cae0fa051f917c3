"""What several test files need."""

import re
import subprocess
import sys
from pathlib import Path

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


def kernel(source, name):
    """The source of one kernel of a module."""
    return re.search(rf"def _{name}\(.*?\n\n", source, re.DOTALL).group()


def loaded(model, inputs="x", **options):
    """The module of a declaration, generated once for all the tests that use it."""
    key = repr((model, inputs, options))
    if key not in _MODULES:
        _MODULES[key] = morgen.Problem(model, inputs=inputs, **options).load()
    return _MODULES[key]
