"""Choosing a family for a response, and refusing a response that the family cannot describe."""

from dataclasses import replace

import numpy as np

from locusfit.errors import InputError, counted, listing
from locusfit.regression.formula.columns import as_factor
from locusfit.regression.formula.evaluate import Evaluator
from locusfit.regression.glm.families import Binomial, Family, family_name
from locusfit.regression.problem import Problem, constant_response, with_classes


def settle_family(problem: Problem, family: str | None) -> tuple[Problem, str]:
    family = _default_family(problem) if family is None else family_name(family)
    if family == "multinomial":
        if problem.design.terms.offsets:
            raise InputError("A multinomial model takes no offset.")
        return with_classes(problem), family
    binomial, name = family.endswith("binomial"), problem.response.label
    if problem.trials is not None and not binomial:
        raise InputError(f"{name} counts successes and failures, which needs --family binomial.")
    if len(problem.classes) > 2 * binomial:
        raise InputError(
            f"{name} holds the categories {listing(problem.classes)}, which the {family} family "
            f"cannot describe. Use --family {_default_family(problem)}, or a numeric response."
        )
    _check_varies(problem, family)
    _check_range(problem, family)
    return problem, family


def _default_family(problem: Problem) -> str:
    if len(problem.classes) > 2:
        return "multinomial"
    return "binomial" if problem.classes or problem.trials is not None else "gaussian"


def _check_varies(problem: Problem, family: str) -> None:
    y = problem.y
    if np.ptp(y) > 4e-16 * abs(y[0]):
        return
    # Equal proportions of many trials, or equal counts over unequal exposures, still inform.
    proportions = family == "binomial" and 0 < y[0] < 1
    if not (proportions or (y[0] != 0 and "binomial" not in family and np.ptp(problem.offset) > 0)):
        raise constant_response(problem.response, f"{y[0]:g}")


def _check_range(problem: Problem, family: str) -> None:
    y = problem.y
    if family.endswith("binomial"):
        problem.refuse_rows(
            (y < 0) | (y > 1),
            "a binomial response lies between 0 and 1. For two classes coded otherwise write "
            f"factor({problem.response.label}); for counts, cbind(successes, failures).",
        )
    if family == "binomial" and problem.weights is None and problem.trials is None:
        problem.refuse_rows(
            (y != 0) & (y != 1),
            "a proportion needs its number of trials. Write cbind(successes, failures), give the "
            "trials as --weights, or use --family quasibinomial.",
        )
    if family in ("poisson", "quasipoisson", "negbin"):
        problem.refuse_rows(y < 0, "counts cannot be negative. Use --family gaussian.")
    if family == "poisson" and problem.weights is None:
        problem.refuse_rows(
            np.abs(y - np.rint(y)) > 1e-7,
            "Poisson counts are whole numbers. Use --family negbin or quasipoisson.",
        )
    if family == "gamma":
        problem.refuse_rows(y <= 0, "a Gamma response is positive. With zeros, use quasipoisson.")


def without_settled_levels(problem: Problem, family: Family) -> Problem:
    """Leave out levels with all outcomes 0, or all 1, for a model too large for Firth's fit.

    Their effects are infinite, and at the maximum their rows say nothing about any other.
    """
    design, rows, edge = problem.design, np.ones(problem.n, bool), family.on_edge(problem.y)
    if not edge.any():
        return problem
    evaluator, notes = Evaluator(problem.columns, design.learnt), []
    for node, *others in design.terms.terms:
        if others or not design.codings[node].levels:
            continue
        factor = as_factor(evaluator.variable(node, problem.rows))
        sizes, settled = np.bincount(factor.codes), np.zeros(problem.n, bool)
        for outcome in np.unique(problem.y[edge]):
            settled |= (np.bincount(factor.codes, problem.y == outcome) == sizes)[factor.codes]
        if (settled := settled & rows).any():
            levels, rows = factor[settled].observed(), rows & ~settled
            notes.append(
                f"Left out {counted(int(settled.sum()), 'row')} in {counted(len(levels), 'level')} "
                f"of {node.label} ({listing(levels, 3)}) whose outcomes are all "
                f"{'alike' if isinstance(family, Binomial) else 'zero'}: each effect is infinite."
            )
    if rows.all() or not rows.any():
        return problem
    smaller = replace(problem.with_rows(rows), notes=(*problem.notes, *notes))
    # Among the rows left, a level of another factor may now be settled too.
    return without_settled_levels(smaller, family)
