"""What a scan's page withholds, so that one summary less another never describes a few people.

Counts and allele frequencies are sums over donors. Donors who stand alike in every such sum form
a cell, and no arithmetic on the sums can split one. So sums are safe if every cell is large.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.qtl.inspect.genotype_groups import FEWEST_PEOPLE, GROUP, panels
from locusfit.qtl.inspect.leads import Leads, analysis_name_of
from locusfit.qtl.results.summary import main_analysis
from locusfit.qtl.study.study import Study
from locusfit.stats.ranks import rank_normal

_KEYS = ("phenotype_id", "context", "population", "variant_type")
_SAME_MEASUREMENTS, _COMPARED_GENES = 0.99, 100


def _small_cell_test(study: Study) -> Callable[[Iterable[Ints]], bool]:
    """Whether some sets of samples leave a few donors in a cell of their own."""
    donor, rng = study.genotypes.columns, np.random.default_rng(0)
    panel = panels(study, np.arange(len(study.samples)))

    def has_small_cell(sets: Iterable[Ints]) -> bool:
        """Each set's panels get random weights, whose sum over a donor's samples names a cell."""
        cell = np.zeros(donor.max() + 1, np.int64)
        for samples in sets:
            weights = rng.integers(1, 2**40, panel.max() + 1)
            np.add.at(cell, donor[samples], weights[panel[samples]])
        return bool((np.unique(cell[cell > 0], return_counts=True)[1] < FEWEST_PEOPLE).any())

    return has_small_cell


def revealing_contexts(context: Leads) -> list[str]:
    """Those that repeat the measurements of larger ones, but for a few donors.

    Every box, slope and p-value of such a context differs from theirs by those donors alone.
    """
    study, revealing = context.study, []
    kept: list[list[Ints]] = []  # the shown contexts' samples, grouped by their measurements
    has_small_cell = _small_cell_test(study)
    main = main_analysis(context.result.run).get("context")
    named = [(each.context, each.samples) for each in context.analyses if each.context]
    for name, samples in sorted(named, key=lambda each: (each[0] != main, -len(each[1]))):
        repeats = [any(_repeats(study, samples, each) for each in sets) for sets in kept]
        joined = [samples, *chain.from_iterable(compress(kept, repeats))]
        if any(repeats) and has_small_cell(joined):
            revealing.append(name)
        else:
            kept = [*compress(kept, np.logical_not(repeats)), joined]
    return revealing


def _repeats(study: Study, first: Ints, second: Ints) -> bool:
    """Do two sets of samples have the same values, up to normalisation, in their shared donors?"""
    donor = study.genotypes.columns
    _, here, there = np.intersect1d(donor[first], donor[second], return_indices=True)
    if len(here) < FEWEST_PEOPLE:
        return False
    measured = ~np.isnan(study.values[:, [first[here[0]], second[there[0]]]]).any(axis=1)
    rows = np.flatnonzero(measured)[:: len(study.values) // _COMPARED_GENES + 1]
    a, b = (
        np.nan_to_num(rank_normal(study.values[np.ix_(rows, samples)]))
        for samples in (first[here], second[there])
    )
    size = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return bool(np.sum((a * b).sum(axis=1) > _SAME_MEASUREMENTS * size) > np.sum(size > 0) / 2)


def shareable_genes(context: Leads) -> pl.DataFrame:
    """The genes, `withheld` where a row's sums less another's could describe a few donors.

    Such a row keeps its `af` only if it has all the samples of the main analysis, since one sum
    leaves nothing to subtract. `donors` is how many people a row has.
    """
    study, genes, donor = context.study, context.result.genes, context.study.genotypes.columns
    has_small_cell = _small_cell_test(study)
    main = analysis_name_of(dict(main_analysis(context.result.run)))
    observed = np.isfinite(study.values)
    everyone = {(each.name, each.variant_type): each.samples for each in context.analyses}
    exposed = {
        kind: has_small_cell(samples for key, samples in everyone.items() if key[1] == kind)
        for kind in sorted({kind for _, kind in everyone})
    }
    sizes = {key: len(np.unique(donor[samples])) for key, samples in everyone.items()}
    gapped = {  # the row of each phenotype that lacks a value in an analysis
        (key, study.phenotypes["phenotype_id"][row]): row
        for key, samples in everyone.items()
        for row in np.flatnonzero(~observed[:, samples].all(1)).tolist()
    }

    def samples_of(key: Any, row: int | None) -> Ints:
        return everyone[key] if row is None else everyone[key][observed[row, everyone[key]]]

    withheld, whole = np.zeros((2, len(genes)), bool)
    donors, by_lead = np.zeros(len(genes), np.int64), defaultdict(list)
    leads = genes.select("variant_id", *(key for key in _KEYS if key in genes))
    for k, lead in enumerate(leads.iter_rows(named=True)):
        if lead["variant_id"] is not None:
            key = analysis_name_of(lead), lead.get("variant_type", "snp")
            row = gapped.get((key, lead["phenotype_id"]))
            withheld[k], whole[k] = exposed[key[1]], key[0] == main and row is None
            donors[k] = sizes[key] if row is None else len(np.unique(donor[samples_of(key, row)]))
            by_lead[lead["variant_id"]].append((k, key, row))
    for rows in by_lead.values():
        sets = (samples_of(key, row) for _, key, row in rows)
        if any(row is not None for *_, row in rows) and has_small_cell(sets):
            withheld[[k for k, *_ in rows]] = True
    af = pl.when(pl.Series(whole | ~withheld)).then("af")
    return genes.with_columns(af=af, withheld=withheld, donors=donors)


def shareable_groups(table: pl.DataFrame) -> pl.Series:
    """The `groups` of some `shareable_genes`, less the small ones, which then look like empty ones.

    Withheld rows lose their counts. Where they have one lead in nearly as many donors they show
    the same parts of each box, or a box that one more donor completes would give that donor away.
    """
    groups = [np.frombuffer(packed, GROUP) for packed in table["groups"].to_list()]
    groups = [own[own["people"] > 0] for own in groups]
    alike = [name for name in ("variant_id", "population") if name in table]
    step = pl.col("donors").diff().fill_null(0) >= FEWEST_PEOPLE
    neighbours = (
        table.select(*alike, "donors", "withheld")
        .with_row_index()
        .filter("withheld")
        .sort("donors")
        .group_by(*alike, step.cum_sum().over(alike))
        .agg("index")
    )
    for rows in neighbours["index"].to_list():
        for row, own in zip(rows, _common_parts([groups[row] for row in rows]), strict=True):
            groups[row] = own
    return pl.Series([own.tobytes() for own in groups], dtype=pl.Binary)


def _common_parts(rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each row's `GROUP` records without counts, and with only what all the rows can show."""
    names = [own[["population", "half", "genotype"]].tolist() for own in rows]
    gaps = defaultdict(list)
    for own, keys in zip(rows, names, strict=True):
        for key, missing in zip(keys, np.isnan(own["quantiles"]), strict=True):
            gaps[key].append(missing)
    common = {key: np.any(each, axis=0) for key, each in gaps.items() if len(each) == len(rows)}
    parts = []
    for own, keys in zip(rows, names, strict=True):
        kept = own[np.array([key in common for key in keys], bool)]
        kept["people"] = 0
        for quantiles, key in zip(
            kept["quantiles"], filter(common.__contains__, keys), strict=True
        ):
            quantiles[common[key]] = np.nan
        parts.append(kept)
    return parts
