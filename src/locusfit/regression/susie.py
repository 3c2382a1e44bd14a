"""The sum of single effects (SuSiE; Wang, Sarkar, Carbonetto and Stephens 2020)."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.parameters import Values, checked, documented
from locusfit.regression.credible_sets import SampledSet, sample_sets
from locusfit.regression.display import Summarised, Summary, Table, facts, number
from locusfit.regression.numeric import as_floats, frame_names, in_fitted_order
from locusfit.regression.penalised.inputs import as_weights
from locusfit.regression.single_effects import DistinctColumns, SingleEffects

_ABSENT = 1e-9  # an effect with a smaller prior variance, relative to that of y, is not there
_PURITY_BLOCK = 256


@dataclass(frozen=True, eq=False)
class CredibleSet:
    """Columns of X, the likeliest first, that hold one effect with probability `coverage`.

    `alpha` is each one's probability of being that effect, and `purity` the smallest absolute
    correlation between two of them. `effect` is their row of the fit's `alpha`.
    """

    effect: int
    columns: Ints
    alpha: Floats
    coverage: float
    purity: float
    log_bf: float


@dataclass(frozen=True, repr=False, eq=False)
class SusieFit(Summarised):
    """`pip` is each column's posterior inclusion probability, and `coef` its posterior mean.

    `alpha` is effect by column. `prior_variance` is for each effect, per SD of a column; an
    effect that the data do not support has 0.
    """

    n: int
    names: tuple[str, ...] | None
    pip: Floats
    credible_sets: tuple[CredibleSet, ...]
    intercept: float
    coef: Floats
    alpha: Floats
    prior_variance: Floats
    residual_variance: float
    elbo: Floats
    converged: bool

    def predict(self, X: Values) -> Floats:
        values = as_floats(in_fitted_order(X, self.names), "X", keep_width=True)
        if values.shape[-1:] != self.coef.shape:
            raise InputError(f"X must have {len(self.coef):,} columns, as it had in the fit.")
        return values @ self.coef + self.intercept

    def summary(self) -> Summary:
        rows = [
            (
                listing((self.names[j] if self.names else j for j in found.columns), 3),
                str(len(found.columns)),
                *map(number, (self.pip[found.columns[0]], found.coverage, found.purity)),
            )
            for found in self.credible_sets
        ]
        sizes = {
            "rows": f"{self.n:,}",
            "columns": f"{len(self.pip):,}",
            "residual variance": number(self.residual_variance),
        }
        tables = [facts(sizes), Table(("columns", "size", "top PIP", "coverage", "purity"), rows)]
        notes = [] if self.converged else ["The fit has not converged. Raise max_iterations."]
        title = f"SuSiE: {counted(len(rows), 'credible set')}"
        return Summary(title, tables if rows else tables[:1], notes)


@checked
@documented(
    X="Rows by columns, such as samples by variants.",
    y="A number for each row.",
    effects="The most columns to choose.",
    coverage="The probability that a credible set holds its effect.",
    min_purity="Sets with a lower absolute correlation between two members are not reported.",
    posterior="PIPs and sets from the sampled joint posterior, or the variational one (susieR).",
    prior_weights="Each column's prior chance of being an effect, up to a factor.",
    prior_method="Prior variances by one EM step a sweep (tensorQTL), or by maximising (susieR).",
    removed_dof="How many covariates were regressed out of X and y, without the intercept.",
    tolerance="Stop when a sweep gains less than this in the evidence lower bound.",
    max_iterations="The most sweeps.",
)
def susie(
    X: Values,
    y: Values,
    effects: int = 10,
    *,
    coverage: float = 0.95,
    min_purity: float = 0.5,
    posterior: Literal["sampled", "variational"] = "sampled",
    prior_weights: Values | None = None,
    prior_method: Literal["em", "optim"] = "em",
    removed_dof: int = 0,
    tolerance: float = 1e-3,
    max_iterations: int = 500,
) -> SusieFit:
    """Regress y on at most `effects` of the columns of X, and say how sure each choice is.

    Columns are standardised, and constant ones are never chosen.
    """
    values, response = _checked_data(X, y)
    n, width = values.shape
    if effects < 1 or max_iterations < 1:
        raise InputError("effects and max_iterations must each be at least 1.")
    if not (0 < coverage < 1 and 0 <= min_purity <= 1):
        raise InputError("coverage and min_purity must each lie between 0 and 1.")
    if not 0 <= removed_dof <= n - 3:
        raise InputError(f"removed_dof must be from 0 to {n - 3:,} for {n:,} rows.")
    weights = as_weights(prior_weights, "prior_weights", width, "columns of X")
    columns = DistinctColumns.of(values, weights)
    kept, group, (prior, portions) = columns.kept, columns.group, columns.prior(weights)
    spread = float(response.std(ddof=1))
    standard = (response - response.mean()) / spread
    count, dof = min(effects, len(kept)), n - removed_dof
    state = SingleEffects(columns, standard, prior, count, dof)
    converged = state.solve(prior_method == "optim", tolerance, max_iterations)
    prior_variance = state.prior_variance / (n - 1)
    present = np.flatnonzero(prior_variance > _ABSENT)
    alpha, coef = np.zeros((count, width)), np.zeros(width)
    alpha[:, kept] = state.alpha[:, group] * portions
    coef[kept] = np.sum(alpha[:, kept] * state.mean[:, group], axis=0) * spread / columns.scale
    if posterior == "sampled":
        unit = standard / math.sqrt(n - 1)
        pip, found = sample_sets(columns, unit, weights, dof - 1, effects, coverage, min_purity)
        sets = tuple(_with_effect(each, alpha) for each in found)
    else:
        with np.errstate(divide="ignore"):
            pip = 0.0 - np.expm1(np.log1p(-alpha[present]).sum(axis=0))
        sets = _variational_sets(alpha, state.log_bf, present, columns, coverage, min_purity)
    return SusieFit(
        n=n,
        names=frame_names(X),
        pip=pip,
        credible_sets=sets,
        intercept=float(response.mean() - columns.means @ coef),
        coef=coef,
        alpha=alpha,
        prior_variance=prior_variance * spread**2,
        residual_variance=state.residual_variance * spread**2,
        elbo=np.array(state.elbo) - dof * math.log(spread),
        converged=converged,
    )


def _with_effect(found: SampledSet, alpha: Floats) -> CredibleSet:
    effect, reached = int(alpha[:, found.members].sum(axis=1).argmax()), float(found.shares.sum())
    return CredibleSet(effect, found.members, found.shares, reached, found.purity, found.log_bf)


def _variational_sets(
    alpha: Floats,
    log_bf: Floats,
    present: Ints,
    columns: DistinctColumns,
    coverage: float,
    min_purity: float,
) -> tuple[CredibleSet, ...]:
    sets: dict[frozenset[int], CredibleSet] = {}
    for effect in present:
        shares = alpha[effect, columns.kept]
        order = np.argsort(-shares, kind="stable")
        last = min(int(np.searchsorted(np.cumsum(shares[order]), coverage)), len(order) - 1)
        # The data cannot choose among identical columns, so a set never cuts between them.
        inside = order[shares[order] >= shares[order[last]]]
        members = columns.kept[inside]
        purity = _purity(columns, np.unique(columns.group[inside]), min_purity)
        if purity >= min_purity:
            reached, evidence = float(shares[inside].sum()), float(log_bf[effect])
            found = CredibleSet(int(effect), members, shares[inside], reached, purity, evidence)
            sets.setdefault(frozenset(members.tolist()), found)
    return tuple(sets.values())


def _purity(columns: DistinctColumns, members: Ints, floor: float) -> float:
    """The smallest absolute correlation over all pairs, or the first one found under `floor`."""
    first = columns.rows(members[:16])  # nearly every impure set shows it at once
    least = float(np.abs(first @ first.T).min())
    for start in range(0, len(members), _PURITY_BLOCK):
        if least < floor:
            break
        rest = columns.rows(members[start:])
        least = min(least, float(np.abs(rest[:_PURITY_BLOCK] @ rest.T).min()))
    return 1.0 if len(members) == 1 else min(least, 1.0)


def _checked_data(X: Any, y: Any) -> tuple[Floats, Floats]:
    values, response = as_floats(X, "X", keep_width=True), np.squeeze(as_floats(y, "y"))
    if values.ndim != 2 or response.shape != values.shape[:1] or not values.size:
        raise InputError(
            f"X must have a row for each value of y, but their shapes are {values.shape} and "
            f"{response.shape}."
        )
    if len(response) < 3 or not np.isfinite(response).all():
        raise InputError("y needs at least 3 values, and none missing. Leave such rows out.")
    if np.ptp(response) <= 4 * np.spacing(abs(response[0])):
        raise InputError("y is constant, so there is nothing to explain.")
    return values, response
