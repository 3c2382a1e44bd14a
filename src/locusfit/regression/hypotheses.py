"""What a term's test and a factor's pairwise comparisons ask of the coefficients."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy import linalg

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError, listing
from locusfit.regression.formula.design import Design
from locusfit.regression.formula.evaluate import Evaluator
from locusfit.regression.formula.syntax import Node
from locusfit.regression.least_squares import Factorisation
from locusfit.regression.problem import Problem

MAX_COMPARED = 200  # levels, which make 19,900 pairs
_DEPENDENT = 1e-8  # a singular value among columns of unit length


def nested_columns(design: Design) -> Iterator[tuple[str, Bools, Bools]]:
    """For each term, the columns of all terms that do not contain it; then those with its own."""
    margins = design.terms.margins()
    for index, label in enumerate(design.terms.labels):
        larger = np.ones(design.width, bool)
        for part, contained in zip(design.slices, margins, strict=True):
            larger[part] = index not in contained
        smaller = larger.copy()
        smaller[design.slices[index]] = False
        yield label, smaller, larger


def column_span(columns: Factorisation, chosen: Bools) -> Floats:
    """The coefficients that these columns can reach, as independent columns."""
    if columns.kept.all():
        return np.eye(len(chosen))[:, chosen]
    return columns.root @ linalg.orth(_rotated(columns)[:, chosen], _DEPENDENT)


def term_contrasts(columns: Factorisation, smaller: Bools, larger: Bools, root: Floats) -> Floats:
    """What `larger` adds to `smaller`, made uncorrelated with what both lack: the type II test."""
    if columns.kept.all():
        own, lacking = np.eye(len(root))[larger & ~smaller], np.eye(len(root))[~larger]
    else:
        rotated = _rotated(columns)
        inner, outer = (linalg.null_space(rotated[:, c].T, _DEPENDENT) for c in (larger, smaller))
        added = np.linalg.svd(outer - inner @ (inner.T @ outer), full_matrices=False)[0]
        own = added[:, : outer.shape[1] - inner.shape[1]].T @ columns.r
        lacking = inner.T @ columns.r
    if not (len(own) and len(lacking)):
        return own
    lacking /= np.linalg.norm(lacking @ root, axis=1, keepdims=True)
    return own - np.linalg.lstsq((lacking @ root).T, (own @ root).T)[0].T @ lacking


def wald_statistic(contrasts: Floats, coef: Floats, root: Floats) -> float:
    """Chi-squared; NaN if the contrasts' covariance is singular, as with too few clusters."""
    spread = contrasts @ root
    errors = np.linalg.norm(spread, axis=1)
    upper = np.asarray(np.linalg.qr((spread / errors[:, None]).T, mode="r"))
    if not np.abs(np.diag(upper)).min() > 1e-12:
        return np.nan
    return float(np.sum(linalg.solve_triangular(upper, contrasts @ coef / errors, trans="T") ** 2))


def marginal_means(problem: Problem, factor: str) -> tuple[tuple[str, ...], Floats]:
    """The levels, and a row of the design for each, leaving at zero what they all share.

    Other factors' levels count equally, and numeric variables are at their means.
    """
    design, compared = problem.design, find_factor(problem.design, factor)
    levels, evaluator = design.codings[compared].levels, Evaluator(problem.columns, design.learnt)
    if len(levels) > MAX_COMPARED:
        raise InputError(f"{factor} has {len(levels):,} levels; --pairwise takes {MAX_COMPARED}.")

    def averaged(node: Node, width: int) -> Floats:
        if node == compared:
            return np.eye(len(levels))[:, -width:]
        if count := len(design.codings[node].levels):
            return np.full((1, width), 1 / count)
        return np.asarray(evaluator.variable(node, problem.rows)).mean(axis=0).reshape(1, -1)

    means = np.zeros((len(levels), design.width))
    for term, suffixes, part in zip(
        design.terms.terms, design.suffixes, design.slices, strict=True
    ):
        if compared in term:
            means[:, part] = reduce(np.kron, [*map(averaged, term, map(len, suffixes))][::-1])
    return levels, means


def find_factor(design: Design, name: str) -> Node:
    variables = design.terms.variables
    named = [node for node in variables if name in (node.label, node.source)]
    used = named[0].columns() if named else [name]
    using = [node for node in variables if set(used) & set(node.columns())]
    if len(using) > 1:
        raise InputError(
            f"--pairwise needs {name} in one variable, not in {listing(n.label for n in using)}."
        )
    if not using:
        factors = listing(node.label for node in variables if design.codings[node].levels)
        hint = f"Its factors are {factors}." if factors else "It has none."
        raise InputError(f"--pairwise: {name} is not a factor among the fixed terms. {hint}")
    if not design.codings[using[0]].levels:
        raise InputError(
            f"--pairwise compares categories, but {using[0].label} is fitted as a number. Write "
            f"factor({using[0].source}) in the formula."
        )
    return using[0]


def _rotated(columns: Factorisation) -> Floats:
    """Q'X for every column, aliased or not, scaled to unit length."""
    rotated = np.empty((len(columns.r), len(columns.kept)))
    rotated[:, columns.kept], rotated[:, ~columns.kept] = columns.r, columns.r @ columns.aliases
    lengths = np.linalg.norm(rotated, axis=0)
    return rotated / np.where(lengths > 0, lengths, 1)
