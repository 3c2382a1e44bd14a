"""What is known of a GWAS's trait, which sets the size of effect that is expected of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.qtl.gwas.posteriors import log_bayes_factors
from locusfit.qtl.gwas.sumstats import Aligned, Gwas

EFFECT_SD = 0.15  # in standard deviations of a quantitative trait
_LOG_ODDS_SD = 0.2
# Covariates and mixed models take out part of a standardised trait's variance.
_STANDARDISED = (0.5, 1.5)


@dataclass(frozen=True)
class Trait:
    """`sd` is None for a disease. `basis` says where that came from."""

    samples: float | None
    cases: float | None
    sd: float | None
    basis: str

    @classmethod
    def of(
        cls,
        gwas: Gwas,
        sample: Sequence[Aligned],
        samples: int | None,
        cases: int | None,
        sd: float | None,
    ) -> Self:
        """From what the user gave, then the file, then its statistics in a `sample` of regions."""
        reader, total = gwas.reader, samples or gwas.typical("n") or gwas.reader.samples
        affected = None if sd else cases or gwas.typical("cases") or reader.cases
        if affected and total and affected >= total:
            raise InputError(
                f"The {affected:,.0f} cases must be fewer than the {total:,.0f} samples."
            )
        has_se = gwas.typical("se") is not None
        if not has_se and not total:
            raise InputError(
                f"{reader.name} has no effects with standard errors, so the size of the study is "
                "needed. Give --samples-gwas N, and for a disease --cases N."
            )
        if affected or (reader.is_case_control and not sd):
            return cls(total, affected, None, "a disease, with effects as log odds ratios")
        if sd or not has_se:
            return cls(total, None, sd or 1.0, f"quantitative, with an SD of {sd or 1:g}")
        if not total:
            basis = "taken as quantitative with an SD of 1. If it is not, give --cases or --sd-gwas"
            return cls(None, None, 1.0, basis)
        spread = np.concatenate([2 * each.maf * (1 - each.maf) * each.se**2 for each in sample])
        found = float(np.sqrt(np.nanmedian(spread) * total))
        if _STANDARDISED[0] <= found <= _STANDARDISED[1] or np.isnan(found):
            return cls(total, None, 1.0, "quantitative, and standardised")
        basis = f"taken as quantitative; its standard errors imply an SD of {found:.3g}"
        return cls(total, None, found, basis)

    def log_bayes_factors(self, found: Aligned) -> Floats:
        """Without a standard error, a variant's variance comes from its frequency."""
        n = np.where(found.n > 0, found.n, self.samples or np.nan)
        if self.sd is not None:
            unit = self.sd**2
        elif self.cases and self.samples:
            unit = 1 / (self.cases / self.samples * (1 - self.cases / self.samples))
        else:
            unit = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            implied = unit / (2 * n * found.maf * (1 - found.maf))
            variance = np.where(found.se > 0, found.se**2, implied)
            prior = _LOG_ODDS_SD if self.sd is None else EFFECT_SD * self.sd
            return log_bayes_factors(found.z, variance, prior)
