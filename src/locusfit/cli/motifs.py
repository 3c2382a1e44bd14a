"""`locusfit motifs`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def motifs(
    sequences: Path,
    motifs: Path,
    expression: Path,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    genes: Path | None = None,
    upstream: int | None = None,
    threshold: float = 0.8,
    conditions: str | None = None,
    method: Literal["elastic-net", "stepwise", "ols"] = "elastic-net",
    l1_ratio: float = 0.5,
    folds: int = 10,
    seed: int = 1,
    threads: int | None = None,
    no_report: bool = False,
) -> None:
    """Find which transcription-factor motifs explain expression.

    Parameters
    ----------
    sequences
        FASTA: a promoter for each gene, or with --genes a genome.
    motifs
        A MEME, JASPAR, TRANSFAC, HOMER or YeTFaSCo file, or a folder of them.
    expression
        A table of genes by conditions, such as log ratios.
    out
        The folder for the results.
    genes
        GFF3, GTF, BED or a table with strands, for cutting promoters from the genome.
    upstream
        Promoter length: 600 for a genome. A promoter file is used whole unless this is given.
    threshold
        A match scores at least this share of the motif's best possible log-odds.
    conditions
        Fit only these columns, separated by commas.
    method
        Cross-validated elastic net, stepwise selection by AIC, or least squares on all motifs.
    l1_ratio
        The lasso's share of the elastic net.
    folds
        For the held-out r².
    seed
        For drawing the folds.
    threads
        By default, all usable cores.
    no_report
        Do not write report.html.
    """
    from locusfit.regulation.motifs.result import MotifResult
    from locusfit.regulation.motifs.run import explain_by_motifs

    chosen = None if conditions is None else [name.strip() for name in conditions.split(",")]
    with MotifResult.folder(out, not no_report) as folder:
        result = explain_by_motifs(
            sequences, motifs, expression, genes=genes, upstream=upstream, threshold=threshold,
            conditions=chosen, method=method, l1_ratio=l1_ratio, folds=folds, seed=seed,
            threads=threads,
        )  # fmt: skip
        result = result.write(folder, not no_report)
    print(result.summary(), f"\nResults are in {out}", sep="\n", file=sys.stderr)
