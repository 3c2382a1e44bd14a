"""One analysis of a study: a population's or context's samples against one kind of variant."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.count_model import fit_null_models, has_enough_counts
from locusfit.qtl.engine.gaps import GappedModel, GappedRows, without_gaps
from locusfit.qtl.engine.kinship import Kinship
from locusfit.qtl.engine.mixed_model import Spectra
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.relatedness import Relatedness
from locusfit.qtl.engine.transform import transformed
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.components import FactorChoice
from locusfit.qtl.study.counts import CountScale
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import AlignedVariants

VariantType = Literal["snp", "cnv"]

OK = "ok"
NO_VARIANTS = "no_variants_in_window"
CONSTANT = "constant"
TOO_FEW_SAMPLES = "too_few_samples"
EXPLAINED = "explained_by_covariates"
NOT_ESTIMABLE = "not_estimable"
NOT_IN_CONTEXT = "not_in_context"
TOO_FEW_COUNTS = "too_few_counts"
SMALL_POPULATION = "population_too_small"


@dataclass(frozen=True, eq=False)
class Analysis:
    """One set of samples (indices in the study) against one kind of variant.

    `null_model` holds all of those samples, or is None where they are too few to fit `terms`
    columns for a variant beside the covariates. With a `kinship`, genes get mixed models, and
    with `negbin` count models. `count_scale` and `library_sizes` are as in the study.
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
    context: str | None = None
    negbin: bool = False
    count_scale: CountScale | None = None
    library_sizes: Floats | None = None
    factor_choice: FactorChoice | None = None  # where `auto` chose PCs for just these samples

    @property
    def name(self) -> str | None:
        """Its context or population. A study never has both."""
        return self.context or self.population

    @property
    def unmodelled(self) -> "Analysis":
        """The same samples under least squares."""
        return replace(self, kinship=None, negbin=False)

    @property
    def has_flanks(self) -> bool:
        """Could a SNP's main effect be the flank of a QTL outside the window?"""
        plain = self.variant_type == "snp" and self.null_model and self.null_model.variable is None
        return bool(plain and self.relatedness and self.relatedness.has_long_ld)

    def adjust(
        self, study: Study, wanted: Iterable[int], options: ScanOptions
    ) -> tuple[dict[int, AdjustedPhenotype], dict[int, str]]:
        """These phenotypes under least squares, by row, and why the others cannot be tested."""
        rows = np.fromiter(wanted, np.intp)
        values = study.values[np.ix_(rows, self.samples)]
        by_pattern = defaultdict(list)
        for place, observed in enumerate(np.isfinite(values)):
            by_pattern[observed.tobytes()].append(place)
        models: dict[int, NullModel] = {}
        reasons: dict[int, str] = {}
        batches: list[tuple[list[int], NullModel | GappedRows]] = []
        gapped: dict[int, GappedModel] = {}
        for pattern, places in by_pattern.items():
            null_model = self._null_model_of(np.frombuffer(pattern, bool))
            if isinstance(null_model, str):
                reasons.update(dict.fromkeys(rows[places].tolist(), null_model))
                continue
            models.update(dict.fromkeys(places, null_model))
            if isinstance(null_model, GappedModel) and len(null_model.whole.stratum_members) == 1:
                gapped.update(dict.fromkeys(places, null_model))
            else:
                batches.append((places, null_model))
        if gapped:
            batches.append((list(gapped), GappedRows(list(gapped.values()))))
        phenotypes: dict[int, AdjustedPhenotype] = {}
        ancestry = self.relatedness.ancestry if self.relatedness else None
        for places, fitter in batches:
            raw = fitter.narrowed(values[places])
            axes = None if ancestry is None else fitter.narrowed(ancestry)
            ranked = options.test == "spearman"
            scores, scale = transformed(raw, fitter, options.transform, ranked, axes)
            residual, length = fitter.unit_residuals(scores)
            constant, sparse = is_constant(raw), self.negbin & ~has_enough_counts(values[places])
            left = (length > 0) & (fitter.unit_residuals(raw)[1] > 0) & ~constant
            for i, (place, row) in enumerate(zip(places, rows[places].tolist(), strict=True)):
                if sparse[i] and not constant[i]:
                    reasons[row] = TOO_FEW_COUNTS
                    continue
                if not left[i]:
                    reasons[row] = CONSTANT if constant[i] else EXPLAINED
                    continue
                own = models[place].narrowed
                parts = (
                    own(raw[i]),
                    own(scores[i]),
                    scale[i],
                    own(residual[i]),
                    length[i] * scale[i],
                )
                phenotypes[row] = AdjustedPhenotype(row, models[place], *parts)
        return phenotypes, reasons

    def modelled(
        self,
        phenotypes: Sequence[AdjustedPhenotype],
        chrom: str | None,
        judged_by: Mapping[int, Floats] | None = None,
    ) -> Sequence[AdjustedPhenotype]:
        """Adjusted phenotypes, each in the null model that tests it against this chromosome."""
        if not phenotypes:
            return phenotypes
        spectra = self.spectra(chrom)
        if self.negbin:
            assert self.count_scale is not None and self.library_sizes is not None
            return fit_null_models(phenotypes, self.count_scale, self.library_sizes, spectra)
        return phenotypes if spectra is None else spectra.fit(phenotypes, judged_by)

    def spectra(self, chrom: str | None) -> Spectra | None:
        return self.kinship.spectra(self.kinship.part_of(chrom)) if self.kinship else None

    def _null_model_of(self, observed: Bools) -> NullModel | str:
        """That of the observed samples, or why there is none."""
        if self.null_model is None:
            return SMALL_POPULATION if self.population else TOO_FEW_SAMPLES
        if self.context and not observed.any():
            return NOT_IN_CONTEXT
        if np.count_nonzero(observed) < 2 + self.terms:
            return TOO_FEW_SAMPLES
        null_model = self.null_model if observed.all() else without_gaps(self.null_model, observed)
        if null_model.dof < self.terms:
            return TOO_FEW_SAMPLES
        return NOT_ESTIMABLE if -1 in null_model.redundant else null_model

    def carriers_for_best_model(self, options: ScanOptions) -> int | None:
        """None where a lead has no `best_model` to give."""
        diploid = self.variant_type == "snp" and self.variants.source.ploidy == 2
        applies = diploid and options.model == "additive" and self.terms == 1
        return options.min_carriers if applies else None

    def labels(self, study: Study) -> dict[str, pl.Expr]:
        """The columns that tell this analysis's rows from the others', where there are others."""
        labels = {} if self.context is None else {"context": pl.lit(self.context)}
        if self.population is not None:
            labels["population"] = pl.lit(self.population)
        if study.copy_numbers is not None:
            labels["variant_type"] = pl.lit(self.variant_type)
        return labels


def main_place(analyses: Sequence[Analysis]) -> int:
    """That of the fitted analysis of SNPs with most samples: the pooled one, or a context."""
    fitted = [
        k for k, each in enumerate(analyses) if each.variant_type == "snp" and each.null_model
    ]
    return max(reversed(fitted), key=lambda k: len(analyses[k].samples))


def is_constant(values: Floats) -> Bools:
    """For each row, are the values that are there equal within rounding?"""
    low, high = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
    return high - low <= 1e-13 * np.abs(high)
