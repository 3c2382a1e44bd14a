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
from locusfit.qtl.engine.association import Fits, Scale
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.options import CisOptions
from locusfit.qtl.study.study import Study

Result = TypeVar("Result")
_GENES_PER_PRODUCT = 32
_TIED = 1e-11


@dataclass(frozen=True, eq=False)
class Locus:
    """One phenotype and the tested `rows` between `start` and `end`. `dots` is columns by rows."""

    phenotype: AdjustedPhenotype
    design: VariantDesign
    start: int
    end: int
    rows: Ints
    dots: Floats

    @property
    def fits(self) -> Fits:
        return self.design.fits(self.rows, self.dots)

    def given(self, variants: Sequence[int]) -> "Locus":
        """With these rows of the design among the covariates. It costs a pass over the design."""
        design, known = self.design, self.design.null_model.basis.shape[1]
        null_model = design.null_model.given([*np.concatenate(design.columns(np.array(variants)))])
        phenotype = self.phenotype.under(null_model)
        added = null_model.whiten_transposed(null_model.basis[:, known:].T)
        vectors = np.vstack([added, phenotype.residual])
        products = design.products(np.arange(len(design.sites)), vectors)
        gram = design.gram.less(products[:, :-1].swapaxes(1, 2))
        design = replace(design, null_model=null_model, gram=gram)
        testable = phenotype.length and design.scale.dof > 0
        rows = design.window(self.start, self.end)[: None if testable else 0]
        return Locus(phenotype, design, self.start, self.end, rows, products[:, -1, rows])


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
        scales = {locus.design.scale for locus in self.loci}
        return scales.pop() if len(scales) == 1 else Scale(max(scales).dof, 2)

    @cached_property
    def scores(self) -> list[Floats]:
        return [locus.fits.scores(self.scale) for locus in self.loci]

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
                np.concatenate([locus.dots[:, places] for _, locus, places in part], axis=1),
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
        self._span = table["chrom"][0], int(starts.min()), int(ends.max())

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
        parts = [
            (design, phenotypes[first : first + _GENES_PER_PRODUCT])
            for design, phenotypes in zip(designs, by_model.values(), strict=True)
            for first in range(0, len(phenotypes), _GENES_PER_PRODUCT)
        ]
        found = {
            locus.phenotype: locus for loci in self.workers.map(self._loci, parts) for locus in loci
        }
        groups = (
            [found[phenotype] for phenotype in phenotypes if phenotype in found]
            for phenotypes in batch
        )
        return [PhenotypeGroup(loci) for loci in groups if loci]

    def _loci(self, part: tuple[VariantDesign, list[AdjustedPhenotype]]) -> list[Locus]:
        design, phenotypes = part
        windows = [design.window(*self._windows[phenotype.row]) for phenotype in phenotypes]
        wanted = np.zeros(len(design.sites), bool)
        for rows in windows:
            wanted[rows] = True
        place = np.cumsum(wanted) - 1
        dots = design.products(np.flatnonzero(wanted), np.array([t.residual for t in phenotypes]))
        loci = []
        for k, (phenotype, rows) in enumerate(zip(phenotypes, windows, strict=True)):
            start, end = self._windows[phenotype.row]
            if len(rows):
                loci.append(
                    Locus(phenotype, design, start, end, rows, dots[:, k].take(place[rows], axis=1))
                )
                continue
            explained = np.flatnonzero(design.verdict == Verdict.EXPLAINED_BY_COVARIATES)
            lost = design.overlaps(explained, np.array([start]), np.array([end])).any()
            self.reasons[phenotype.row] = NOT_ESTIMABLE if lost else NO_VARIANTS
        return loci
