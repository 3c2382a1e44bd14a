"""One chunk's genes across contexts: each one's best variant, and whether its effects differ.

A variant that is chosen for its largest effect in any context differs between them by that choice
alone. Two things undo that. The test is at the close proxy with the strongest *common* effect,
which is independent of the differences. And it is conditional on the differences being large
enough for this signal to have beaten the others in the window.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import VariantBlock
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.options import CisOptions
from locusfit.qtl.results.lead_effects import JointEffects, LeadEffects, log_p_of_difference
from locusfit.qtl.study.study import Study
from locusfit.stats.negative_binomial import per_allele

_PROXY_R2 = 0.6
_RANDOM_PAIRS = 30_000
_BISECTIONS = 10
# Bonferroni's bound may stand in for the conditional test, at a cost of this share of its level.
_BOUND_SHARE = 0.02
_VALUES_AT_ONCE = 1 << 22


class WindowEffects(NamedTuple):
    """A phenotype's tests in one context. `sites` are rows of the chunk's block of variants."""

    sites: Ints
    slope: Floats
    slope_se: Floats
    z: Floats


@dataclass(frozen=True)
class _Gene:
    """`z` is contexts by the sites from `first` on, with 0 where a variant was not `tested`."""

    row: int
    windows: Sequence[WindowEffects | None]
    first: int
    z: Floats
    tested: Bools

    @classmethod
    def of(cls, row: int, windows: Sequence[WindowEffects | None]) -> "_Gene":
        present = {k: window for k, window in enumerate(windows) if window is not None}
        first = min(int(window.sites[0]) for window in present.values())
        shape = len(windows), max(window.sites[-1] for window in present.values()) + 1 - first
        z, tested = np.zeros(shape), np.zeros(shape, bool)
        for k, window in present.items():
            z[k, window.sites - first], tested[k, window.sites - first] = window.z, True
        return cls(row, windows, first, z, tested)

    @cached_property
    def lead(self) -> int:
        strength = np.where(self.tested, np.abs(self.z), -1).max(0)
        return int((strength >= strength.max() * (1 - 1e-11)).argmax())

    def at_lead(self) -> Iterator[tuple[float, float, float]]:
        """Each context's slope, standard error and z."""
        for window, z, tested in zip(self.windows, self.z, self.tested, strict=True):
            if window is None or not tested[self.lead]:
                yield np.nan, np.nan, np.nan
            else:
                place = window.sites.searchsorted(self.first + self.lead)
                yield window.slope[place], window.slope_se[place], z[self.lead]


