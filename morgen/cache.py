"""The user's cache folder, which spares a new process work that an earlier one did."""

import contextlib
import hashlib
import importlib.util
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

KEPT_DAYS = 30  # an entry takes seconds to rebuild, which is little once a month
_ENTRIES = ("[0-9a-f]" * 20 + ".json", "**/morgen_model_*", "__jinja2_*.cache", ".*.tmp")


def cache_folder() -> Path:
    return platformdirs.user_cache_path("morgen")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def remembered(key: object, compute: Callable[[], Any]) -> Any:
    """What `compute()` returns, as JSON holds it. It may depend on `key`, morgen and SymPy."""
    path = cache_folder() / f"{digest(repr((key, _installation())))}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    value = compute()
    with contextlib.suppress(OSError):
        prune()
        replace_file(path, json.dumps(value))
    return value


def kept_copy(name: str, text: str) -> Path:
    """A file in the cache that holds `text`, unless it cannot be written."""
    path = cache_folder() / name
    with contextlib.suppress(OSError):
        if not path.exists() or path.read_bytes() != text.encode():
            prune()
            replace_file(path, text)
    return path


@cache
def prune() -> None:
    """Delete what has long been neither read nor written; once, in a process that adds an entry."""
    oldest = time.time() - KEPT_DAYS * 86_400
    for path in (path for pattern in _ENTRIES for path in cache_folder().glob(pattern)):
        with contextlib.suppress(OSError):
            if max((stat := path.stat()).st_atime, stat.st_mtime) < oldest:
                path.unlink()


@cache
def _installation() -> list[Any]:
    """It changes with any file of morgen, and with SymPy."""
    sympy = importlib.util.find_spec("sympy")
    paths = [*sorted(Path(__file__).parent.rglob("*.py")), Path(sympy and sympy.origin or "")]
    return [(str(path), (stat := path.stat()).st_mtime_ns, stat.st_size) for path in paths]


def replace_file(path: Path, text: str) -> None:
    """In one step, so that no reader and no crash meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
