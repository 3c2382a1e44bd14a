"""`locusfit prepare`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from locusfit.errors import InputError, listing
from locusfit.io.formats.contexts import CONTEXT, context_files
from locusfit.parameters import documented
from locusfit.qtl.study.parameters import PREPARE_PARAMETERS


@documented(
    PREPARE_PARAMETERS,
    out="The BED file to write, such as expression.bed.gz, or with --context "
    "'expression/{context}.bed.gz'. Each gene's name and status and each sample's factor go "
    "beside it, in NAME.genes.tsv and NAME.samples.tsv.",
    scale="log2(CPM + 1), which is the default, or counts per million.",
    min_cells=f"{PREPARE_PARAMETERS['min_cells']} The default is 10.",
    raw="Write the counts themselves, for cis --family negbin.",
)
def prepare(
    counts: Path,
    /,
    *,
    genes: Path | None = None,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    min_count: float | None = None,
    min_fraction: float = 0.2,
    scale: Literal["log2-cpm", "cpm"] | None = None,
    raw: Annotated[bool, Parameter(name="--counts", negative=())] = False,
    donor: str | None = None,
    context: str | None = None,
    layer: str | None = None,
    min_cells: int | None = None,
) -> None:
    """Turn raw RNA-seq counts, or single cells, into TMM-normalised phenotype files."""
    from locusfit.io.formats.prepared import list_paths
    from locusfit.io.output.atomic import refuse_overwriting
    from locusfit.qtl.tools.prepare import GENES_NEEDED, prepare as prepare_counts

    if raw and scale:
        raise InputError("--counts writes the counts as they are, so it takes no --scale.")
    options: dict[str, Any] = {"min_count": min_count, "min_fraction": min_fraction}
    options["scale"] = "counts" if raw else scale or "log2-cpm"
    of_cells = {"donor": donor, "context": context, "layer": layer, "min_cells": min_cells}
    of_cells = {name: value for name, value in of_cells.items() if value is not None}
    if of_cells or CONTEXT in str(out):
        if genes is None:
            raise InputError(f"For single cells, {GENES_NEEDED}")
        _prepare_cells(counts, genes, out, options | of_cells)
        return
    statuses, factors = list_paths(out)
    refuse_overwriting([counts, genes or counts], out, statuses, factors)
    result = prepare_counts(counts, genes, **options)
    result.save(out)
    print(result.summary(), f"Wrote {out}.", sep="\n", file=sys.stderr)
    if out.is_file() and not out.is_symlink():  # nothing goes beside a pipe or /dev/stdout
        result.save_lists(out)
        print(f"All genes are listed in {statuses}, and samples in {factors}.", file=sys.stderr)


def _prepare_cells(cells: Path, genes: Path, out: Path, options: dict[str, Any]) -> None:
    from locusfit.io.formats.prepared import list_paths
    from locusfit.io.formats.single_cells import open_cells
    from locusfit.io.output.atomic import refuse_overwriting
    from locusfit.qtl.tools.pseudobulk import cells_path, check_pattern, prepare_cells

    if "donor" not in options:
        with open_cells(cells) as opened:
            opened.refuse_as_samples()
        raise InputError("Single cells are summed by donor. Name that column with --donor.")
    check_pattern(out, "context" in options)
    result = prepare_cells(cells, genes, **options)
    targets = [Path(str(out).replace(CONTEXT, context)) for context in result]
    lists = [path for target in targets for path in list_paths(target)]
    refuse_overwriting([cells, genes], *targets, *lists, cells_path(out))
    result.save(out)
    lines = [result.summary(), f"Wrote {listing(targets)}."]
    lines.append(f"Every donor's cells are counted in {cells_path(out)}.")
    if others := [path for name, path in context_files(out).items() if name not in result]:
        lines.append(f"Not from this run, but cis would map them too: {listing(others)}.")
    print(*lines, sep="\n", file=sys.stderr)
