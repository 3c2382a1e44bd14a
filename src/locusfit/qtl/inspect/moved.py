"""Finds a run's inputs after they have moved."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from locusfit.errors import InputError, listing
from locusfit.io.output.folder import fingerprint
from locusfit.qtl.results.study_result import StudyResult
from locusfit.qtl.study.arguments import IN_MEMORY
from locusfit.qtl.study.reading import read_study
from locusfit.qtl.study.study import Study


def moved_study(result: StudyResult, folders: Sequence[str | os.PathLike[str]]) -> Study:
    """Each input is looked for by name in these folders, then where it was. None may differ."""
    for folder in folders:
        if not Path(folder).is_dir():
            raise InputError(f"{folder} is not a folder. Name the folder that holds the inputs.")
    if IN_MEMORY in result.run["arguments"].values():
        return result.study
    arguments = {name: _found(value, folders) for name, value in result.run["arguments"].items()}
    study = read_study(**arguments)
    read = {fingerprint(path)["sha256"] for path in study.paths}
    if changed := [Path(e["path"]).name for e in result.run["inputs"] if e["sha256"] not in read]:
        raise InputError(f"{listing(changed)} is not the file that this run read: it has changed.")
    return study


def _found(argument: Any, folders: Sequence[str | os.PathLike[str]]) -> Any:
    if isinstance(argument, list):
        return [_found(item, folders) for item in argument]
    if not isinstance(argument, str) or not os.path.isabs(argument):
        return argument
    name = Path(argument).name
    pattern = name.replace("{chrom}", "*").replace("{context}", "*")
    for folder in folders:  # the name may also be a pattern, or a PLINK prefix
        if Path(folder, name).is_file() or any(
            glob.glob(pattern + suffix, root_dir=folder) for suffix in ("", ".bed", ".pgen")
        ):
            return os.path.abspath(Path(folder, name))
    return argument
