"""Standard errors that hold when the rows of a cluster are correlated (Liang and Zeger 1986)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.regression.cluster_leverage import WHOLE, RotatedClusters
from locusfit.regression.formula.columns import as_factor
from locusfit.regression.formula.evaluate import Evaluator
from locusfit.regression.influence import Influence, matrix_root
from locusfit.regression.least_squares import factorise
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.problem import Problem

_WIDE_TERM = 50  # columns of a sparse design, past which a term is judged by its levels alone


@dataclass(frozen=True)
class ClusterErrors:
    column: str
    count: int
    root: Floats  # of the covariance of the coefficients that are not aliased
    lone: Bools  # those among them that rest on a single cluster, which shows none of their error
    dof: Floats  # of each of them, and NaN for the lone ones
    rotated: RotatedClusters
    notes: tuple[str, ...]

    @classmethod
    def of(cls, problem: Problem, influence: Influence) -> Self:
        """The covariance is CR2, which R's `sandwich::vcovCL` calls HC2."""
        column, kept = str(problem.cluster), influence.factorisation.kept
        labels = problem.columns.labels(column).codes[problem.rows]
        clusters = np.unique(labels, return_inverse=True)[1]
        if (count := int(clusters.max()) + 1) < 2:
            raise InputError(f"{column} is the same in every row used. --cluster needs several.")
        lone = _lone_columns(problem, clusters, kept)[kept]
        if lone.all():
            raise InputError(
                f"Every coefficient rests on a single cluster of {column}, so clustered errors "
                "cannot be estimated. Each group that is compared needs several clusters."
            )
        rotated = RotatedClusters.of(influence, clusters)
        scores = rotated.scores
        root = rotated.root @ matrix_root(scores.T @ scores)
        dof = with_gaps(~lone, rotated.dof(np.eye(len(lone))[~lone]))
        notes = [
            f"Standard errors allow for correlation within the {count:,} clusters of {column} "
            "(CR2). Degrees of freedom are Satterthwaite's."
        ]
        if lone.any():
            names = listing(np.array(problem.design.names)[kept][lone])
            notes.append(f"No error is given for {names}: each rests on a single cluster.")
        return cls(column, count, root, lone, dof, rotated, tuple(notes))

    @property
    def usable_root(self) -> Floats:
        """`root`, with NaN for the lone coefficients."""
        return np.where(self.lone[:, None], np.nan, self.root)


def _lone_columns(problem: Problem, clusters: Ints, kept: Bools) -> Bools:
    """The columns whose coefficients rest in part on a single cluster, however they are coded."""
    X, narrow = problem.X, kept.copy()
    lone = _lone_levels(problem, clusters) if X.is_sparse else np.zeros(X.width, bool)
    if X.is_sparse:
        for part in problem.design.slices:
            narrow[part] &= len(narrow[part]) <= _WIDE_TERM
    if narrow.any():
        values = DesignMatrix(X.keep(narrow).values, False).dense()
        lone[narrow] |= _fitted_by_one_cluster(DesignMatrix(values, X.intercept), clusters)
    return lone


def _fitted_by_one_cluster(X: DesignMatrix, clusters: Ints) -> Bools:
    """The columns in any combination that is zero outside one cluster.

    That cluster fits such a combination exactly, so no residual shows its error. It has a
    singular value of 1 among the cluster's rows of Q, which needs leverages that sum to 1.
    """
    columns = factorise(X, np.zeros(len(X)))
    X, root = X.keep(columns.kept), columns.root
    variances = np.zeros(X.width)
    for cluster in np.flatnonzero(np.bincount(clusters, X.row_norms(root) ** 2) > WHOLE):
        _, sizes, directions = np.linalg.svd(X[clusters == cluster] @ root, full_matrices=False)
        variances += np.sum((root @ directions[sizes > WHOLE].T) ** 2, axis=1)
    return with_gaps(columns.kept, variances / np.sum(root**2, axis=1), 0.0) > 1e-10


def _lone_levels(problem: Problem, clusters: Ints) -> Bools:
    """Columns that only one cluster has, or that are measured from a level that only one has."""

    def clusters_with(entries: tuple[Ints, Ints], width: int) -> Ints:
        """How many clusters each column has, given the rows and columns of its entries."""
        pairs = np.unique(entries[1].astype(np.int64) * size + clusters[entries[0]])
        return np.bincount(pairs // size, minlength=width)

    design, X, size = problem.design, problem.X, clusters.max() + 1
    lone = np.zeros(X.width, bool)
    lone[X.intercept :] = clusters_with(X.values.nonzero(), X.values.shape[1]) == 1
    evaluator = Evaluator(problem.columns, design.learnt)
    for node, coding in design.codings.items():
        if not coding.levels:
            continue
        codes = as_factor(evaluator.variable(node, problem.rows)).recoded(coding.levels).codes
        if clusters_with((np.arange(problem.n), codes), len(coding.levels))[0] > 1:
            continue
        # The baseline is in every contrast of the factor, and is all of the terms without it.
        holding = [set(term) - {node} for term in design.terms.terms if node in term]
        lone[0] |= X.intercept and set() in holding
        for term, part in zip(design.terms.terms, design.slices, strict=True):
            lone[part] |= set(term) - {node} in holding
    return lone
