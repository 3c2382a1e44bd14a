"""Phenotypes set against the variants in their windows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.genotypes.source import VariantBlock
from locusfit.parallel import Workers
from locusfit.qtl.cis.plan import CisChunk, first_of_group
from locusfit.qtl.engine.analysis import NO_VARIANTS, NOT_ESTIMABLE, Analysis
from locusfit.qtl.engine.association import Fits, Gram, Scale
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.engine.windows import modelled_sums
from locusfit.qtl.options import CisOptions
from locusfit.qtl.study.study import Study

Result = TypeVar("Result")
_TIED = 1e-11


@dataclass(frozen=True, eq=False)
class Locus:
    """One phenotype and the tested `rows` between `start` and `end`. `dots` is columns by rows.

    The design is under least squares. `own_gram` has the rows' variances where the phenotype's
    null model is another, such as one that holds the `conditioning` rows as covariates.
    """

    phenotype: AdjustedPhenotype
    design: VariantDesign
    start: int
    end: int
    rows: Ints
    dots: Floats
    own_gram: Gram | None = None
    conditioning: tuple[int, ...] = ()

    @property
    def scale(self) -> Scale:
        return Scale.of(self.design.form, self.phenotype.null_model.dof)

    def fits(self, places: Ints | slice = slice(None)) -> Fits:
        dots, dof = self.dots[:, places], self.phenotype.null_model.dof
        if self.own_gram is None:
            return self.design.fits(self.rows[places], dots)
        return Fits(self.design.form, self.own_gram.weights[places], dots, dof)

    def columns(self, places: Ints | slice = slice(None)) -> Sequence[Floats]:
        """Those of some variants, centred in the phenotype's samples."""
        return self.design.columns(self.rows[places])

    def given(self, variants: Sequence[int]) -> "Locus":
        """With these rows of the design among the covariates. It costs a pass over the window."""
        design, known = self.design, self.phenotype.null_model
        null_model = known.given(design.columns_of(np.array(variants)))
        phenotype = self.phenotype.under(null_model)
        added = null_model.whiten_transposed(null_model.basis[:, known.basis.shape[1] :].T)
        products = design.products(self.rows, np.vstack([added, phenotype.residual]))
        gram = (self.own_gram or design.gram[self.rows]).less(products[:, :-1].swapaxes(1, 2))
        testable = phenotype.length > 0 and Scale.of(design.form, null_model.dof).dof > 0
        kept = np.flatnonzero(gram.estimable[:, 0] & testable)
        return replace(
            self,
            phenotype=phenotype,
            rows=self.rows[kept],
            dots=products[:, -1, kept],
            own_gram=gram[kept],
            conditioning=tuple(variants),
        )


@dataclass(frozen=True, eq=False)
class PhenotypeGroup:
    """What gets one gene-level test: a phenotype, or a group of them."""

    loci: Sequence[Locus]

    def narrowed(self) -> "PhenotypeGroup":
        """The same tests, in designs that hold this group's variants alone."""
        rows = np.unique(np.concatenate([locus.rows for locus in self.loci]))
        designs = {design: design[rows] for design in {locus.design for locus in self.loci}}
        return PhenotypeGroup(
            [
                replace(x, design=designs[x.design], rows=rows.searchsorted(x.rows))
                for x in self.loci
            ]
        )

    @cached_property
    def scale(self) -> Scale:
        scales = {locus.scale for locus in self.loci}
        return scales.pop() if len(scales) == 1 else Scale(max(scales).dof, 2)

    @cached_property
    def scores(self) -> list[Floats]:
        return [locus.fits().scores(self.scale) for locus in self.loci]

    @cached_property
    def leads(self) -> list[int]:
        """For each locus, the place of its strongest variant. The lowest position wins a tie."""
        return [_first_best(scores) for scores in self.scores]

    @cached_property
    def strongest(self) -> int:
        return _first_best(
            np.array([s[lead] for s, lead in zip(self.scores, self.leads, strict=True)])
        )

    @property
    def score(self) -> float:
        return float(self.scores[self.strongest][self.leads[self.strongest]])


def _first_best(scores: Floats) -> int:
    return int((scores >= scores.max() * (1 - _TIED)).argmax())


def gathered(choices: Iterable[tuple[Locus, Ints]]) -> list[tuple[Pairs, list[int]]]:
    """Places within loci as one `Pairs` for each design, with the choices that went into it."""
    by_design = defaultdict(list)
    for index, (locus, places) in enumerate(choices):
        by_design[locus.design].append((index, locus, places))
    return [
        (
            Pairs(
                design,
                [locus.phenotype for _, locus, _ in part],
                np.repeat(np.arange(len(part)), [len(places) for _, _, places in part]),
                np.concatenate([locus.rows[places] for _, locus, places in part]),
                Fits.joined([locus.fits(places) for _, locus, places in part]),
            ),
            [index for index, _, _ in part],
        )
        for design, part in by_design.items()
    ]


