"""Phenotypes that are read counts, or that lead back to them, and their library sizes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError, listing
from locusfit.io.formats.prepared import list_paths
from locusfit.io.table.cells import name_key

if TYPE_CHECKING:
    from locusfit.qtl.study.study import Study

CountScale = Literal["log2-cpm", "cpm", "counts"]
_SIZE_NAMES = ("librarysize", "libsize", "size", "total", "depth")
_FACTOR_NAMES = ("tmmfactor", "normfactors")
_ENOUGH_GENES, _UNEVEN_TOTALS = 100, 1.5


def as_counts(values: Floats, scale: CountScale, sizes: Floats) -> Floats:
    """Genes by samples. `sizes` are the library sizes that the values were scaled by."""
    if scale == "counts":
        return values
    return (np.exp2(values) - 1 if scale == "log2-cpm" else values) * (sizes / 1e6)


def given_sizes(table: pl.DataFrame, samples: Sequence[str]) -> Floats:
    """The one column of a table, or the library sizes and any factors of `prepare` or edgeR."""
    named = {name_key(name): name for name in table.columns}
    sizes = [named[key] for key in _SIZE_NAMES if key in named][:1] or table.columns
    chosen = table.select(*sizes, *(named[key] for key in _FACTOR_NAMES if key in named))
    if len(sizes) != 1 or not all(kind.is_numeric() for kind in chosen.dtypes):
        raise InputError(
            "--library-sizes needs one column of numbers beside the samples, or one called "
            f"library_size. It has {listing(table.columns)}."
        )
    return positive_sizes(chosen.to_numpy().astype(float).prod(1), samples)


def positive_sizes(sizes: Floats, samples: Sequence[str]) -> Floats:
    if empty := [name for name, size in zip(samples, sizes, strict=True) if not size > 0]:
        raise InputError(
            f"The library size of {listing(empty)} is not above 0. Leave them out with --samples."
        )
    return sizes


def prepared_scale(
    source: Any, samples: Sequence[str], values: Floats
) -> tuple[CountScale, Floats] | tuple[None, None]:
    """The scale and effective library sizes of phenotypes that came from `prepare`.

    A file tells by the list of samples beside it, provided that the values still agree with that.
    """
    with suppress(OSError, pl.exceptions.PolarsError, AttributeError, IndexError):
        if isinstance(source, str | os.PathLike):
            text = list_paths(Path(source).expanduser())[1].read_bytes()
            table = pl.read_csv(text, separator="\t", infer_schema=False)
            scale = table["scale"][0]
        else:
            table, scale = source.samples, source.scale
        table = pl.DataFrame({"sample": samples}).join(
            table, "sample", "left", maintain_order="left"
        )
        totals, factors = (table[n].cast(float).to_numpy() for n in ("library_size", "tmm_factor"))
        if scale in get_args(CountScale) and not (values < 0).any():
            with np.errstate(over="ignore"):
                found = np.nansum(as_counts(values, scale, totals * factors), axis=0)
            if (found <= totals * (1 + 1e-6)).all():
                return scale, found if scale == "counts" else totals * factors
    return None, None


def refuse_prepared_counts(study: "Study") -> None:
    """Every model but the count model would take them for normalised expression."""
    if any(part.count_scale == "counts" for part in study.contexts.values() or [study]):
        raise InputError(
            "The phenotypes are the raw counts of prepare --counts, which only cis --family negbin "
            "takes. For anything else, run prepare without --counts."
        )


def look_like_counts(values: Floats) -> bool:
    """Are they many genes' whole numbers, whose totals differ as library sizes do?"""
    some = values[:: max(1, len(values) // _ENOUGH_GENES)]
    if len(some) < _ENOUGH_GENES or _are_no_counts(some).any():
        return False
    totals = np.nansum(values, axis=0)
    return bool(totals.max() > _UNEVEN_TOTALS * totals.min())


def _are_no_counts(values: Floats) -> Bools:
    return (values < 0) | (values > np.floor(values))


def _require_counts(values: Floats, ids: Sequence[str], samples: Sequence[str]) -> None:
    wrong = _are_no_counts(values)
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), wrong.shape[1])
        raise InputError(
            f"--family negbin takes raw counts, but {ids[row]} is {values[row, column]:.4g} in "
            f"{samples[column]}. Use prepare --counts, round estimated counts, or map normalised "
            "values without --family."
        )


def from_counts(study: "Study") -> "Study":
    """A study of raw counts as log2(CPM + 1). Latent factors and the checks of samples need that
    scale, and the count model leads back from it exactly."""
    if study.read_as_counts:
        return study
    _require_counts(study.values, study.phenotypes["phenotype_id"].to_list(), study.samples)
    sizes = study.library_sizes
    sizes = positive_sizes(np.nansum(study.values, 0) if sizes is None else sizes, study.samples)
    values = np.log2(study.values * (1e6 / sizes) + 1)
    return replace(
        study, values=values, count_scale="log2-cpm", library_sizes=sizes, read_as_counts=True
    )
