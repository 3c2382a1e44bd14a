"""A kinship matrix that the user gives, matched to a study's samples."""

import os
from dataclasses import replace
from glob import glob

import numpy as np

from locusfit.errors import InputError, counted, listing
from locusfit.io.formats.kinship import read_kinship
from locusfit.io.stamps import stamps_of, steady_inputs
from locusfit.parameters import (
    TableSource,
)
from locusfit.qtl.options import KINSHIP_CHOICES
from locusfit.qtl.study.arguments import recorded
from locusfit.qtl.study.study import Study


@steady_inputs
def with_kinship(study: Study, kinship: TableSource) -> tuple[Study, str]:
    """The study with any matrix that `--kinship` names, and which of its words then applies."""
    if isinstance(kinship, str) and kinship.lower() in KINSHIP_CHOICES:
        return study, kinship.lower()
    if (
        kinship is None
        or isinstance(kinship, bool)
        or (isinstance(kinship, str) and kinship.isalpha() and not glob(f"{kinship}*"))
    ):
        raise InputError(
            f"--kinship must be {', '.join(KINSHIP_CHOICES)} or a file, not {kinship!r}."
        )
    table = read_kinship(kinship)
    if isinstance(kinship, str | os.PathLike) and table.paths:
        kinship = table.paths[0]  # a prefix could not be followed to another folder
    place = {name: row for row, name in enumerate(table.ids)}

    def related(part: Study) -> Study:
        if part.contexts:
            return replace(part, contexts={k: related(each) for k, each in part.contexts.items()})
        donors = [part.genotypes.source.samples[column] for column in part.genotypes.columns]
        names = max(donors, list(part.samples), key=lambda ids: sum(name in place for name in ids))
        if absent := [name for name in dict.fromkeys(names) if name not in place]:
            raise InputError(
                f"The kinship matrix lacks {counted(len(absent), 'sample')} ({listing(absent)}); "
                f"it has {listing(table.ids, 3)}. Add them, or leave them out with --samples."
            )
        rows = [place[name] for name in names]
        return replace(part, kinship=table.values[np.ix_(rows, rows)])

    return replace(
        related(study),
        arguments={**study.arguments, "kinship": recorded("kinship", kinship)},
        paths=tuple(dict.fromkeys([*study.paths, *(path.resolve() for path in table.paths)])),
        stamps={**study.stamps, **stamps_of(table.paths)},
    ), "always"
