"""The fitted random effects, as they apply to new rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import counted, listing
from locusfit.regression.formula.columns import Columns
from locusfit.regression.formula.random import RandomDesign
from locusfit.regression.matrix import DesignMatrix
from locusfit.regression.mixed.equations import EffectLayout, MixedEquations


@dataclass(frozen=True)
class RandomEffects:
    """Everything is for the terms' orthogonal columns. A group that was not fitted gets zeros."""

    designs: Sequence[RandomDesign]
    factors: Sequence[Floats]  # each term's effects have the covariance sigma² factor @ factor.T
    sigma: float
    modes: Floats
    gram: sparse.csr_array  # Z'WZ
    products: Floats  # Z'WX times the root of the coefficients' covariance

    @property
    def layout(self) -> EffectLayout:
        return EffectLayout([term.shape for term in self.designs])

    def complete(self, columns: Columns) -> Bools:
        """The rows that have the slopes' variables, and a label in each column of groups given."""
        slopes = [name for term in self.designs for name in term.design.inputs(columns)]
        groups = [name for term in self.designs for name in term.grouping if name in columns]
        return columns.complete(slopes, labels=groups)

    def contribution(self, columns: Columns, rows: Bools) -> Floats:
        """What each row's groups add to its prediction."""
        effects, values, known = self._rows(columns, rows)
        if not known.all():
            names = np.array([term.group for term in self.designs for _ in term.design.names])
            warnings.warn(
                f"No fitted group of {listing(dict.fromkeys(names[~known.all(axis=0)]))} is given "
                f"for {counted(int(np.sum(~known.all(axis=1))), 'row')}, where the prediction is "
                "for an average group.",
                stacklevel=4,
            )
        return np.sum(values * known * self.modes[effects], axis=1)

    def errors(
        self, columns: Columns, rows: Bools, X: DesignMatrix, root: Floats
    ) -> tuple[Floats, Floats]:
        """The error of each predicted mean (Henderson 1975), and the SD of its unfitted groups."""
        layout, (effects, values, known) = self.layout, self._rows(columns, rows)
        ends = np.cumsum([len(factor) for factor in self.factors])
        values = np.hstack([*map(np.matmul, np.split(values, ends[:-1], axis=1), self.factors)])
        unfitted, values = np.linalg.norm(values * ~known, axis=1), values * known
        marks = layout.matrix(effects, np.ones(effects.shape))
        equations = MixedEquations(layout, self.gram, marks.T @ marks)
        cholesky = equations.factorise(self.factors)
        inverse, variances = cholesky.inverse(), np.zeros(len(values))
        for own, value in zip(effects.T, values.T, strict=True):
            entries = inverse[equations.pattern.places(own[:, None], effects)]
            variances += self.sigma**2 * value * np.sum(entries * values, axis=1)
        # The modes take up a part of any error in the coefficients.
        taken = cholesky.solve(layout.times([factor.T for factor in self.factors], self.products))
        Z = layout.matrix(effects, values)
        for part in X.blocks():
            variances[part] += np.sum((X[part] @ root - Z[part] @ taken) ** 2, axis=1)
        return np.sqrt(np.maximum(variances, 0)), self.sigma * unfitted

    def _rows(self, columns: Columns, rows: Bools) -> tuple[Ints, Floats, Bools]:
        """Each row's columns of Z, its values in them, and which belong to a fitted group."""
        codes = [term.codes(columns, rows) for term in self.designs]
        known = np.repeat(np.column_stack(codes) >= 0, [t.shape[1] for t in self.designs], axis=1)
        values = np.hstack([term.values(columns, rows) for term in self.designs])
        return self.layout.effects([np.maximum(own, 0) for own in codes]), values, known
