"""The association of each variant around a lead, and its LD with that lead."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes.source import VariantBlock
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.engine.windows import modelled_sums
from locusfit.qtl.inspect.leads import Lead, Leads, analysis_name_of
from locusfit.qtl.inspect.sketches import TestedWindow, linkage, sketch_table
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.regions import variants_per_region
from locusfit.stats import tails

Result = TypeVar("Result")
Window = tuple[str, int, int]
_WINDOWS_PER_REGION = 3  # every gene of a region is multiplied by all of its variants


@dataclass(frozen=True)
class Marks:
    """By variant: the rank of each independent signal, and the PIP within each credible set."""

    signals: dict[str, int]
    sets: dict[int, dict[str, float]]


@dataclass(frozen=True)
class LocusView:
    """Some of the `tested` variants of a window. `ld` is r² with the lead, if it is known."""

    window: Window
    tested: int
    variant_id: list[str]
    pos: Ints
    end: Ints
    mlog10p: Floats
    ld: Floats | None
    marks: Marks


def locus_views(context: Leads, leads: Sequence[Lead]) -> list[LocusView]:
    """Every variant of each lead's window."""
    marks = marks_of(context.result, leads)

    def views(_: Analysis, block: VariantBlock, own: Mapping[int, TestedWindow]) -> list[LocusView]:
        return [_view(context, leads[k], block, tested, marks[k]) for k, tested in own.items()]

    found = {
        place: view
        for places, part in _tested_again(context, leads, views)
        for place, view in zip(places, part, strict=True)
    }
    return [found[place] for place in range(len(leads))]


def sketches_of(context: Leads, leads: Sequence[Lead]) -> pl.DataFrame:
    """The `sketch_table` of one or more leads, for which no scan has left one."""

    def table(analysis: Analysis, block: VariantBlock, own: Mapping[int, TestedWindow]) -> Any:
        return sketch_table(context.study, analysis, block, list(own.values()))

    places, tables = zip(*_tested_again(context, leads, table), strict=True)
    return pl.concat(tables, how="diagonal")[np.argsort(np.concatenate(places))]


def _tested_again(
    context: Leads,
    leads: Sequence[Lead],
    use: Callable[[Analysis, VariantBlock, Mapping[int, TestedWindow]], Result],
) -> list[tuple[list[int], Result]]:
    """Read each region once, and `use` its windows, which are keyed by place among the leads."""
    windows = [window_of(context.result, lead) for lead in leads]
    phenotypes: dict[int, AdjustedPhenotype] = {}
    regions = []
    for analysis, places in context.by_analysis(leads):
        own = context.phenotypes(analysis, [leads[place] for place in places])
        phenotypes.update(zip(places, own, strict=True))
        regions += [(analysis, part) for part in _neighbours(analysis, places, windows)]

    def test(region: tuple[Analysis, list[int]]) -> tuple[list[int], Result]:
        analysis, places = region
        block = _read(analysis, [windows[place] for place in places])
        site_of = {name: site for site, name in enumerate(block.sites["variant_id"].to_list())}
        chrom, by_model, tested = chromosome_key(leads[places[0]]["chrom"]), defaultdict(list), {}
        for place in places:
            by_model[phenotypes[place].null_model].append(place)
        for null_model, members in by_model.items():
            sites, workers = np.arange(len(block)), context.workers
            design = VariantDesign.build(
                analysis, null_model, block, sites, context.options, workers
            )
            own = [phenotypes[k] for k in members]
            rows = [design.window(*windows[k][1:]) for k in members]
            sums = modelled_sums(analysis, chrom, design, own, rows, workers)
            for k, near, (phenotype, (dots, gram)) in zip(members, rows, sums, strict=True):
                weights = gram.weights if gram else design.gram.weights[near]
                fits, scale = Fits(design.form, weights, dots, design.dof), design.scale
                lead = int(near.searchsorted(site_of[leads[k]["variant_id"]]))
                tested[k] = TestedWindow(
                    phenotype, design, near, fits.scores(scale), scale, lead, fits[np.array([lead])]
                )
        return list(tested), use(analysis, block, tested)

    return context.workers.map(test, regions)


def _view(
    context: Leads, lead: Lead, block: VariantBlock, tested: TestedWindow, marks: Marks
) -> LocusView:
    design, rows = tested.design, tested.rows
    return LocusView(
        window_of(context.result, lead),
        len(rows),
        block.sites["variant_id"][design.sites[rows]].to_list(),
        design.pos[rows],
        design.end[rows],
        tails.mlog10(tested.scale.log_p(tested.scores)),
        linkage(design, block, np.r_[rows[tested.lead], rows][None])[0, 1:],
        marks,
    )


