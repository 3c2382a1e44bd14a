"""Which files belong to a result, and whether they are still as they were written."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

RUN_FILE = "run.json"
CHECKSUMS = "checksums"
COVARIATES = "covariates.tsv"


def covariate_file_names() -> Iterator[str]:
    """A user's own file often has the first of these names, and then a result takes the next."""
    yield from (COVARIATES, "covariates_fitted.tsv")
    yield from (f"covariates_fitted_{number}.tsv" for number in count(2))


def is_fitted_covariates(name: str, command: str) -> bool:
    """Whether this file of a command's result has one of `covariate_file_names`."""
    return command != "demo" and bool(re.fullmatch(r"covariates(_fitted(_\d+)?)?\.tsv", name))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def record_checksum(record: Mapping[str, Any]) -> str:
    """The checksum of what a record says, apart from its checksums."""
    content = {key: value for key, value in record.items() if key != CHECKSUMS}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def own_record(folder: Path) -> dict[str, Any] | None:
    """The folder's `run.json`, as it stands, if locusfit wrote it."""
    try:
        record = json.loads((folder / RUN_FILE).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    ours = isinstance(record, dict) and record.get("program") == "locusfit"
    return record if ours and {"format_version", "command", "files"} <= record.keys() else None


def is_edited(folder: Path, name: str, record: Mapping[str, Any]) -> bool:
    """Whether a file of the result is there and differs from what was written, if that is known."""
    path, written = folder / name, record.get(CHECKSUMS, {}).get(name)
    if written is None or not path.is_file():
        return False
    return written != (record_checksum(record) if name == RUN_FILE else checksum(path))


def result_holding(path: Path) -> Path | None:
    """The result folder that this file is a part of."""
    for folder in path.parents[:2]:
        record = own_record(folder)
        if record and path.relative_to(folder).as_posix() in (RUN_FILE, *record["files"]):
            return folder
    return None
