"""A study: genotypes, phenotypes and covariates, joined by sample ID."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.errors import counted
from locusfit.io.stamps import Stamps
from locusfit.qtl.study.counts import CountScale
from locusfit.qtl.study.variants import AlignedVariants

POOLED = "pooled"


@dataclass(frozen=True, repr=False)
class Study:
    """Samples are sorted by ID and phenotypes by position, so no file's order can matter.

    `phenotypes` has `phenotype_id`, `chrom` (a chromosome key), `start` and `end` (1-based,
    inclusive), `unplaced` (why those are null), `selected` (inside the region asked for) and, where
    the inputs give them, `gene_name`, `group_id` and QTLtools' `gid`. `values`
    is phenotypes by samples, with NaN for missing. `arguments` would read the study again.
    Samples of one donor have the same column of `genotypes`.

    With a `count_scale`, the values and `library_sizes` lead back to read counts. With `contexts`,
    the samples are those of each in turn, and only `in_context` has covariates and a kinship.
    """

    samples: tuple[str, ...]
    genotypes: AlignedVariants
    copy_numbers: AlignedVariants | None
    phenotypes: pl.DataFrame
    values: Floats
    covariates: Floats
    covariate_names: tuple[str, ...]
    populations: Array | None
    variable: Floats | None
    variable_name: str | None
    samples_left_out: Mapping[str, list[str]]
    arguments: Mapping[str, Any]
    paths: tuple[Path, ...]
    stamps: Stamps  # of those files, as they were read
    kinship: Floats | None = None
    covariates_read: tuple[dict[str, Any], ...] = ()
    count_scale: CountScale | None = None
    library_sizes: Floats | None = None
    read_as_counts: bool = False
    contexts: Mapping[str, "Study"] = field(default_factory=dict)

    def in_context(self, name: str) -> tuple["Study", Ints]:
        """One context as a study of its own, with every phenotype, and its samples' places here."""
        sizes = [len(part.samples) for part in self.contexts.values()]
        samples = np.flatnonzero(np.repeat(list(self.contexts), sizes) == name)
        values = self.values[:, samples[0] : samples[-1] + 1]
        return replace(self.contexts[name], phenotypes=self.phenotypes, values=values), samples

    def __repr__(self) -> str:
        parts = [
            *([counted(len(self.contexts), "context")] if self.contexts else []),
            counted(len(self.samples), "sample"),
            counted(self.genotypes.total, "variant"),
            counted(int(self.phenotypes["selected"].sum()), "phenotype"),
            counted(len(self.covariate_names), "covariate"),
        ]
        return f"Study({', '.join(parts)})"
