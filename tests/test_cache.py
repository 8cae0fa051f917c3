"""What a process leaves in the cache saves the next one time, and changes no result."""

import os
import time

import pytest

from morgen import cache
from tests.support import python

SCRIPT = """
import sys, morgen
from morgen.cache import digest
source = morgen.Problem("y ~ a * erf(k * t) + atan(c * t)", inputs="t").source()
print(digest(source), "sympy" in sys.modules)
"""


def test_the_source_is_the_same_whatever_state_the_cache_is_in(tmp_path):
    def generated(folder):
        settings = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(folder))
        return python(SCRIPT, env=os.environ | settings).split()

    source, needed_sympy = generated(tmp_path)
    assert needed_sympy == "True"
    assert generated(tmp_path) == [source, "False"]
    entries = list(tmp_path.rglob("*.json"))
    for path in entries:
        path.write_bytes(path.read_bytes()[:-3])
    assert generated(tmp_path) == [source, "True"]
    assert generated(entries[0] / "below a file") == [source, "True"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_does_not_stop_a_module_from_loading(tmp_path):
    (tmp_path / "morgen").mkdir()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    script = f"{limit}; import morgen; print(morgen.Problem('y ~ a*t', inputs='t').load().cost)"
    settings = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert "cost" in python(script, env=os.environ | settings)


def test_a_new_entry_clears_out_those_that_were_long_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    (tmp_path / "__pycache__").mkdir()
    now, long_ago = time.time(), time.time() - 86_400 * (cache.KEPT_DAYS + 1)
    stale = [f"{'0' * 20}.json", "morgen_model_1.py", "__pycache__/morgen_model_1._cost.nbi"]
    last_read = dict.fromkeys([*stale, "notes.json"], long_ago) | {"morgen_model_2.py": now}
    for name, read in last_read.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (read, long_ago))
    cache.prune.cache_clear()
    assert cache.remembered("a key", lambda: 1) == 1
    assert [name for name in last_read if not (tmp_path / name).exists()] == stale


def test_a_damaged_copy_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    cache.kept_copy("module.py", "a = 1").write_text("a =")
    assert cache.kept_copy("module.py", "a = 1").read_text() == "a = 1"
