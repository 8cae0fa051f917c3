"""The user's cache folder, which spares a new process work that an earlier one did."""

import contextlib
import hashlib
import importlib.util
import json
import os
import shutil
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs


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
        replace_file(path, json.dumps(value))
    return value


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
