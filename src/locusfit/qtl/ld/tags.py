"""Each copy-number variant's best tag SNP."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.io.genotypes.source import VariantBlock
from locusfit.qtl.ld.reference import ROUNDING, Centred, LdReference, tiles

WELL_TAGGED = 0.8
TAG_SCHEMA = {"tag_id": pl.String, "r2": pl.Float64, "tag_pos": pl.Int64}
# Either allele is symbolic, a breakend, or spelt out at 50 bases or more.
_STRUCTURAL = pl.any_horizontal(
    pl.col("effect_allele", "other_allele").str.contains(r"^<|[\[\]]|.{50}").fill_null(False)
)


def best_tags(
    reference: LdReference,
    cnvs: VariantBlock,
    names: Sequence[str],
    window: int,
    populations: Sequence[Ints] = (),
) -> pl.DataFrame:
    """A row for each CNV of one chromosome, which the reference calls by `names`.

    A tag lies within `window` of the CNV's span, and the lowest position wins a tie. The row is
    null where there is none, or the CNV does not vary. With the samples of several `populations`,
    r² is within them: frequencies that differ between them would correlate unlinked variants.
    """
    starts, ends = cnvs.pos - window, cnvs.sites["end"].to_numpy() + window
    best, tags = np.full(len(cnvs), -1.0), np.full((len(cnvs), 3), None)
    for snps in _snps_near(reference, names, starts, ends):
        near = np.flatnonzero((starts <= snps.pos[-1]) & (ends >= snps.pos[0]))
        centred = Centred(snps.values, populations)
        for rows in (near[k : k + len(snps) + 64] for k in range(0, len(near), len(snps) + 64)):
            r = Centred(cnvs.values[rows], populations).correlations(centred)
            r2 = np.minimum(r**2, 1)
            r2[np.isnan(r2) | (snps.pos < starts[rows, None]) | (snps.pos > ends[rows, None])] = -1
            top = r2.max(1)
            places = (r2 >= top[:, None] - ROUNDING).argmax(1)
            for k in np.flatnonzero(top > best[rows] + ROUNDING):
                place = int(places[k])
                best[rows[k]] = top[k]
                tags[rows[k]] = snps.sites["variant_id"][place], float(top[k]), int(snps.pos[place])
    return pl.DataFrame(tags.tolist(), TAG_SCHEMA, orient="row")


def _snps_near(
    reference: LdReference, names: Sequence[str], starts: Ints, ends: Ints
) -> Iterator[VariantBlock]:
    """A file may hold both kinds of variant, and a structural one must not tag itself."""
    for chrom, first, last in reference.regions:
        near = (starts <= last) & (ends >= first)
        if chrom in names and near.any():
            span = max(first, int(starts[near].min())), min(last, int(ends[near].max()))
            for variants in reference.read(chrom, *span):
                structural = variants.sites.select(_STRUCTURAL).to_series().to_numpy()
                yield from tiles(variants[np.flatnonzero(~structural)])
