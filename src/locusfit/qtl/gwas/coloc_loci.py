"""Colocalises the genes of one region, from statistics that the engine computes again."""

import heapq
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.gwas.cohort import frequencies
from locusfit.qtl.gwas.posteriors import HYPOTHESES, Priors, log_bayes_factors, posteriors
from locusfit.qtl.gwas.results import ENOUGH_VARIANTS, FEW_VARIANTS, NO_SHARED_VARIANTS, ZERO_PVAL
from locusfit.qtl.gwas.signals import Linkage, Scores
from locusfit.qtl.gwas.sumstats import Gwas
from locusfit.qtl.gwas.trait import EFFECT_SD, Trait
from locusfit.stats import tails

Row = dict[str, Any]
Key = tuple[int, int]  # an analysis, and a row of the study's phenotypes

_BOTH_ASSOCIATED = 0.5  # H3 + H4, from which a gene's signals are told apart
_KEPT_LOCI = 200


@dataclass
class BestLoci:
    """The variants of the genes with the highest H4, which the figures draw."""

    _heap: list[tuple[float, Key, pl.DataFrame]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def offer(self, score: float, key: Key, table: Callable[[], pl.DataFrame]) -> None:
        if len(self._heap) < _KEPT_LOCI or (score, key) > self._heap[0][:2]:
            entry = score, key, table()
            with self._lock:
                add = heapq.heappush if len(self._heap) < _KEPT_LOCI else heapq.heappushpop
                add(self._heap, entry)

    def tables(self) -> list[pl.DataFrame]:
        """P-values are left until now, since most tables that are offered do not stay."""
        return [
            table.with_columns(
                gwas_mlog10p=tails.mlog10(tails.log_p_of_z(table["_z"].to_numpy())),
                mlog10p=tails.mlog10(
                    tails.log_p_of_t(
                        (table["slope"] / table["slope_se"]).to_numpy(), table["_dof"][0]
                    )
                ),
            ).drop("_z", "_dof")
            for *_, table in sorted(self._heap, key=lambda entry: entry[1])
        ]


class RegionColocaliser:
    """A region of one analysis, with the GWAS aligned to its variants once for all its genes."""

    def __init__(
        self,
        region: CisRegion,
        analysis: int,
        gwas: Gwas,
        trait: Trait,
        priors: Priors,
        best: BestLoci,
    ) -> None:
        self.region, self.analysis, self.priors, self.best = region, analysis, priors, best
        self.sites, variants = region.block.sites, region.analysis.variants
        self.gwas = gwas.at(
            region.chrom, self.sites, frequencies(region.block, variants.source.ploidy)
        )
        self.log_bf = trait.log_bayes_factors(self.gwas)
        self.has_direction = gwas.reader.doubt is None
        self.donors = len(np.unique(variants.columns[region.analysis.samples]))

    def rows(self) -> list[Row]:
        def each(groups: list[PhenotypeGroup]) -> list[list[Row]]:
            return self.region.workers.map(self._locus, [x for group in groups for x in group.loci])

        rows = [row for part in self.region.map_groups(each) for rows in part for row in rows]
        for gene, reason in self.region.reasons.items():
            rows.append({"_row": gene, "method": "abf", "status": reason, "num_var": 0})
        return [row | {"_analysis": self.analysis} for row in rows]

    def _locus(self, locus: Locus) -> list[Row]:
        every = locus.design.sites[locus.rows]
        places = np.flatnonzero(~np.isnan(self.log_bf[every]))
        sites, phenotype = every[places], locus.phenotype
        gene: Row = {"_row": phenotype.row, "method": "abf", "num_var": len(sites)}
        if len(sites) < 2 or np.isinf(self.log_bf[sites]).any():
            return [gene | {"status": NO_SHARED_VARIANTS if len(sites) < 2 else ZERO_PVAL}]
        gene["status"] = OK if len(sites) >= ENOUGH_VARIANTS else FEW_VARIANTS
        effects = locus.fits(places).effects(np.array(phenotype.length))
        slope, se = effects["slope"], effects["slope_se"]
        log_bf = log_bayes_factors(slope / se, se**2, EFFECT_SD * self._unit(locus))
        row, shares = self._combined(sites, slope, self.log_bf[sites], log_bf)
        rows = [gene | row]
        if row["pp_h3"] + row["pp_h4"] >= _BOTH_ASSOCIATED and gene["status"] == OK:
            signed = self.gwas.signed[sites]
            if phenotype.null_model.variable is None and signed.sum() >= ENOUGH_VARIANTS:
                pairs = self._signal_pairs(locus, places[signed], slope[signed], se[signed])
                rows[0]["ld_mismatch"] = pairs is None
                rows += [gene | pair for pair in pairs or ()]
        self.best.offer(
            max(each["pp_h4"] for each in rows) - (gene["status"] != OK),
            (self.analysis, phenotype.row),
            lambda: self._variants(locus, places, slope, se, shares, max(rows, key=_h4)),
        )
        return rows

    def _unit(self, locus: Locus) -> float:
        """The phenotype's SD, or 1 for ranks and log fold changes; per SD of any interaction."""
        phenotype, variable = locus.phenotype, locus.phenotype.null_model.variable
        has_units = self.region.options.transform == "none" and not self.region.analysis.negbin
        sd = phenotype.values.std(ddof=1) if has_units else 1.0
        return float(sd if variable is None else sd / variable.std(ddof=1))

    def _combined(
        self, sites: Ints, slope: Floats, trait: Floats, gene: Floats
    ) -> tuple[Row, Floats]:
        found, shares = posteriors(trait, gene, self.priors)
        top = int(shares.argmax())
        site, names = int(sites[top]), self.sites["variant_id"]
        knows_sign = self.has_direction and self.gwas.signed[site]
        row = dict(zip(HYPOTHESES, found.tolist(), strict=True)) | {
            "variant_id": names[site],
            "variant_pp": float(shares[top]),
            "direction": int(np.sign(slope[top] * self.gwas.z[site])) if knows_sign else None,
            "gwas_variant_id": names[int(sites[trait.argmax()])],
            "eqtl_variant_id": names[int(sites[gene.argmax()])],
        }
        return row, shares

    def _signal_pairs(
        self, locus: Locus, places: Ints, slope: Floats, se: Floats
    ) -> list[Row] | None:
        """None where the GWAS contradicts the cohort's LD, which would make false signals."""
        sites, model = locus.design.sites[locus.rows[places]], locus.phenotype.null_model
        columns, samples = locus.columns(places)[0], min(self.donors, len(model.columns))
        trait = Scores(self.gwas.z[sites], Linkage.raw(columns), samples, in_sample=False)
        if (count := trait.count_signals()) is None:
            return None
        t, adjusted = slope / se, Linkage(columns, locus.fits(places).weights[:, 0], model)
        score = t * np.sqrt((model.dof + 1) / (model.dof + t * t))
        gene = Scores(score, adjusted, model.dof + 1, in_sample=True)
        effects = gene.count_signals() or 1
        # A second effect too weak to count can still blur the first out of its credible set.
        own = gene.signals(effects) or gene.signals(effects + 1)
        return [
            self._combined(sites, slope, first.log_bf, second.log_bf)[0]
            | {"method": "susie", "num_var": len(sites), "gwas_signal": i, "eqtl_signal": j}
            for i, first in enumerate(trait.signals(count) if own else (), 1)
            for j, second in enumerate(own, 1)
        ]

    def _variants(
        self, locus: Locus, places: Ints, slope: Floats, se: Floats, shares: Floats, best: Row
    ) -> pl.DataFrame:
        sites = locus.design.sites[locus.rows[places]]
        table, z = self.sites.drop("end")[sites], self.gwas.z[sites]
        lead = int((table["variant_id"] == best["variant_id"]).arg_max() or 0)
        knows_sign = self.gwas.signed[sites] & self.has_direction
        dof = locus.phenotype.null_model.dof - (locus.phenotype.null_model.variable is not None)
        numbers = {
            "gwas_z": np.where(knows_sign, z, np.nan),
            "_z": z,
            "slope": slope,
            "slope_se": se,
            "_dof": np.full(len(z), dof),
            "variant_pp": shares,
            "ld_r2": np.minimum(Linkage.raw(locus.columns(places)[0]).with_variant(lead) ** 2, 1),
        }
        return table.hstack(pl.DataFrame(numbers, nan_to_null=True)).with_columns(
            _analysis=pl.lit(self.analysis, pl.Int64), _row=pl.lit(locus.phenotype.row, pl.Int64)
        )


def _h4(row: Row) -> float:
    return row["pp_h4"]
