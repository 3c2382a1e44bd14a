"""What a run found out about its own inputs, in words: relatives, swaps and genome builds."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
import polars as pl
from scipy import special

from locusfit.errors import counted, listing
from locusfit.qtl.engine.analysis import OK, Analysis
from locusfit.qtl.results.columns import FLANK
from locusfit.qtl.results.swaps import SwapCheck
from locusfit.qtl.study.counts import look_like_counts
from locusfit.qtl.study.study import Study

WARNINGS = ("swap", "genome_build")  # the kinds that call for mending the inputs

_FEW_GENES = 2000
_STRONG_MLOG10P = 2  # after Bonferroni's correction for the gene's variants
_AGREEING_BP, _DISPLACED_BP, _APART_BP = 70_000, 80_000, 100_000
_NEIGHBOURS, _LEAST_AGREEING, _FALSE_ALARM = 2, 0.15, 1e-4


class Finding(TypedDict):
    """An entry of `findings` in `run.json`."""

    kind: str
    message: str


def finding(kind: str, message: str) -> Finding:
    return {"kind": kind, "message": message}


def kinship_facts(analysis: Analysis) -> dict[str, Any]:
    """What `run.json` says of an analysis's null model."""
    found = analysis.relatedness
    return {
        "mixed_model": analysis.kinship is not None,
        "confounding": found and found.confounding,
        "confounding_z": found and found.z,
        "repeated_samples": found and found.repeats,
    }


def relatedness_findings(study: Study, analyses: Sequence[Analysis]) -> Iterator[Finding]:
    """Nothing is said of unrelated samples under least squares."""
    for analysis in analyses:
        found, kinship = analysis.relatedness, analysis.kinship
        if analysis.variant_type != "snp" or found is None:
            continue
        seen = []
        if found.repeats:
            names = np.array(study.samples)[analysis.samples]
            later = np.flatnonzero(found.donors != np.arange(len(names)))
            pairs = listing((f"{names[found.donors[k]]} = {names[k]}" for k in later), 3)
            donors = counted(len(names) - found.repeats, "donor")
            seen.append(f"The {len(names):,} samples are from {donors} ({pairs}).")
        if found.is_confounded:
            seen.append(
                "Relatives or ancestry remain after the covariates: least squares would inflate "
                f"χ² {1 + (found.confounding or 0):.3g} times for a wholly heritable gene."
            )
        if kinship is None:
            done = "--kinship none ignores that, so some eGenes may be false."
        elif study.arguments["kinship"] is not None:
            done = "A mixed model was fitted, with the given kinship on every chromosome."
        else:
            without = (
                "other chromosomes than the one tested" if kinship.parts else "every chromosome"
            )
            done = f"A mixed model was fitted, with a kinship from {without}."
        if seen or kinship:
            label = f"{analysis.name}: " if analysis.name else ""
            yield finding("relatedness", label + " ".join([*seen, done]))


def count_findings(study: Study) -> Iterator[Finding]:
    if study.count_scale is None and look_like_counts(study.values):
        yield finding(
            "counts",
            "The phenotypes look like raw read counts. They were taken as they are, so differences "
            "in library size are noise in them. Run prepare first, or use cis --family negbin.",
        )
    rows = len(study.phenotypes)
    if study.read_as_counts and study.arguments["library_sizes"] is None and rows < _FEW_GENES:
        yield finding(
            "counts",
            f"Library sizes are the sums of only {counted(rows, 'gene')}, so one gene's eQTL can "
            "move them. If the file is a part of the counts, give --library-sizes.",
        )


def flank_findings(peaks: pl.DataFrame) -> Iterator[Finding]:
    if flanks := len(peaks.filter(peak=FLANK)):
        yield finding(
            "flank",
            f"In {counted(flanks, 'gene')}, the window holds only the flank of a stronger QTL "
            "further along the chromosome (peak in genes.tsv). Those are not significant.",
        )


def swap_findings(study: Study, swaps: SwapCheck | None) -> Iterator[Finding]:
    if swaps is None or not swaps.suspect.any():
        return
    suspects = swaps.samples[np.argsort(-swaps.evidence)[: swaps.suspect.sum()]].tolist()
    names = (
        study.samples[k]
        + (f" fits {study.samples[swaps.matches[k]]}" if k in swaps.matches else "")
        for k in suspects
    )
    yield finding(
        "swap",
        f"Likely swap: in {counted(len(suspects), 'sample')} ({listing(names)}) the expression "
        "does not fit the genotypes. Check the labels before using these results.",
    )


def genome_build_findings(genes: pl.DataFrame) -> Iterator[Finding]:
    """Strong cis leads lie near their genes. Between builds, neighbours' leads share an offset.

    By chance, two neighbours' leads lie as often at opposite offsets as at equal ones.
    """
    if "mlog10p" not in genes.columns:
        return
    pos, start, end = pl.col("pos"), pl.col("phenotype_start"), pl.col("phenotype_end")
    leads = (
        genes.filter(pl.col("mlog10p") - pl.col("num_var").log10() > _STRONG_MLOG10P, status=OK)
        .unique(["chrom", "pos"], keep="first", maintain_order=True)
        .select("chrom", "pos", offset=pos - pos.clip(start, end))
    )
    chrom, place, offset = (column.to_numpy() for column in leads)
    first = np.repeat(np.arange(len(leads)), _NEIGHBOURS)
    second = first + np.tile(np.arange(1, _NEIGHBOURS + 1), len(leads))
    first, second = first[second < len(leads)], second[second < len(leads)]
    # Genes that one eQTL moves together say the same thing twice.
    apart = (chrom[first] == chrom[second]) & (np.abs(place[first] - place[second]) > _APART_BP)
    a, b = offset[first[apart]], offset[second[apart]]
    displaced = np.minimum(np.abs(a), np.abs(b)) > _DISPLACED_BP
    equal, opposite = (displaced & (np.abs(gap) < _AGREEING_BP) for gap in (a - b, a + b))
    chance = special.bdtrc(equal.sum() - 1, equal.sum() + opposite.sum(), 0.5)
    if equal.sum() > _LEAST_AGREEING * len(a) and chance < _FALSE_ALARM:
        yield finding(
            "genome_build",
            "The genes and the variants seem to be on different genome builds: the strongest "
            f"eQTLs of neighbouring genes all lie about {np.median(np.abs(a[equal])) / 1e6:.2g} Mb "
            "to one side of them. Put both on one build, and map again.",
        )
