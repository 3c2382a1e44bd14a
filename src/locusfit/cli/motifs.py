"""`locusfit motifs`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import NoReport, Out, Replace, Threads
from locusfit.regulation.options import MotifOptions


def motifs(
    sequences: Path,
    motifs: Path,
    expression: Path,
    /,
    *,
    out: Out,
    genes: Path | None = None,
    conditions: str | None = None,
    options: Annotated[MotifOptions | None, Parameter(name="*")] = None,
    threads: Threads = None,
    replace: Replace = False,
    no_report: NoReport = False,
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
    genes
        GFF3, GTF, BED or a table with strands, for cutting promoters from the genome.
    conditions
        Fit only these columns, separated by commas.
    """
    from locusfit.regulation.motifs.result import MotifResult
    from locusfit.regulation.motifs.run import explain_by_motifs

    chosen = None if conditions is None else [name.strip() for name in conditions.split(",")]
    inputs = filter(None, (sequences, motifs, expression, genes))
    with MotifResult.destination(out, not no_report, replace, inputs) as folder:
        more = asdict(options or MotifOptions())
        more.update(conditions=chosen, threads=threads)
        result = explain_by_motifs(sequences, motifs, expression, genes=genes, **more)
        result = result.write(folder, not no_report)
    print(result.summary(), f"\nResults are in {out}", sep="\n", file=sys.stderr)
