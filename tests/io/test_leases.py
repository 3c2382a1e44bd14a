"""What a killed process leaves is removed, and what a live one holds never is."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.output import leases
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.folder import ResultFolder

HOLDER = """
import sys
from pathlib import Path
from locusfit.io.output import leases
folder = Path(sys.argv[1])
leases._TOUCH_SECONDS = 0.02
if sys.argv[2] == "elsewhere":
    leases._machine = lambda: "0" * 12
held = leases.lock(folder), leases.temporary_folder(folder), leases.Lease(folder, "part")
held[2].path.touch()
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def holder(request, tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path, getattr(request, "param", "here")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def kill(process):
    process.kill()
    process.wait()


def test_files_go_once_their_process_has(holder, tmp_path):
    (tmp_path / "locusfit-notes").mkdir()
    leases.sweep(tmp_path)
    assert len(os.listdir(tmp_path)) == 4 and leases.in_use(tmp_path)
    assert leases.lock(tmp_path) is None
    kill(holder)
    assert not leases.in_use(tmp_path)
    write_tsv(pl.DataFrame({"x": [1]}), tmp_path / "t.tsv")
    assert sorted(os.listdir(tmp_path)) == ["locusfit-notes", "t.tsv"]


def test_another_users_files_stay(holder, tmp_path, monkeypatch):
    kill(holder)
    leases._machine()
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    monkeypatch.setattr(leases, "_ABANDONED_SECONDS", 1e-9)
    leases.sweep(tmp_path)
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("holder", ["elsewhere"], indirect=True)
def test_another_machine_is_judged_by_its_silence(holder, tmp_path, monkeypatch):
    assert leases.lock(tmp_path) is None
    kill(holder)
    monkeypatch.setattr(leases, "_SILENT_SECONDS", 0.5)
    with leases.lock(tmp_path):
        leases.sweep(tmp_path)
    assert len(os.listdir(tmp_path)) == 2
    for path in tmp_path.iterdir():
        os.utime(path, (0, time.time() - 8 * 86_400))
    leases.sweep(tmp_path)
    assert not os.listdir(tmp_path)


def test_one_holds_the_lock_at_a_time(tmp_path):
    inside, seen = [], []

    def work(_):
        while (held := leases.lock(tmp_path)) is None:
            pass
        with held:
            inside.append(1)
            time.sleep(0.01)
            seen.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    assert seen == [1] * 16 and not os.listdir(tmp_path)


def test_a_run_that_lost_its_lock_publishes_nothing(tmp_path):
    with ResultFolder(tmp_path, "cis") as folder, pytest.raises(InputError, match="took over"):
        next(folder.work.glob("*-lock-*")).unlink()
        folder.finish({})
    assert not os.listdir(tmp_path)
