"""The association of each variant around a lead, and its LD with that lead."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import VariantBlock
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.coding import Channel
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.engine.windows import modelled_sums
from locusfit.qtl.inspect.leads import Lead, Leads
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.regions import variants_per_region
from locusfit.stats import tails
from locusfit.stats.basis import residuals, row_dots

Window = tuple[str, int, int]
_WINDOWS_PER_REGION = 3  # every gene of a region is multiplied by all of its variants


@dataclass(frozen=True)
class Marks:
    """By variant: the rank of each independent signal, and the PIP within each credible set."""

    signals: dict[str, int]
    sets: dict[int, dict[str, float]]

    @property
    def variants(self) -> list[str]:
        return [*self.signals, *(name for members in self.sets.values() for name in members)]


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


def locus_views(context: Leads, leads: Sequence[Lead], most: int | None = None) -> list[LocusView]:
    """Each region is read once. Beyond `most` variants, the weaker ones are evenly thinned."""
    windows = [window_of(context.result, lead) for lead in leads]
    marks = marks_of(context.result, leads)
    phenotypes: dict[int, AdjustedPhenotype] = {}
    regions = []
    for analysis, places in context.by_analysis(leads):
        own = context.phenotypes(analysis, [leads[place] for place in places])
        phenotypes.update(zip(places, own, strict=True))
        regions += [(analysis, part) for part in _neighbours(analysis, places, windows)]

    def view(region: tuple[Analysis, list[int]]) -> dict[int, LocusView]:
        analysis, places = region
        block = _read(analysis, [windows[place] for place in places])
        names, by_model, views = block.sites["variant_id"].to_numpy(), defaultdict(list), {}
        for place in places:
            by_model[phenotypes[place].null_model].append(place)
        for null_model, members in by_model.items():
            sites, workers = np.arange(len(names)), context.workers
            design = VariantDesign.build(
                analysis, null_model, block, sites, context.options, workers
            )
            setting = _Setting(design, block, names, context.options.model)
            chrom, own = (
                chromosome_key(leads[members[0]]["chrom"]),
                [phenotypes[k] for k in members],
            )
            rows = [design.window(*windows[k][1:]) for k in members]
            sums = modelled_sums(analysis, chrom, design, own, rows, workers)
            for k, near, (_, (dots, gram)) in zip(members, rows, sums, strict=True):
                fits = Fits(design.form, (gram or design.gram[near]).weights, dots, design.dof)
                views[k] = setting.view(near, fits, leads[k], windows[k], marks[k], most)
        return views

    views = {k: v for part in context.workers.map(view, regions) for k, v in part.items()}
    return [views[place] for place in range(len(leads))]


@dataclass(frozen=True)
class _Setting:
    """A design of every variant in a block. `names` are their IDs."""

    design: VariantDesign
    block: VariantBlock
    names: Array
    model: str

    def view(
        self, rows: Ints, fits: Fits, lead: Lead, window: Window, marks: Marks, most: int | None
    ) -> LocusView:
        design = self.design
        kept = _thinned(fits.r2, self.names[rows], [lead["variant_id"], *marks.variants], most)
        log_p = tails.log_p_of_r2(fits.r2[kept], fits.residual_dof[kept], fits.tested_terms[kept])
        shown = rows[kept]
        ids = self.names[shown].tolist()
        ld = _linkage(self.model, design, self.block, shown, ids.index(lead["variant_id"]))
        pos, end = design.pos[shown], design.end[shown]
        return LocusView(window, len(rows), ids, pos, end, tails.mlog10(log_p), ld, marks)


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
    return alone, row.get("group_id"), row.get("population"), row.get("variant_type")


def _labels(lead: Lead) -> dict[str, str]:
    return {key: lead[key] for key in ("phenotype_id", "population", "variant_type") if key in lead}


def _neighbours(
    analysis: Analysis, places: list[int], windows: Sequence[Window]
) -> Iterator[list[int]]:
    """Runs of overlapping windows, each short enough to hold in memory."""
    limit = variants_per_region(len(analysis.samples))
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
                or analysis.variants.count(chromosome_key(chrom), first[1], end) > limit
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


def _thinned(strength: Floats, names: Array, wanted: Sequence[str], most: int | None) -> Ints:
    """The strongest half of `most`, an even sample of the rest, and the wanted variants."""
    if most is None or len(strength) <= most:
        return np.arange(len(strength))
    chosen = set(wanted)
    keep = np.fromiter(map(chosen.__contains__, names), bool, len(names))
    keep[np.argpartition(-strength, most // 2)[: most // 2]] = True
    keep[np.linspace(0, len(keep) - 1, most // 2).astype(int)] = True
    return np.flatnonzero(keep)


def _linkage(
    model: str, design: VariantDesign, block: VariantBlock, rows: Ints, lead: int
) -> Floats:
    """r² of allele counts within populations, whatever the model. A gap is at the mean."""
    if model in ("additive", "genotypic"):
        counts, places = design.coded.unranked, rows
    else:
        values = block.values[np.ix_(rows, design.null_model.columns)]
        counts, places = Channel.of_floats(as_floats(values)), np.arange(len(rows))
    members = design.null_model.strata[:, None] == np.unique(design.null_model.strata)
    basis = members / np.sqrt(members.sum(0))
    target, r2 = residuals(counts.centred(places[[lead]])[0], basis), []
    for part in design.blocks(places):
        centred = counts.centred(part)
        squares = row_dots(centred, centred) - np.sum((centred @ basis) ** 2, axis=1)
        r2.append((centred @ target) ** 2 / (squares * (target @ target)))
    return np.minimum(np.concatenate(r2), 1)
