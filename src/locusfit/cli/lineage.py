"""`locusfit lineage`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.errors import InputError


def lineage(
    expression: Path,
    tree: Path,
    /,
    *,
    regulators: Path,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    genes: int = 4000,
    modules: str = "60",
    lam: Annotated[float | None, Parameter(name="--lambda")] = None,
    fusion: float | None = None,
    log: Annotated[bool | None, Parameter(negative="--no-log")] = None,
    plot: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    seed: int = 1,
    threads: int | None = None,
    no_report: bool = False,
) -> None:
    """Find which regulators drive which genes along a cell lineage.

    Parameters
    ----------
    expression
        A table of genes by cell types.
    tree
        A table of cell types with the columns parent and child.
    regulators
        The candidate regulators, such as transcription factors.
    out
        The folder for the results.
    genes
        Keep this many of the most variable genes.
    modules
        How many modules to find, or a table of genes and their modules.
    lam
        The penalty, as a share of the one that selects nothing. Chosen on held-out cell types.
    fusion
        The cost of changing a weight along the tree, as a multiple of lambda, from 0 to inf.
        Chosen for each module on held-out cell types.
    log
        Take log2, after adding 1 if any value is below 1. The default is to do so if no value is
        negative and some are above 50.
    plot
        Draw these modules, or the modules of these genes, or `all`. The default is the largest six.
    seed
        For the modules and the folds.
    threads
        By default, all usable cores.
    no_report
        Do not write report.html.
    """
    from locusfit.io.formats.names import read_names
    from locusfit.regulation.lineage.result import LineageResult
    from locusfit.regulation.lineage.run import explain_by_lineage

    wanted = None if plot is None else read_names(plot, ("gene", "module"), "--plot")
    with LineageResult.folder(out, not no_report) as folder:
        result = explain_by_lineage(
            expression, tree, regulators, genes=genes,
            modules=int(modules) if modules.removeprefix("-").isdecimal() else modules,
            lam=lam, fusion=fusion, log=log, seed=seed, threads=threads,
        )  # fmt: skip
        drawn = []
        for name in result.fit["module"] if wanted == ["all"] else wanted or ():
            try:
                drawn.append(result.module_of(name))
            except InputError as error:  # a figure is not worth the loss of the whole run
                print(f"Not drawn: {error}", file=sys.stderr)
        result = result.write(folder, not no_report, result.drawings(drawn or None))
    print(result.summary(), f"\nResults are in {out}", sep="\n", file=sys.stderr)
