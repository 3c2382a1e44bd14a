"""A result folder: staged out of sight, then put in place with `run.json` last."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from locusfit.errors import InputError, listing
from locusfit.io.output.atomic import replacing
from locusfit.io.output.migration import migrated
from locusfit.parameters import FilePath
from locusfit.version import __version__

FORMAT_VERSION = 2
WORK_FOLDER = ".locusfit"
RUN_FILE = "run.json"
HEADER = {"program": "locusfit", "format_version": FORMAT_VERSION, "version": __version__}
_LOADERS = {"train": "load_models", "motifs": "load_motifs", "lineage": "load_lineage"}


def fingerprint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"path": str(path.resolve()), "bytes": path.stat().st_size, "sha256": digest}


def full_path(path: FilePath) -> Path:
    """Absolute, so that no library can take it for a URL or expand it in its own way."""
    full = Path(path).expanduser().absolute()
    if any("\ud800" <= letter <= "\udfff" for letter in str(full)):
        raise InputError(f"The path {str(full)!a} is not valid UTF-8. Choose another folder.")
    return full


def read_run(folder: FilePath, *commands: str) -> dict[str, Any]:
    """The `run.json` of a finished folder that one of `commands` wrote."""
    record = _own_record(full_path(folder) / RUN_FILE)
    if record is None:
        raise InputError(f"{folder} is not a finished locusfit result: it has no valid {RUN_FILE}.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {record['format_version']}, and this locusfit reads up "
            f"to {FORMAT_VERSION}. Upgrade locusfit."
        )
    if commands and (command := record["command"]) not in commands:
        raise InputError(
            f"{folder} holds a result of `{command}`, not of `{'` or `'.join(commands)}`. In "
            f"Python, locusfit.{_LOADERS.get(command, 'load_result')} opens it."
        )
    return migrated(record)


class ResultFolder:
    """Write into `stage(name)`, then call `finish`. An earlier result stays whole until then.

    `names` are the files that the run may write. One that exists and that locusfit did not
    write stops the run before any work is done.
    """

    def __init__(self, path: FilePath, names: Iterable[str] = ()) -> None:
        self.path = full_path(path)
        self.work = self.path / WORK_FOLDER
        self._staging = self.work / "staged"
        self._journal = self.work / "owned.json"
        self._names = [*names, RUN_FILE]

    def check(self) -> None:
        """Refuse a folder that could not take the result, without touching it."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the results.")
        self._refuse_foreign(self._names)

    def __enter__(self) -> Self:
        self.check()
        self._created = not self.path.exists()
        self.work.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.work / "lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"Another locusfit run is writing to {self.path}. Wait for it, or name another "
                "folder."
            ) from None
        shutil.rmtree(self._staging, ignore_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()
        self._lock.release()
        with suppress(OSError):  # each goes only if nothing is left in it
            self.work.rmdir()
            if self._created:
                self.path.rmdir()

    def stage(self, name: str) -> Path:
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def staged(self) -> list[str]:
        paths = (path for path in self._staging.rglob("*") if path.is_file())
        return sorted(path.relative_to(self._staging).as_posix() for path in paths)

    def finish(self, command: str, record: Mapping[str, Any]) -> None:
        """Replace the earlier result with the staged files, and write `run.json`."""
        files = self.staged()
        self._refuse_foreign(files)
        content = {**HEADER, "command": command, **record, "files": files}
        text = json.dumps(content, indent=1, default=lambda number: number.item())
        self.stage(RUN_FILE).write_text(text + "\n", encoding="utf-8")
        earlier = self._owned()
        # If the moves are interrupted, the journal tells the next run which files are ours.
        with replacing(self._journal) as scratch:
            scratch.write_text(json.dumps(sorted(earlier | set(files))), encoding="utf-8")
        for name in sorted(earlier, key=lambda name: name != RUN_FILE):
            (self.path / name).unlink(missing_ok=True)
            if "/" in name:
                with suppress(OSError):
                    (self.path / name).parent.rmdir()
        for name in [*files, RUN_FILE]:
            (self.path / name).parent.mkdir(exist_ok=True)
            (self._staging / name).replace(self.path / name)
        self._journal.unlink()

    def _owned(self) -> set[str]:
        record = _own_record(self.path / RUN_FILE)
        names = {RUN_FILE, *record["files"]} if record else set()
        if self._journal.exists():
            names.update(json.loads(self._journal.read_text(encoding="utf-8")))
        root = self.path.resolve()
        return {name for name in names if (root / name).parent.resolve().is_relative_to(root)}

    def _refuse_foreign(self, names: list[str]) -> None:
        owned = self._owned()
        foreign = [n for n in names if os.path.lexists(self.path / n) and n not in owned]
        for inner in sorted({self.path / n.split("/")[0] for n in names if "/" in n}):
            if inner.is_symlink() or inner.is_file():
                foreign.append(inner.name)
        if foreign:
            raise InputError(
                f"{self.path} already holds {listing(foreign)}, which locusfit did not write and "
                "will not replace. Name another folder."
            )


def _own_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    ours = isinstance(record, dict) and record.get("program") == "locusfit"
    return record if ours and {"format_version", "command", "files"} <= record.keys() else None
