"""`locusfit ld`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import Genotypes
from locusfit.parameters import documented
from locusfit.qtl.study.parameters import LD_PARAMETERS


@documented(LD_PARAMETERS)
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
    """Allele frequencies, r² between variants, proxies, and the SNPs that tag CNVs."""
    from locusfit.qtl.ld.run import ld as measure

    result = measure(
        genotypes, out, frequencies=frequencies, proxies=proxies, cnv=cnv, window=window,
        min_r2=min_r2, maf=maf, min_carriers=min_carriers, region=region, samples=samples,
        variant_positions=variant_positions, max_rows=max_rows, threads=threads,
    )  # fmt: skip
    print(result.summary(), f"Wrote {out}.", sep="\n", file=sys.stderr)
