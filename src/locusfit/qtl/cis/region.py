"""The phenotypes of one chunk, and the variants around them, in one analysis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.caching import cached_property
from locusfit.io.genotypes.sites import MAX_POSITION
from locusfit.io.genotypes.source import VariantBlock
from locusfit.parallel import Workers
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.cis.plan import CisChunk, first_of_group
from locusfit.qtl.engine.analysis import NO_VARIANTS, NOT_ESTIMABLE, Analysis
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.engine.windows import modelled_sums
from locusfit.qtl.options import CisOptions
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import joined

Result = TypeVar("Result")


def chromosome_spans(study: Study, rows: Ints, reach: int) -> list[tuple[str, int, int]]:
    """Each chromosome of these phenotypes, with the first and last base that they reach."""
    spans: dict[str, tuple[int, int]] = {}
    for chrom, start, end in study.phenotypes["chrom", "start", "end"][rows].iter_rows():
        first, last = spans.get(chrom, (start, end))
        spans[chrom] = min(first, start), max(last, end)
    return [
        (chrom, max(first - reach, 0), min(last + reach, MAX_POSITION))
        for chrom, (first, last) in spans.items()
    ]


class CisRegion:
    """Some phenotypes and the variants around them, in one analysis.

    Several contigs are laid end to end: in designs and windows, each has one of the `offsets`.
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
        rows, chroms = chosen.tolist(), table["chrom"].to_list()
        self.chrom_of = dict(zip(rows, chroms, strict=True))
        self.offsets = {
            chrom: 2 * MAX_POSITION * k for k, chrom in enumerate(dict.fromkeys(chroms))
        }
        shift = np.array([self.offsets[chrom] for chrom in chroms])
        starts, ends = (shift + edge.clip(0, MAX_POSITION) for edge in (starts, ends))
        self._windows = dict(
            zip(rows, zip(starts.tolist(), ends.tolist(), strict=True), strict=True)
        )
        self._group = dict(zip(rows, first_of_group(table).tolist(), strict=True))
        self.phenotypes, self.reasons = analysis.adjust(study, rows, options)

    @cached_property
    def _read(self) -> tuple[VariantBlock, Ints]:
        """The variants, and the offset of each."""
        spans = chromosome_spans(self.study, np.array(list(self._windows)), self.reach)
        blocks = [self.analysis.variants.read(*span, self.analysis.samples) for span in spans]
        return joined(blocks), np.repeat(
            list(self.offsets.values()), [len(block) for block in blocks]
        )

    @property
    def chrom(self) -> str:
        """For a region that has only one."""
        (chrom,) = self.offsets
        return chrom

    @property
    def block(self) -> VariantBlock:
        return self._read[0]

    @cached_property
    def whole(self) -> VariantDesign:
        """Every variant in some window, in all of the analysis's samples."""
        assert self.analysis.null_model is not None
        sites, cuts = self._covered(self._windows), np.add([*self._windows.values()], [0, 1])
        segment = np.sort(cuts, None).searchsorted((self.block.pos + self._read[1])[sites], "right")
        return self.design(self.analysis.null_model, sites, segment)

    @cached_property
    def called(self) -> VariantDesign:
        return self.whole.as_called(self.workers)

    def design(
        self, null_model: NullModel, sites: Ints, segment: Ints | None = None
    ) -> VariantDesign:
        block, offsets = self._read
        built = VariantDesign.build(
            self.analysis, null_model, block, sites, self.options, self.workers, None, segment
        )
        return replace(built, pos=built.pos + offsets[sites], end=built.end + offsets[sites])

    def map_groups(self, function: Callable[[list[PhenotypeGroup]], Result]) -> list[Result]:
        """Call `function` on the groups that share their samples, holding few designs at a time."""
        members = defaultdict(list)
        for row in sorted(self.phenotypes):
            members[self._group[row]].append(self.phenotypes[row])
        batches = defaultdict(list)
        for phenotypes in members.values():
            batches[frozenset(map(self._design_model, phenotypes))].append(phenotypes)

        def run(batch: list[list[AdjustedPhenotype]]) -> list[Result]:
            groups = self._groups(batch)
            return [function(groups)] if groups else []

        return [result for results in self.workers.map(run, batches.values()) for result in results]

    def table(self, pairs: Pairs, leads: bool = False) -> pl.DataFrame:
        table = pairs.table(self.block.sites, self.study.phenotypes, leads)
        return table if self.study.copy_numbers else table.drop("end")

    def untested(self) -> pl.DataFrame:
        schema = {"_row": pl.Int64, "status": pl.String}
        return pl.DataFrame(list(self.reasons.items()), schema, orient="row")

    def count_variants(self, chunk: CisChunk) -> pl.DataFrame:
        """One row of counts by verdict, for the variants that no earlier chunk reaches."""
        design = self.whole
        new = design.pos > (-1 if chunk.earlier_end is None else chunk.earlier_end + self.reach)
        return design.verdict_counts(new)

    def _design_model(self, phenotype: AdjustedPhenotype) -> NullModel:
        """That of all samples, unless the phenotype's gaps call for a design of its own."""
        own, whole = phenotype.null_model, self.whole
        return whole.null_model if own.scans_all_samples and whole.recoder else own

    def _covered(self, rows: Iterable[int]) -> Ints:
        starts, ends = np.sort([self._windows[row] for row in rows], axis=0).T
        pos, end = (self.block.sites[name].to_numpy() + self._read[1] for name in ("pos", "end"))
        return np.flatnonzero(starts.searchsorted(end, side="right") > ends.searchsorted(pos))

    def _groups(self, batch: list[list[AdjustedPhenotype]]) -> list[PhenotypeGroup]:
        by_model = defaultdict(list)
        for phenotype in (phenotype for phenotypes in batch for phenotype in phenotypes):
            by_model[self._design_model(phenotype)].append(phenotype)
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
        samples, windows = len(design.null_model.columns), self._windows
        complete = [y for y in phenotypes if len(y.raw) == samples]
        loci = self._scan(design, {y: design.window(*windows[y.row]) for y in complete})
        if gapped := [y for y in phenotypes if len(y.raw) < samples]:
            assert design.recoder is not None
            share_kept = min(len(y.raw) for y in gapped) / samples
            rows = np.flatnonzero(design.recoder.could_pass(design.coded, share_kept))
            edges = design.pos[rows].searchsorted(
                np.array([windows[y.row] for y in gapped]) + np.arange(2)
            )
            wanted = {y: rows[first:after] for y, (first, after) in zip(gapped, edges, strict=True)}
            loci += filter(None, self.workers.map(_estimable, self._scan(design, wanted)))
        explained = np.flatnonzero(design.verdict == Verdict.EXPLAINED_BY_COVARIATES)
        for row in {y.row for y in phenotypes} - {locus.phenotype.row for locus in loci}:
            lost = design.overlaps(explained, *np.array([windows[row]]).T).any()
            self.reasons[row] = NOT_ESTIMABLE if lost else NO_VARIANTS
        return loci

    def _scan(self, design: VariantDesign, rows: Mapping[AdjustedPhenotype, Ints]) -> list[Locus]:
        kinship, parts, loci = self.analysis.kinship, defaultdict(list), []
        for phenotype in (y for y, own in rows.items() if len(own)):
            parts[kinship and kinship.part_of(self.chrom_of[phenotype.row])].append(phenotype)
        for part in parts.values():
            chrom, windows = self.chrom_of[part[0].row], [rows[y] for y in part]
            found = modelled_sums(self.analysis, chrom, design, part, windows, self.workers)
            for (phenotype, sums), own in zip(found, windows, strict=True):
                start, end = self._windows[phenotype.row]
                loci.append(Locus(phenotype, design, start, end, own, *sums))
        return loci


def _estimable(locus: Locus) -> Locus | None:
    """Without the variants that cannot be tested in the phenotype's own samples."""
    assert locus.own_gram is not None
    kept = np.flatnonzero(locus.own_gram.estimable[:, 0])
    if len(kept) == len(locus.rows):
        return locus
    rows, dots = locus.rows[kept], locus.dots.take(kept, axis=1)
    return (
        replace(locus, rows=rows, dots=dots, own_gram=locus.own_gram[kept]) if len(kept) else None
    )
