"""One analysis of a study: a population's samples against one kind of variant."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.gaps import without_gaps
from locusfit.qtl.engine.kinship import Kinship
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.relatedness import Relatedness
from locusfit.qtl.engine.transform import transformed
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import AlignedVariants

VariantType = Literal["snp", "cnv"]

OK = "ok"
NO_POSITION = "no_position"
NO_VARIANTS = "no_variants_in_window"
CONSTANT = "constant"
TOO_FEW_SAMPLES = "too_few_samples"
EXPLAINED = "explained_by_covariates"
NOT_ESTIMABLE = "not_estimable"
SMALL_POPULATION = "population_too_small"


@dataclass(frozen=True, eq=False)
class Analysis:
    """One set of samples (indices in the study) against one kind of variant.

    `null_model` holds all of those samples, or is None where they are too few to fit `terms`
    columns for a variant beside the covariates. With a `kinship`, genes get mixed models.
    """

    population: str | None
    variant_type: VariantType
    variants: AlignedVariants
    samples: Ints
    null_model: NullModel | None
    covariate_names: tuple[str, ...]
    terms: int
    relatedness: Relatedness | None = None
    kinship: Kinship | None = None

    @property
    def has_flanks(self) -> bool:
        """Could a SNP's main effect be the flank of a QTL outside the window?"""
        plain = self.variant_type == "snp" and self.null_model and self.null_model.variable is None
        return bool(plain and self.relatedness and self.relatedness.has_long_ld)

    def adjust(
        self, study: Study, wanted: Iterable[int], options: ScanOptions
    ) -> tuple[dict[int, AdjustedPhenotype], dict[int, str]]:
        """These phenotypes under least squares, by row, and why the others cannot be tested."""
        values, ranked = study.values, options.test == "spearman"
        by_pattern = defaultdict(list)
        for row in wanted:
            by_pattern[np.isfinite(values[row, self.samples]).tobytes()].append(row)
        phenotypes: dict[int, AdjustedPhenotype] = {}
        reasons: dict[int, str] = {}
        for pattern, rows in by_pattern.items():
            observed = np.frombuffer(pattern, bool)
            if reason := self._why_untestable(observed):
                reasons.update(dict.fromkeys(rows, reason))
                continue
            assert self.null_model is not None
            null_model = self.null_model
            if not observed.all():
                null_model = without_gaps(null_model, observed)
            if null_model.dof < self.terms or -1 in null_model.redundant:
                reason = TOO_FEW_SAMPLES if null_model.dof < self.terms else NOT_ESTIMABLE
                reasons.update(dict.fromkeys(rows, reason))
                continue
            raw = values[np.ix_(rows, self.samples[observed])]
            scores, scale = transformed(raw, null_model, options.transform, ranked)
            residual, length = null_model.unit_residuals(scores)
            left = (length > 0) & (null_model.unit_residuals(raw)[1] > 0)
            for i, (row, constant) in enumerate(zip(rows, is_constant(raw), strict=True)):
                if constant or not left[i]:
                    reasons[row] = CONSTANT if constant else EXPLAINED
                else:
                    phenotypes[row] = AdjustedPhenotype(
                        row,
                        null_model,
                        raw[i],
                        scores[i],
                        scale[i],
                        residual[i],
                        length[i] * scale[i],
                    )
        return phenotypes, reasons

    def modelled(
        self,
        phenotypes: Sequence[AdjustedPhenotype],
        chrom: str | None,
        judged_by: Mapping[int, Floats] | None = None,
    ) -> Sequence[AdjustedPhenotype]:
        """Adjusted phenotypes, each in the null model that tests it against this chromosome."""
        if self.kinship is None or not phenotypes:
            return phenotypes
        return self.kinship.spectrum(self.kinship.part_of(chrom)).fit(phenotypes, judged_by)

    def _why_untestable(self, observed: Bools) -> str | None:
        if self.null_model is None:
            return SMALL_POPULATION if self.population else TOO_FEW_SAMPLES
        return TOO_FEW_SAMPLES if np.count_nonzero(observed) < 2 + self.terms else None

    def carriers_for_best_model(self, options: ScanOptions) -> int | None:
        """None where a lead has no `best_model` to give."""
        diploid = self.variant_type == "snp" and self.variants.source.ploidy == 2
        applies = diploid and options.model == "additive" and self.terms == 1
        return options.min_carriers if applies else None

    def labels(self, study: Study) -> dict[str, pl.Expr]:
        """The columns that tell this analysis's rows from the others', where there are others."""
        labels = {}
        if self.population is not None:
            labels["population"] = pl.lit(self.population)
        if study.copy_numbers is not None:
            labels["variant_type"] = pl.lit(self.variant_type)
        return labels


def is_constant(values: Floats) -> Bools:
    """For each row, are the values that are there equal within rounding?"""
    low, high = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
    return high - low <= 1e-13 * np.abs(high)
