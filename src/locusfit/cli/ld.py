"""`locusfit ld`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import Genotypes


def ld(
    genotypes: Genotypes,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    frequencies: bool = False,
    proxies: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    cnv: Path | None = None,
    window: int = 1_000_000,
    min_r2: Annotated[float, Parameter(name="--min-r2")] = 0.2,
    maf: float = 0.01,
    min_carriers: int = 1,
    region: str | None = None,
    samples: Path | None = None,
    variant_positions: Path | None = None,
    max_rows: int = 50_000_000,
    threads: int | None = None,
) -> None:
    """Allele frequencies, r² between variants, proxies, and the SNPs that tag CNVs.

    Parameters
    ----------
    out
        The table to write: tab-separated (.gz compresses it), or .csv or .parquet.
    frequencies
        Write each variant's allele frequency, in place of pairs.
    proxies
        Write the partners of these variants alone: IDs or CHROM:POS, or a file of them.
    cnv
        Write the best tag SNP of each of these copy-number variants (VCF or BED matrix).
    window
        The most base pairs between two variants, inclusive. A CNV counts by its whole span.
    min_r2
        Leave out pairs and proxies with a lower r².
    maf
        Leave out variants with a lower minor allele frequency in these samples.
    min_carriers
        Leave out variants that fewer samples carry. Lower than in cis, as nothing is tested here.
    region
        Keep the variants in CHROM or CHROM:START-END; with --cnv, the CNVs there.
    samples
        Keep only the samples listed in this file.
    variant_positions
        Positions for a plain genotype matrix.
    max_rows
        Stop, and write nothing, if the table would be longer.
    threads
        How many to run at once. The default is every usable core.
    """
    from locusfit.qtl.ld.run import ld as measure

    result = measure(
        genotypes, out, frequencies=frequencies, proxies=proxies, cnv=cnv, window=window,
        min_r2=min_r2, maf=maf, min_carriers=min_carriers, region=region, samples=samples,
        variant_positions=variant_positions, max_rows=max_rows, threads=threads,
    )  # fmt: skip
    print(result.summary(), f"Wrote {out}.", sep="\n", file=sys.stderr)
