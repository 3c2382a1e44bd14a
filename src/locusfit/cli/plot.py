"""`locusfit plot`."""

import sys
import warnings
from inspect import signature
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def plot(
    folder: Path,
    gene: str | None = None,
    /,
    *,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    context: str | None = None,
    population: str | None = None,
    variant_type: Literal["snp", "cnv"] | None = None,
    inputs: list[Path] | None = None,
) -> None:
    """Draw a result's figure, such as a gene's locus and expression, as PNG, SVG or PDF.

    Parameters
    ----------
    folder
        A result of cis, trans, train, coloc, twas or replicate.
    gene
        A phenotype_id, gene_name or group_id. A result of cis or trans needs one.
    out
        The figure, in the format that its name ends with. By default GENE.png, if that is new.
    context
        Draw this context's locus and lead, instead of the strongest.
    population
        Draw this population's locus and lead, instead of the strongest.
    variant_type
        Draw the SNPs or the CNVs, instead of the stronger.
    inputs
        A folder that the run's input files have moved to. Repeat it for several.
    """
    import re

    import locusfit
    from locusfit.errors import InputError
    from locusfit.io.output.folder import loader_of, read_run

    command = read_run(folder, "cis", "trans", "train", "coloc", "twas", "replicate")["command"]
    draw = getattr(locusfit, loader_of(command))(folder).plot
    given = {"gene": gene, "population": population, "variant_type": variant_type, "inputs": inputs}
    given["context"] = context
    chosen = {name: value for name, value in given.items() if value is not None}
    if unused := sorted(chosen.keys() - signature(draw).parameters.keys()):
        raise InputError(f"The figure of `{command}` takes no {unused[0].replace('_', ' ')}.")
    if gene is None and command in ("cis", "trans"):
        raise InputError(f"Name a gene to draw: locusfit plot {folder} GENE.")
    if out is None:
        out = Path(re.sub(r"[^\w.-]", "_", gene or command) + ".png")
        if out.exists():
            raise InputError(f"{out} exists. Name it with -o to replace it, or another file.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        draw(path=out, **chosen)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"locusfit: warning: {message}", file=sys.stderr)
    print(f"Wrote {out}", file=sys.stderr)
