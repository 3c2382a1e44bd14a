"""A finished run's genotypes as the variants that a GWAS is matched to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.genotypes.source import VariantBlock
from locusfit.parameters import FilePath
from locusfit.qtl.gwas.sumstats import Gwas
from locusfit.qtl.inspect.moved import moved_study
from locusfit.qtl.results.study_result import StudyResult
from locusfit.qtl.study.arguments import IN_MEMORY
from locusfit.qtl.study.regions import sites_by_region
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import AlignedVariants

GENOTYPES = "the genotypes"
_SAMPLED_REGIONS, _REGION_BP, _SAMPLED_PEOPLE = 24, 500_000, 500
_SPACED_ROWS = 2_000


def study_of(result: StudyResult, inputs: Sequence[FilePath] | FilePath) -> Study:
    """The run's inputs, read again. They must be as they were."""
    if inputs:
        folders = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        return replace(result, _study=moved_study(result, folders)).study
    try:
        return result.study
    except InputError as error:
        if IN_MEMORY in result.run["arguments"].values():
            raise
        raise InputError(
            f"{error} If it has moved, give its folder with --inputs. If it has changed, run "
            f"`{result.run['command']}` again."
        ) from error


def frequencies(block: VariantBlock, ploidy: int) -> Floats:
    """Of the effect alleles, in the first few hundred samples, which is enough to tell strands."""
    values = block.values[:, :: -(-block.values.shape[1] // _SAMPLED_PEOPLE)]
    called = values >= 0
    with np.errstate(invalid="ignore"):
        return np.where(called, values, 0).sum(axis=1) / (ploidy * called.sum(axis=1))


def meet(gwas: Gwas, variants: AlignedVariants) -> list[tuple[str, VariantBlock]]:
    """Place and check the GWAS. Returns the regions, spread over it, that it was checked in."""
    if gwas.by_id:
        gwas.place(_all_sites(variants), GENOTYPES)
    regions = []
    for chrom, table in gwas.tables.items():
        pos = table["pos"].to_numpy()[:: -(-len(table) // _SPACED_ROWS)]
        starts = np.unique(pos // _REGION_BP) * _REGION_BP
        typed = variants.count(chrom, starts, starts + _REGION_BP - 1) > 0
        regions += [(chrom, start) for start in starts[typed].tolist()]
    people = np.arange(len(variants.columns))[:_SAMPLED_PEOPLE]
    sample = [
        (chrom, variants.read(chrom, start, start + _REGION_BP - 1, people))
        for chrom, start in regions[:: -(-len(regions) // _SAMPLED_REGIONS) or 1]
    ]
    gwas.check([(chrom, block.sites) for chrom, block in sample], GENOTYPES)
    return sample


def _all_sites(variants: AlignedVariants) -> Iterator[pl.DataFrame]:
    ours = {name: chrom for chrom, names in variants.names.items() for name in names}
    for name, sites in sites_by_region(variants.source, 1, ours):
        yield sites.select("variant_id", "pos", chrom=pl.lit(ours[name]))
