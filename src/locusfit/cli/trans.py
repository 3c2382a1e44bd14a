"""`locusfit trans`."""

from typing import Annotated

from cyclopts import Parameter

from locusfit.cli import study_options as shared
from locusfit.qtl.options import TransOptions


def trans(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    /,
    *,
    out: shared.Out,
    files: shared.StudyFiles | None = None,
    cnv: shared.CopyNumbers = None,
    options: Annotated[TransOptions | None, Parameter(name="*", group=shared.STATISTICS)] = None,
    execution: shared.Execution | None = None,
) -> None:
    """Map trans-eQTLs: every variant against every gene, with permutations and hotspots."""
    from locusfit.qtl.trans.run import map_trans

    shared.run_on_study(map_trans, genotypes, phenotypes, out, files, options, execution, cnv=cnv)
