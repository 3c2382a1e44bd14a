"""The phenotypes of one analysis, ready to be set against any region of variants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel, by_null_model
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.study import Study

GENES_PER_TABLE = 512
_WIDTH_STEP = 128  # a multiple of every vector width
_VALUES_PER_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class PhenotypeBlock:
    """Phenotypes that were measured in the same samples, in the study's order."""

    phenotypes: Sequence[AdjustedPhenotype]

    @property
    def null_model(self) -> NullModel:
        return self.phenotypes[0].null_model.least_squares

    @cached_property
    def members(self) -> dict[NullModel, Ints]:
        return by_null_model(self.phenotypes, np.arange(len(self.phenotypes)))

    @cached_property
    def model_of(self) -> Ints:
        """Each phenotype's model, as its place among `members`."""
        places = np.empty(len(self.phenotypes), np.intp)
        for k, own in enumerate(self.members.values()):
            places[own] = k
        return places

    @cached_property
    def rows(self) -> Ints:
        return np.array([phenotype.row for phenotype in self.phenotypes])

    @cached_property
    def residuals(self) -> Floats:
        return np.array([phenotype.residual for phenotype in self.phenotypes])


@dataclass(frozen=True, eq=False)
class PreparedPhenotypes:
    """`phenotypes` and `reasons` (for not testing) are by row of the study."""

    phenotypes: dict[int, AdjustedPhenotype]
    reasons: dict[int, str]

    @classmethod
    def prepare(
        cls, study: Study, options: ScanOptions, analysis: Analysis, workers: Workers
    ) -> Self:
        rows = study.phenotypes["selected"].arg_true().to_list()
        size = max(16, _VALUES_PER_BLOCK // len(study.samples))
        parts = workers.map(
            lambda some: analysis.adjust(study, some, options),
            [rows[first : first + size] for first in range(0, len(rows), size)],
        )
        phenotypes = {row: found[row] for found, _ in parts for row in sorted(found)}
        return cls(phenotypes, {row: why for _, reasons in parts for row, why in reasons.items()})

    @cached_property
    def rows(self) -> Ints:
        return np.array(list(self.phenotypes), np.int64)

    @cached_property
    def blocks(self) -> dict[bytes, PhenotypeBlock]:
        """By `samples_key`."""
        groups = defaultdict(list)
        for phenotype in self.phenotypes.values():
            groups[phenotype.null_model.samples_key].append(phenotype)
        return {key: PhenotypeBlock(phenotypes) for key, phenotypes in groups.items()}


def as_table(residuals: Floats) -> Floats:
    """Genes by samples, as the kernel takes them: samples by genes, padded, in float32."""
    width = -(-len(residuals) // _WIDTH_STEP) * _WIDTH_STEP
    table = np.zeros((residuals.shape[1], width), np.float32)
    table[:, : len(residuals)] = residuals.T
    return table
