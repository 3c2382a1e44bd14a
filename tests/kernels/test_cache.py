"""Kernels run, and are never stale, whatever state their cache is in."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

INNER = "from locusfit.kernels.compiled import kernel\n@kernel\ndef step(x):\n    return x + {}\n"
OUTER = """
from locusfit.kernels.compiled import kernel
from cached_inner import step
@kernel
def twice(x):
    return 2 * step(x)
"""
JOB = """
import resource, sys
from cached_outer import twice
if sys.argv[2:]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(twice(eval(sys.argv[1])), len(twice.stats.cache_hits))
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "cached_inner.py").write_text(INNER.format(1))
    (tmp_path / "cached_outer.py").write_text(OUTER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("XDG_CACHE_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path


def call():
    """The result in fresh modules, and whether it came from the cache."""
    try:
        twice = importlib.import_module("cached_outer").twice
        return twice(1), bool(twice.stats.cache_hits)
    finally:
        del sys.modules["cached_outer"], sys.modules["cached_inner"]


def jobs(folder, *arguments):
    path = os.pathsep.join([str(folder), *sys.path])
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"PYTHONPATH": path}}
    running = [
        subprocess.Popen([sys.executable, "-c", JOB, *each], **options) for each in arguments
    ]
    return [job.communicate(timeout=120)[0].strip() for job in running]


def test_jobs_that_start_together_keep_each_signature(modules):
    assert jobs(modules, ["1"], ["0.25"]) == ["4 0", "2.5 0"]
    assert jobs(modules, ["0.25"], ["1"]) == ["2.5 1", "4 1"]


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit", "swapped"])
def test_a_damaged_entry_is_compiled_again_and_mended(modules, damage):
    assert call() == (4, False)
    inner, outer = sorted(modules.rglob("*.nbc"))
    whole = outer.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    states = {"empty": b"", "cut": whole[:999], "one bit": flipped, "swapped": inner.read_bytes()}
    outer.write_bytes(states[damage])
    assert [call(), call()] == [(4, False), (4, True)]


def test_a_change_in_a_called_kernel_is_seen(modules):
    assert jobs(modules, ["1"]) == ["4 0"]
    (modules / "cached_inner.py").write_text(INNER.format(10))
    assert call() == (22, False)
    assert len(list(modules.rglob("*.nbc"))) == 2


def test_a_cache_over_quota_is_done_without(modules):
    assert jobs(modules, ["1", "limited"]) == ["4 0"]
    assert not list(modules.rglob("locusfit/*"))


def test_an_unwritable_cache_gives_way_to_the_users_and_then_to_none(modules):
    (modules / "__pycache__").touch()  # unlike a folder's permissions, this stops root too
    (modules / "home").touch()
    assert [call(), call()] == [(4, False), (4, False)]
    (modules / "home").unlink()
    assert [call(), call()] == [(4, False), (4, True)]
