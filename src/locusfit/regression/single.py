"""Models with one linear predictor, which share their diagnostics."""

import os
from dataclasses import dataclass

import numpy as np

from locusfit import report
from locusfit.arrays import Floats
from locusfit.errors import listing
from locusfit.regression.display import number
from locusfit.regression.influence import Influence
from locusfit.regression.matrix import with_gaps
from locusfit.regression.model import Model

_HIGH_INFLATION = 10


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SingleModel(Model):
    influence: Influence
    dispersion: float
    deviance: float
    robust: bool = False

    @property
    def residuals(self) -> Floats:
        """The response less its fitted mean."""
        return self.problem.y - self.fitted

    @property
    def standardised_residuals(self) -> Floats:
        return self.influence.standardised(self.dispersion)

    @property
    def leverage(self) -> Floats:
        return self.influence.leverage.copy()

    @property
    def cooks_distance(self) -> Floats:
        return self.influence.cooks_distance(self.dispersion)

    @property
    def se_hc3(self) -> Floats:
        return with_gaps(self._kept, np.linalg.norm(self.influence.hc3_root, axis=1))

    @property
    def vif(self) -> dict[str, float]:
        """By term: how much the others inflate its variance (the generalised VIF for a factor)."""
        return {label: self.influence.inflation(part) for label, part in self._term_columns()}

    def _term_columns(self) -> list[tuple[str, slice]]:
        """Each term's place among the columns that are not aliased."""
        design, before = self.problem.design, np.concatenate([[0], np.cumsum(self._kept)])
        parts = (slice(int(before[part.start]), int(before[part.stop])) for part in design.slices)
        return [(t, p) for t, p in zip(design.terms.labels, parts, strict=True) if p.stop > p.start]

    def _more_notes(self) -> list[str]:
        notes = ["Standard errors are robust to unequal variances (HC3)."] if self.robust else []
        inflated = [
            f"{label} ({number(factor, 3)})"
            for label, part in self._term_columns()
            if (factor := self.influence.inflation(part) ** (1 / (part.stop - part.start)))
            > _HIGH_INFLATION
        ]
        if inflated and self.problem.design.terms.intercept:
            notes.append(
                f"Collinear terms, with their variance inflation: {listing(inflated, 8)}. Their "
                "separate effects are hard to tell apart; predictions are not harmed."
            )
        return notes

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of the fit and its diagnostics, saved if `path` is given."""
        return report.plot_diagnostics(self, path)
