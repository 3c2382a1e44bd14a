"""A result folder: staged out of sight, then put in place with `run.json` last."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from locusfit.errors import InputError, is_out_of_space, listing
from locusfit.io.output.atomic import atomically
from locusfit.io.output.leases import lock, temporary_folder
from locusfit.io.output.migration import migrated
from locusfit.io.output.ownership import (
    CHECKSUMS,
    COVARIATES,
    RUN_FILE,
    checksum,
    covariate_file_names,
    is_edited,
    is_fitted_covariates,
    own_record,
    record_checksum,
)
from locusfit.io.stamps import Stamp, stamp
from locusfit.parameters import FilePath
from locusfit.version import __version__

FORMAT_VERSION = 2
WORK_FOLDER = ".locusfit"
HEADER = {"program": "locusfit", "format_version": FORMAT_VERSION, "version": __version__}
_SET_ASIDE = "earlier_result"
_LOADERS = {"train": "load_models", "replicate": "load_replication"} | {
    name: f"load_{name}" for name in ("motifs", "lineage", "coloc", "twas")
}


def fingerprint(path: Path, read_as: Stamp = None) -> dict[str, Any]:
    """A file's path, size and SHA-256. The last two are None if it is no longer as it was read."""
    before = read_as or stamp(path)
    facts = {"bytes": path.stat().st_size, "sha256": checksum(path)} if path.exists() else {}
    known = facts if stamp(path) == before else {}
    return {"path": str(path.resolve()), "bytes": None, "sha256": None} | known


def full_path(path: FilePath) -> Path:
    """Absolute, so that no library can take it for a URL or expand it in its own way."""
    full = Path(path).expanduser().absolute()
    if any("\ud800" <= letter <= "\udfff" for letter in str(full)):
        raise InputError(f"The path {str(full)!a} is not valid UTF-8. Choose another folder.")
    return full


def loader_of(command: str) -> str:
    """The name of the public function that opens a command's result."""
    return _LOADERS.get(command, "load_result")


def read_run(folder: FilePath, *commands: str) -> dict[str, Any]:
    """The `run.json` of a finished folder that one of `commands` wrote."""
    record = own_record(full_path(folder))
    if record is None and full_path(folder).is_file():
        raise InputError(f"{folder} is a file, not a finished locusfit result. Name its folder.")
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
            f"Python, locusfit.{loader_of(command)} opens it."
        )
    return migrated(record)