@dataclass(frozen=True)
class ChunkComparison:
    """`block` has the chunk's variants in every donor of the study."""

    study: Study
    options: CisOptions
    analyses: Sequence[Analysis]
    block: VariantBlock
    workers: Workers

    def tables(self, windows: Sequence[Mapping[int, WindowEffects]]) -> dict[str, pl.DataFrame]:
        """From each context's tests by phenotype: `leads`, and the `random_pairs`' z-scores."""
        rows = sorted({row for own in windows for row in own})
        step = max(1, _VALUES_AT_ONCE // (len(windows) * len(self.block.values.T)))
        leads: list[pl.DataFrame] = []
        pairs: list[Floats] = []
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            genes = [_Gene.of(row, [own.get(row) for own in windows]) for row in some]
            leads.append(self._leads(genes))
            pairs += map(self._random_pairs, genes)
        if not rows:
            return {}
        return {"leads": pl.concat(leads), "random_pairs": pl.DataFrame({"z": np.vstack(pairs)})}

    def _random_pairs(self, gene: _Gene) -> Floats:
        """Evenly spaced variants, from a random start. They say how common effects are."""
        sites = np.flatnonzero(gene.tested.any(0))
        count = min(-(-_RANDOM_PAIRS // self._genes), len(sites))
        start = np.random.default_rng([self.options.seed, gene.row]).random()
        chosen = sites[((np.arange(count) + start) * len(sites) / count).astype(int)]
        return np.where(gene.tested[:, chosen], gene.z[:, chosen], np.nan).T

    def _leads(self, genes: Sequence[_Gene]) -> pl.DataFrame:
        leads = self._variants(genes, [gene.lead for gene in genes])
        at_leads = self._compared(leads)
        compared = at_leads.without_smallest()
        proxies = [self._linkage(gene, gene.lead) ** 2 >= _PROXY_R2 for gene in genes]
        chosen = [_best_common(gene, proxies[k], compared, k) for k, gene in enumerate(genes)]
        moved = [k for k, gene in enumerate(genes) if chosen[k] != gene.lead]
        fits = {k: (compared, k) for k in range(len(genes))}
        if moved:
            others = self._compared(self._variants(genes, chosen)[moved]).without_smallest()
            fits |= {k: (others, place) for place, k in enumerate(moved)}
        pvals = [
            _pval_difference(gene, proxies[k], self._linkage(gene, chosen[k]), *fits[k])
            for k, gene in enumerate(genes)
        ]
        slope, slope_se, z = np.array([list(gene.at_lead()) for gene in genes]).transpose(2, 0, 1)
        if self.analyses[0].negbin:  # the full fit, as in genes.tsv
            full = np.isfinite(z + at_leads.slope)
            slope[full], slope_se[full] = at_leads.slope[full], at_leads.slope_se[full]
        numbers = {
            "slope": slope,
            "slope_se": slope_se,
            "z": z,
            "common_slope": at_leads.slope,
            "common_slope_se": at_leads.slope_se,
            "correlation": at_leads.correlation.reshape(len(genes), -1),
            "pval_difference": np.array(pvals),
            "num_var": np.array([gene.tested.sum() for gene in genes]),
        }
        return leads.hstack(pl.DataFrame(numbers))

    def _variants(self, genes: Sequence[_Gene], places: Sequence[int]) -> pl.DataFrame:
        sites = [gene.first + place for gene, place in zip(genes, places, strict=True)]
        table = self.block.sites[sites].select("variant_id", "chrom", "pos", "effect_allele")
        return table.with_columns(_row=pl.Series([gene.row for gene in genes], dtype=pl.Int64))

    def _compared(self, leads: pl.DataFrame) -> JointEffects:
        """Where counts are known, as fold changes: log CPM shrinks those of sparse contexts."""
        effect = per_allele if self.study.count_scale else None
        donors = np.unique(self.study.genotypes.columns, return_inverse=True)[1]

        def fit(analysis: Analysis) -> LeadEffects:
            return LeadEffects.fit(
                self.study, analysis, self.options, leads, self.workers, effect, donors
            )

        return JointEffects.of(self.workers.map(fit, self.analyses))

    @cached_property
    def _genes(self) -> int:
        return self.study.phenotypes.filter("selected")["chrom"].count()

    @cached_property
    def _standardised(self) -> Floats:
        values = np.array(as_floats(self.block.values), np.float32)
        called = ~np.isnan(values)
        values[~called] = 0
        values -= values.sum(1, keepdims=True) / np.maximum(called.sum(1, keepdims=True), 1)
        values *= called
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
        return values

    def _linkage(self, gene: _Gene, place: int) -> Floats:
        window = self._standardised[gene.first : gene.first + gene.z.shape[1]]
        return window @ window[place]


def _best_common(gene: _Gene, proxies: Bools, at_leads: JointEffects, lead: int) -> int:
    kept, weights, _ = at_leads.common_weights(lead)
    as_tested = gene.tested[gene.tested[:, gene.lead]].all(0)
    places = np.flatnonzero(proxies & as_tested)
    strength = np.abs(weights @ gene.z[kept][:, places])
    own = abs(weights @ gene.z[kept, gene.lead])
    return int(places[strength.argmax()]) if strength.max(initial=0) > own * 1.000001 else gene.lead


def _pval_difference(
    gene: _Gene, proxies: Bools, linkage: Floats, comparison: JointEffects, lead: int
) -> float:
    """The chance of such differences, given ones that keep this signal ahead in its window."""
    q, df, dof = comparison.heterogeneity(lead)
    if np.isnan(log_p := log_p_of_difference(q, df, dof)):
        return np.nan
    kept, _, rest = comparison.common_weights(lead)
    part = np.zeros(gene.z.shape)
    part[kept] = rest[:, None] * linkage * gene.tested[kept]
    # Only variants that could come to lead, as the differences shrink, need to be followed.
    least = (np.abs(gene.z) - np.abs(part))[:, proxies].max(initial=0)
    near = proxies | ((np.abs(gene.z) + np.abs(part)).max(0) > least)
    z, part, proxies = gene.z[:, near], part[:, near], proxies[near]

    def leads_with(share: float) -> bool:
        strength = np.abs(z - (1 - share) * part).max(0)
        return bool(strength[proxies].max(initial=0) >= strength[~proxies].max(initial=0))

    low, high = 0.0, 0.0 if leads_with(0) else 1.0
    for _ in range(_BISECTIONS if high else 0):
        middle = (low + high) / 2
        low, high = (low, middle) if leads_with(middle) else (middle, high)
    chosen = log_p_of_difference(q * high**2, df, dof)
    return float(np.exp(log_p - max(chosen, np.log(_BOUND_SHARE / gene.tested.any(0).sum()))))