def stored_locus(result: ScanResult, lead: Lead) -> LocusView:
    """What the folder alone holds: the lead, and the pairs that were written."""
    marks, window = marks_of(result, [lead])[0], window_of(result, lead)
    names = ["variant_id", "pos", "mlog10p"]
    parts = [pl.DataFrame({name: [lead[name]] for name in names})]
    for prefix in ("pairs/", "significant_pairs.parquet"):
        if (pairs := result.scan(prefix)) is not None:
            own = pairs.filter(**_labels(lead), chrom=lead["chrom"])
            if result.run["command"] == "trans":
                own = own.filter(pl.col("pos").is_between(*window[1:]))
            parts.append(own.select(names).collect())
    table = pl.concat(parts, how="vertical_relaxed").unique("variant_id", maintain_order=True)
    pos, mlog10p = table["pos"].to_numpy(), table["mlog10p"].to_numpy()
    ids = table["variant_id"].to_list()
    return LocusView(window, lead["num_var"], ids, pos, pos, mlog10p, None, marks)


def window_of(result: ScanResult, lead: Lead) -> Window:
    """A cis gene's own window, or one around a trans lead that leaves out the untested pairs."""
    options = result.run["options"]
    reach = options["window"]
    if result.run["command"] == "cis":
        reach = options["cnv_window"] if lead.get("variant_type") == "cnv" else reach
        start, end = lead["phenotype_start"] - reach, lead["phenotype_end"] + reach
        return lead["phenotype_chrom"], max(start, 0), end
    start, end, gap = lead["pos"] - reach, lead["pos"] + reach, options.get("exclude_cis")
    if gap and lead.get("phenotype_chrom") == chromosome_key(lead["chrom"]):
        if lead["pos"] < lead["phenotype_start"]:
            end = max(min(end, lead["phenotype_start"] - gap - 1), lead["pos"])
        else:
            start = min(max(start, lead["phenotype_end"] + gap + 1), lead["pos"])
    return lead["chrom"], max(start, 0), end


def marks_of(result: ScanResult, leads: Sequence[Lead]) -> list[Marks]:
    marks = {_group(lead): Marks({}, {}) for lead in leads}
    for row in _rows_about(result.signals, leads):
        if _group(row) in marks:
            marks[_group(row)].signals[row["variant_id"]] = row["rank"]
    for row in _rows_about(result.credible_sets, leads):
        if _group(row) in marks:
            marks[_group(row)].sets.setdefault(int(row["cs_id"]), {})[row["variant_id"]] = row[
                "pip"
            ]
    return [marks[_group(lead)] for lead in leads]


def _rows_about(table: pl.DataFrame | None, leads: Sequence[Lead]) -> list[Lead]:
    if table is None:
        return []
    wanted = (
        pl.col(name).is_in([lead[name] for lead in leads if lead[name] is not None])
        for name in ("phenotype_id", "group_id")
        if name in table.columns
    )
    return table.filter(pl.any_horizontal(wanted)).to_dicts()


def _group(row: Lead) -> tuple[str | None, ...]:
    """A group's signals belong to all of its phenotypes."""
    alone = None if row.get("group_id") else row["phenotype_id"]
    return alone, row.get("group_id"), analysis_name_of(row), row.get("variant_type")


def _labels(lead: Lead) -> dict[str, str]:
    return {
        key: lead[key]
        for key in ("phenotype_id", "context", "population", "variant_type")
        if key in lead
    }


def _neighbours(
    analysis: Analysis, places: list[int], windows: Sequence[Window]
) -> Iterator[list[int]]:
    """Runs of overlapping windows, each short enough to hold in memory."""
    limit = variants_per_region(len(analysis.samples))
    count, may_overflow = analysis.variants.count, analysis.variants.total > limit
    run: list[int] = []
    for place in sorted(places, key=windows.__getitem__):
        chrom, start, end = windows[place]
        if run:
            first, last = windows[run[0]], windows[run[-1]]
            apart = chrom != last[0] or start > last[2]
            long = end - first[1] > _WINDOWS_PER_REGION * (end - start)
            if (
                apart
                or long
                or (may_overflow and count(chromosome_key(chrom), first[1], end) > limit)
            ):
                yield run
                run = []
        run.append(place)
    yield run


def _read(analysis: Analysis, windows: Sequence[Window]) -> VariantBlock:
    variants, (chrom, start, _), end = analysis.variants, windows[0], max(w[2] for w in windows)
    if variants.names.get(chrom):
        return variants.read(chrom, start, end, analysis.samples)
    return variants.source.read(chrom, start, end, variants.columns[analysis.samples])
