"""`locusfit coloc`."""

from pathlib import Path

from locusfit.cli.study_options import NoReport, Out, Replace, Threads
from locusfit.cli.sumstat_options import SumstatLayout, announce, layout_arguments
from locusfit.parameters import documented
from locusfit.qtl.gwas.parameters import COLOC_PARAMETERS


@documented(COLOC_PARAMETERS, genes="Try these genes alone: IDs or names, separated by commas.")
def coloc(
    result: Path,
    gwas: Path,
    /,
    *,
    out: Out,
    samples_gwas: int | None = None,
    cases: int | None = None,
    sd_gwas: float | None = None,
    p1: float = 1e-4,
    p2: float = 1e-4,
    p12: float = 1e-5,
    pval: float = 1e-5,
    genes: str | None = None,
    layout: SumstatLayout | None = None,
    inputs: list[Path] | None = None,
    threads: Threads = None,
    replace: Replace = False,
    no_report: NoReport = False,
) -> None:
    """Find the genes whose eQTL shares its causal variant with a GWAS signal."""
    from locusfit.qtl.gwas.coloc import coloc as analyse

    found = analyse(
        result,
        gwas,
        out,
        samples_gwas=samples_gwas,
        cases=cases,
        sd_gwas=sd_gwas,
        p1=p1,
        p2=p2,
        p12=p12,
        pval=pval,
        genes=None if genes is None else [name.strip() for name in genes.split(",")],
        inputs=inputs or (),
        threads=threads,
        report=not no_report,
        replace=replace,
        **layout_arguments(layout),
    )
    announce(found, out)
