"""Models with one linear predictor, which share their diagnostics."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit import report
from locusfit.arrays import Floats
from locusfit.errors import listing
from locusfit.regression.clusters import ClusterErrors
from locusfit.regression.display import number
from locusfit.regression.estimates import Comparison
from locusfit.regression.influence import Influence
from locusfit.regression.least_squares import Factorisation
from locusfit.regression.matrix import with_gaps
from locusfit.regression.model import Model
from locusfit.regression.problem import Problem

_HIGH_INFLATION = 10


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SingleModel(Model):
    influence: Influence
    dispersion: float
    deviance: float
    robust: bool = False
    clusters: ClusterErrors | None = None

    @property
    def covariance(self) -> Floats:
        """Of the coefficients that are not aliased."""
        root = self.clusters.usable_root if self.clusters else self._root
        return root @ root.T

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

    @property
    def _root(self) -> Floats:
        return self.clusters.root if self.clusters else super()._root

    @property
    def _columns(self) -> Factorisation:
        return self.influence.factorisation

    @property
    def _coefficient_dof(self) -> Floats | None:
        return with_gaps(self._kept, self.clusters.dof) if self.clusters else None

    def _contrast_dof(self, contrasts: Floats) -> Floats:
        if not self.clusters:
            return super()._contrast_dof(contrasts)
        known = np.isfinite(contrasts).all(axis=1) & ~self._untestable(contrasts)
        return with_gaps(known, self.clusters.rotated.dof(contrasts[known]))

    def _f_test(self, chi2: float, contrasts: Floats) -> Comparison:
        """With clusters, Hotelling's T² as Pustejovsky and Tipton approximate it (HTZ)."""
        if not self.clusters or np.isnan(chi2):
            return super()._f_test(chi2, contrasts)
        df, wishart = len(contrasts), self.clusters.rotated.joint_dof(contrasts)
        left = wishart - df + 1 if wishart > df - 1 else np.nan
        return Comparison(chi2 / df * left / wishart, df, left)

    def _extras(self) -> dict[str, Any]:
        clusters = self.clusters
        return {"cluster": clusters.column, "clusters": clusters.count} if clusters else {}

    def _term_columns(self) -> list[tuple[str, slice]]:
        """Each term's place among the columns that are not aliased."""
        design, before = self.problem.design, np.concatenate([[0], np.cumsum(self._kept)])
        parts = (slice(int(before[part.start]), int(before[part.stop])) for part in design.slices)
        return [(t, p) for t, p in zip(design.terms.labels, parts, strict=True) if p.stop > p.start]

    def _more_notes(self) -> list[str]:
        notes = ["Standard errors are robust to unequal variances (HC3)."] if self.robust else []
        notes += self.clusters.notes if self.clusters else []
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


def coefficient_errors(
    problem: Problem, influence: Influence, dispersion: float | None, robust: bool
) -> tuple[Floats, float | None, ClusterErrors | None]:
    """The root of the covariance and its degrees of freedom. A `dispersion` of None is known.

    With clusters, those are the fewest that any coefficient has.
    """
    if problem.cluster is not None:
        clusters = ClusterErrors.of(problem, influence)
        return clusters.usable_root, float(np.nanmin(clusters.dof)), clusters
    dof = None if dispersion is None else problem.n - influence.X.width
    if robust:
        return influence.robust_root(problem.rows), dof, None
    return influence.factorisation.root * (1 if dispersion is None else dispersion**0.5), dof, None
