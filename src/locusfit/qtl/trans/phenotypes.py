"""The phenotypes of one analysis, ready to be set against any region of variants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.gaps import GappedModel
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel, by_null_model
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.study import Study

GENES_PER_TABLE = 512
_WIDTH_STEP = 128  # a multiple of every vector width
_VALUES_PER_BLOCK = 1 << 16
_WORTH_A_DESIGN = 1024  # genes with one pattern of gaps
_DIRECTIONS_PER_DESIGN = 2048  # so many cost `projected` as much as a design does
_MOST_BOUNDED_LOSS = 0.4  # of a typical variant's variance; past it, `gapped` rules out few pairs


@dataclass(frozen=True, eq=False)
class PhenotypeBlock:
    """Phenotypes that were measured in the same samples. `by_row` may have their residuals."""

    phenotypes: Sequence[AdjustedPhenotype]
    by_row: Floats | None = field(default=None, kw_only=True)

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
    def dof(self) -> Ints:
        return np.array([model.dof for model in self.members])[self.model_of]

    @cached_property
    def rows(self) -> Ints:
        return np.array([phenotype.row for phenotype in self.phenotypes])

    @cached_property
    def stacked(self) -> tuple[Floats, Ints]:
        """A matrix of residuals, and each phenotype's row in it."""
        if self.by_row is not None:
            return self.by_row, self.rows
        return np.array([y.residual for y in self.phenotypes]), np.arange(len(self.phenotypes))


@dataclass(frozen=True, eq=False)
class GappedBlock(PhenotypeBlock):
    """Phenotypes that each lack some of an analysis's `samples`."""

    samples: int

    @cached_property
    def observed(self) -> Bools:
        return np.array([y.null_model.observed(self.samples) for y in self.phenotypes])

    @cached_property
    def residuals(self) -> Floats:
        """In all samples, with 0 in the gaps."""
        return np.array([y.null_model.widened(y.residual, self.samples) for y in self.phenotypes])

    @cached_property
    def most_gaps(self) -> int:
        return self.samples - min(len(phenotype.raw) for phenotype in self.phenotypes)


@dataclass(frozen=True, eq=False)
class UpdatedBlock(GappedBlock):
    """Phenotypes that each have a `GappedModel`, laid out as `kernels.trans_gaps` takes them.

    `stretch` is the most by which each one's update multiplies a sum of squares.
    """

    stretch: Floats

    @cached_property
    def _models(self) -> list[GappedModel]:
        return [cast(GappedModel, phenotype.null_model) for phenotype in self.phenotypes]

    @cached_property
    def gaps(self) -> Ints:
        return np.concatenate([model.gaps for model in self._models])

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(len(model.gaps) for model in self._models)])

    @cached_property
    def updates(self) -> tuple[Floats, Ints]:
        """Each distinct model's update, row by row, and where that of each gene starts."""
        updates = [cast(GappedModel, model).update.ravel() for model in self.members]
        return np.concatenate(updates), np.cumsum([0, *map(len, updates)])[self.model_of]


@dataclass(frozen=True, eq=False)
class PreparedPhenotypes:
    """By row of the study: the `phenotypes`, the `reasons` for not testing the others, and the
    `residuals` of those without gaps."""

    phenotypes: dict[int, AdjustedPhenotype]
    reasons: dict[int, str]
    residuals: Floats

    @classmethod
    def prepare(
        cls, study: Study, options: ScanOptions, analysis: Analysis, workers: Workers
    ) -> Self:
        rows = study.phenotypes["selected"].arg_true().to_list()
        size = max(16, _VALUES_PER_BLOCK // len(study.samples))
        samples = len(analysis.samples)
        residuals = np.empty((len(study.phenotypes), samples))
        everyone = np.array_equal(analysis.samples, np.arange(len(study.samples)))

        def adjust(first: int) -> tuple[dict[int, AdjustedPhenotype], dict[int, str]]:
            found, reasons = analysis.adjust(study, rows[first : first + size], options)
            complete = [y for y in found.values() if len(y.raw) == samples]
            residuals[[y.row for y in complete]] = np.reshape(
                [y.residual for y in complete], (-1, samples)
            )
            for y in complete:  # views, so that no matrix is held twice
                raw = study.values[y.row] if everyone else y.raw
                found[y.row] = replace(y, raw=raw, residual=residuals[y.row])
            return found, reasons

        parts = workers.map(adjust, range(0, len(rows), size))
        phenotypes = {row: found[row] for found, _ in parts for row in sorted(found)}
        reasons = {row: why for _, reasons in parts for row, why in reasons.items()}
        return cls(phenotypes, reasons, residuals)

    @property
    def samples(self) -> int:
        return self.residuals.shape[1]

    @cached_property
    def rows(self) -> Ints:
        return np.array(list(self.phenotypes), np.int64)

    @cached_property
    def blocks(self) -> dict[bytes, PhenotypeBlock]:
        """By `samples_key`."""
        groups = defaultdict(list)
        for phenotype in self.phenotypes.values():
            groups[phenotype.null_model.samples_key].append(phenotype)
        return {
            key: PhenotypeBlock(
                own, by_row=self.residuals if len(own[0].raw) == self.samples else None
            )
            for key, own in groups.items()
        }

    @cached_property
    def by_update(self) -> tuple[UpdatedBlock, dict[bytes, PhenotypeBlock]]:
        """The genes that `gapped` suits, and the other `blocks`."""
        stretches = {}
        for key, block in self.blocks.items():
            model = block.null_model
            if len(block.phenotypes) < _WORTH_A_DESIGN and isinstance(model, GappedModel):
                stretch = np.linalg.eigvalsh(model.update @ model.update.T)[-1]
                if stretch * len(model.gaps) <= _MOST_BOUNDED_LOSS * self.samples:
                    stretches[key] = stretch
        own = [y for y in self.phenotypes.values() if y.null_model.samples_key in stretches]
        each = np.array([stretches[y.null_model.samples_key] for y in own])
        others = {key: block for key, block in self.blocks.items() if key not in stretches}
        return UpdatedBlock(own, self.samples, each), others

    def by_projection(
        self, blocks: dict[bytes, PhenotypeBlock]
    ) -> tuple[GappedBlock, dict[bytes, PhenotypeBlock]]:
        """The genes of these blocks that `projected` suits, and the other blocks."""
        others: dict[bytes, PhenotypeBlock] = {}
        rest: list[AdjustedPhenotype] = []
        for key, block in blocks.items():
            gaps = self.samples - len(block.null_model.columns)
            if 0 < gaps * len(block.phenotypes) < _DIRECTIONS_PER_DESIGN:
                rest += block.phenotypes
            else:
                others[key] = block
        return GappedBlock(rest, self.samples), others

    def among(self, rows: Ints) -> "PreparedPhenotypes":
        chosen = {row: self.phenotypes[row] for row in sorted(rows.tolist())}
        return PreparedPhenotypes(chosen, {}, self.residuals)


def as_table(residuals: Floats) -> Floats:
    """Genes by samples, as the kernel takes them: samples by genes, padded, in float32."""
    width = -(-len(residuals) // _WIDTH_STEP) * _WIDTH_STEP
    table = np.zeros((residuals.shape[1], width), np.float32)
    table[:, : len(residuals)] = residuals.T
    return table