class CisRegion:
    """Some phenotypes of one chromosome and the variants around them, in one analysis.

    `reasons` says why a phenotype cannot be tested. It is complete after `map_groups`.
    """

    def __init__(
        self,
        study: Study,
        options: CisOptions,
        analysis: Analysis,
        chosen: Ints,
        workers: Workers,
    ) -> None:
        self.study, self.options, self.analysis, self.workers = study, options, analysis, workers
        table = study.phenotypes[chosen]
        self.reach = options.cnv_window if analysis.variant_type == "cnv" else options.window
        starts, ends = table["start"].to_numpy() - self.reach, table["end"].to_numpy() + self.reach
        rows = chosen.tolist()
        self._windows = dict(
            zip(rows, zip(starts.tolist(), ends.tolist(), strict=True), strict=True)
        )
        self._group = dict(zip(rows, first_of_group(table).tolist(), strict=True))
        self.phenotypes, self.reasons = analysis.adjust(study, rows, options)
        self.chrom: str = table["chrom"][0]
        self._span = self.chrom, int(starts.min()), int(ends.max())

    @cached_property
    def block(self) -> VariantBlock:
        return self.analysis.variants.read(*self._span, self.analysis.samples)

    @cached_property
    def whole(self) -> VariantDesign:
        """Every variant in some window, in all of the analysis's samples."""
        assert self.analysis.null_model is not None
        return self.design(self.analysis.null_model, self._covered(self._windows))

    def design(self, null_model: NullModel, sites: Ints) -> VariantDesign:
        return VariantDesign.build(
            self.analysis, null_model, self.block, sites, self.options, self.workers
        )

    def map_groups(self, function: Callable[[list[PhenotypeGroup]], Result]) -> list[Result]:
        """Call `function` on the groups that share their samples, holding few designs at a time."""
        members = defaultdict(list)
        for row in sorted(self.phenotypes):
            members[self._group[row]].append(self.phenotypes[row])
        batches = defaultdict(list)
        for phenotypes in members.values():
            batches[frozenset(phenotype.null_model for phenotype in phenotypes)].append(phenotypes)
        if batches:
            self.whole  # noqa: B018 (built once, before the threads need it)

        def run(batch: list[list[AdjustedPhenotype]]) -> list[Result]:
            groups = self._groups(batch)
            return [function(groups)] if groups else []

        return [result for results in self.workers.map(run, batches.values()) for result in results]

    def table(self, pairs: Pairs) -> pl.DataFrame:
        table = pairs.table(self.block.sites, self.study.phenotypes)
        return table if self.study.copy_numbers else table.drop("end")

    def untested(self) -> pl.DataFrame:
        schema = {"_row": pl.Int64, "status": pl.String}
        return pl.DataFrame(list(self.reasons.items()), schema, orient="row")

    def count_variants(self, chunk: CisChunk) -> pl.DataFrame:
        """One row of counts by verdict, for the variants that no earlier chunk reaches."""
        design = self.whole
        new = design.pos > (-1 if chunk.earlier_end is None else chunk.earlier_end + self.reach)
        return design.verdict_counts(new)

    def _covered(self, rows: Iterable[int]) -> Ints:
        starts, ends = np.sort([self._windows[row] for row in rows], axis=0).T
        pos, end = (self.block.sites[name].to_numpy() for name in ("pos", "end"))
        return np.flatnonzero(starts.searchsorted(end, side="right") > ends.searchsorted(pos))

    def _groups(self, batch: list[list[AdjustedPhenotype]]) -> list[PhenotypeGroup]:
        by_model = defaultdict(list)
        for phenotype in (phenotype for phenotypes in batch for phenotype in phenotypes):
            by_model[phenotype.null_model].append(phenotype)
        if list(by_model) == [self.analysis.null_model]:
            designs = [self.whole]
        else:
            sites = self._covered(phenotype.row for phenotypes in batch for phenotype in phenotypes)
            designs = [self.design(null_model, sites) for null_model in by_model]
        found = {
            locus.phenotype.row: locus
            for design, phenotypes in zip(designs, by_model.values(), strict=True)
            for locus in self._loci(design, phenotypes)
        }
        groups = ([found[y.row] for y in phenotypes if y.row in found] for phenotypes in batch)
        return [PhenotypeGroup(loci) for loci in groups if loci]

    def _loci(self, design: VariantDesign, phenotypes: list[AdjustedPhenotype]) -> list[Locus]:
        windows = {y.row: design.window(*self._windows[y.row]) for y in phenotypes}
        explained = np.flatnonzero(design.verdict == Verdict.EXPLAINED_BY_COVARIATES)
        for row in (row for row, rows in windows.items() if not len(rows)):
            lost = design.overlaps(explained, *np.array([self._windows[row]]).T).any()
            self.reasons[row] = NOT_ESTIMABLE if lost else NO_VARIANTS
        if not (tested := [y for y in phenotypes if len(windows[y.row])]):
            return []
        rows, loci = [windows[y.row] for y in tested], []
        for y, sums in modelled_sums(self.analysis, self.chrom, design, tested, rows, self.workers):
            start, end = self._windows[y.row]
            loci.append(Locus(y, design, start, end, windows[y.row], *sums))
        return loci