class ResultFolder:
    """Write into `stage(name)`, then call `finish`. An earlier result stays whole until then.

    `names` are the files that `command` may write. Unless told to `replace`, it takes the place
    only of its own earlier result, unedited; anything else in its way stops it before any work is
    done. It never removes or alters any of `inputs`.
    """

    def __init__(
        self,
        path: FilePath,
        command: str,
        names: Iterable[str] = (),
        *,
        replace: bool = False,
        inputs: Iterable[Path] = (),
    ) -> None:
        self.path = full_path(path)
        self.work = self.path / WORK_FOLDER
        self._command, self._replace = command, replace
        self._journal = self.work / "owned.json"
        self._names = [*(n for n in names if not is_fitted_covariates(n, command)), RUN_FILE]
        self._inputs = {each.resolve() for each in inputs}

    def check(self) -> None:
        """Refuse a folder that could not take the result, without touching it."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the results.")
        self._refuse_losses(self._names)

    def __enter__(self) -> Self:
        self.check()
        with ExitStack() as stack:
            stack.callback(self._remove_empty, created=not self.path.exists())
            if (held := lock(self.work)) is None:
                raise InputError(
                    f"Another locusfit run is writing to {self.path}. Wait for it, or name another "
                    "folder."
                )
            self._lock = stack.enter_context(held)
            self._staging = stack.enter_context(temporary_folder(self.work)).path
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._stack.close()
        if isinstance(error, OSError) and is_out_of_space(error):
            place = Path(error.filename or self.work)
            error.filename = str(self.path if place.is_relative_to(self.work) else place)

    def stage(self, name: str) -> Path:
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def staged(self) -> list[str]:
        paths = (path for path in self._staging.rglob("*") if path.is_file())
        return sorted(path.relative_to(self._staging).as_posix() for path in paths)

    def finish(self, record: Mapping[str, Any]) -> None:
        """Replace the earlier result with the staged files, and write `run.json`."""
        self._make_way_for_covariates()
        files = self.staged()
        checksums = {name: checksum(self._staging / name) for name in files}
        same = {
            name
            for name in files
            if self._is_input(name) and checksum(self.path / name) == checksums[name]
        }
        if altered := [name for name in files if self._is_input(name) and name not in same]:
            raise InputError(
                f"{self.path / altered[0]} is an input, and would be overwritten. Name another "
                "folder, or use a copy of that file."
            )
        self._refuse_losses([*files, RUN_FILE])
        content = {**HEADER, "command": self._command, **record, "files": files}
        content = json.loads(json.dumps(content, default=lambda number: number.item()))
        content.pop(_SET_ASIDE, None)
        if aside := self._place_for_unverified(checksums):
            content[_SET_ASIDE] = aside.name
        content[CHECKSUMS] = checksums | {RUN_FILE: record_checksum(content)}
        self.stage(RUN_FILE).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        if not self._lock.path.exists():
            raise InputError(f"Another run took over {self.path} while this one was suspended.")
        self._put_in_place([name for name in files if name not in same], aside)

    def _make_way_for_covariates(self) -> None:
        """Give the fitted covariates the first of their names that no file of the user's has."""
        for name in self.staged():
            if is_fitted_covariates(name, self._command):
                owned = self._owned()
                free = next(
                    other
                    for other in covariate_file_names()
                    if other in owned or not os.path.lexists(self.path / other)
                )
                self.stage(name).replace(self.stage(free))

    def _put_in_place(self, files: list[str], aside: Path | None) -> None:
        earlier = self._owned()
        for name in files:  # before anything goes, since a full disk can refuse a folder too
            (self.path / name).parent.mkdir(exist_ok=True)
        if aside:
            for name in earlier:
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
        # If the moves are interrupted, the journal tells the next run which files are ours.
        with atomically(self._journal) as scratch:
            scratch.write_text(json.dumps(files if aside else [*earlier, *files]), encoding="utf-8")
        for name in sorted(earlier, key=lambda name: name != RUN_FILE):
            if not self._is_input(name):
                with suppress(FileNotFoundError):
                    if aside:
                        (self.path / name).replace(aside / name)
                    else:
                        (self.path / name).unlink()
        for name in [*files, RUN_FILE]:
            (self._staging / name).replace(self.path / name)
        for inner in {(self.path / name).parent for name in earlier} - {self.path}:
            with suppress(OSError):
                inner.rmdir()
        self._journal.unlink()

    def _place_for_unverified(self, checksums: Mapping[str, str]) -> Path | None:
        """A result without checksums may have been edited, so what would be lost is kept."""
        record = own_record(self.path)
        if self._replace or record is None or CHECKSUMS in record:
            return None
        there = (name for name in self._owned() - {RUN_FILE} if (self.path / name).is_file())
        if all(checksum(self.path / name) == checksums.get(name) for name in there):
            return None
        places = (self.path / f"earlier-result-{number}" for number in count(1))
        return next(place for place in places if not os.path.lexists(place))

    def _is_input(self, name: str) -> bool:
        return (self.path / name).is_file() and (self.path / name).resolve() in self._inputs

    def _owned(self) -> set[str]:
        record = own_record(self.path)
        names = {RUN_FILE, *record["files"]} if record else set()
        if self._journal.exists():
            names.update(json.loads(self._journal.read_text(encoding="utf-8")))
        if record:  # covariates that were edited or are being read have become the user's
            names -= {
                name
                for name in names
                if is_fitted_covariates(name, record["command"])
                and (self._is_input(name) or is_edited(self.path, name, record))
            }
        root = self.path.resolve()
        return {name for name in names if (root / name).parent.resolve().is_relative_to(root)}

    def _refuse_losses(self, names: list[str]) -> None:
        owned, record = self._owned(), own_record(self.path)
        foreign = [n for n in names if os.path.lexists(self.path / n) and n not in owned]
        inner = {self.path / name.split("/")[0] for name in names if "/" in name}
        fixed = [path.name for path in sorted(inner) if path.is_symlink() or path.is_file()]
        fixed += [name for name in sorted({*names, *owned}) if (self.path / name).is_dir()]
        if fixed := fixed + list(filter(self._is_input, foreign)):
            raise InputError(
                f"{self.path} already holds {listing(fixed)}, which locusfit did not write and "
                "will not replace. Name another folder."
            )
        if self._replace:
            return
        if record and record["command"] != self._command:
            loss = f"a result of `{record['command']}`"
        elif record and record["format_version"] > FORMAT_VERSION:
            loss = "a result of a newer locusfit"
        elif foreign:
            loss = f"{listing(foreign)}, which locusfit did not write"
        elif record and (edited := [n for n in sorted(owned) if is_edited(self.path, n, record)]):
            loss = f"{listing(edited)}, edited since locusfit wrote the result"
        else:
            return
        raise in_the_way(self.path, loss)

    def _remove_empty(self, created: bool) -> None:
        with suppress(OSError):
            self.work.rmdir()
        if created:
            with suppress(OSError):
                self.path.rmdir()


def in_the_way(folder: Path, loss: str) -> InputError:
    return InputError(
        f"{folder} already holds {loss}. Name another folder, or give --replace (in Python, "
        "replace=True) to lose that."
    )


def set_aside_notes(run: Mapping[str, Any]) -> list[str]:
    """Where a run put the folder's earlier result, or its covariates, if not where expected."""
    notes = [
        f"The covariates as fitted are in {name}, since the folder has another {COVARIATES}."
        for name in run.get("files", ())
        if name != COVARIATES and is_fitted_covariates(name, run["command"])
    ]
    if aside := run.get(_SET_ASIDE):
        notes.append(
            f"The earlier result is now in {aside}/: it is too old to be checked for edits."
        )
    return notes
