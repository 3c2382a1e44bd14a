"""Finds the variants and genes that a user names, and suggests near matches for the rest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import match_chromosomes
from locusfit.io.formats.positions import ENSEMBL_VERSION, read_genes_or_table
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.table.matrices import iter_matrix
from locusfit.qtl.study.regions import sites_by_region

VARIANT_HEADINGS = ("variantid", "snpid", "rsid", "snp", "marker", "variant", "variants", "id")
GENE_HEADINGS = ("phenotypeid", "geneid", "gene", "genes", "probe", "genename", "symbol", "id")
PLACE = r"^([^:]+):(\d{1,10})$"
_MOST_EXPLAINED, _MOST_COMPARED = 5, 5_000


def find_variants(
    sources: Sequence[GenotypeSource], names: Sequence[str]
) -> dict[str, pl.DataFrame]:
    """Each name's sites, with the index of their `source`. An ID goes before a chrom:pos."""
    places = [_places(source, names) for source in sources]
    # An ID that the file repeats has been given its place, or a number, to tell it apart.
    written = pl.col("variant_id").str.split(pl.format(":{}:{}", "chrom", "pos")).list.first()
    by_id, by_place = [], []
    for index, sites in _all_sites(sources):
        by_id.append(sites.with_columns(name="variant_id").filter(pl.col("name").is_in(names)))
        by_place.append(sites.with_columns(name=written).filter(pl.col("name").is_in(names)))
        by_place.append(sites.join(places[index], ["chrom", "pos"], maintain_order="left"))
    found: dict[str, pl.DataFrame] = {}
    for parts in filter(None, (by_place, by_id)):
        table = pl.concat(parts).unique(maintain_order=True)
        found |= {part["name"][0]: part.drop("name") for part in table.partition_by("name")}
    if unknown := [name for name in names if name not in found]:
        near = _near_variants(sources, unknown[:_MOST_EXPLAINED], places)
        raise _unknown("variant", unknown, near, "Name variants by ID or as chrom:pos.")
    return {name: found[name] for name in names}


def _all_sites(sources: Sequence[GenotypeSource]) -> Iterator[tuple[int, pl.DataFrame]]:
    for index, source in enumerate(sources):
        for _, sites in sites_by_region(source, len(source.samples)):
            yield index, sites.with_columns(source=index)


def _places(source: GenotypeSource, names: Sequence[str]) -> pl.DataFrame:
    parsed = [found for name in names if (found := re.match(PLACE, name))]
    spelt = match_chromosomes([found[1] for found in parsed], list(source.variant_counts))
    rows = [(chrom, int(found[2]), found[0]) for found in parsed for chrom in spelt[found[1]]]
    return pl.DataFrame(
        rows, {"chrom": pl.String, "pos": pl.Int64, "name": pl.String}, orient="row"
    )


def _near_variants(
    sources: Sequence[GenotypeSource], names: Sequence[str], places: Sequence[pl.DataFrame]
) -> list[list[str]]:
    """The nearest by position for a chrom:pos, and else by spelling."""
    alike: dict[str, list[str]] = defaultdict(list)
    nearest: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for index, sites in _all_sites(sources):
        lower = sites["variant_id"].str.to_lowercase()
        for name in names:
            half = max(len(name) // 2, len(name) - 4)
            key = name.lower()
            shares = lower.str.starts_with(key[:half]) | lower.str.ends_with(key[-half:])
            room = _MOST_COMPARED - len(alike[name])
            alike[name] += sites["variant_id"].filter(shares).head(room).to_list()
        for chrom, pos, name in places[index].filter(pl.col("name").is_in(names)).rows():
            away = sites.filter(chrom=chrom).select((pl.col("pos") - pos).abs(), "variant_id")
            nearest[name] += away.sort("pos").head(3).rows()
    return [
        [id_ for _, id_ in sorted(nearest[name])[:3]] or near_matches(name, alike[name])
        for name in names
    ]


def find_genes(
    ids: Sequence[str], names: Sequence[str], phenotypes: Any, positions: Any
) -> dict[str, list[str]]:
    """Each name's phenotypes: by ID, or by another name in either table. Probes may share one."""
    known = {id_: [id_] for id_ in ids}
    if not known.keys() >= set(names):
        others = defaultdict(list)
        for name, id_ in dict.fromkeys(_other_names(ids, phenotypes, positions)):
            others[name].append(id_)
        known = others | known
    found = {name: known.get(name) or known.get(_unversioned(name), []) for name in names}
    if unknown := [name for name in names if not found[name]]:
        near = [near_matches(name, known) for name in unknown[:_MOST_EXPLAINED]]
        advice = f"The phenotypes are {listing(ids, 3)}."
        if positions is None:
            advice += " Other names can come from --phenotype-positions."
        raise _unknown("gene", unknown, near, advice)
    return found


def _unversioned(name: str) -> str:
    return re.sub(ENSEMBL_VERSION, r"\1", name)


def _other_names(ids: Sequence[str], phenotypes: Any, positions: Any) -> Iterator[tuple[str, str]]:
    bare = {_unversioned(id_): id_ for id_ in ids}
    yield from bare.items()
    parts = iter_matrix(phenotypes)
    labels = pl.concat(part.labels for part in parts if part.labels is not None)
    tables = [labels.get_columns(), *([] if positions is None else [_text_columns(positions)])]
    for columns in tables:
        owners = max(
            ([bare.get(_unversioned(cell or "")) for cell in column] for column in columns),
            key=lambda found: len(set(found)),
        )
        for column in columns:
            if column.str.contains(r"^[-+.\d]*$").all():  # a position or a strand
                continue
            pairs = zip(column, owners, strict=True)
            yield from ((name, id_) for name, id_ in pairs if name and id_)


def _text_columns(positions: Any) -> list[pl.Series]:
    table = read_genes_or_table(positions)
    if isinstance(table, pl.DataFrame):
        return table.select("id", "name").get_columns()
    table = table.with_header_as_row()
    return [table.column(j) for j in range(len(table.sheet.header))]


def near_matches(name: str, known: Iterable[str]) -> list[str]:
    spelt = {each.lower(): each for each in known}
    return [spelt[match] for match in get_close_matches(name.lower(), spelt, 3, 0.7)]


def _unknown(noun: str, names: Sequence[str], near: list[list[str]], advice: str) -> InputError:
    told = [
        name + (f" (near matches: {', '.join(matches)})" if matches else "")
        for name, matches in zip(names, near, strict=False)
    ]
    rest = names[len(told) :]
    return InputError(f"Found no {noun} or file called {listing([*told, *rest])}. {advice}")
