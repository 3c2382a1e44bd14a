"""Finds samples whose expression does not fit their genotypes at the strong eQTLs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import OK, Analysis
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.refit import LeadFit, fits_by_sample
from locusfit.qtl.study.study import Study

FALSE_ALARM = 0.01  # the chance of naming any sample of a correctly labelled study
_FEWEST_EQTLS = 5
_MOST_EQTLS = 200
_STRONG_MLOG10P = 3  # after Bonferroni's correction for the gene's variants
_LINKED_R2 = 0.3
_NOISE_SCALES = (1.0, 2.0, 4.0, 8.0)
_MOST_FROM_ONE_EQTL = 4.0
_MOST_MATCHED = 40
_DOUBT = 2.0  # a sample whose own genotypes win by more, in log₁₀, is not tried against others
_MATCH_ODDS = 20
_HALF = np.log10(0.5)


@dataclass(frozen=True)
class SwapCheck:
    """`evidence` is log₁₀ of the likelihood ratio for "another's genotypes" against "its own".

    `if_swapped` is what it would be for the genotypes of someone outside the study. `matches`
    gives the sample whose genotypes do fit a suspect. Samples are indices in the study.
    """

    samples: Ints
    eqtls: int
    evidence: Floats
    if_swapped: Floats
    limit: float
    matches: dict[int, int]

    @classmethod
    def of_record(cls, run: Mapping[str, Any]) -> Self | None:
        if (stored := run.get("swap_check")) is None:
            return None
        arrays = {name: np.array(stored[name]) for name in ("samples", "evidence", "if_swapped")}
        return cls(**stored | arrays | {"matches": dict(stored["matches"])})

    def record(self) -> dict[str, Any]:
        """As `run.json` holds it."""
        arrays = {"samples": self.samples, "evidence": self.evidence, "if_swapped": self.if_swapped}
        lists = {name: array.round(3).tolist() for name, array in arrays.items()}
        return vars(self) | lists | {"matches": list(self.matches.items())}

    @property
    def suspect(self) -> Bools:
        return self.evidence > self.limit

    @property
    def power(self) -> float:
        return float(np.mean(self.if_swapped > self.limit))


def check_swaps(
    study: Study, analysis: Analysis, options: ScanOptions, genes: pl.DataFrame, workers: Workers
) -> SwapCheck | None:
    """Tries the strongest leads among `genes`. None where too few of those are unlinked."""
    if "mlog10p" not in genes.columns:
        return None
    leads = (
        genes.filter(pl.col("mlog10p") - pl.col("num_var").log10() > _STRONG_MLOG10P, status=OK)
        .sort("mlog10p", descending=True, maintain_order=True)
        .head(_MOST_EQTLS)
    )
    if len(leads) < _FEWEST_EQTLS:
        return None
    ranked = replace(options, transform="rank-normal", test="pearson")
    values = study.values[leads["_row"].to_numpy()]
    gaps = np.isnan(values)
    for row in np.flatnonzero(gaps.any(1)):  # filled for one fit of them all, and then left out
        values[row, gaps[row]] = np.nanmedian(values[row])
    chosen, leads = replace(study, values=values), leads.with_columns(_row=pl.int_range(pl.len()))
    fits = fits_by_sample(chosen, analysis.unmodelled, ranked, leads, workers)
    tables = np.array(
        [np.where(gaps[k], np.nan, _standardised(fits[k], gaps.shape[1])) for k in sorted(fits)]
    )
    kept = _unlinked(np.nan_to_num(tables[:, 1, analysis.samples]))
    if len(kept) < _FEWEST_EQTLS:
        return None
    observed, predicted, effect, reach = tables[kept][:, :, analysis.samples].swapaxes(0, 1)
    genetic = np.nanmean(predicted**2, axis=1, keepdims=True)
    n = len(analysis.samples)
    limit = float(np.log10(n / FALSE_ALARM))

    def given(takers: Ints, givers: Ints) -> Floats:
        """The evidence if these samples had those samples' genotypes, with their own covariates."""
        change = reach[:, takers] * (effect[:, givers] - effect[:, takers])
        return _evidence(observed[:, takers], predicted[:, takers] + change, genetic)

    order = np.random.default_rng(options.seed).permutation(n)
    if_swapped = given(order, np.roll(order, 1)) + _HALF
    evidence, matches = _evidence(observed, predicted, genetic) + _HALF, {}
    doubtful = np.argsort(-evidence)[:_MOST_MATCHED]
    for k in doubtful[evidence[doubtful] > -_DOUBT]:
        # The other half of the alternative: the genotypes are those of another sample here.
        better = -given(np.array([k]), np.arange(n))
        better[k] = -np.inf
        mean = np.logaddexp.reduce(better * np.log(10)) - np.log(n - 1)
        evidence[k] += np.logaddexp(0, mean) / np.log(10)
        if evidence[k] > limit and mean > np.log(_MATCH_ODDS):
            matches[int(analysis.samples[k])] = int(analysis.samples[better.argmax()])
    return SwapCheck(analysis.samples, len(kept), evidence, if_swapped, limit, matches)


def _standardised(fit: LeadFit, samples: int) -> Floats:
    """Four rows by the study's samples, with NaN for unknown.

    In units of the noise: adjusted expression, its prediction, and the genotype's effect before
    adjusting. The last row is how much of a change in that effect reaches the prediction.
    """
    observed = fit.adjusted
    room = 1 - fit.phenotype.null_model.leverage
    variance = (
        max(np.sum((observed - fit.explained) ** 2), 1e-4 * fit.phenotype.length**2) / room.sum()
    )
    known = (room > 1e-6) & ~np.isnan(fit.genotype)
    table, reach = np.full((4, samples), np.nan), np.sqrt(np.maximum(room, 1e-6))
    rows = np.array([observed / reach, fit.explained / reach, fit.terms.sum(0)]) / np.sqrt(variance)
    table[:, fit.samples[known]] = np.vstack([rows, reach])[:, known]
    return table


def _unlinked(predicted: Floats) -> list[int]:
    """Linked eQTLs would count one genotype's evidence several times."""
    products = predicted @ predicted.T
    linked = products**2 > _LINKED_R2 * np.outer(products.diagonal(), products.diagonal())
    kept: list[int] = []
    for row in np.flatnonzero(products.diagonal()).tolist():
        if not linked[row, kept].any():
            kept.append(row)
    return kept


def _evidence(observed: Floats, predicted: Floats, genetic: Floats) -> Floats:
    """Each hypothesis takes the noise level that suits it best, so a noisy sample is no suspect."""
    known = ~np.isnan(observed + predicted)
    squares, errors = np.nan_to_num(observed**2), np.nan_to_num((observed - predicted) ** 2)
    own, stranger = [], []
    for noise in _NOISE_SCALES:
        unrelated = -(np.log(noise + genetic) + squares / (noise + genetic)) / 2
        matched = np.maximum(-(np.log(noise) + errors / noise) / 2, unrelated - _MOST_FROM_ONE_EQTL)
        own.append((matched * known).sum(0))
        stranger.append((unrelated * known).sum(0))
    return (np.max(stranger, axis=0) - np.max(own, axis=0)) / np.log(10)
