"""Stepwise selection among a formula's terms, for every family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError, listing
from locusfit.regression.formula.syntax import parse_formula
from locusfit.regression.formula.terms import expand, term_label
from locusfit.regression.generalised import log_likelihood, maximum_of
from locusfit.regression.glm.families import FAMILIES
from locusfit.regression.glm.links import Link
from locusfit.regression.gls import Whitener
from locusfit.regression.least_squares import least_squares
from locusfit.regression.matrix import DesignMatrix
from locusfit.regression.multinomial_model import multinomial_of
from locusfit.regression.problem import Problem
from locusfit.regression.stepwise import Candidates, LinearModels, Score, Selection, search


@dataclass
class _Refitted:
    """For likelihoods that no factorisation can update: each candidate is fitted, once."""

    problem: Problem
    measure: Callable[[Problem], Score]
    current: frozenset[int] = frozenset()
    known: dict[frozenset[int], Score] = field(default_factory=dict)

    def toggle(self, term: int) -> None:
        self.current ^= {term}

    def score(self) -> Score:
        return self._score(self.current)

    def neighbours(self, terms: Sequence[int]) -> list[Score]:
        return [self._score(self.current ^ {term}) for term in terms]

    def _score(self, chosen: frozenset[int]) -> Score:
        if chosen not in self.known:
            terms = self.problem.design.terms.subset(sorted(chosen))
            empty = not (terms.terms or terms.intercept)
            score = (
                Score(np.inf, 0, np.nan) if empty else self.measure(self.problem.with_terms(terms))
            )
            self.known[chosen] = score
        return self.known[chosen]


def select_terms(
    problem: Problem,
    family: str,
    link: Link,
    whitener: Whitener | None,
    *,
    criterion: str,
    direction: str,
    start: str | None,
    keep: str | None,
) -> tuple[Problem, Selection]:
    if family.startswith("quasi"):
        raise InputError(
            f"The {family} family has no likelihood, and so no AIC or BIC to select by."
        )
    design, terms = problem.design, problem.design.terms
    models: Candidates
    # Without an intercept, a factor's columns depend on which terms come before it.
    fixed_columns = terms.intercept or not any(coding.levels for coding in design.codings.values())
    if (family, link.name) == ("gaussian", "identity") and fixed_columns and not design.is_sparse:
        models = LinearModels(*_whitened(problem, whitener), problem.weights, design.slices)
    else:
        models = _Refitted(problem, lambda smaller: _measure(smaller, family, link, whitener))
    selection = search(
        models,
        terms.labels,
        problem.n,
        criterion,
        direction,
        margins=terms.margins(),
        start=None if start is None else _find_terms(start, problem),
        keep=() if keep is None else _find_terms(keep, problem),
        sample_size=problem.total_weights.sum() if family == "multinomial" else None,
    )
    if not (selection.selected or terms.intercept):
        raise InputError("No term was selected, and the formula has no intercept to fall back on.")
    return problem.with_terms(terms.subset(selection.selected)), selection


def _whitened(problem: Problem, whitener: Whitener | None) -> tuple[DesignMatrix, Floats]:
    y = problem.y - problem.offset
    return whitener.apply(problem.X, y) if whitener else (problem.X, y)


def _measure(problem: Problem, family: str, link: Link, whitener: Whitener | None) -> Score:
    if family == "multinomial":
        classes, columns, _ = multinomial_of(problem)
        deviance = -2 * classes.loglik(classes.log_means(classes.maximise()[0]))
        return Score(deviance, len(columns.r), deviance, classes.others)
    if (family, link.name) == ("gaussian", "identity"):
        solution = least_squares(*_whitened(problem, whitener), problem.weights)
        rss = float(problem.total_weights @ solution.residuals**2)
        return Score(problem.n * np.log(rss / problem.n), len(solution.coef), rss)
    found = maximum_of(problem, FAMILIES[family], link)
    likelihood, rank = found.likelihood, len(found.coef)
    deviance = likelihood.deviance(found.point)
    loglik = log_likelihood(problem, likelihood, found.point, deviance)
    misfit = -2 * loglik + 2 * likelihood.family.extra_parameters
    return Score(misfit, rank, deviance)


def _find_terms(text: str, problem: Problem) -> list[int]:
    terms = problem.design.terms
    side = parse_formula(text if "~" in text else f"~ {text}", problem.columns)[1]
    dot = [node.value for node in terms.variables if node.kind == "name"]
    place = {frozenset(term): index for index, term in enumerate(terms.terms)}
    wanted = expand(side, dot).terms
    if unknown := [term_label(term) for term in wanted if frozenset(term) not in place]:
        raise InputError(f"{listing(unknown)} is not among the formula's terms. Add it there.")
    return [place[frozenset(term)] for term in wanted]
