"""Temporary files and locks whose names say which process holds them, so that they end with it.

Nothing here needs `flock`, which cluster file systems often lack, or honour on one node only. On
the holder's machine, its process is looked up. Elsewhere, it shows life by touching the file.
"""

import hashlib
import os
import random
import re
import secrets
import shutil
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

_TOUCH_SECONDS = 5.0
_SILENT_SECONDS = 60.0  # after which another machine's lock is taken over
_ABANDONED_SECONDS = 7 * 86_400  # and its temporary files are removed: it may only be suspended
_HOLDER = re.compile(r"\.?locusfit-[a-z]+-([0-9a-f]{12})-(\d{1,9})-(\d+)-[0-9a-f]{8}")
_held: set[Path] = set()
_touching: set[int] = set()


class Lease:
    """A path in `folder`, for its holder to create, that is removed with this object.

    If the process is killed, a later `sweep` of the folder removes it.
    """

    def __init__(self, folder: Path, kind: str, suffix: str = "", *, hidden: bool = False) -> None:
        pid = os.getpid()
        holder = f"{_machine()}-{pid}-{_start_time(pid)}-{secrets.token_hex(4)}"
        self.path = folder.absolute() / f"{'.' * hidden}locusfit-{kind}-{holder}{suffix}"
        self.release = weakref.finalize(self, _release, self.path, pid)
        _held.add(self.path)
        if pid not in _touching:
            _touching.add(pid)
            threading.Thread(target=_keep_touching, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def temporary_folder(parent: Path | None = None) -> Lease:
    """A new folder in `parent`, or a private one in TMPDIR. Those of killed runs there go first."""
    lease = Lease(parent or Path(tempfile.gettempdir()), "temporary")
    sweep(lease.path.parent)
    lease.path.mkdir(mode=0o777 if parent else 0o700)
    return lease


def mark_in_use(folder: Path, kind: str = "user") -> Lease:
    """Tell `in_use` that this process needs the folder."""
    lease = Lease(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    lease.path.touch()
    return lease


def in_use(folder: Path, *, by_others: bool = False) -> bool:
    """Whether a live process, or with `by_others` another one, holds anything in the folder."""
    names = (Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    return bool(_live(path for path in names if not (by_others and path in _held)))


def lock(folder: Path) -> Lease | None:
    """The folder's one lock, or None if a live process has it."""
    first_seen: dict[Path, float] = {}
    while True:
        lease = mark_in_use(folder, "lock")
        rivals = set(folder.glob("locusfit-lock-*")) - {lease.path}
        live = _live(rivals)
        if not live:
            for path in rivals:
                _remove(path)
            return lease
        lease.release()
        # A rival that is seen once may be backing off too, and one on another machine may be dead.
        if any(
            path in first_seen and (_is_running(path) or touched != first_seen[path])
            for path, touched in live.items()
        ):
            return None
        first_seen = live | first_seen
        time.sleep(random.SystemRandom().uniform(0.05, 0.3 * len(live)))


def sweep(folder: Path) -> None:
    """Remove what this user's dead processes left in the folder."""
    for path in folder.glob("*locusfit-*"):
        with suppress(OSError):
            own = os.name != "posix" or path.lstat().st_uid == os.geteuid()
            if own and _HOLDER.match(path.name) and not _live([path], _ABANDONED_SECONDS):
                _remove(path)


def _live(paths: Iterable[Path], silence: float | None = None) -> dict[Path, float]:
    """Those that are leases of live processes, with the time each was last touched."""
    live = {}
    for path in paths:
        if (running := _is_running(path)) is not False:
            with suppress(FileNotFoundError):
                with suppress(OSError):  # opening makes NFS ask the server, not its cache
                    os.close(os.open(path, os.O_RDONLY))
                touched = path.lstat().st_mtime
                if running or time.time() - touched < (silence or _SILENT_SECONDS):
                    live[path] = touched
    return live


def _is_running(path: Path) -> bool | None:
    """Whether the holder is running, or None if that cannot be seen from here."""
    if not (holder := _HOLDER.match(path.name)):
        return False
    if holder[1] != _machine() or os.name != "posix":
        return None
    return _start_time(int(holder[2])) == holder[3]


@cache
def _machine() -> str:
    """A name that processes share only if they can look each other up."""
    facts = [socket.gethostname(), os.geteuid() if os.name == "posix" else 0]
    with suppress(OSError):
        facts += [os.readlink("/proc/self/ns/pid")]
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _start_time(pid: int) -> str | None:
    """What tells a process from a later one with its number: "0" if unknown, None if it ended."""
    try:
        if os.path.exists("/proc/self/stat"):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
            return None if fields[0] == "Z" else fields[19]
        if os.name == "posix":
            os.kill(pid, 0)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return "0"


def _keep_touching() -> None:
    while True:
        time.sleep(_TOUCH_SECONDS)
        for path in _held.copy():
            with suppress(OSError):
                os.utime(path)


def _release(path: Path, pid: int) -> None:
    if os.getpid() == pid:  # a forked worker inherits the finaliser
        _held.discard(path)
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
