"""`locusfit prepare`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def prepare(
    counts: Path,
    /,
    *,
    genes: Path,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    min_count: float = 6,
    min_fraction: float = 0.2,
    scale: Literal["log2-cpm", "cpm"] = "log2-cpm",
) -> None:
    """Turn raw RNA-seq counts into a TMM-normalised phenotype file.

    Parameters
    ----------
    counts
        Read counts of genes by samples: a table, GCT, .h5ad or featureCounts output.
    genes
        Gene positions: GTF, GFF3, BED, or a table with chrom, start, end and strand.
    out
        The BED file to write, such as expression.bed.gz. Each gene's status and each sample's
        factor go beside it, in NAME.genes.tsv and NAME.samples.tsv.
    min_count
        Keep genes that have this many reads in enough samples.
    min_fraction
        The share of samples that is enough.
    scale
        log2(CPM + 1), or counts per million.
    """
    from locusfit.io.output.atomic import refuse_overwriting, write_tsv
    from locusfit.qtl.tools.prepare import prepare as prepare_counts

    # The whole name is kept, so that expression.bed.gz cannot claim someone's expression.genes.tsv.
    statuses, factors = (Path(f"{out}.{part}.tsv") for part in ("genes", "samples"))
    refuse_overwriting([counts, genes], out, statuses, factors)
    result = prepare_counts(
        counts, genes, min_count=min_count, min_fraction=min_fraction, scale=scale
    )
    result.save(out)
    print(result.summary(), f"Wrote {out}.", sep="\n", file=sys.stderr)
    if out.is_file() and not out.is_symlink():  # nothing goes beside a pipe or /dev/stdout
        write_tsv(result.genes, statuses)
        write_tsv(result.samples, factors)
        print(f"All genes are listed in {statuses}, and samples in {factors}.", file=sys.stderr)
