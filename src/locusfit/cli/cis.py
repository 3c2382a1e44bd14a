"""`locusfit cis`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli import study_options as shared
from locusfit.errors import InputError
from locusfit.qtl.options import CisOptions


def cis(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    /,
    *,
    out: shared.Out,
    files: shared.StudyFiles | None = None,
    cnv: shared.CopyNumbers = None,
    interaction: Annotated[Path | None, Parameter(group=shared.INPUTS)] = None,
    groups: Annotated[Path | None, Parameter(group=shared.INPUTS)] = None,
    library_sizes: Annotated[Path | None, Parameter(group=shared.INPUTS)] = None,
    options: Annotated[CisOptions | None, Parameter(name="*", group=shared.STATISTICS)] = None,
    execution: shared.Execution | None = None,
) -> None:
    """Map cis-eQTLs: the variants near each gene, with permutations and FDR.

    With {context} in the path of the phenotypes or covariates, it maps each tissue or cell type
    that matches, and estimates how effects are shared between them.

    Parameters
    ----------
    interaction
        A table of samples and one variable, numeric or with two levels, to test genotype by.
        Ranks would distort the slopes, so the default --transform then only pulls in outliers.
    groups
        A table of phenotypes and their groups. Each group gets one test. By default a QTLtools
        file's gid gives them; `none` turns that off.
    library_sizes
        A table of samples and their sizes, for --family negbin. By default, the sums of all rows.
    """
    from locusfit.qtl.cis.run import map_cis
    from locusfit.qtl.study.conflicts import refuse_conflicts

    if interaction is not None and not (interaction.suffix or interaction.expanduser().exists()):
        raise InputError(
            f"{interaction}: no such file. --interaction takes a table of samples and one "
            "variable, and not the name of a covariate."
        )
    extra = {
        "cnv": cnv,
        "interaction": interaction,
        "groups": groups,
        "library_sizes": library_sizes,
    }
    # Reading can take minutes, and a shard would leave its converted genotypes behind.
    named = {"phenotypes": phenotypes, **vars(files or shared.StudyFiles()), **extra}
    refuse_conflicts(named, options or CisOptions())
    shared.run_on_study(map_cis, genotypes, phenotypes, out, files, options, execution, **extra)
