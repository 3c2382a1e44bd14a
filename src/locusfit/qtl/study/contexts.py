"""Contexts, such as tissues or cell types: each is read as a study, then set side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.contexts import CONTEXT, ByContext, context_files, has_context
from locusfit.io.formats.prepared import list_paths
from locusfit.io.table.text import rereadable
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import AlignedVariants

_BY_CONTEXT = ("phenotypes", "covariates", "library_sizes", "sample_map", "samples")


def context_arguments(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each context, the arguments of `read_study` that may differ between them."""
    patterns = {name: value for name, value in given.items() if has_context(value)}
    if patterns.keys() - set(_BY_CONTEXT) or not patterns.keys() & set(_BY_CONTEXT[:2]):
        raise InputError(
            f"{CONTEXT} goes in the path of the phenotypes or the covariates, and then also "
            "--library-sizes, --sample-map or --samples may have it."
        )
    files = {name: _by_context(patterns[name]) for name in _BY_CONTEXT if name in patterns}
    first = next(iter(files))
    if isinstance(files[first], ByContext):
        contexts = list(files[first])
    else:
        contexts = _without_other_inputs(files[first], first, files, given)
    if not contexts:
        raise InputError(f"No file matches {patterns[first]}.")
    for name, found in files.items():
        if absent := [context for context in contexts if context not in found]:
            raise InputError(f"No file matches {patterns[name]} for the context {listing(absent)}.")
    common = {
        name: list(given[name]) if isinstance(given[name], Iterator) else rereadable(given[name])
        for name in (*_BY_CONTEXT, "phenotype_positions")
        if name not in files
    }
    return {
        context: common | {name: found[context] for name, found in files.items()}
        for context in contexts
    }


def _by_context(source: Any) -> Mapping[str, Any]:
    return source if isinstance(source, ByContext) else context_files(source)


def _without_other_inputs(
    found: Mapping[str, Path],
    own: str,
    files: Mapping[str, Mapping[str, Path]],
    given: Mapping[str, Any],
) -> list[str]:
    """`{context}.tsv` also matches `liver.covariates.tsv` and `genotypes.tsv`."""
    others = [Path(value) for value in given.values() if isinstance(value, str | Path)]
    others += [side for path in found.values() for side in list_paths(path)]
    for name, paths in files.items():
        others += [path for key, path in paths.items() if name != own and key in found]
    taken = {path.expanduser().absolute() for path in others}
    return [context for context, path in found.items() if path not in taken]


def all_phenotypes(parts: Mapping[str, Study]) -> pl.DataFrame:
    """Every context's phenotypes, each once."""
    table = pl.concat([part.phenotypes.drop("selected") for part in parts.values()], how="diagonal")
    places = table.drop_nulls("chrom").unique(["phenotype_id", "chrom", "start", "end"])
    if len(moved := places.filter(pl.col("phenotype_id").is_duplicated())):
        raise InputError(
            f"The contexts give {listing(moved['phenotype_id'].unique().sort())} different "
            "positions. Give one set with --phenotype-positions."
        )
    placed_first = table.sort(pl.col("chrom").is_null(), maintain_order=True)
    return placed_first.unique("phenotype_id", keep="first", maintain_order=True)


def side_by_side(parts: Mapping[str, Study], phenotypes: pl.DataFrame) -> Study:
    """One study whose samples are those of each context in turn. A phenotype that a context
    lacks is missing in its samples. Each part keeps its own covariates and kinship."""
    studies = list(parts.values())
    first, ends = studies[0], np.cumsum([len(part.samples) for part in studies])
    row = {name: k for k, name in enumerate(phenotypes["phenotype_id"])}
    values = np.full((len(phenotypes), ends[-1]), np.nan)
    for part, end in zip(studies, ends, strict=True):
        rows = [row[name] for name in part.phenotypes["phenotype_id"]]
        values[rows, end - len(part.samples) : end] = part.values
    names = {key: own for part in studies for key, own in part.genotypes.names.items()}
    columns = np.concatenate([part.genotypes.columns for part in studies])
    alike = len({part.count_scale for part in studies}) == 1
    sizes = [part.library_sizes for part in studies if part.library_sizes is not None]
    largest_last = sorted(studies, key=lambda part: len(part.samples))
    read = {(c["name"], c["type"]): c for part in largest_last for c in part.covariates_read}
    return replace(
        first,
        samples=tuple(f"{id_} ({name})" for name, part in parts.items() for id_ in part.samples),
        genotypes=AlignedVariants(first.genotypes.source, columns, names),
        phenotypes=phenotypes,
        values=values,
        covariates=np.empty((ends[-1], 0)),
        covariate_names=tuple(dict.fromkeys(n for part in studies for n in part.covariate_names)),
        covariates_read=tuple(read.values()),
        samples_left_out={
            f"[{name}] {reason}": ids
            for name, part in parts.items()
            for reason, ids in part.samples_left_out.items()
        },
        paths=tuple(dict.fromkeys(path for part in studies for path in part.paths)),
        stamps={path: stamp for part in studies for path, stamp in part.stamps.items()},
        count_scale=first.count_scale if alike else None,
        library_sizes=np.concatenate(sizes) if alike and len(sizes) == len(parts) else None,
        contexts={name: replace(part, values=np.empty((0, 0))) for name, part in parts.items()},
    )
