"""`locusfit prepare`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from locusfit.parameters import documented
from locusfit.qtl.study.parameters import PREPARE_PARAMETERS


@documented(
    PREPARE_PARAMETERS,
    out="The BED file to write, such as expression.bed.gz. Each gene's status and each sample's "
    "factor go beside it, in NAME.genes.tsv and NAME.samples.tsv.",
)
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
    """Turn raw RNA-seq counts into a TMM-normalised phenotype file."""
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
