"""`locusfit plot`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def plot(
    folder: Path,
    gene: str,
    /,
    *,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    population: str | None = None,
    variant_type: Literal["snp", "cnv"] | None = None,
    inputs: list[Path] | None = None,
) -> None:
    """Draw a gene's locus and its expression by genotype, as PNG, SVG or PDF.

    Parameters
    ----------
    folder
        A result of cis or trans.
    gene
        A phenotype_id of genes.tsv, or a group_id.
    out
        The figure, in the format that its name ends with. By default GENE.png, if that is new.
    population
        Draw this population's locus and lead, instead of the strongest.
    variant_type
        Draw the SNPs or the CNVs, instead of the stronger.
    inputs
        A folder that the run's input files have moved to. Repeat it for several.
    """
    import re

    from locusfit.errors import InputError
    from locusfit.qtl.results.scan_result import load_result

    if out is None:
        out = Path(re.sub(r"[^\w.-]", "_", gene) + ".png")
        if out.exists():
            raise InputError(f"{out} exists. Name it with -o to replace it, or another file.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        load_result(folder).plot(
            gene, out, population=population, variant_type=variant_type, inputs=inputs or ()
        )
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"locusfit: warning: {message}", file=sys.stderr)
    print(f"Wrote {out}", file=sys.stderr)
